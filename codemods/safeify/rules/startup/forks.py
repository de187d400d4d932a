"""Code that asks for fork by name, which Windows lacks."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.analysis.model import Passage
from safeify.findings import PINNED_FORK, Step
from safeify.rewrite.edits import ReplaceExpression, ref
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix
from safeify.rules.startup.main_guard import RULE
from safeify.semantic import nodes
from safeify.semantic.arguments import argument
from safeify.semantic.files import Site

_UNEXAMINED = "these workers are pinned to fork; `--assume-spawn` examines what they are given"


def diagnose(context: Context) -> Iterator[Diagnosis]:
    project, effects = context.project, context.project.catalog.effects
    for place in project.crossings.forked:
        context.unexamined(place.path, place.line, _UNEXAMINED)
    if not context.settings.assume_spawn:
        return
    names = (*effects.calls("gets-context"), *effects.calls("sets-start-method"))
    for call in project.calls_to(*names):
        with context.isolated(call.place.path):
            site = context.model.site(call.place)
            assert isinstance(site.node, ast.Call)
            method = argument(site.node, "method", 0)
            if method and nodes.string(method) == "fork" and not _has_a_way_round(context, site):
                yield _diagnosis(site, method)


def _has_a_way_round(context: Context, site: Site) -> bool:
    """Whether its author has thought of platforms without fork."""
    flow = site.file.flow
    asked = (node for test, _ in flow.conditions(site.node) for node in nodes.descendants(test))
    is_about_the_platform = any(
        nodes.string(node) in ("fork", "spawn")
        or context.model.catalog.effects.find("tells-platform", site.file.resolve(node).library)
        for node in asked
        if isinstance(node, ast.Name | ast.Attribute | ast.Constant)
    )
    return is_about_the_platform or flow.catcher(site.node) is not None


def _diagnosis(site: Site, method: ast.expr) -> Diagnosis:
    module = getattr(getattr(site.node, "func", None), "value", None)
    offered = ref("multiprocessing.get_all_start_methods")
    if module and "(" not in nodes.dotted(module):
        offered = f"{nodes.dotted(module)}.get_all_start_methods"
    edit = ReplaceExpression(site.path, method, f'"fork" if "fork" in {offered}() else "spawn"')
    return Diagnosis(
        rule=RULE,
        path=site.path,
        line=site.line,
        end_line=nodes.end(site.node)[0],
        symbol=PINNED_FORK,
        problem="This asks for fork, which Windows lacks.",
        error="ValueError: cannot find context for 'fork'",
        passage=Passage((Step(site.path, site.line, "the start method is pinned here"),)),
        remedy=Fix("Fork where that is possible, and spawn elsewhere.", (edit,)),
    )
