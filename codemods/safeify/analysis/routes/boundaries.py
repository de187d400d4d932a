"""Finds the calls that hand values to other processes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.branches import is_skipped
from safeify.analysis.evaluation.callers import function_of
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.mutations import is_started
from safeify.analysis.evaluation.values import Arguments, Frame, Value, Values, maker_of
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Module
from safeify.analysis.model import Place
from safeify.analysis.routes.contexts import Contexts, is_behind_an_option
from safeify.analysis.routes.gaps import Gaps
from safeify.analysis.routes.receivers import is_switched_off
from safeify.analysis.routes.start_methods import StartMethods, chain_of
from safeify.catalog.entries import Boundary, Inactive, Requires
from safeify.findings import Notice

_PICKLING_ERRORS = frozenset({"Exception", "PicklingError", "PickleError", "TypeError"})


class BoundaryCall(NamedTuple):
    """One boundary call, in one context."""

    name: str
    boundary: Boundary
    arguments: Arguments
    receiver: Value | None  # the object whose method or constructor is the boundary
    doubt: int
    is_active: bool
    start_method: str
    is_by_subclass: bool  # it is the constructor of a subclass of the boundary
    made_at: tuple[Place, ...] = ()


class Boundaries:
    def __init__(self, evaluator: Evaluator, gaps: Gaps) -> None:
        self._ev = evaluator
        self.start_methods = StartMethods(evaluator)
        self._gaps = gaps
        self._contexts = Contexts(evaluator, self._matches)
        self.zeros: set[Notice] = set()  # the counts that `--assume-spawn` overrules

    def find(self) -> list[BoundaryCall]:
        ev = self._ev
        names = [name for name in ev.catalog.boundaries if ev.libraries.may_be_called(name)]
        found: list[BoundaryCall] = []
        for (module, index), is_likely in ev.libraries.possible_calls(names).items():
            if not (is_meant_to_fail(module, index) or _is_own_pickler(module, index)):
                found += self._at_call(module, index, is_likely)
        # A pool that is used may have been made under any name, as by `pick_class()(...)`.
        seen = {call.arguments.place for call in found}
        for place in sorted({place for call in found for place in call.made_at} - seen):
            module = ev.program.module(place.path)
            if (made := module.call_at(place)) is not None and not is_meant_to_fail(module, made):
                found += self._at_call(module, made, is_likely=True)
        for name in names:
            for cls in ev.libraries.subclasses(name):
                ev.budget.renew(limits.BOUNDARY)
                found += self._in_subclass(cls, name)
        for name, arguments in ev.registries.configured_calls(ev.catalog.boundaries):
            found += self._boundary_calls(name, v.OPAQUE, arguments, None, v.LIKELY)
        return sorted(found, key=lambda call: call.arguments.place)

    def is_idle(self, index: int, frame: Frame) -> bool:
        """Whether a call is a boundary that starts no workers, if defaults are left as they are."""
        arguments = self._ev.calls.arguments(index, frame)
        matches = self._matches(frame.scope.module, index, frame)
        return bool(matches) and all(
            bound is None
            and any(
                self._is_off(off, callee, arguments, each.at_start, True) for off in each.inactive
            )
            for name, callee, _, bound in matches
            for each in self._ev.catalog.boundaries[name]
        )

    def _at_call(self, module: Module, index: int, is_likely: bool) -> Iterator[BoundaryCall]:
        ev = self._ev
        scope = module.scope_of_call(index)
        ev.budget.renew(limits.BOUNDARY)
        most = limits.RECEIVER if is_likely else limits.UNLIKELY_RECEIVER
        general = ev.budget.within(most, self._matches, module, index, ev.any_frame(scope))
        if not general:
            word = module.word(module.calls[index].callee)
            if is_likely and ev.budget.was_cut and word not in self._saving_words:
                self._gaps.unfinished(scope.place(module.calls[index].span), "what is called here")
            return
        conditional = any(
            b.inactive or b.requires for name, *_ in general for b in ev.catalog.boundaries[name]
        )
        clock = module.calls[index].clock
        varies = len(ev.calls.callees(index, ev.any_frame(scope))) > 1 or scope.tests
        contexts = [(ev.any_frame(scope), v.CERTAIN)]
        if conditional or varies or is_behind_an_option(scope):
            contexts = self._contexts.of(scope, index)
        for frame, doubt in contexts:
            # One that is left with nothing would not even find the boundary.
            ev.budget.renew(max(ev.budget.left, limits.RECEIVER))
            if frame.arguments and is_skipped(ev, clock, frame, on_self=True):
                continue
            cls = frame.receiver.cls if type(frame.receiver) is v.Instance else None
            if cls and is_switched_off(ev, scope, clock, cls):
                continue
            for name, callee, origin, bound in self._matches(module, index, frame):
                arguments = ev.calls.arguments(index, frame)
                if bound is not None:
                    arguments = ev.calls.joined(bound, arguments)
                receiver = getattr(callee, "receiver", getattr(callee, "source", None))
                worst = max(doubt, v.doubt_of(origin))
                yield from self._boundary_calls(name, callee, arguments, receiver, worst)

    @cached_property
    def _saving_words(self) -> set[str]:
        """Those such as `save`, which end no call that has to do with workers."""
        saving: dict[bool, set[str]] = {True: set(), False: set()}
        for name, entries in self._ev.catalog.boundaries.items():
            is_saving = all(entry.pickler == "pickle" for entry in entries)
            saving[is_saving].update(self._ev.libraries.words(name))
        return saving[True] - saving[False]

    def _matches(
        self, module: Module, index: int, frame: Frame
    ) -> list[tuple[str, Value, v.Origin | None, Arguments | None]]:
        """Each boundary that a call may be, with the arguments that a partial has bound to it."""
        ev = self._ev
        anywhere = "*." + module.word(module.calls[index].callee)
        if anywhere in ev.catalog.boundaries:
            return [(anywhere, v.UNKNOWN, None, None)]
        callees = ev.calls.callees(index, frame)
        options: list[tuple[Values, Arguments | None]] = [(callees, None)]
        options += [ev.calls.unwrap(callee) for callee in callees if type(callee) is v.Partial]
        found = []
        for callee, origin, bound in ((c, t, b) for cs, b in options for c, t in cs.items()):
            scope = function_of(callee)
            name = ev.libraries.name_of(scope) if scope else getattr(callee, "name", "")
            if name in ev.catalog.boundaries and type(callee) is not v.BoxMethod:
                found.append((name, callee, origin, bound))
        return found

    def _in_subclass(self, cls: v.Class, name: str) -> Iterator[BoundaryCall]:
        ev = self._ev
        general = ev.hierarchy.any_instance(cls)
        sites, is_open = ev.callers.constructor_arguments(general)
        instances = [(ev.make(v.Instance, cls, arguments), doubt) for arguments, doubt in sites]
        if (is_open and (sites or not ev.hierarchy.subclasses(cls.scope))) or len(
            sites
        ) > limits.CONTEXTS:
            instances = [(general, v.CERTAIN)]
        for instance, doubt in instances:
            for base, arguments in ev.libraries.base_arguments(instance):
                if base == name:
                    yield from self._boundary_calls(name, v.OPAQUE, arguments, instance, doubt)

    def _boundary_calls(
        self, name: str, callee: Value, arguments: Arguments, receiver: Value | None, doubt: int
    ) -> Iterator[BoundaryCall]:
        for boundary in self._ev.catalog.boundaries[name]:
            if boundary.started_by and not is_started(self._ev, arguments, boundary.started_by):
                continue
            if all(self._holds(need, callee, arguments) for need in boundary.requires):
                is_active = not any(
                    self._is_off(off, callee, arguments, boundary.at_start)
                    for off in boundary.inactive
                )
                is_subclass = callee is v.OPAQUE and receiver is not None
                method = self.start_methods.at(boundary, callee, arguments)
                made = self._launchers(name, boundary, callee, arguments)
                yield BoundaryCall(
                    name, boundary, arguments, receiver, doubt, is_active, method, is_subclass, made
                )

    def _launchers(
        self, name: str, boundary: Boundary, callee: Value, arguments: Arguments
    ) -> tuple[Place, ...]:
        """The calls that made the workers which a boundary uses."""
        launchers = self._ev.catalog.launchers
        if name in launchers:
            return (_place_of_making(arguments),)
        if type(pool := getattr(callee, "source", None)) is v.Instance:
            given = self._ev.libraries.base_arguments(pool)
            return tuple(_place_of_making(each) for base, each in given if base in launchers)
        needs = (need for need in boundary.requires if need.made_by)
        owners = [callee, *(x for need in needs for x in self._given(need, callee, arguments))]
        return tuple(
            made.arguments.place
            for owner in owners
            for made in chain_of(owner)
            if made.arguments and getattr(maker_of(made), "name", "") in launchers
        )

    def _given(self, condition: Inactive | Requires, callee: Value, arguments: Arguments) -> Values:
        ev = self._ev
        calls = [arguments]
        if condition.of_receiver:
            made = next(chain_of(callee), None)
            calls = [made.arguments] if made and made.arguments else []
        elif isinstance(condition, Inactive) and condition.of_argument:
            options = ev.libraries.chosen(arguments, condition.of_argument)
            calls = [o.arguments for o in options if type(o) is v.Library and o.arguments]
            if len(calls) < len(options):
                return v.ONLY_UNKNOWN
        found: Values = (
            {} if calls or getattr(condition, "of_argument", None) else dict(v.ONLY_UNKNOWN)
        )
        for call in calls:
            v.merge(found, ev.parameters.argument(call, condition.position, condition.keyword)[0])
        return found

    def _is_off(
        self,
        condition: Inactive,
        callee: Value,
        arguments: Arguments,
        at_start: bool,
        by_default: bool = False,
    ) -> bool:
        given = self._given(condition, callee, arguments)
        is_unnamed = all(
            part[0] not in (condition.keyword, condition.position) for part in arguments.parts
        )
        # A count that only `**options` could hold would make every call fail, if it were there.
        is_left_out = is_unnamed and not (
            at_start or condition.of_receiver or condition.of_argument
        )
        assume_spawn = self._ev.settings.assume_spawn
        if not given or (is_left_out and given.keys() <= {v.UNKNOWN, v.OPAQUE}):
            is_loader = at_start and type(condition.default) is int and condition.default == 0
            return condition.default in condition.equals and not (assume_spawn and is_loader)
        if all(type(value) is v.Library and value.name in condition.equals for value in given):
            return True
        options = v.constants(given)
        is_settable = any(getattr(value, "is_default", False) for value in given)
        if options is None or (is_settable and not by_default):
            return False
        if not all(("None" if each is None else each) in condition.equals for each in options):
            return False
        if assume_spawn and all(type(each) is int for each in options):
            count = min(map(str, options))
            message = f"`{condition.keyword}` is {count}, so no workers start; write 2 or more"
            self.zeros.add(Notice(arguments.path, arguments.line, message))
            return False
        return True

    def _holds(self, condition: Requires, callee: Value, arguments: Arguments) -> bool:
        makers = set(map(self._ev.catalog.canonical, condition.made_by))
        for value in self._given(condition, callee, arguments):
            if type(value) is v.Constant and value.value in condition.equals:
                return True
            if type(value) is v.Library:
                maker = maker_of(value)
                if (maker.name if maker else value.name.removesuffix("()")) in makers:
                    return True
        return False


def _place_of_making(arguments: Arguments) -> Place:
    """For a constructor that only hands `*args, **kwargs` on, the call of its class."""
    frame = arguments.frame
    made = frame.receiver.arguments if type(frame.receiver) is v.Instance else None
    kinds = [parameter.kind for parameter in frame.scope.parameters[1:]]
    is_passed = [type(key) for key, _, _ in arguments.parts].count(v.Unpacked) == 2
    if made and frame.scope.name == "__init__" and kinds == [f.REST, f.REST_KEYWORDS] and is_passed:
        return made.place
    return arguments.place


def _is_own_pickler(module: Module, index: int) -> bool:
    """`super().dump(value)`, in a pickler that has its own way with functions and classes."""
    owner = module.scope_of_call(index).parent
    is_dump = module.word(module.calls[index].callee) == "dump"
    return is_dump and owner is not None and "reducer_override" in owner.names


def is_meant_to_fail(module: Module, index: int) -> bool:
    """A test that expects the error, or code that asks whether something pickles."""
    call = module.calls[index]
    asks = module.word(call.callee) == "dumps"
    return any(
        block.kind == "expects" or (asks and not _PICKLING_ERRORS.isdisjoint(block.catches))
        for block in module.enclosing_blocks(call.block)
    )
