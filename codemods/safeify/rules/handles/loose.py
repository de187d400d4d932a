"""Handles that no class opens, so that none could open them again."""

from __future__ import annotations

from collections.abc import Iterator

from safeify.analysis.model import Holding, Place, Resource, SentClass
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Refusal
from safeify.rules.handles import wording
from safeify.rules.handles.exposure import runs_in_parent
from safeify.rules.handles.openings import KINDS, opening_of
from safeify.rules.state.file_arguments import pass_by_name


def diagnose(context: Context, outside: list[tuple[SentClass, Holding]]) -> Iterator[Diagnosis]:
    """`outside` are the handles that other code puts on an object."""
    for sent, holding in outside:
        if not holding.dropped and runs_in_parent(context.model, holding.stored_in):
            symbol = f"{sent.definition.symbol}.{holding.attribute}"
            problem = f"`{symbol}` holds {{}}, which cannot be pickled."
            reason = "it is opened outside the class, which cannot open it again"
            yield from _refuse(
                context, holding.resource, holding.stored_at, symbol, problem, reason
            )
    for loose in context.project.crossings.loose:
        problem = "What is sent to another process includes {}."
        reason = "it is sent as it is, on no object that could open it again"
        resource, symbol = loose.resource, loose.made_in.symbol
        yield from _refuse(context, resource, resource.made_at, symbol, problem, reason)


def _refuse(
    context: Context, resource: Resource, place: Place, symbol: str, problem: str, reason: str
) -> Iterator[Diagnosis]:
    if resource.entry.kind not in KINDS or resource.entry.pickles or not resource.passage.pickled:
        return
    with context.isolated(f"{place.path}:{place.line}"):
        opening = opening_of(context.model, resource)
        if opening.is_surely_a_handle:
            yield Diagnosis(
                rule="eager-handle",
                path=place.path,
                line=place.line,
                end_line=max(place.line, place.end[0]),
                symbol=symbol,
                problem=problem.format(wording.described(opening)),
                error=wording.pickling_error(opening),
                passage=resource.passage,
                remedy=(place == resource.made_at and pass_by_name(context, resource))
                or Refusal(reason, wording.OPEN_IN_WORKER),
            )
