"""Follows what pickle follows, from the roots to every hazard."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Collection

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.values import Frame, Value, Values
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope
from safeify.analysis.model import Place
from safeify.analysis.routes.grading import (
    assumed_by,
    is_plausible,
    is_plausible_module,
    is_plausible_resource,
)
from safeify.analysis.routes.holdings import OPENED, Holdings
from safeify.analysis.routes.pickled_state import (
    PickledState,
    cached_handles,
    checks_its_process,
    pickled_state,
)
from safeify.analysis.routes.results import CandidateRoute, Owner, Results
from safeify.analysis.routes.roots import Mode, Root
from safeify.analysis.routes.workers import Workers
from safeify.analysis.routes.wrappers import Wrappers
from safeify.catalog.handles import Handle
from safeify.findings import Route

# Past this many places where one class is made, one instance stands for the rest.
_MOST_INSTANCES = 24
_DEEPEST_IN_SCARCITY = 4
_LEAST_FOR_A_BOX = 12
_MOST_OTHER_WAYS = 8


class Sender:
    def __init__(
        self, evaluator: Evaluator, workers: Workers, sending_scopes: Collection[Scope]
    ) -> None:
        self._ev = evaluator
        self._workers = workers
        self._holdings = Holdings(evaluator, workers, sending_scopes)
        self._wrappers = Wrappers(evaluator)
        self._pending: list[tuple[tuple[int, ...], Value, CandidateRoute, Owner | None]] = []
        self._order = itertools.count()
        self._queued: dict[object, CandidateRoute] = {}
        self._states: dict[v.Class, PickledState] = {}
        self._instances: dict[object, set[v.Instance]] = {}
        self._allowance = 0
        self.results = Results()
        self.reached: dict[Value, CandidateRoute] = {}
        self.cut_short: list[Place] = []

    def send(self, roots: list[Root]) -> Results:
        for root in roots:
            self._renew(root.allowance)
            self._push(root.values, root.route, root.doubt, root.mode, None)
        while self._pending:
            _, value, route, owner = heapq.heappop(self._pending)
            if self._queued[self._key(value, route.mode, owner)] is route:
                self.reached.setdefault(value, route)
                if self._is_worth_a_visit(value, route):
                    self._renew(route.allowance)
                    self._visit(value, route, owner)
        return self.results

    def _renew(self, most: int) -> None:
        self._ev.budget.renew(most)
        self._allowance = max(self._ev.budget.left, 2 * _LEAST_FOR_A_BOX)

    def _is_worth_a_visit(self, value: Value, route: CandidateRoute) -> bool:
        """In a project too large to search in full, look inside only what is near a root."""
        is_worth = route.allowance >= _LEAST_FOR_A_BOX  # or else it is deep in bulk data
        if not self._ev.budget.is_scarce or type(value) not in (v.Box, v.Instance):
            return is_worth
        deepest = _DEEPEST_IN_SCARCITY if route.mode.for_workers else int(not route.origin)
        is_worth = is_worth and route.depth <= deepest and route.doubt < v.SPECULATIVE
        if not is_worth:
            self.cut_short.append(route.start())
        return is_worth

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
        outer = (
            onward
            if isinstance(onward, CandidateRoute)
            else CandidateRoute(None, onward, doubt, mode)
        )
        traced = [x for x in values if x.traced and not (type(x) is v.Box and x.is_plain)]
        share = self._allowance // (sum(type(value) is v.Box for value in traced) + 1)
        self._ev.budget.spent += len(traced) // 2
        for value in traced:
            origin, holder = values[value], owner
            if type(value) is v.Instance and not self._base_resource(value):
                value, holder = self._representative(value, mode), None
            total = v.compound(doubt, v.doubt_of(origin))
            key = self._key(value, mode, holder)
            known = self._queued.get(key)
            if known and total >= known.doubt:
                if known.others is not None and len(known.others) < _MOST_OTHER_WAYS:
                    known.others.append(CandidateRoute(origin, onward, total, mode))
                continue
            steps = v.steps_of(origin)
            route = CandidateRoute(
                origin,
                onward,
                total,
                mode,
                depth=outer.depth + (type(value) is v.Instance),
                length=outer.length + len(steps),
                allowance=share if type(value) is v.Box else f.NEVER,
                branches=outer.branches + sum(step.link is v.Link.BRANCH for step in steps),
                is_late=outer.is_late,
                others=[],
                assumes=outer.assumes + assumed_by(steps, outer),
            )
            if is_plausible(value, steps, route, lenient=self._ev.settings.everywhere):
                self._queued[key] = route
                rank = (not mode.for_workers, total, route.depth, route.length, next(self._order))
                heapq.heappush(self._pending, (rank, value, route, holder))

    def _representative(self, instance: v.Instance, mode: Mode) -> v.Instance:
        ev, scope = self._ev, instance.cls.scope
        known = self._instances.setdefault((scope, mode), set())
        most = _MOST_INSTANCES if not (ev.budget.is_scarce or ev.settings.everywhere) else 1
        if instance in known or len(known) < most:
            known.add(instance)
            return instance
        return ev.hierarchy.any_instance(ev.hierarchy.class_of(scope))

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
        elif type(value) is v.Box:
            self._follow(ev.containers.contents(value), route, inside)
            self._follow(ev.containers.look_up(value.keeps, None), route, inside)
        elif type(value) is v.Library:
            self._library(value, route, owner)
        elif type(value) is v.Package:
            self._resource(ev.catalog.handles.get("<module>"), None, None, route, owner)

    def _library(self, value: v.Library, route: CandidateRoute, owner: Owner | None) -> None:
        ev, made = self._ev, value.arguments
        entry = ev.libraries.resource(value)
        if entry is not None:
            self._resource(entry, *_made_at(made), route, owner)
        else:
            self._follow(ev.holders.kept(value), route, owner and owner._replace(nested=True))

    def _resource(
        self,
        entry: Handle | None,
        made_at: Place | None,
        made_in: Scope | None,
        route: CandidateRoute,
        owner: Owner | None,
    ) -> None:
        mode = route.mode
        if entry is None or mode.definitions_only or (entry.kind == "shared" and mode.at_start):
            return
        accepts = self._ev.catalog.picklers[mode.pickler].accepts
        if entry.kind in accepts or (entry.types and entry.types[0] in accepts):
            return
        if not (
            self._ev.settings.everywhere or is_plausible_resource(route, is_bare=owner is None)
        ):
            return
        stored = owner and owner.stored
        # A captured import is hoisted along; a bare module is seldom what is sent.
        if entry.kind == "module" and not (stored and is_plausible_module(route, bool(made_at))):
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
        self.results.resource(entry, made_at, made_in, owner, route)

    def _is_in_worker(self, scope: Scope) -> bool:
        return not self._ev.settings.everywhere and self._workers.is_worker_only(scope)

    def _takes_closures(self, mode: Mode) -> bool:
        return not mode.pickled or self._ev.catalog.picklers[mode.pickler].closures

    def _function(self, function: v.Function, route: CandidateRoute) -> None:
        scope = function.scope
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
        if made.fields:
            self._follow(self._ev.containers.look_up(made.fields.parts, None), route, owner)

    def _base_resource(self, instance: v.Instance) -> Handle | None:
        """The catalog's entry for a base such as `Thread`, unless the class pickles itself."""
        ev = self._ev
        for base in ev.hierarchy.library_bases(instance.cls):
            entry = ev.catalog.handles.get(base)
            if entry and entry.kind != "process":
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
        for name in ev.heap.attribute_names(instance):
            self._renew(f.NEVER if route.mode.for_workers else ev.budget.for_saving)
            self._attribute(instance, name, state, route)
            if ev.budget.ran_out:
                self.cut_short.append(cls.scope.definition.place)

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
            if dropped and checks_its_process(ev, instance.cls):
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
