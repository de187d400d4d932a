"""Follows what pickle follows, from the roots to every hazard."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.values import Frame, Value
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope
from safeify.analysis.model import Definition, Place
from safeify.analysis.routes import grading
from safeify.analysis.routes.frontier import Frontier
from safeify.analysis.routes.holdings import OPENED, Holdings
from safeify.analysis.routes.modes import CandidateRoute, Mode
from safeify.analysis.routes.pickled_state import (
    PickledState,
    cached_handles,
    pickled_state,
)
from safeify.analysis.routes.plain_data import holds_data
from safeify.analysis.routes.results import Owner
from safeify.analysis.routes.wrappers import Wrappers
from safeify.catalog.handles import Handle
from safeify.sources.entry_points import is_unimportable


class Sender(Frontier):
    def _prepare(self) -> None:
        self._merged_parts: dict[object, set[tuple[int, Frame]]] = {}
        self._holdings = Holdings(self._ev, self._workers, self._sending_scopes)
        self._wrappers = Wrappers(self._ev)
        self._states: dict[v.Class, PickledState] = {}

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
            if stored:
                made_at, made_in = stored.place, stored.scope
            elif owner:
                made_at, made_in = owner.scope.definition.place, owner.scope
            elif entry.kind == "standard" and (call := self._calls.get(route.start())):
                # No call makes `sys.stdout`, so it is reported where it is sent.
                made_at, made_in = call.place, call.frame.scope
                steps = (step for each in route.chain() for step in v.steps_of(each.origin))
                if any(step.link not in v.GIVEN for step in steps):
                    self._gaps.add(made_at, "what is sent here may hold a standard stream")
                    return
            else:
                return
        # The parent may call `dataset[0]`, which leaves no call to find. Then a handle that was
        # meant to open in the worker is shared; anything else would have failed long ago.
        if entry.kind not in OPENED and (
            (stored and self._is_in_worker(stored.scope))
            or (mode.at_start and mode.inherited and route.doubt and self._is_in_worker(made_in))
        ):
            return
        is_doubtful = grading.is_far_fetched_resource(route, is_bare=owner is None)
        is_doubtful |= entry.kind == "generator" and grading.is_a_passing_generator(route)
        if self._ev.settings.everywhere or not (is_doubtful or grading.is_far_fetched(route)):
            if not self._is_left_to_chance(made_at, made_at, "what is made here", route):
                self.results.resource(entry, made_at, made_in, owner, route)
        elif mode.for_workers and not (mode.is_result or mode.in_test):
            self._gaps.dropped(made_at, made_at, "what is made here", route.start())

    def _local(self, definition: Definition, route: CandidateRoute) -> None:
        """Note a function or class that pickle cannot find by its name."""
        subject = "a lambda" if definition.kind == "lambda" else f"`{definition.name}`"
        if not self._is_left_to_chance(definition, definition.place, subject, route):
            self.results.definition(definition, route)

    def _is_left_to_chance(
        self, key: Hashable, place: Place, subject: str, route: CandidateRoute
    ) -> bool:
        """Whether a hazard is listed as not examined, since it would have failed long ago."""
        settings = self._ev.settings
        if settings.everywhere or not (settings.is_packaged and grading.is_a_task_by_chance(route)):
            return False
        why = "only under some settings, and would then fail under fork too"
        self._gaps.dropped(key, place, subject, route.start(), why)
        return True

    def _is_in_worker(self, scope: Scope) -> bool:
        return not self._ev.settings.everywhere and self._workers.is_worker_only(scope)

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
                self._local(scope.definition, route)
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
                self._local(cls.scope.definition, route)
            self._captures(cls.scope, cls.outer, route)

    def _made_class(self, made: v.MadeClass, route: CandidateRoute, owner: Owner | None) -> None:
        scope = made.arguments.frame.scope
        is_local = scope.kind in ("function", "lambda") or scope.is_local
        is_hidden = is_local or self._wrappers.is_misnamed(made)
        if is_hidden and not (self._takes_closures(route.mode) or self._wrappers.is_findable(made)):
            self._local(scope.factory(made.arguments.call), route)
        if not is_hidden and self._needs_import(scope, route.mode):
            self.results.unimportable(scope.factory(made.arguments.call), route)
        if made.fields:
            self._follow(self._ev.containers.look_up(made.fields.parts, None), route, owner)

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
