"""An array over shared memory is given to workers as they start, and pickle makes a copy of it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.analysis.model import Passage
from safeify.findings import Step
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Refusal
from safeify.rules.startup.launch_calls import given
from safeify.rules.startup.sendable import is_shared_view
from safeify.rules.startup.workers import Workers
from safeify.rules.state.wording import RULE
from safeify.semantic import nodes
from safeify.semantic.files import Site


def diagnose(context: Context, workers: Workers) -> Iterator[Diagnosis]:
    for launch in workers.launches:
        if launch.launcher and launch.place.path in context.project.workspace.targets:
            with context.isolated(f"the workers at {launch.where}"):
                site = workers.site(launch)
                assert isinstance(site.node, ast.Call)
                for node in getattr(given(site.node, launch.launcher.arguments), "elts", ()):
                    if change := _lost_change(context, site.at(node)):
                        yield _diagnosis(site.at(node), change)


def _lost_change(context: Context, argument: Site) -> Site | None:
    """Where a worker writes into it, if it is a view of a `multiprocessing` buffer."""
    model = context.model
    if not is_shared_view(model, argument):
        return None
    uses = model.uses(argument)
    changes = (use.site for use in uses if use.changes)
    found = next((site for site in changes if model.calls.runs_in(site.inside).worker), None)
    if uses.met_limit and not found:
        reason = "this view of shared memory has too many uses to see if workers write into it"
        context.unexamined(argument.path, argument.line, reason)
    return found


def _diagnosis(argument: Site, change: Site) -> Diagnosis:
    name = nodes.dotted(argument.node)
    route = (
        Step(argument.path, argument.line, f"`{name}` is sent to workers"),
        Step(change.path, change.line, "a worker writes into it"),
    )
    return Diagnosis(
        rule=RULE,
        path=argument.path,
        line=argument.line,
        end_line=argument.line,
        symbol=name,
        problem=f"`{name}` is a view of shared memory, which pickle turns into a copy.",
        error="under spawn and forkserver, what workers write is silently lost",
        passage=Passage(route),
        remedy=Refusal(
            "the workers' function would have to take something else",
            "send the shared buffer, and make the view in the worker",
        ),
    )
