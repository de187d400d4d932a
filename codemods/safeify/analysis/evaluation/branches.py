"""Rules out the branches that constant arguments never take."""

from __future__ import annotations

from collections.abc import Container, Mapping

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.values import Frame
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope

Counts = Container[tuple[Scope, str]]  # variables that are not zero, each with its function
Modes = Mapping[str, frozenset[object] | None]  # what attributes are taken to hold, by name


def is_skipped(
    ev: Engine,
    clock: int,
    frame: Frame,
    on_self: bool = False,
    counts: Counts = (),
    modes: Modes | None = None,
) -> bool:
    """Whether the frame surely never runs a statement. `on_self` also decides `if self.x:`."""
    blocks = frame.scope.module.blocks
    for index, test, is_first in frame.scope.tests:
        block = blocks[index]
        if block.start > clock:
            continue
        if clock <= block.end:
            if _decide(ev, test, frame, on_self, counts, modes) is False:
                return True
        elif is_first and block.resume == f.NEVER:
            around = blocks[block.parent]
            if clock <= around.end and _decide(ev, test, frame, on_self, counts, modes):
                return True
    return False


def options_taken(ev: Engine, either: f.Expr, frame: Frame) -> list[f.Expr]:
    """Of `a if test else b`, only the side that the frame takes, where that is known."""
    options: list[f.Expr] = either[1]
    is_decided = len(either) > 2 and frame.is_one_call
    holds = _decide(ev, either[2], frame, False, (), None) if is_decided else None
    return options if holds is None else [options[not holds]]


def tested_parameters(scope: Scope) -> set[str]:
    """Those that a function's `if` statements test, or that choose a variable or a callee."""
    return {subject[1] for subject in _subjects(scope) if subject[0] == f.NAME}


def tests_self(scope: Scope) -> bool:
    """Whether a method chooses by an attribute of its object."""
    return any(subject[0] == f.ATTR for subject in _subjects(scope))


def _subjects(scope: Scope) -> list[f.Expr]:
    values = [binding.value for bound in scope.names.values() for binding in bound]
    values += (scope.module.calls[index].callee for index in scope.calls)
    pending = [value[2] for value in values if value and value[0] == f.EITHER and len(value) > 2]
    pending += (test.condition for test in scope.tests)
    for test in pending:
        pending += test[2] if test and test[0] is None else ()
    return [test[0] for test in pending if test and test[0]]


def _decide(
    ev: Engine,
    test: f.Condition | None,
    frame: Frame,
    on_self: bool,
    counts: Counts,
    modes: Modes | None,
) -> bool | None:
    """None where it can go either way."""
    if test is None:
        return None
    subject, operator, operands, holds = test
    if subject is None:
        outcomes = {_decide(ev, part, frame, on_self, counts, modes) for part in operands}
        deciding = operator == "or"
        if deciding in outcomes:
            return bool(deciding == holds)
        return None if None in outcomes else deciding != holds
    if operator == "callable":  # It tells `@register` from `@register("name")`.
        if _is_being_decorated(subject, frame):
            return bool(holds)
        return not holds if subject[0] == f.NAME and ev.constants(subject, frame) else None
    assumed = modes.get(subject[2]) if modes and subject[0] == f.ATTR else None
    if subject[0] == f.ATTR and not (on_self or assumed):
        return None
    options = _constants(ev, subject, frame)
    if options is None and assumed and ev.heap.follows_its_parameter(frame.receiver, subject[2]):
        seen = ev.briefly(ev.evaluate, subject, frame)
        options = assumed | {value.value for value in seen if type(value) is v.Constant} - {None}
    if options is None and counts and operator == "true":
        given = ev.briefly(ev.evaluate, subject, frame)
        if given and all(type(x) is v.IsZero and (x.scope, x.word) in counts for x in given):
            return not holds
    asks_for_one = operator == "true" or operands == [None]
    if options is None and asks_for_one and _is_given(ev, subject, frame, operator == "true"):
        return bool(holds) if operator == "true" else not holds
    if options is None or (on_self and ev.settings.assume_spawn):
        return None
    outcomes = {_compare(option, operator, operands) for option in options}
    return None if len(outcomes) > 1 or None in outcomes else outcomes.pop() == holds


def _constants(ev: Engine, subject: f.Expr, frame: Frame) -> frozenset[object] | None:
    instance = frame.receiver
    if subject[0] == f.ATTR and type(instance) is v.Instance:
        is_made = frame.scope.name not in ev.hierarchy.setting_up(instance.cls)
        if is_made and frame.scope.is_method:
            return v.constants(ev.briefly(ev.heap.once_made, instance, subject[2]))
    return ev.constants(subject, frame)


def _is_given(ev: Engine, subject: f.Expr, frame: Frame, asks_truth: bool) -> bool:
    """Tells `decorate(function)` from `decorate()`. An instance is not None, but may be false."""
    if _is_being_decorated(subject, frame):
        return True
    cuts = ev.budget.cuts
    given = ev.briefly(ev.evaluate, subject, frame)
    is_whole = bool(given) and ev.budget.cuts == cuts
    return is_whole and all(
        type(value) in (v.Function, v.Class, v.Method)
        or (type(value) is v.Instance and not (asks_truth or v.doubt_of(given[value])))
        or (type(value) is v.Library and not value.source and ev.libraries.knows(value.name + "()"))
        for value in given
    )


def _is_being_decorated(subject: f.Expr, frame: Frame) -> bool:
    """Whatever the decorators below this one have made of the function, it is given."""
    scope, arguments = frame.scope, frame.arguments
    if not (arguments and scope.parameters and subject) or subject[0] != f.NAME:
        return False
    if subject[1] != scope.parameters[0].name or len(scope.names[subject[1]]) > 1:
        return False
    calls, call = arguments.frame.scope.module.calls, arguments.call
    while len(call.arguments) == 1 and (given := call.arguments[0]):
        if given[0] != f.CALL:
            return bool(given[0] == f.DEF and given[2:] == [True])
        call = calls[given[1]]
    return False


def _compare(value: object, operator: str, operands: list[object]) -> bool | None:
    if operator == "true":
        return bool(value)
    if operator == "in":
        return value in operands
    bound = operands[0]
    if not (isinstance(value, int) and isinstance(bound, int)):
        return None
    return value > bound if operator == ">" else value < bound
