"""The plan for one attribute, and the three commonest: convert it, make it again, or drop it."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace

from safeify.rewrite.edits import Edit
from safeify.rewrite.edits.methods import ExtendMethod
from safeify.rules.classes import StateChange, assignment
from safeify.rules.diagnosis import Refused
from safeify.rules.state.hazards import Hazard
from safeify.rules.state.readers import unguarded
from safeify.rules.state.rebuilding import Rebuilder
from safeify.semantic import nodes

REMAKE = "leave it out in `__getstate__`, and make a new one in `__setstate__`"
REMADE = "Leave it out in `__getstate__`, and make a new one in `__setstate__`."


@dataclass(frozen=True)
class Plan:
    summary: str
    change: StateChange
    edits: tuple[Edit, ...] = ()  # outside the pickling methods
    doubt: str | None = None

    def doubting(self, doubt: str | None) -> Plan:
        return replace(self, doubt=self.doubt or doubt)

    def keeping_copies(self, *, deep: bool = False) -> Plan:
        """The plan, with the parent's own copies left as they were."""
        return replace(self, change=replace(self.change, keep_copies=True, keep_deep_copies=deep))


def converted(
    hazard: Hazard, sent: str, restored: str | None, summary: str, *, unchecked: bool = False
) -> Plan:
    """Send the expression `sent` in its place, and turn that into `restored` on arrival.

    Where the attribute may be absent or None, it stays so; old pickles are of that sort.
    With `unchecked`, it is set in a way that type checkers do not look at.
    """
    name = hazard.name
    setting = [assignment(hazard.home, name, restored)] if restored else []
    if unchecked:
        setting = [f'object.__setattr__(self, "{name}", {restored})']
    if hazard.always_set and not hazard.may_be_none:
        if sent == "None" and restored:
            return Plan(summary, StateChange(rebuild={name: restored}))
        return Plan(summary, StateChange(reset={name: sent}, restore=tuple(setting)))
    test = f"{hazard.code_or_none} is not None"
    return converted_if(hazard, test, "True" if sent == "None" else sent, test, restored, summary)


def converted_if(
    hazard: Hazard, test: str, sent: str, arrived: str, restored: str | None, summary: str
) -> Plan:
    """Send `sent` where `test` holds, and set `restored` in a copy for which `arrived` holds."""
    adjust = f'if {test}:\n    state["{hazard.name}"] = {sent}'
    setting = restored and assignment(hazard.home, hazard.name, restored)
    restore = (f"if {arrived}:\n    {setting}",) if setting else ()
    return Plan(summary, StateChange(adjust=(adjust,), restore=restore))


def check_holds_nothing_else(hazard: Hazard, advice: str) -> None:
    """Raises `Refused` if replacing the attribute would lose a value that pickles."""
    if hazard.other_values:
        place = hazard.other_values[0].store.site.where
        reason = f"{hazard.label} can also hold something else ({place}), which would be lost"
        raise Refused(reason, advice)


def check_is_alone(hazard: Hazard, advice: str) -> None:
    if hazard.nested:
        raise Refused(f"it is one of the things inside {hazard.label}", advice)


def maker_code(hazard: Hazard, rebuilder: Rebuilder, advice: str) -> str:
    """Code that makes the attribute's value as the original's was made. Raises `Refused`."""
    check_holds_nothing_else(hazard, advice)
    written = [value.node for value in hazard.values if value.node and value.store.owner]
    if hazard.set_from_outside or not written or len(written) < len(hazard.values):
        raise Refused(f"{hazard.label} is set from outside the class", advice)
    first = hazard.values[0]
    is_repeated = len(written) > 1 and rebuilder.reads_locals(first.store, written[0])
    if is_repeated or len(set(map(ast.dump, written))) > 1:
        raise Refused(f"{hazard.label} is made in more than one way", advice)
    if written[0] in rebuilder.made_as:
        return rebuilder.made_as[written[0]]
    code = rebuilder.code(first.store, written[0])
    if hazard.always_set and not hazard.may_be_none:
        rebuilder.made_as[written[0]] = hazard.code
    return code


def remade(hazard: Hazard, rebuilder: Rebuilder, advice: str = REMAKE) -> Plan:
    """The copy makes its own, as the original did."""
    if hazard.is_lazy and not hazard.set_from_outside:
        check_holds_nothing_else(hazard, advice)
        return dropped(hazard, "Leave it out in `__getstate__`: it is made on first use.")
    code = maker_code(hazard, rebuilder, advice)
    if hazard.home.method(hazard.name):
        plan = _remade_around_method(hazard, code)
    else:
        plan = converted(hazard, "None", code, REMADE)
    return plan.keeping_copies(deep=hazard.entry.deep_copies).doubting(hazard.unseen_store)


def dropped(hazard: Hazard, summary: str) -> Plan:
    """The copy does without."""
    name, nothing = hazard.name, _emptied(hazard) if hazard.nested else "None"
    is_optional = hazard.may_be_none and not hazard.home.definer(name)
    is_asked_for = any(read.asks_if_present for read in hazard.reads)
    if hazard.always_set or (is_optional and not is_asked_for):
        change = StateChange(reset={name: nothing})
    elif is_optional or any(hazard.is_empty_container(value.node) for value in hazard.values):
        # With nothing in it, it has always pickled. It stays present or absent as it was.
        change = StateChange(adjust=(f'if "{name}" in state:\n    state["{name}"] = {nothing}',))
    else:
        change = StateChange(omit=(name,))
    plan = Plan(summary, change, _finalizer_guard(hazard), hazard.unseen_store)
    return plan.keeping_copies(deep=hazard.entry.deep_copies)


def _emptied(hazard: Hazard) -> str:
    """Code for a container of the attribute's kind, with nothing in it."""
    values = [value.node for value in hazard.values]
    if empty := next(filter(hazard.is_empty_container, values), None):
        return ast.unparse(empty)
    return "[]" if any(isinstance(node, ast.List | ast.ListComp) for node in values) else "None"


def _remade_around_method(hazard: Hazard, code: str) -> Plan:
    """The attribute hides the method that it wraps, so it must be absent when it is made again."""
    name = hazard.name
    if hazard.always_set:
        return Plan(REMADE, StateChange(omit=(name,), rebuild={name: code}))
    adjust = f'if "{name}" in state:\n    state["{name}"] = None'
    setting = assignment(hazard.home, name, code)
    restore = f"if {hazard.code} is None:\n    del {hazard.code}\n    {setting}"
    return Plan(REMADE, StateChange(adjust=(adjust,), restore=(restore,)))


def _finalizer_guard(hazard: Hazard) -> tuple[Edit, ...]:
    """The edit that keeps a copy's `__del__` from shutting down what the copy does not have."""
    finalizer = hazard.home.own_method("__del__")
    if not finalizer or hazard.nested or hazard.may_be_none or not hazard.always_set:
        return ()
    run = {visit.function for visit in hazard.model.calls.below(finalizer.definition)}
    if not any(read.site.inside in run for read in unguarded(hazard.reads)):
        return ()
    guard = f"if {hazard.code} is None:  # a copy, in another process\n    return"
    variables = (("self", nodes.self_name(finalizer.node) or "self"),)
    return (ExtendMethod(hazard.home.path, finalizer.node, (guard,), variables),)
