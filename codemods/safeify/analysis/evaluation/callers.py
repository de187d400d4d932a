"""Finds the calls of a function, by its name and then by what each callee resolves to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.forwarding import Forwarding
from safeify.analysis.evaluation.heap import same_object
from safeify.analysis.evaluation.nearby import nearest_first
from safeify.analysis.evaluation.values import Arguments, Class, Frame, Instance, Sites, Value
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Module, Scope


class Caller(NamedTuple):
    module: Module
    call: int  # its index in the module
    doubt: int = v.CERTAIN
    receiver: Value | None = None
    on_self: bool = False  # through `self`, `super()` or a base class, so the receiver is shared
    shift: int = 0  # how many leading arguments are not the function's own
    handed: bool = False  # the call hands the function to something else that calls it

    @property
    def scope(self) -> Scope:
        return self.module.scope_of_call(self.call)


class Callers:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator
        self._forwarding = Forwarding(evaluator)
        self._found: dict[Scope, list[Caller]] = {}

    def of(self, scope: Scope) -> list[Caller]:
        """The calls of a function or class. For `__init__`, only those that name it."""
        if scope.parent is None:
            return []
        return self._ev.remember(self._found, scope, [], self._find, scope)

    def arguments_of(self, frame: Frame) -> Sites:
        nothing: Sites = ([], False)
        return self._ev.remember(frame.memo, ("callers",), nothing, self._arguments_of, frame)

    def _arguments_of(self, frame: Frame) -> Sites:
        scope, receiver = frame.scope, frame.receiver
        if scope.name == "__init__" and scope.is_method:
            instances = self._ev.parameters.value(0, frame) if scope.parameters else v.NOTHING
            chains = [self._init_arguments(scope, i) for i in instances if type(i) is Instance]
            sites = [site for found, _ in chains for site in found]
            return sites, not sites or (len(chains) == 1 and chains[0][1])
        sites = []
        callers = self.of(scope)
        for caller in callers:
            caller_frame = self._frame_of(caller, frame)
            if caller_frame is None:
                continue
            if receiver is None or caller.on_self or _may_receive(caller.receiver, receiver):
                sites += [(found, caller.doubt) for found in self.passed(caller, caller_frame)]
        # Libraries call objects too, as `Compose` calls its transforms.
        is_open = (
            not sites
            or scope.name == "__call__"
            or (not scope.module.is_test and all(caller.module.is_test for caller in callers))
        )
        if not sites and not scope.is_method:
            sites = list(self._through_helpers().get(scope, ()))
        return list(dict.fromkeys(sites)), is_open

    def _through_helpers(self) -> dict[Scope, list[tuple[Arguments, int]]]:
        """What workers give to a function that reaches them through a helper's parameter."""
        ev, key = self._ev, ("through helpers",)
        if key not in ev.memo:
            found = ev.memo[key] = {}
            for call in self._forwarding.calls_running_a_parameter():
                for scope, site in ev.budget.apart(limits.RECEIVER, self._through_helper, *call)[0]:
                    found.setdefault(scope, []).append(site)
        return ev.memo[key]  # type: ignore[no-any-return]

    def _through_helper(
        self, module: Module, index: int, function: f.Expr
    ) -> list[tuple[Scope, tuple[Arguments, int]]]:
        """Each call of the helper is kept apart, so that a function gets only its own arguments."""
        ev = self._ev
        helper = ev.any_frame(module.scope_of_call(index))
        caller = Caller(module, index, shift=self._forwarding.shift(module, index), handed=True)
        return [
            (value.scope, (passed, doubt))
            for given, doubt in self.arguments_of(helper)[0]
            for frame in [ev.frame(helper.scope, helper.outer, None, given)]
            for value in ev.evaluate(function, frame)
            if type(value) is v.Function
            for passed in self.passed(caller, frame)
        ]

    def _frame_of(self, caller: Caller, callee: Frame) -> Frame | None:
        """Where a call runs, given the receiver and the closure of the frame that it starts."""
        ev, receiver = self._ev, callee.receiver
        if not (caller.on_self and type(receiver) is Instance):
            return ev.any_frame(caller.scope, callee.outer if callee.scope.is_local else None)
        method = enclosing_method(caller.scope)
        assert method is not None
        owners = [c for c in ev.hierarchy.own_classes(receiver.cls) if c.scope is method.parent]
        if not owners or not self.can_run_on(method, receiver.cls):
            return None
        return ev.any_frame(caller.scope, ev.frame(method, ev.hierarchy.body(owners[0]), receiver))

    def can_run_on(self, method: Scope, cls: Class) -> bool:
        """False where a subclass overrides a method and never calls on to it."""
        for owner in self._ev.hierarchy.own_classes(cls):
            if owner.scope is method.parent:
                return True
            if method.name in owner.scope.names and not any(
                owner.scope.module.scope_of_call(index).within(owner.scope)
                and _explicit_owner(owner.scope.module, index)
                for index in owner.scope.module.calls_by_word[method.name]
            ):
                return False
        return False

    def passed(self, caller: Caller, frame: Frame) -> list[Arguments]:
        ev = self._ev
        arguments = ev.calls.arguments(caller.call, frame)
        if not caller.handed or caller.shift:
            return [ev.calls.shifted(arguments, caller.shift) if caller.shift else arguments]
        key = ("handed", caller.call)
        if key not in frame.memo:
            parts = self._forwarding.unpacked(arguments)
            frame.memo[key] = Arguments(arguments.call, frame, parts)
        return [frame.memo[key]]

    def constructor_arguments(self, instance: Instance) -> Sites:
        if instance.arguments:
            return [(instance.arguments, v.CERTAIN)], False
        ev, scope = self._ev, instance.cls.scope
        callers = self.of(scope)
        sites = [
            (arguments, caller.doubt)
            for caller in callers
            for arguments in self.passed(caller, ev.any_frame(caller.scope))
        ]
        in_tests_only = not scope.module.is_test and all(c.module.is_test for c in callers)
        return sites, not sites or in_tests_only or ev.registries.is_registered(scope)

    def _init_arguments(self, init: Scope, instance: Instance) -> Sites:
        ev = self._ev
        order = [c for c in ev.hierarchy.own_classes(instance.cls) if "__init__" in c.scope.names]
        if not order or order[0].scope is init.parent:
            return self.constructor_arguments(instance)
        sites = []
        for owner in order:
            if owner.scope is init.parent:
                break
            for arguments, callees in self.base_init_calls(owner, instance):
                if any(function_of(callee) is init for callee in callees):
                    sites.append((arguments, v.CERTAIN))
        return sites, not sites

    def base_init_calls(self, owner: Class, instance: Instance) -> list[tuple[Arguments, v.Values]]:
        """The `super().__init__(...)` calls of one class in line, and what each one calls."""
        ev, module = self._ev, owner.scope.module
        found = []
        for init in owner.scope.children_named("__init__"):
            for index in init.calls:
                if module.word(module.calls[index].callee) == "__init__":
                    frame = ev.frame(init, ev.hierarchy.body(owner), instance)
                    arguments = ev.calls.arguments(index, frame)
                    if _explicit_owner(module, index) == "base":
                        arguments = ev.calls.shifted(arguments, 1)
                    found.append((arguments, ev.calls.callees(index, frame)))
        return found

    def _find(self, scope: Scope) -> list[Caller]:
        ev, budget = self._ev, self._ev.budget
        owner = scope.parent if scope.is_method and scope.parent else scope
        names = self._names_by_file(scope)
        found: list[Caller] = []
        for module in nearest_first(ev.program, budget, names, [owner]):
            calls = (index for name in names[module.path] for index in module.calls_by_word[name])
            for index in budget.shared(dict.fromkeys(calls)):
                found += budget.within(limits.RECEIVER, self._match, scope, module, index)
        for module, index in self._calls_through_instances(scope):
            found += budget.within(limits.RECEIVER, self._match, scope, module, index)
        paths = self._able_to_name(scope, self._forwarding.files_giving(scope.name))
        for module in nearest_first(ev.program, budget, paths, [owner]):
            for index in self._forwarding.calls_giving(module, scope.name):
                found += self._match_handed(scope, module, index)
        return list(dict.fromkeys(found))

    def _names_by_file(self, scope: Scope) -> dict[str, list[str]]:
        """The files that may call it, each with the words that such a call would end in."""
        assert scope.parent is not None
        ev, home = self._ev, scope.module.path
        name = f.mangle(scope.name, scope.parent.name) if scope.is_method else scope.name
        calling = ev.program.files_calling(name)
        paths = [path for path, words in calling.items() if words != [name]]
        paths += self._able_to_name(scope, [path for path in calling if calling[path] == [name]])
        found = {path: calling[path] for path in paths if path == home or not _is_hidden(scope)}
        makers = []
        if scope.parent.kind == "function":
            makers = [scope.parent.name]  # A closure is called as its factory's result too.
        elif name == "__call__" and scope.is_method:
            family = ev.hierarchy.family(ev.hierarchy.class_of(scope.parent))
            makers = [cls.scope.name for cls in family]
        for maker in makers:
            for path, words in ev.program.files_calling(maker + "()").items():
                found[path] = found.get(path, []) + words
        return found

    def _able_to_name(self, scope: Scope, paths: list[str]) -> list[str]:
        """Less the files in which the name can only mean something of their own."""
        if scope.is_method:
            return paths
        program, home = self._ev.program, scope.module.path
        if _is_hidden(scope):
            return [path for path in paths if path == home]
        return [path for path in paths if path == home or program.may_import(path, scope.name)]

    def _calls_through_instances(self, scope: Scope) -> Iterator[tuple[Module, int]]:
        """For a class, calls such as `cls()` and `type(self)()` in it and in its bases."""
        hierarchy = self._ev.hierarchy
        for owner in (
            hierarchy.own_classes(hierarchy.class_of(scope)) if scope.kind == "class" else ()
        ):
            module = owner.scope.module
            for word in ("cls", "__class__", "type()"):
                for index in module.calls_by_word[word]:
                    if module.scope_of_call(index).within(owner.scope):
                        yield module, index

    def _match(self, scope: Scope, module: Module, index: int) -> list[Caller]:
        ev = self._ev
        if scope.is_method and (on_self := self._match_on_self(scope, module, index)) is not None:
            return on_self
        callees = ev.calls.callees(index, ev.any_frame(module.scope_of_call(index)))
        if len(callees) >= limits.CROWD:
            # A helper that is given many classes, each with arguments of its own.
            given = {c: o for c, o in callees.items() if o and o.link in v.GIVEN}
            if len(given) >= limits.CROWD and not any(map(v.doubt_of, given.values())):
                callees = callees | v.doubted({**given}, v.SPECULATIVE)
        if scope.name == "__call__":
            objects: v.Values = {c: origin for c, origin in callees.items() if type(c) is Instance}
            callees = callees | ev.attributes.of_all(objects, "__call__")
        return [
            Caller(
                module, index, v.doubt_of(origin), getattr(callee, "receiver", None), False, shift
            )
            for callee, origin in callees.items()
            if function_of(callee) is scope
            for shift in [int(type(callee) is v.Function and scope.binds == "instance")]
        ]

    def _match_on_self(self, scope: Scope, module: Module, index: int) -> list[Caller] | None:
        """Match `self.name()` and `super().name()` by the classes alone; None for other calls."""
        hierarchy = self._ev.hierarchy
        callee = module.calls[index].callee
        method = enclosing_method(module.scope_of_call(index))
        if method is None or not method.parameters or method.binds != "instance":
            return None
        if callee[0] != f.ATTR or callee[2] != f.mangle(scope.name, _class_name(scope)):
            return None
        assert method.parent is not None and scope.parent is not None
        cls = hierarchy.class_of(method.parent)
        word = module.word(callee[1])
        if word == "super()":
            matches = hierarchy.defining(cls, callee[2], after=cls.scope)
        elif word == method.parameters[0].name and callee[1][0] == f.NAME:
            below = hierarchy.class_of(scope.parent)
            is_override = hierarchy.inherits(below, cls.scope)
            matches = below if is_override else hierarchy.defining(cls, callee[2])
        else:
            return None
        is_match = matches is not None and matches.scope is scope.parent
        return [Caller(module, index, on_self=True)] if is_match else []

    def _match_handed(self, scope: Scope, module: Module, index: int) -> list[Caller]:
        call = module.calls[index]
        frame = self._ev.any_frame(module.scope_of_call(index))
        word = module.word(call.callee)
        if "register" in word:
            return []
        return [
            Caller(
                module,
                index,
                v.doubt_of(origin),
                getattr(value, "receiver", None),
                False,
                self._forwarding.shift(module, index),
                True,
            )
            for expr in call.arguments[:2] + [value for _, value in call.keywords]
            if module.word(expr) == scope.name
            for value, origin in self._ev.evaluate(expr, frame).items()
            if function_of(value) is scope
        ]


def function_of(value: Value) -> Scope | None:
    if type(value) is v.Method:
        return value.function.scope
    return value.scope if isinstance(value, v.Function | Class) else None


def _may_receive(given: Value | None, receiver: Value) -> bool:
    if given is None or type(receiver) is not Instance:
        return True
    return same_object(given, receiver)


def _is_hidden(scope: Scope) -> bool:
    """Whether only its own file can name it."""
    return scope.is_local and not scope.is_method


def _class_name(method: Scope) -> str:
    return method.parent.name if method.parent else ""


def enclosing_method(scope: Scope | None) -> Scope | None:
    while scope is not None and not scope.is_method:
        scope = scope.parent
    return scope


def _explicit_owner(module: Module, index: int) -> str:
    """Whether a call is like `super().name()`, like `Base.name(self)`, or neither ("")."""
    call = module.calls[index]
    callee, arguments = call.callee, call.arguments
    if callee[0] != f.ATTR:
        return ""
    if module.word(callee[1]) == "super()":
        return "super"
    method = enclosing_method(module.scope_of_call(index))
    self_name = method.parameters[0].name if method and method.parameters else None
    return "base" if arguments and module.word(arguments[0]) == self_name else ""
