"""Whether one call can lead to another, given the constants and objects that it passes down."""

from __future__ import annotations

from collections.abc import Mapping

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.branches import is_skipped
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.values import Frame
from safeify.analysis.index.modules import Scope

# For each function, its calls that lead towards the goal; None for code that is not a call.
# One is marked if it is the goal, or goes on in a way that cannot be followed.
Ways = Mapping[Scope, Mapping[int | None, bool]]


def may_reach(ev: Evaluator, scope: Scope, call: int, ways: Ways) -> bool:
    """False only if every way down from a call is shut."""
    pending: list[tuple[Frame, int | None]] = [(ev.any_frame(scope), call)]
    seen: set[Frame] = set()
    while pending:
        frame, index = pending.pop()
        if index is None:
            return True
        if is_skipped(ev, frame.scope.module.calls[index].clock, frame):
            continue
        entered = None if ways[frame.scope].get(index, True) else _entered(ev, frame, index)
        if entered is None or ev.budget.was_cut:
            return True
        pending += [(x, each) for x in entered if x not in seen for each in ways.get(x.scope, ())]
        seen.update(entered)
    return ev.budget.was_cut


def _entered(ev: Evaluator, frame: Frame, index: int) -> list[Frame] | None:
    """The frames that a call starts. None unless it is known to be of the project's own code."""
    arguments, found = ev.calls.arguments(index, frame), []
    for callee in ev.calls.callees(index, frame):
        function = callee.function if type(callee) is v.Method else callee
        if type(callee) is v.Class:
            made = ev.calls.construct(callee, arguments)
            init = ev.hierarchy.method(callee, "__init__")
            found += [ev.frame(init.scope, init.outer, each) for each in made] if init else []
        elif type(function) is v.Function:
            if not function.scope.decorator_words <= ev.catalog.words["plain-decorator"]:
                return None  # A decorator, such as click's, may pass what the call leaves out.
            found += ev.calls.frames(callee, arguments)
        elif type(callee) is not v.Constant:
            return None
    return found or None
