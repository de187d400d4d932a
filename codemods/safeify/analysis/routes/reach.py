"""Whether one call can lead to another, given the constants and objects that it passes down."""

from __future__ import annotations

from collections.abc import Mapping

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.branches import Modes, is_skipped
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.values import Frame
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope
from safeify.analysis.references import is_used_as_value
from safeify.analysis.routes.boundaries import Boundaries
from safeify.analysis.routes.gaps import Gaps

# For each function, its calls that lead towards the goal; None for code that is not a call.
# One is marked if it is the goal, or goes on in a way that cannot be followed.
Ways = Mapping[Scope, Mapping[int | None, bool]]


def may_reach(ev: Evaluator, scope: Scope, call: int, ways: Ways, by_name: bool) -> bool:
    """False only if every way down from a call is shut.

    With `by_name`, an attribute that is tested is taken to hold the mode that a parameter of its
    name was given on the way, and a count of workers to keep its default. A way that only ends does
    not count as shut then.
    """
    pending: list[tuple[Frame, int | None, Modes]] = [(ev.any_frame(scope), call, {})]
    seen: set[Frame] = set()
    is_shut = False
    while pending:
        frame, index, modes = pending.pop()
        if index is None:
            return True
        if by_name:
            ev.budget.renew(limits.RECEIVER)
        receiver, clock = frame.receiver, frame.scope.module.calls[index].clock
        is_one = type(receiver) is v.Instance and receiver.arguments is not None
        if is_skipped(ev, clock, frame, on_self=is_one, modes=modes):
            is_shut = True
            continue
        is_last = ways[frame.scope].get(index, True)
        if is_last and by_name and Boundaries(ev, Gaps()).is_idle(index, frame):
            is_shut = True
            continue
        entered = None if is_last else _entered(ev, frame, index)
        if (
            entered is None
            or len(seen) > limits.FUNCTIONS_ABOVE
            or (ev.budget.was_cut and not by_name)
        ):
            return True
        for inner in (each for each in entered if each not in seen and each.scope in ways):
            given = {**modes, **_modes_given(ev, inner)} if by_name else modes
            pending += [(inner, each, given) for each in ways[inner.scope]]
        seen.update(entered)
    return not is_shut if by_name else ev.budget.was_cut


def is_made_elsewhere(ev: Evaluator, method: Scope, script: str) -> bool:
    """Whether only code that a script never loads makes the objects that have a method."""
    if not (method.is_method and method.parent) or method.binds != "instance":
        return False
    family = [cls.scope for cls in ev.hierarchy.family(ev.hierarchy.class_of(method.parent))]
    loaded = ev.imports.closure(script)
    for cls in family:
        if (
            ev.program.may_import(script, cls.name)
            or ev.registries.is_registered(cls)
            or cls.decorators
        ):
            return False
    makers = {caller.module.path for cls in family for caller in ev.callers.of(cls)}
    is_seen = bool(makers) and loaded.isdisjoint(makers) and not ev.budget.was_cut
    return is_seen and not any(is_used_as_value(ev, cls) for cls in family)


def _modes_given(ev: Evaluator, frame: Frame) -> Modes:
    """The words and flags that a function is called with, and that its object was made with."""
    frames, instance = [frame], frame.receiver
    if type(instance) is v.Instance and (init := ev.hierarchy.method(instance.cls, "__init__")):
        frames.insert(0, ev.frame(init.scope, init.outer, instance))
    found = {}
    for each in (each for each in frames if each.is_one_call):
        for position, parameter in enumerate(each.scope.parameters):
            options = ev.constants([f.PARAM, position], each)
            is_a_mode = options and all(isinstance(option, str | bool) for option in options)
            found[parameter.name] = options if is_a_mode else None
    return found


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
            for each in ev.calls.frames(callee, arguments):
                # However deep the call is, what it passes is kept.
                is_plain = type(callee) is v.Method or each.scope.binds != "instance"
                given = each.arguments or (arguments if is_plain and arguments.parts else None)
                found.append(ev.frame(each.scope, each.outer, each.receiver, given))
        elif type(callee) is not v.Constant:
            return None
    return found or None
