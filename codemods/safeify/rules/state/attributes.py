"""Diagnoses the attributes of sent classes that hold unpicklable state."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from safeify.rules.classes import ClassShape, StateChange, change_state
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal
from safeify.rules.state import wording
from safeify.rules.state.activities import cure_activity
from safeify.rules.state.conversions import cure_cache, cure_module, cure_spatial_index, cure_view
from safeify.rules.state.cure import Cure
from safeify.rules.state.held import Held, gather
from safeify.rules.state.locks import cure_lock, cure_thread_local
from safeify.rules.state.pairs import is_dealt_with
from safeify.rules.state.passing import is_passing
from safeify.rules.state.recipes import Workshop
from safeify.rules.state.usage import Read, Usage

_CURES: dict[str, Callable[[Held, Workshop], Cure | Refusal | None]] = {
    "lock": cure_lock,
    "thread-local": cure_thread_local,
    "view": cure_view,
    "module": cure_module,
    "cache": cure_cache,
}
_FILLERS = {"builtins.dict": ("__setitem__",), "builtins.list": ("append", "extend")}


def diagnose_attributes(
    context: Context, usage: Usage, sent: list[ClassShape]
) -> Iterator[Diagnosis]:
    shapes = {shape.definition: shape for shape in sent}
    gathered: dict[object, Held] = {}
    for each in context.project.crossings.classes:
        shape = shapes.get(each.definition)
        if shape and shape.inherited_pickling != "discards":
            with context.isolated(f"{shape.path}:{shape.node.lineno}"):
                holdings = [
                    holding
                    for holding in each.holdings
                    if holding.resource.passage.pickled
                    and not holding.dropped
                    and not is_dealt_with(shape, holding)
                    and not is_passing(shape, holding)
                ]
                gather(usage, shape, holdings, gathered)

    # Each is tried alone first, so that one which is refused leaves no edit behind.
    verdicts: list[tuple[Held, Cure | Refusal]] = []
    for held in gathered.values():
        with context.isolated(f"{held.home.path}:{held.first.stored_at.line}"):
            if verdict := _cure(held, Workshop(context, held.home)):
                verdicts.append((held, verdict))
    # Half a fix is a diff that cures nothing.
    obstacles = {
        carrier: held.home.spell(held.attribute)
        for held, verdict in verdicts
        if isinstance(verdict, Refusal) and not held.passage.speculative
        for carrier in held.carriers
    }

    curable: dict[ClassShape, list[Held]] = {}
    for held, verdict in verdicts:
        in_the_way = [obstacles.get(carrier) for carrier in held.carriers]
        if isinstance(verdict, Refusal):
            yield _diagnosis(held, verdict)
        elif held.passage.speculative or not all(in_the_way):
            curable.setdefault(held.home, []).append(held)
        else:
            reason = f"the object would still fail on `{in_the_way[0]}`"
            yield _diagnosis(held, Refusal(reason, "deal with that, then run safeify again"))
    for home, attributes in curable.items():
        with context.isolated(f"{home.path}:{home.node.lineno}"):
            for speculative in (False, True):
                group = [held for held in attributes if held.passage.speculative == speculative]
                yield from _fix_together(context, home, group) if group else ()


def _cure(held: Held, workshop: Workshop) -> Cure | Refusal | None:
    entry = held.entry
    maker = wording.maker_name(held.home.project, held.first.resource)
    if any(holding.resource.entry.kind == "shared" for holding in held.holdings):
        reason = "a new one would not be the one that the other processes have"
        shared = next(h.resource.entry for h in held.holdings if h.resource.entry.kind == "shared")
        return Refusal(reason, wording.advice_for(shared, maker))
    if entry.pickles:
        return cure_spatial_index(held, workshop) if maker.startswith("rtree.") else None
    if filler := _used_while_filling(held):
        return Refusal(
            f"{filler.where} uses it, and pickle puts the items in before the attributes",
            "write a `__reduce__` that calls the constructor",
        )
    cures = {_CURES.get(holding.resource.entry.kind, cure_activity) for holding in held.holdings}
    if len(cures) > 1:
        return Refusal(
            f"{held.name} holds things of several kinds", wording.advice_for(entry, maker)
        )
    return cures.pop()(held, workshop)


def _used_while_filling(held: Held) -> Read | None:
    """A subclass of `dict` or `list` gets its items through its own methods."""
    bases = {base for carrier in held.carriers for base in carrier.library_bases}
    fillers = [name for base, names in _FILLERS.items() if base in bases for name in names]
    reads = held.usage.own_reads(held.home, held.attribute) if fillers else ()
    return next((read for read in reads if read.method_name in fillers), None)


def _fix_together(context: Context, home: ClassShape, group: list[Held]) -> Iterator[Diagnosis]:
    """One pair of methods for a class's attributes, restored in the order of their making."""
    group = sorted(group, key=_making_order)
    workshop = Workshop(context, home)
    cures = [cure for held in group if isinstance(cure := _cure(held, workshop), Cure)]
    change = replace(StateChange.merge(cure.change for cure in cures), keep_copies=True)
    result = change_state(context, home.definition, change)
    remedy: Fix | Refusal
    if isinstance(result, Refusal):
        remedy = result
    else:
        alike = len({cure.summary for cure in cures}) == 1
        summary = cures[0].summary if alike else "Keep it out of the pickle, with `__getstate__`."
        remedy = Fix(summary, (*workshop.edits, *result.edits), result.claims, result.doubt)
    return (_diagnosis(held, remedy) for held in group)


def _making_order(held: Held) -> tuple[int, str]:
    return min(holding.stored_at.line for holding in held.holdings), held.attribute


def _diagnosis(held: Held, remedy: Fix | Refusal) -> Diagnosis:
    project, place = held.home.project, held.first.stored_at
    maker = wording.maker_name(project, held.first.resource)
    statement = project.file(place.path).statement(project.node_at(place))
    symbol = f"{held.home.definition.symbol}.{held.home.spell(held.attribute)}"
    noun = wording.noun_for(held.entry, maker)
    return Diagnosis(
        wording.RULE,
        place.path,
        statement.lineno,
        statement.end_lineno or statement.lineno,
        symbol,
        f"`{symbol}` holds {noun}, which {wording.problem_with(held.entry)}.",
        wording.error_for(held.entry, maker),
        held.passage,
        remedy,
    )
