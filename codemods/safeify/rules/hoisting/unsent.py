"""What a script gives to a dataset that it reads itself, and hands to no loader."""

from __future__ import annotations

import ast
import posixpath

from safeify.analysis.model import SentDefinition
from safeify.rules.context import Context

_LETS_GO = ("send", "escape", "copy", "method")


def stays_in_its_script(context: Context, sent: SentDefinition) -> bool:
    """Whether only a class's users were assumed to send it, and none can get these instances."""
    project, model, path = context.project, context.model, sent.definition.place.path
    if not sent.passage.assumed or context.settings.everywhere:
        return False
    if project.enclosing(sent.definition) != project.module(path):
        return False
    is_in_package = project.has_file(posixpath.join(posixpath.dirname(path), "__init__.py"))
    if is_in_package or project.importers(path):
        return False
    own = model.uses(model.site(sent.definition), parts=False)
    passes = [use for use in own if use.kind == "pass" and use.site.path == path]
    if not own.complete or any(use.kind in _LETS_GO for use in own):
        return False
    if not all(isinstance(use.call, ast.Call) and use.name == "__init__" for use in passes):
        return False
    datasets = model.uses_of_all(tuple(use.site.at(use.call) for use in passes if use.call))
    holders = {None, "__dict__", *(use.name for use in own if use.kind == "store")}
    uses = [use for use in datasets if not use.value.part or use.value.part[0] in holders]
    is_read = any(use.kind == "iterate" for use in uses)
    return datasets.complete and is_read and not any(use.kind in _LETS_GO for use in uses)
