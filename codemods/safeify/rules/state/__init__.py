"""`unpicklable-state`: what `__getstate__` must drop, convert or rebuild, or wrongly loses."""

from __future__ import annotations

from collections.abc import Iterator

from safeify.analysis.model import LooseResource, SentClass
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Refusal
from safeify.rules.state import wording
from safeify.rules.state.attributes import diagnose_attributes
from safeify.rules.state.hazards import KINDS, sureness
from safeify.rules.state.identity import diagnose_identity
from safeify.rules.state.live_state import diagnose_live_state
from safeify.rules.state.lost_attributes import LostAttributes
from safeify.rules.state.mappings import diagnose_mappings
from safeify.semantic.classes import Method


def diagnose(context: Context) -> Iterator[Diagnosis]:
    crossings = context.project.crossings
    sent = [s for s in crossings.classes if s.definition.kind == "class" and s.passage.pickled]
    sent.sort(key=lambda each: sureness(each.passage))
    yield from diagnose_attributes(context, sent)
    yield from _diagnose_existing_methods(context, sent)
    yield from diagnose_identity(context, sent)
    with context.isolated("the subclasses of mappings"):
        yield from diagnose_mappings(context, sent)
    for loose in crossings.loose:
        entry, place = loose.resource.entry, loose.resource.made_at
        if entry.kind in KINDS and loose.resource.passage.pickled and not entry.pickles:
            with context.isolated(f"{place.path}:{place.line}"):
                yield _diagnose_loose(context, loose)


def _diagnose_existing_methods(
    context: Context, sent_classes: list[SentClass]
) -> Iterator[Diagnosis]:
    """The faults in pickling methods, each once, however many classes inherit it."""
    examined: set[Method] = set()
    reported: set[tuple[str, int]] = set()
    for sent in sent_classes:
        cls = context.model.cls(sent.definition)
        if not cls.has("__getstate__"):
            continue
        with context.isolated(f"{cls.path}:{sent.definition.place.line}"):
            found: list[Diagnosis | None] = [*LostAttributes(context, sent).diagnose()]
            methods = [method for method in cls.chain("__getstate__") if method not in examined]
            found += [diagnose_live_state(context.model, cls, m, sent.passage) for m in methods]
            examined.update(methods)
            new = [each for each in found if each and (each.path, each.line) not in reported]
            reported.update((each.path, each.line) for each in new)
            yield from new


def _diagnose_loose(context: Context, loose: LooseResource) -> Diagnosis:
    entry, place = loose.resource.entry, loose.resource.made_at
    noun = wording.noun_for(entry, wording.maker_name(context.model, loose.resource))
    return Diagnosis(
        wording.RULE,
        place.path,
        place.line,
        max(place.line, place.end[0]),
        loose.made_in.symbol,
        f"{noun[0].upper()}{noun[1:]} is sent to another process, but {wording.fault_of(entry)}.",
        entry.error_for(),
        loose.resource.passage,
        Refusal("no class of the project holds it", wording.advice_for(entry)),
    )
