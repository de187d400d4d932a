"""The values that are yet to be followed: the surest route first, each on its own budget."""

from __future__ import annotations

import abc
import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.values import Value, Values
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope, is_test_path
from safeify.analysis.model import Definition, Place
from safeify.analysis.routes import grading
from safeify.analysis.routes.boundaries import is_meant_to_fail
from safeify.analysis.routes.gaps import Gaps
from safeify.analysis.routes.modes import CandidateRoute, Mode
from safeify.analysis.routes.plain_data import is_data
from safeify.analysis.routes.receivers import is_a_possible_self
from safeify.analysis.routes.results import Owner, Results
from safeify.analysis.routes.roots import Root
from safeify.analysis.routes.workers import Workers
from safeify.catalog.handles import Handle
from safeify.findings import Route

_OWN_PICKLING = (*sorted(f.PICKLING_METHODS), "__setstate__", "__getattr__", "__new__")


class _Cut(NamedTuple):
    """A search that met its limit."""

    route: CandidateRoute
    name: str  # of the attribute or class; empty for what the boundary is given itself
    again: Callable[[], None]
    key: Definition | None = None  # it is not listed if another route finds this


class Frontier(abc.ABC):
    def __init__(
        self,
        evaluator: Evaluator,
        workers: Workers,
        sending_scopes: Collection[Scope],
        gaps: Gaps | None = None,
        spared_calls: Collection[tuple[str, int]] = (),
    ) -> None:
        """`spared_calls` make the datasets that are seen to go to a loader which pickles none."""
        self._spared_calls = spared_calls
        self._ev = evaluator
        self._workers = workers
        self._gaps = gaps or Gaps()
        self._sending_scopes = sending_scopes
        self._cuts: list[_Cut] = []
        self._calls: dict[Place, v.Arguments] = {}  # the boundaries, by where their routes start
        self._containers: Counter[object] = Counter()
        self._pending: list[tuple[tuple[int, ...], Value, CandidateRoute, Owner | None]] = []
        self._order = itertools.count()
        self._queued: dict[object, CandidateRoute] = {}
        self._instances: dict[object, set[v.Instance]] = {}
        self._budget = 0  # of the search at hand
        self.results = Results()
        self.reached: dict[Value, CandidateRoute] = {}
        self._prepare()

    @abc.abstractmethod
    def _prepare(self) -> None:
        """Set up what `_visit` keeps between values."""

    def send(self, roots: list[Root], *, looks_again: bool = False) -> Results:
        for root in roots:
            if root.call:
                self._calls[Place(root.place.path, root.place.line, 0)] = root.call.arguments
            self._renew(root.mode.budget)
            self._push(root.values, root.route, root.doubt, root.mode, None)
        self._follow_pending()
        if looks_again and self._cuts:
            self._ev.afresh(self._look_again)
        for cut in self._cuts:
            if cut.name:
                self._gaps.left_inside(cut.route, cut.name, cut.key)
            else:
                self._gaps.unfinished(cut.route.start(), "what is sent here")
        return self.results

    def _follow_pending(self) -> None:
        while self._pending:
            _, value, route, owner = heapq.heappop(self._pending)
            is_best = self._queued[self._key(value, route.mode, owner)] is route
            if is_best and not self._is_one_too_many(value, route, owner):
                self.reached.setdefault(value, route)
                self._renew(route.budget)
                self._visit(value, route, owner)
                is_box = type(value) is v.Box
                if self._was_cut(route) and not (is_box and is_data(self._ev, {value: None})):
                    self._note_cut(route, owner, partial(self._visit, value, route, owner))

    def _is_one_too_many(self, value: Value, route: CandidateRoute, owner: Owner | None) -> bool:
        """Whether an attribute has had its share of containers, as one that holds its like has."""
        is_holder = type(value) is v.Library and not self._ev.libraries.resource(value)
        if owner is None or not (is_holder or type(value) is v.Box):
            return False
        key = owner.scope, owner.name, route.mode
        self._containers[key] += 1
        most = limits.CONTAINERS_OF_AN_ATTRIBUTE >> (max(0, route.depth - 1) + route.guesses)
        is_past = self._containers[key] > max(most, limits.VALUES)
        self._ev.budget.cuts += is_past
        if is_past and self._may_hide_a_fault(route.mode):
            self._gaps.left_inside(route, f"{owner.scope.name}.{owner.name}")
        return is_past

    def _look_again(self) -> None:
        """Where only a few searches were cut, finish them on a larger budget, until one fails."""
        budget = self._ev.budget
        end = budget.spent + limits.SECOND_LOOK
        while self._cuts and len({cut.name for cut in self._cuts}) <= limits.SECOND_LOOKS:
            self._renew(end - budget.spent)
            self._cuts[0].again()
            is_finished = not budget.was_cut and budget.spent < end
            self._follow_pending()
            if not is_finished:
                return
            del self._cuts[0]

    def _search_apart(self, instance: v.Instance, route: CandidateRoute) -> None:
        """Count it as a cut unless an object holds nothing amiss, so that its route is moot."""
        budget, gaps = self._ev.budget, Gaps()
        sender = type(self)(self._ev, self._workers, self._sending_scopes, gaps)
        granted = route._replace(doubt=v.CERTAIN, guesses=0, branches=0, depth=0, is_late=False)
        sender._follow({instance: None}, granted, None)
        is_sound = sender.send([]).has_only_classes() and not gaps.unexamined(())
        classes = (each.cls for each in sender.reached if type(each) is v.Instance)
        hooks = (self._ev.hierarchy.defining(c, name) for c in classes for name in _OWN_PICKLING)
        # What an object is given is seen only if the call that makes it is.
        is_sound = is_sound and bool(instance.arguments) and not any(hooks)
        self._renew(0)
        budget.cuts += not is_sound

    def _renew(self, budget: int) -> None:
        self._ev.budget.renew(budget)
        self._budget = budget

    def _was_cut(self, route: CandidateRoute) -> bool:
        return self._ev.budget.was_cut and self._may_hide_a_fault(route.mode)

    def _may_hide_a_fault(self, mode: Mode) -> bool:
        """False for what is saved or returned, and for the tasks that released code gives to a
        pool which never forks. No start method makes a difference to these."""
        is_tried = mode.is_task and mode.never_forks and self._ev.settings.is_packaged
        return mode.for_workers and not (mode.is_result or is_tried)

    def _note_cut(
        self, route: CandidateRoute, owner: Owner | None, again: Callable[[], None]
    ) -> None:
        if owner or route.mode.at_start:
            name = f"{owner.scope.name}.{owner.name}" if owner else ""
            self._cuts.append(_Cut(route, name, again))

    @staticmethod
    def _key(value: Value, mode: Mode, owner: Owner | None) -> object:
        if owner is None or type(value) in (v.Function, v.Class, v.Method):
            return value, mode
        return value, mode, owner.scope, owner.name, owner.stored and owner.stored.place

    def _push(
        self,
        values: Values,
        onward: CandidateRoute | Route,
        doubt: int,
        mode: Mode,
        owner: Owner | None,
    ) -> None:
        is_root = not isinstance(onward, CandidateRoute)
        outer = onward if isinstance(onward, CandidateRoute) else None
        outer = outer or CandidateRoute(None, onward, doubt, mode)
        traced = [x for x in values if x.traced and not (type(x) is v.Box and x.is_plain)]
        share = self._budget // (sum(type(value) is v.Box for value in traced) + (not is_root) or 1)
        for value in traced:
            origin, holder = values[value], owner
            steps = v.steps_of(origin)
            own_mode = grading.mode_of(value, steps, mode)
            if type(value) is v.Instance and not self._base_resource(value):
                value, holder = self._representative(value, own_mode), None
            total = v.compound(doubt, v.doubt_of(origin))
            key = self._key(value, own_mode, holder)
            known = self._queued.get(key)
            guesses = outer.guesses + grading.count_guesses(steps, outer)
            branches = outer.branches + sum(step.link is v.Link.BRANCH for step in steps)
            is_plainer = known and mode.is_task and known.branches and not branches
            if known and (total, guesses, not is_plainer) >= (known.doubt, known.guesses, True):
                if known.others is not None and len(known.others) <= limits.OTHER_ROUTES:
                    known.others.append(CandidateRoute(origin, onward, total, own_mode))
                continue
            route = CandidateRoute(
                origin,
                onward,
                total,
                own_mode,
                depth=outer.depth + (type(value) is v.Instance),
                length=outer.length + len(steps),
                budget=share if type(value) is v.Box else outer.budget_inside,
                is_late=outer.is_late,
                guesses=guesses,
                branches=branches,
                others=[],
            )
            if not is_a_possible_self(self._ev, value, origin):
                continue
            if mode.is_assumed and self._is_spared(steps):
                continue
            if own_mode.in_test and self._is_meant_to_fail(steps):
                continue
            if not grading.is_ruled_out(value, steps, route, mode) and self._is_kept(value, route):
                self._queued[key] = route
                rank = (not mode.for_workers, total, guesses, route.depth, route.length)
                heapq.heappush(self._pending, ((*rank, next(self._order)), value, route, holder))

    def _is_spared(self, steps: list[v.Origin]) -> bool:
        given = (step for step in steps if step.link in v.GIVEN)
        return any((step.path, step.line) in self._spared_calls for step in given)

    def _is_meant_to_fail(self, steps: list[v.Origin]) -> bool:
        """Whether a test passes the value on where it expects an error."""
        for step in (each for each in steps if is_test_path(each.path)):
            if step.path not in self._ev.program.facts:
                continue  # a config
            module = self._ev.program.module(step.path)
            calls = module.function_at(step.line).calls
            if any(
                module.calls[index].span[0] == step.line and is_meant_to_fail(module, index)
                for index in calls
            ):
                return True
        return False

    def _is_kept(self, value: Value, route: CandidateRoute) -> bool:
        """Whether a route is sure enough to follow. If not, it is noted as dropped."""
        mode = route.mode
        if not grading.is_far_fetched(route):
            return True
        is_exempt = grading.is_error(value) and not mode.is_only_picklable
        if (
            (is_exempt or self._ev.settings.everywhere)
            and route.doubt < v.WIDE
            and not mode.in_test
        ):
            return True
        if mode.is_result or not mode.for_workers:
            return False
        scope = grading.defining_scope(value)
        is_hidden = scope and (scope.is_local or scope.kind == "lambda")
        if scope and is_hidden and not self._takes_closures(mode):
            subject = "a lambda" if scope.kind == "lambda" else f"`{scope.name}`"
            self._gaps.dropped(scope.definition, scope.definition.place, subject, route.start())
        elif scope and type(value) is v.Instance and self._may_hide_a_fault(mode):
            again = partial(self._search_apart, value, route)
            self._cuts.append(_Cut(route, scope.name, again, scope.definition))
        return scope is None  # What a container or a library's object holds is graded in turn.

    def _representative(self, instance: v.Instance, mode: Mode) -> v.Instance:
        ev, scope = self._ev, instance.cls.scope
        known = self._instances.setdefault((scope, mode), set())
        general = ev.hierarchy.any_instance(ev.hierarchy.class_of(scope))
        if mode.is_assumed and general in known and ev.heap.is_plain_construction(instance):
            return general
        if instance in known or len(known) < (1 if ev.settings.everywhere else limits.INSTANCES):
            known.add(instance)
            return instance
        return general

    def _follow(
        self, values: Values, route: CandidateRoute, owner: Owner | None, mode: Mode | None = None
    ) -> None:
        self._push(values, route, route.doubt, mode or route.mode, owner)

    def _takes_closures(self, mode: Mode) -> bool:
        return not mode.pickled or self._ev.catalog.picklers[mode.pickler].closures

    def _base_resource(self, instance: v.Instance) -> Handle | None:
        """The catalog's entry for a base such as `Thread`, unless the class pickles itself."""
        ev = self._ev
        for base in ev.hierarchy.library_bases(instance.cls):
            entry = ev.catalog.handles.get(base)
            known = ev.catalog.base(base) if entry else None
            if entry and entry.kind != "process" and not (known and known.unpicklable):
                own = any(ev.hierarchy.defining(instance.cls, name) for name in f.PICKLING_METHODS)
                return None if own else entry
        return None

    @abc.abstractmethod
    def _visit(self, value: Value, route: CandidateRoute, owner: Owner | None) -> None:
        """Note what is amiss with a value, and follow what it holds."""
