"""Diagnoses the attributes of sent classes that do not pickle, with one fix for each class."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from safeify.analysis.model import SentClass
from safeify.rewrite.edits import ref
from safeify.rules.classes import StateChange, assignment, change_state, doubt_about_new_attributes
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Refused
from safeify.rules.state import activities, conversions, locks, views, wording
from safeify.rules.state.hazards import Hazard, find_hazards, is_left_out, sureness
from safeify.rules.state.lost_updates import find_lost_update
from safeify.rules.state.plans import Plan
from safeify.rules.state.readers import Readers, where
from safeify.rules.state.rebuilding import Rebuilder
from safeify.rules.state.whole import Blockers
from safeify.semantic import nodes
from safeify.semantic.classes import Class
from safeify.semantic.model import Model

# Each returns None where there turns out to be no hazard, and raises `Refused`.
Planner = Callable[[Hazard, Readers, Rebuilder], Plan | None]
PLANNERS: dict[str, Planner] = {
    "lock": locks.plan_lock,
    "thread-local": locks.plan_thread_local,
    "view": views.plan_view,
    "module": conversions.plan_module,
    "standard": conversions.plan_standard_stream,
    "counter": conversions.plan_counter,
    "cache": conversions.plan_cache,
    "index": conversions.plan_index,
    "iterator": activities.plan_iterator,
}
_UNPLANNED = Refusal("", "")


@dataclass(frozen=True)
class _Case:
    """One attribute, with its diagnosis. That has the refusal, if there is no plan."""

    home: Class
    name: str
    carriers: list[Class]
    diagnosis: Diagnosis
    plan: Plan | None = None
    stops_pickle: bool = True  # or else it crosses already, and arrives wrong


def diagnose_attributes(context: Context, sent_classes: list[SentClass]) -> Iterator[Diagnosis]:
    model = context.model
    hazards: dict[tuple[Class, str], Hazard] = {}
    for sent in sent_classes:
        with context.isolated(f"{sent.definition.place.path}:{sent.definition.place.line}"):
            find_hazards(model, sent, hazards)
    cases = list(_inherited_cases(model, sent_classes))
    rebuilders = {home: Rebuilder(model, home) for home, _ in hazards}
    # A copy makes them in the order in which the original did.
    for hazard in sorted(hazards.values(), key=_making_order):
        with context.isolated(f"{hazard.home.path}:{hazard.first.stored_at.line}"):
            cases += filter(None, [_case(hazard, rebuilders[hazard.home])])

    earlier = list(context.diagnoses)
    yield from (case.diagnosis for case in cases if not case.plan)
    stopping = [case for case in cases if case.stops_pickle]
    blockers = Blockers(model, [*earlier, *map(_graded, stopping)])
    refused = [case for case in stopping if not case.plan]
    groups: dict[tuple[Class, bool], list[_Case]] = {}
    for case in cases:
        if case.plan:
            groups.setdefault((case.home, case.diagnosis.passage.speculative), []).append(case)
    for (home, _), group in groups.items():
        with context.isolated(f"{home.path}:{home.definition.place.line}"):
            remedy = _still_failing(group, refused) or _fix(context, home, group, blockers)
            yield from (replace(case.diagnosis, remedy=remedy) for case in group)


def _making_order(hazard: Hazard) -> tuple[int, str]:
    """Where its own method makes it, or stores what was made elsewhere."""
    made = [site.line for site in hazard.makers if site.inside == hazard.first.stored_in]
    return max(made, default=min(h.stored_at.line for h in hazard.holdings)), hazard.name


def _in_order(home: Class, plans: list[Plan]) -> StateChange:
    """One change, which restores the attributes in the order of the plans."""
    changes: list[StateChange] = []
    for change in (plan.change for plan in plans):
        # What is rebuilt comes ahead of all statements, and may need what one of them restores.
        if change.rebuild and not change.omit and any(each.restore for each in changes):
            made = (assignment(home, name, code) for name, code in change.rebuild.items())
            reset = {**dict.fromkeys(change.rebuild, "None"), **change.reset}
            change = replace(change, reset=reset, rebuild={}, restore=(*made, *change.restore))
        changes.append(change)
    return StateChange.merge(changes)


def _graded(case: _Case) -> Diagnosis:
    """Its diagnosis, with a stand-in fix that is as safe as its plan."""
    if case.plan is None:
        return case.diagnosis
    return replace(case.diagnosis, remedy=Fix("", (), doubt=case.plan.doubt))


def _still_failing(group: list[_Case], refused: list[_Case]) -> Refusal | None:
    """Why not to fix some attributes: each class that has them has another which is refused."""
    if group[0].diagnosis.passage.speculative:
        return None
    sure = [case for case in refused if not case.diagnosis.passage.speculative]
    in_the_way = [
        next((other for other in sure if carrier in other.carriers), None)
        for case in group
        for carrier in case.carriers
    ]
    if not (first := in_the_way[0]) or not all(in_the_way):
        return None
    reason = f"the object would still fail on `{first.home.spell(first.name)}`"
    return Refusal(reason, "deal with that, then run safeify again")


def _fix(context: Context, home: Class, group: list[_Case], blockers: Blockers) -> Fix | Refusal:
    plans = [case.plan for case in group if case.plan]
    passage = min((case.diagnosis.passage for case in group), key=sureness)
    # Some of the conditions are about an object that starts to cross.
    is_new = any(case.stops_pickle for case in group)
    names = {case.name for case in group}
    if is_new and (lost := find_lost_update(context.model, home, passage, names)):
        return lost
    result = change_state(context, home.definition, _in_order(home, plans))
    if isinstance(result, Refusal):
        return result
    carriers = [carrier for case in group for carrier in case.carriers]
    doubt = next(filter(None, [*(plan.doubt for plan in plans), result.doubt]), None)
    if is_new and not doubt:
        doubt = _finalizer(context.model, carriers) or blockers.doubt(carriers, passage)
    summaries = {plan.summary for plan in plans}
    summary = "Keep it out of the pickle, with `__getstate__`."
    edits = (*(edit for plan in plans for edit in plan.edits), *result.edits)
    return Fix(summaries.pop() if len(summaries) == 1 else summary, edits, result.claims, doubt)


def _finalizer(model: Model, carriers: list[Class]) -> str | None:
    """A doubt, if each copy would change files as it is collected, where only the original did."""
    for method in filter(None, dict.fromkeys(cls.method("__del__") for cls in carriers)):
        for visit in model.calls.below(method.definition):
            site = model.site(visit.function)
            for call in (model.effects(site.at(node)) for node in nodes.calls_in(site.node)):
                if call.changes_a_file() or call.does("removes"):
                    return f"{method.label} would run for each copy, and change files there too"
    return None


# --- Attributes that the project sets


def _case(hazard: Hazard, rebuilder: Rebuilder) -> _Case | None:
    case = _Case(hazard.home, hazard.name, hazard.carriers, _diagnosis(hazard))
    case = replace(case, stops_pickle=not hazard.entry.pickles)
    try:
        plan = _plan(hazard, rebuilder)
    except Refused as refused:
        return replace(case, diagnosis=replace(case.diagnosis, remedy=refused.refusal))
    finally:
        saving = rebuilder.take_edits()
    if plan and saving:
        plan = plan.doubting(doubt_about_new_attributes(hazard.model, hazard.home))
    return replace(case, plan=replace(plan, edits=(*saving, *plan.edits))) if plan else None


def _plan(hazard: Hazard, rebuilder: Rebuilder) -> Plan | None:
    entries = [holding.resource.entry for holding in hazard.holdings]
    if shared := next((entry for entry in entries if entry.kind == "shared"), None):
        reason = "a new one would not be the one that the other processes have"
        raise Refused(reason, wording.advice_for(shared))
    if hazard.entry.pickles and hazard.entry.kind != "index":
        return None
    bases = (entry for carrier in hazard.carriers for entry in carrier.base_entries if entry)
    fillers = {name for entry in bases for name in entry.fills_with}
    for read in hazard.attribute.own:
        if read.method and read.method.name in fillers:
            raise Refused(
                f"{where(read)} uses it, and pickle puts the items in before the attributes",
                "write a `__reduce__` that calls the constructor",
            )
    planners = {PLANNERS.get(entry.kind, activities.plan_activity) for entry in entries}
    if len(planners) > 1:
        reason = f"{hazard.label} holds things of several kinds"
        raise Refused(reason, wording.advice_for(hazard.entry))
    return planners.pop()(hazard, Readers(hazard.model, hazard.home, hazard.passage), rebuilder)


def _diagnosis(hazard: Hazard) -> Diagnosis:
    store, entry = hazard.model.site(hazard.first.stored_at), hazard.entry
    maker = wording.maker_name(hazard.model, hazard.first.resource)
    symbol = f"{hazard.home.definition.symbol}.{hazard.home.spell(hazard.name)}"
    problem = f"`{symbol}` holds {wording.noun_for(entry, maker)}, which {wording.fault_of(entry)}."
    first, last = store.statement.lineno, nodes.end(store.statement)[0]
    error = entry.error_for()
    return Diagnosis(
        wording.RULE, store.path, first, last, symbol, problem, error, hazard.passage, _UNPLANNED
    )


# --- Attributes that a library's base class sets


def _inherited_cases(model: Model, sent_classes: list[SentClass]) -> Iterator[_Case]:
    """Those of the sent classes whose bases the catalog lists with unpicklable attributes."""
    sent = {model.cls(each.definition): each.passage for each in sent_classes}
    heirs: dict[tuple[Class, str, str, str], list[Class]] = {}
    for cls in sent:
        for base, entry in zip(cls.library_bases, cls.base_entries, strict=True):
            for name, stand_in in entry.unpicklable.items() if entry else ():
                if not model.pickling(cls).reducer and not is_left_out(model, cls, name):
                    kin = (c for c in reversed(cls.lineage) if base in c.library_bases)
                    home = next(each for each in kin if each in sent)
                    heirs.setdefault((home, base, name, stand_in), []).append(cls)
    for (home, base, name, stand_in), carriers in heirs.items():
        symbol, line = f"{home.definition.symbol}.{name}", home.definition.place.line
        problem = f"`{home.name}` inherits `{name}` from `{base}`, and that cannot be pickled."
        refusal = Refusal("a new one would not do", "make the object in the process that uses it")
        error = "TypeError: cannot pickle ... object"
        diagnosis = Diagnosis(
            wording.RULE, home.path, line, line, symbol, problem, error, sent[home], refusal
        )
        yield _Case(home, name, carriers, diagnosis, _inherited_plan(base, name, stand_in))


def _inherited_plan(base: str, name: str, stand_in: str) -> Plan | None:
    if not stand_in:
        return None
    if nodes.is_literal(ast.parse(stand_in, mode="eval").body):
        reason = f"Leave out `{base.rpartition('.')[2]}` internals that cannot be pickled."
        summary = "Leave it out in `__getstate__`."
        change = StateChange(reset={name: stand_in}, reason=reason)
    else:
        summary = "Leave it out in `__getstate__`, and make a new one in `__setstate__`."
        change = StateChange(rebuild={name: f"{ref(stand_in)}()"})
    return Plan(summary, change).keeping_copies()
