"""What an attribute of an instance holds at the time that the instance is sent."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.alternatives import without_substituted
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.heap import Stored
from safeify.analysis.evaluation.values import Instance, Link, Value, Values
from safeify.analysis.facts.forms import ANY_ATTRIBUTE
from safeify.analysis.index.modules import Scope
from safeify.analysis.routes.escapes import not_kept_at_home
from safeify.analysis.routes.lifetimes import Resets, is_never_made
from safeify.analysis.routes.modes import CandidateRoute
from safeify.analysis.routes.stores import (
    brings_nothing,
    is_on_its_maker,
    is_undone,
    overwritten_by,
)
from safeify.analysis.routes.timing import Timing
from safeify.analysis.routes.workers import Workers

OPENED = ("handle", "derived", "pointer")


class AttributeValues(NamedTuple):
    stored: Stored
    values: Values
    is_late: bool


class Holdings:
    def __init__(
        self, evaluator: Evaluator, workers: Workers, sending_scopes: Collection[Scope]
    ) -> None:
        self._ev = evaluator
        self._workers = workers
        self._sending_scopes = sending_scopes

    def of(self, instance: Instance, name: str, route: CandidateRoute) -> Iterator[AttributeValues]:
        ev = self._ev
        stores = ev.heap.own_stores(instance, name) if route.mode.is_only_picklable else None
        if stores is None:
            can_look_afar = route.budget_inside >= limits.CONSTANT
            stores = ev.heap.stores(instance, name, outside=can_look_afar)
            ev.budget.cuts += not can_look_afar and name in ev.program.index("store")
        if all(map(brings_nothing, stores)):
            return
        timing = Timing(ev, self._workers, route)
        if not route.mode.at_start and timing.is_cleared(stores):
            return
        stores = [s for s in stores if not self._is_replaced(s, stores, timing)]
        if ev.hierarchy.defining(instance.cls, name) and all(s.adds for s in stores):
            return  # `self.seen.add(x)` on an attribute of the class, which stays behind
        for stored in ev.budget.shared([s for s in stores if not brings_nothing(s)]):
            if timing.misses_the_send(stored) or _restores_state(stored):
                continue
            link = ev.heap.link(instance, stored)
            if link is Link.LATE and is_on_its_maker(instance, stored):
                continue
            values = self._values(instance, stored, route)
            if not self._may_hold_a_hazard(values):
                continue
            if is_never_made(ev, self._workers, instance, stored):
                continue
            if not stored.adds and any(other.adds for other in stores):
                values = {x: origin for x, origin in values.items() if not self._may_be_data(x)}
            if any(type(value) is v.Library for value in values):
                rivals = [other for other in stores if other.scope is stored.scope]
                values = without_substituted(ev, values, ev.heap.assigned(instance, rivals))
            if stored.adds and not ev.containers.can_hold_items(ev.heap.assigned(instance, stores)):
                continue
            if any(map(self._is_opened, values)) and self._is_reset(stored, timing):
                continue
            # Handles are opened on demand, so at any time.
            opened = {x: origin for x, origin in values.items() if self._is_opened(x)}
            if route.is_late:
                opened = {x: origin for x, origin in opened.items() if not _is_given(origin)}
            at_any_time = opened if route.mode.at_start else {}
            has_others = any(value.traced and value not in at_any_time for value in values)
            if has_others and not self._lasts(stored, link, route, timing):
                values = at_any_time
            if link is Link.LATE and values:
                values = values | v.relinked(opened, Link.PLAIN)
            values = {x: t for x, t in values.items() if not timing.is_the_worker(x, stored)}
            if values and (route.mode.for_workers or route.mode.is_only_picklable):
                values = self._made_in_the_parent(stored, values)
            yield AttributeValues(stored, values, link is Link.LATE)

    def _may_hold_a_hazard(self, values: Values) -> bool:
        """False for data, and containers of data. Asking when a store runs costs far more."""
        pending, seen = list(values), set(values)
        for value in pending:
            if type(value) is not v.Box or value.made_at or value.keeps:
                if value.traced:
                    return True
            elif not value.is_plain:
                fresh = [item for item in self._ev.containers.contents(value) if item not in seen]
                seen.update(fresh)
                pending += fresh
        return False

    def _is_replaced(self, stored: Stored, stores: list[Stored], timing: Timing) -> bool:
        """Whether its function or a subclass stores something else, with no send in between."""
        if stored.scope in self._sending_scopes:
            return False
        if not brings_nothing(stored) and self._ev.heap.is_overridden(stored, stores):
            inits = (other.scope for other in stores if other.scope.name == "__init__")
            return not any(map(timing.may_send, inits))
        if is_undone(stored):
            return not timing.is_on_the_route(stored.scope)
        later = overwritten_by(stored)
        return later is not None and not timing.is_sent_between(stored.place, later.line)

    def _values(self, instance: Instance, stored: Stored, route: CandidateRoute) -> Values:
        ev, place = self._ev, stored.place
        if route.mode.is_only_picklable and stored.record:
            # What it is given does not count, so its callers need not be found.
            stored = stored._replace(frame=ev.calls.from_outside(stored.frame))
        values = ev.heap.values(instance, stored)
        if v.UNKNOWN in values and stored.scope.is_method and not any(x.traced for x in values):
            guessed = ev.guesses.held(stored.attribute, stored.scope)
            note = f"stored in `{instance.cls.scope.name}.{stored.attribute}`"
            return v.step(guessed, place.path, place.line, note)
        if route.mode.is_assumed and route.depth == 1 and not ev.settings.everywhere:
            return not_kept_at_home(ev, instance.cls, values)
        return values

    def _lasts(self, stored: Stored, link: Link, route: CandidateRoute, timing: Timing) -> bool:
        mode = route.mode
        is_mid_iteration = stored.scope.yields
        is_unsent = mode.is_only_picklable and not mode.in_test
        if link is Link.LATE and (is_mid_iteration or is_unsent or route.is_late):
            return False
        if link not in (Link.LATE, Link.PATCHED) or self._ev.settings.everywhere:
            return True
        is_for_users = mode.is_assumed and (route.depth == 1 or link is Link.PATCHED)
        if is_for_users:
            return True
        budget = self._ev.budget
        may_run, is_complete = budget.apart(route.budget_inside, timing.may_run, stored.scope)
        budget.cuts += not (may_run or is_complete)
        return may_run

    def _made_in_the_parent(self, stored: Stored, values: Values) -> Values:
        if self._ev.settings.everywhere or not self._workers.is_worker_only(stored.scope):
            return values
        if not self._workers.is_entered_implicitly(stored.scope):
            return v.NOTHING
        return {x: origin for x, origin in values.items() if type(x) not in (v.Function, Instance)}

    def _is_reset(self, stored: Stored, timing: Timing) -> bool:
        if self._ev.settings.everywhere:
            return False
        resets = Resets(self._ev, self._workers, timing, stored)
        is_reset, is_complete = self._ev.budget.apart(limits.RECEIVER, resets.cover_it)
        return is_reset and is_complete

    def _may_be_data(self, value: Value) -> bool:
        """Whether it is either a read-only archive or plain data. Code that changes it tells."""
        entry = self._ev.libraries.resource(value) if type(value) is v.Library else None
        return bool(entry and entry.only_with and not (entry.mode or entry.writes))

    def _is_opened(self, value: Value) -> bool:
        entry = self._ev.libraries.resource(value) if type(value) is v.Library else None
        return entry is not None and entry.kind in OPENED


def _is_given(origin: v.Origin | None) -> bool:
    return any(step.link in v.GIVEN for step in v.steps_of(origin))


def _restores_state(stored: Stored) -> bool:
    """Whether `__setstate__` puts back, in bulk, what `__getstate__` will take apart again."""
    return stored.scope.name == "__setstate__" and stored.attribute == ANY_ATTRIBUTE
