"""Whether the parent's own first open can wait until the handle is used."""

from __future__ import annotations

import ast

from safeify.rules.handles import closing, sharing
from safeify.rules.handles.attributes import HandleAttribute
from safeify.rules.handles.openings import Opening
from safeify.rules.handles.safety.files import FileEvents
from safeify.semantic import nodes
from safeify.semantic.calls import Caller
from safeify.semantic.classes import Method
from safeify.semantic.files import Site
from safeify.semantic.model import Model


def can_wait(
    members: list[HandleAttribute], opened: Site, openings: list[Opening], events: FileEvents
) -> bool:
    """Whether it is shown that nothing between the open and the first use depends on the open."""
    root, model = members[0], members[0].model
    settings, effects = model.project.settings, model.catalog.effects
    if settings.keep_first_open or settings.everywhere:
        return False
    if any(opening.entry.creates and opening.can_write for opening in openings):
        return False
    callers = model.calls.above(opened)
    patches = model.project.calls_to(*effects.calls("patches"))
    return (
        callers.complete
        and all(_is_plain(model, caller) for caller in callers)
        and {caller.path for caller in callers}.isdisjoint(call.place.path for call in patches)
        and not _is_closed_in_sight(members)
        and not has_threads(root)
        and not sharing.is_copied(root)
        and not events.removals(openings)
        and not events.directory_change(opened)
    )


def _is_plain(model: Model, caller: Caller) -> bool:
    """Whether nothing around a call may catch its error, or undo its surroundings afterwards."""
    if model.project.is_test(caller.path):
        return False
    site = caller.site
    function = site.file.function_around(site.node)
    if _runs_later(site) or (function and not model.calls.callers(site.inside).complete):
        return False  # The error may come out at a place that is not among the callers.
    if function and not set(nodes.decorators(function)) <= {
        "staticmethod",
        "classmethod",
        "property",
    }:
        return False
    for child, parent in site.file.flow.path(site.node, function or site.file.tree):
        if isinstance(parent, ast.Try) and child in parent.body:
            return False
        if isinstance(parent, ast.With) and isinstance(child, ast.stmt):
            contexts = (site.at(item.context_expr) for item in parent.items)
            calls = (isinstance(c.node, ast.Call) and model.effects(c) for c in contexts)
            if not all(call and (call.boundaries or call.handles) for call in calls):
                return False
    return True


def _runs_later(call: Site) -> bool:
    """Whether it is in a generator or a coroutine, which runs where it is consumed."""
    scope = call.file.scopes.around(call.node)
    pauses = (isinstance(n, ast.Yield | ast.YieldFrom) for n in nodes.own_nodes(scope.code.node))
    around = call.file.flow.path(call.node, scope.code.node)
    lazy = ast.GeneratorExp | ast.AsyncFunctionDef
    return any(pauses) or any(isinstance(outer, lazy) for _, outer in around)


def _is_closed_in_sight(members: list[HandleAttribute]) -> bool:
    """Whether the project could tell a handle that was never opened from one that was closed."""
    model = members[0].model

    def is_last(close: Site) -> bool:
        code = close.file.function_around(close.node) or close.file.tree
        later = (node for node in nodes.own_nodes(code) if isinstance(node, ast.Call))
        is_written = isinstance(close.node, ast.Call)
        return is_written and not any(close.file.flow.may_follow(n, close.node) for n in later)

    def is_tidy(closer: Method | None) -> bool:
        edges = model.calls.edges_to(closer.definition) if closer else ()
        return bool(closer) and all(is_last(model.files.site_near(edge.place)) for edge in edges)

    closers = (method for member in members for method, _ in closing.closing_calls(member))
    asked = (nodes.last_name(use.site.parent) for member in members for use in member.uses)
    return (
        not all(map(is_tidy, closers))
        or not {"closed", "is_open", "isOpened"}.isdisjoint(asked)
        or bool(closing.stray_reads(members, closing.find_closers(members, [])))
    )


def has_threads(attribute: HandleAttribute) -> bool:
    """Whether code that knows the class, or handles its objects, starts threads."""
    project = attribute.model.project
    homes = {cls.path for cls in attribute.cls.relatives}
    near = homes | {step.path for step in attribute.passage.route}
    starts = project.calls_to(*project.catalog.effects.calls("starts-thread"))
    paths = {call.place.path for call in starts}
    return any(path in near or not homes.isdisjoint(project.imports(path)) for path in paths)
