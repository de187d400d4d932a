"""What code gives to a dataset that it reads itself, and hands to no loader."""

from __future__ import annotations

import ast

from safeify.analysis.model import SentDefinition
from safeify.rules.context import Context
from safeify.semantic import nodes
from safeify.semantic.values import Use

_LETS_GO = ("send", "escape", "copy")


def stays_in_its_script(context: Context, sent: SentDefinition) -> bool:
    """Whether only a class's users were assumed to send it, and none can get these instances."""
    project, model, path = context.project, context.model, sent.definition.place.path
    if not sent.passage.assumed or context.settings.everywhere:
        return False
    is_global = project.enclosing(sent.definition) == project.module(path)
    if is_global and (model.file(path).is_in_package or project.importers(path)):
        return False
    own = model.uses(model.site(sent.definition), parts=False)
    passes = [use for use in own if use.kind == "pass" and use.site.path == path]
    if not (own.complete and passes) or any(use.kind in (*_LETS_GO, "return") for use in own):
        return False
    if not all(isinstance(use.call, ast.Call) and use.name == "__init__" for use in passes):
        return False
    datasets = model.uses_of_all(tuple(use.site.at(use.call) for use in passes if use.call))
    holders = {"__dict__", *(use.name for use in own if use.kind == "store")}
    uses = [use for use in datasets if not use.value.part or use.value.part[0] in holders]
    is_read = any(use.kind == "iterate" for use in uses)
    return datasets.complete and is_read and not any(_lets_go(context, use) for use in uses)


def _lets_go(context: Context, use: Use) -> bool:
    """Whether a dataset may get to a loader, or to the project's users, by a use."""
    if use.kind in _LETS_GO or (use.kind == "pass" and use.name == "__init__"):
        return True
    if use.value.calls:
        return False  # The search goes on from a call that it has entered.
    if use.kind == "store":
        targets = nodes.targets_of(use.site.file, use.site.node)
        if context.settings.is_packaged and any(isinstance(t, ast.Attribute) for t in targets):
            return True
        owner = context.project.enclosing(use.site.inside)
        return any(each.definition == owner for each in context.project.crossings.classes)
    return use.kind == "return" or (use.kind == "method" and not use.inside)
