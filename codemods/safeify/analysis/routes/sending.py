"""Follows what pickle follows, from the roots to every hazard."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.values import Frame, Value, Values
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope, is_test_path
from safeify.analysis.model import Definition, Place
from safeify.analysis.routes import grading
from safeify.analysis.routes.boundaries import is_meant_to_fail
from safeify.analysis.routes.gaps import Gaps
from safeify.analysis.routes.holdings import OPENED, Holdings
from safeify.analysis.routes.modes import CandidateRoute, Mode
from safeify.analysis.routes.pickled_state import (
    PickledState,
    cached_handles,
    pickled_state,
)
from safeify.analysis.routes.plain_data import holds_data, is_data
from safeify.analysis.routes.receivers import is_a_possible_self
from safeify.analysis.routes.results import Owner, Results
from safeify.analysis.routes.roots import Root
from safeify.analysis.routes.workers import Workers
from safeify.analysis.routes.wrappers import Wrappers
from safeify.catalog.handles import Handle
from safeify.findings import Route
from safeify.sources.entry_points import is_unimportable

_OWN_PICKLING = (*sorted(f.PICKLING_METHODS), "__setstate__", "__getattr__", "__new__")


class _Cut(NamedTuple):
    """A search that met its limit."""

    route: CandidateRoute
    name: str  # of the attribute or class; empty for what the boundary is given itself
    again: Callable[[], None]
    key: Definition | None = None  # it is not listed if another route finds this


class Sender:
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
        self._containers: Counter[object] = Counter()
        self._merged_parts: dict[object, set[tuple[int, Frame]]] = {}
        self._holdings = Holdings(evaluator, workers, sending_scopes)
        self._wrappers = Wrappers(evaluator)
        self._pending: list[tuple[tuple[int, ...], Value, CandidateRoute, Owner | None]] = []
        self._order = itertools.count()
        self._queued: dict[object, CandidateRoute] = {}
        self._states: dict[v.Class, PickledState] = {}
        self._instances: dict[object, set[v.Instance]] = {}
        self._budget = 0  # of the search at hand
        self.results = Results()
        self.reached: dict[Value, CandidateRoute] = {}

    def send(self, roots: list[Root], *, looks_again: bool = False) -> Results:
        for root in roots:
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
        if is_past and route.mode.for_workers and not route.mode.is_result:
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
        sender = Sender(self._ev, self._workers, self._sending_scopes, gaps)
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
        """Whether a search did not finish, unless it is only of what is saved or returned."""
        return self._ev.budget.was_cut and route.mode.for_workers and not route.mode.is_result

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
            if known and (total, guesses) >= (known.doubt, known.guesses):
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
                branches=outer.branches + sum(step.link is v.Link.BRANCH for step in steps),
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
        elif scope and type(value) is v.Instance:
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

    def _visit(self, value: Value, route: CandidateRoute, owner: Owner | None) -> None:
        ev = self._ev
        inside = owner and owner._replace(nested=True)
        if type(value) is v.Instance:
            self._instance(value, route, owner)
        elif type(value) is v.Function:
            self._function(value, route)
        elif type(value) is v.Method:
            self._method(value, route)
        elif type(value) is v.Class:
            self._class(value, route)
        elif type(value) is v.Caught:
            self._follow(self._workers.caught(value), route, None)
        elif type(value) is v.MadeClass:
            self._made_class(value, route, inside)
        elif type(value) is v.Partial:
            self._follow(ev.containers.look_up(value.arguments.parts, None), route, inside)
        elif type(value) is v.Box and value.kind in ("generator", "view", "manager"):
            entry = ev.catalog.handles.get("<view>" if value.kind == "view" else "<generator>")
            self._resource(entry, value.made_at, value.made_in, route, owner)
            if value.kind == "view":
                self._follow(
                    ev.containers.contents(value),
                    route,
                    None,
                    route.mode._replace(definitions_only=True),
                )
        elif type(value) is v.Box and not self._is_seen(value, route, owner):
            if entry := ev.catalog.handles.get(value.maker):
                self._resource(entry, value.made_at, value.made_in, route, owner)
            self._follow(ev.containers.contents(value), route, inside)
            self._follow(ev.containers.look_up(value.keeps, None), route, inside)
        elif type(value) is v.Library:
            self._library(value, route, owner)
        elif type(value) is v.Package:
            self._resource(ev.catalog.handles.get("<module>"), None, None, route, owner)

    def _is_seen(self, box: v.Box, route: CandidateRoute, owner: Owner | None) -> bool:
        """Each look into a merged container can merge another, so those go by their parts."""
        if not box.is_merged:
            return False
        seen = self._merged_parts.setdefault(self._key(v.PLAIN, route.mode, owner), set())
        count = len(seen)
        seen.update((id(expr), frame) for _, expr, frame in (*box.parts, *box.keeps))
        return len(seen) == count

    def _library(self, value: v.Library, route: CandidateRoute, owner: Owner | None) -> None:
        ev, made = self._ev, value.arguments
        entry = ev.libraries.resource(value)
        if entry is not None:
            if not ev.libraries.is_made_harmless(entry):
                opened_as = ev.libraries.mode_of(entry, made)
                if entry.kind in OPENED and ev.libraries.is_on_a_buffer(made):
                    # A result that is a handle would fail on every platform, so it is plain data.
                    is_data_too = route.mode.is_result and entry.only_with
                    if entry.pickles or is_data_too or not route.mode.pickled:
                        return
                    route = route._replace(mode=route.mode._replace(inherited=False))
                self._resource(entry, *_made_at(made), route, owner, opened_as)
        else:
            self._follow(ev.holders.kept(value), route, owner and owner._replace(nested=True))

    def _resource(
        self,
        entry: Handle | None,
        made_at: Place | None,
        made_in: Scope | None,
        route: CandidateRoute,
        owner: Owner | None,
        opened_as: object = None,
    ) -> None:
        mode = route.mode
        if entry is None or mode.definitions_only or (entry.kind == "shared" and mode.at_start):
            return
        if self._ev.catalog.picklers[mode.pickler].takes(entry, opened_as):
            return
        stored = owner and owner.stored
        # A captured import is hoisted along; a bare module is seldom what is sent.
        if entry.kind == "module" and not (stored and grading.is_a_module(route, bool(made_at))):
            return
        if made_at is None or made_in is None:
            if not stored and not owner:
                return
            assert owner is not None
            made_at, made_in = (
                (stored.place, stored.scope)
                if stored
                else (owner.scope.definition.place, owner.scope)
            )
        # The parent may call `dataset[0]`, which leaves no call to find. Then a handle that was
        # meant to open in the worker is shared; anything else would have failed long ago.
        if entry.kind not in OPENED and (
            (stored and self._is_in_worker(stored.scope))
            or (mode.at_start and mode.inherited and route.doubt and self._is_in_worker(made_in))
        ):
            return
        is_doubtful = grading.is_far_fetched_resource(route, is_bare=owner is None)
        if self._ev.settings.everywhere or not (is_doubtful or grading.is_far_fetched(route)):
            self.results.resource(entry, made_at, made_in, owner, route)
        elif mode.for_workers and not (mode.is_result or mode.in_test):
            self._gaps.dropped(made_at, made_at, "what is made here", route.start())

    def _is_in_worker(self, scope: Scope) -> bool:
        return not self._ev.settings.everywhere and self._workers.is_worker_only(scope)

    def _takes_closures(self, mode: Mode) -> bool:
        return not mode.pickled or self._ev.catalog.picklers[mode.pickler].closures

    def _needs_import(self, scope: Scope, mode: Mode) -> bool:
        """Whether a worker must import a file that it cannot."""
        is_by_name = mode.for_workers and not (mode.is_assumed or self._takes_closures(mode))
        return is_by_name and mode.is_fresh and is_unimportable(scope.module.path)

    def _sent_by_name(self, scope: Scope, route: CandidateRoute) -> None:
        if scope.kind != "lambda" and not scope.is_local and self._needs_import(scope, route.mode):
            while scope.parent and scope.parent.kind != "module":
                scope = scope.parent
            self.results.unimportable(scope.definition, route)

    def _function(self, function: v.Function, route: CandidateRoute) -> None:
        scope = function.scope
        self._sent_by_name(scope, route)
        if scope.kind == "lambda" or (scope.is_local and not scope.is_method):
            if self._wrappers.takes_a_global_name(function):
                return
            if not self._takes_closures(route.mode):
                self.results.definition(scope.definition, route)
            self._captures(scope, function.outer, route)
            if not function.undecorated:
                self._follow(self._wrappers.around(function), route, None)
        elif scope.is_local and scope.parent is not None:
            self._class(self._ev.make(v.Class, scope.parent, function.outer.outer), route)
        elif scope.decorators and not self._takes_closures(route.mode):
            self._decorated(function, route)

    def _decorated(self, function: v.Function, route: CandidateRoute) -> None:
        wrappers = self._wrappers.around(function)
        if function.undecorated:
            if self._wrappers.is_replaced(function) and not route.mode.definitions_only:
                self.results.definition(function.scope.definition, route, replaced=True)
            return
        if not function.scope.is_method:
            self._follow({w: t for w, t in wrappers.items() if type(w) is v.Instance}, route, None)
        for wrapper, origin in wrappers.items():
            if (
                type(wrapper) is v.Function
                and wrapper.scope.is_local
                and not self._wrappers.is_renamed(wrapper.scope)
            ):
                onward = CandidateRoute(
                    origin, route, v.compound(route.doubt, v.doubt_of(origin)), route.mode
                )
                self.results.definition(wrapper.scope.definition, onward, function.scope)

    def _method(self, method: v.Method, route: CandidateRoute) -> None:
        scope = method.function.scope
        if scope.is_method and not self._takes_closures(route.mode):
            if f.mangle(scope.name, "class") != scope.name:
                self.results.private_method(scope, route)
            elif scope.decorators:
                self._decorated(method.function, route)
        elif scope.kind == "lambda" and scope.parent and scope.parent.kind == "class":
            self._function(method.function, route)
        elif not self._takes_closures(route.mode) and self._wrappers.is_misbound(method):
            self.results.misbound(scope, route)
        self._follow({method.receiver: None}, route, None)

    def _captures(self, scope: Scope, outer: Frame, route: CandidateRoute) -> None:
        ev = self._ev
        frame = ev.frame(scope, outer)
        label = "a lambda" if scope.kind == "lambda" else f"`{scope.name}`"
        held = [
            (name, ev.variables.read(name, 0, frame), "captured by")
            for name in scope.free
            if _is_captured(name, scope)
        ]
        held += [
            (p.name, ev.evaluate(p.default, outer), "a default of")
            for p in scope.parameters
            if p.has_default
        ]
        for name, values, verb in held:
            name = name.partition("#")[0]
            note = f"{verb} {label} as `{name}`"
            self._follow(
                v.step(values, scope.module.path, scope.line, note), route, Owner(scope, name)
            )

    def _class(self, cls: v.Class, route: CandidateRoute) -> None:
        self._sent_by_name(cls.scope, route)
        if cls.scope.is_local:
            if not self._takes_closures(route.mode):
                self.results.definition(cls.scope.definition, route)
            self._captures(cls.scope, cls.outer, route)

    def _made_class(self, made: v.MadeClass, route: CandidateRoute, owner: Owner | None) -> None:
        scope = made.arguments.frame.scope
        is_local = scope.kind in ("function", "lambda") or scope.is_local
        is_hidden = is_local or self._wrappers.is_misnamed(made)
        if is_hidden and not (self._takes_closures(route.mode) or self._wrappers.is_findable(made)):
            self.results.definition(scope.factory(made.arguments.call), route)
        if not is_hidden and self._needs_import(scope, route.mode):
            self.results.unimportable(scope.factory(made.arguments.call), route)
        if made.fields:
            self._follow(self._ev.containers.look_up(made.fields.parts, None), route, owner)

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

    def _instance(self, instance: v.Instance, route: CandidateRoute, owner: Owner | None) -> None:
        ev, cls = self._ev, instance.cls
        if entry := self._base_resource(instance):
            made = instance.arguments
            self._resource(entry, *_made_at(made), route, owner)
            return
        if cls not in self._states:
            self._states[cls] = pickled_state(ev, cls)
        state = self._states[cls]
        if state.refuses:
            return
        if not route.mode.definitions_only:
            self.results.instance(cls.scope, route)
        is_dataset = any(base in ev.catalog.sent for base in ev.hierarchy.library_bases(cls))
        if is_dataset and not cls.scope.module.is_test:
            self.results.public.add(cls.scope.definition)
        if not state.reduces:
            self._class(cls, route)
        for builder in state.builders if route.mode.pickled else ():
            built = ev.calls.returned(ev.frame(builder.scope, builder.outer, instance))
            self._follow(built, route, None, route.mode._replace(definitions_only=True))
        for stored, handles in cached_handles(ev, instance):
            dropped = state.drops(stored.attribute)
            holder = Owner(cls.scope, stored.attribute, stored, False, dropped)
            self._follow(
                handles, route, holder, route.mode._replace(pickled=False) if dropped else None
            )
        if state.kept is None:
            self._follow(ev.holders.kept_by_bases(instance), route, None)
        if self._was_cut(route):
            self._gaps.left_inside(route, cls.scope.name)
        for name in ev.heap.attribute_names(instance):
            self._renew(route.budget_inside)
            self._attribute(instance, name, state, route)
            if self._was_cut(route) and not holds_data(ev, instance, name):
                own = ev.heap.own_stores(instance, name)
                owner_class = own[-1].scope.parent if own and own[-1].record else None
                again = partial(self._attribute, instance, name, state, route)
                self._note_cut(route, Owner(owner_class or cls.scope, name), again)
        self._renew(0)

    def _attribute(
        self, instance: v.Instance, name: str, state: PickledState, route: CandidateRoute
    ) -> None:
        ev = self._ev
        kept_as = ev.heap.kept_as(instance.cls, name)
        dropped = state.drops(kept_as)
        if dropped and not route.mode.inherited and route.mode.definitions_only:
            return
        mode = route.mode._replace(pickled=False) if dropped else route.mode
        for stored, values, is_late in self._holdings.of(instance, name, route):
            onward = route._replace(is_late=True) if is_late else route
            if dropped and state.remakes_after_fork:
                values = {x: origin for x, origin in values.items() if type(x) is not v.Instance}
            if name == "__class__":
                self._follow(values, onward, None, mode)
            elif kept_as in (f.ANY_ATTRIBUTE, "__dict__"):
                self._follow(values, onward, None, mode._replace(definitions_only=True))
            else:
                holder = Owner(instance.cls.scope, kept_as, stored, False, dropped)
                self._follow(values, onward, holder, mode)


def _made_at(made: v.Arguments | None) -> tuple[Place | None, Scope | None]:
    return (made.place, made.frame.scope) if made else (None, None)


def _is_captured(name: str, scope: Scope) -> bool:
    outer = scope.parent
    while outer is not None and (outer.kind == "class" or name not in outer.names):
        outer = outer.parent
    return outer is not None and outer.kind != "module"
