"""What a call returns."""

from __future__ import annotations

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.branches import is_skipped
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.values import Arguments, Frame, Part, Value, Values, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope


class Calls:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator

    def arguments(self, index: int, frame: Frame) -> Arguments:
        arguments: Arguments | None = frame.memo.get(~index)
        if arguments is None:
            call = frame.scope.module.calls[index]
            parts = sequence_parts(call.arguments, frame)
            for keyword, value in call.keywords:
                parts.append((keyword or v.Unpacked(None, mapping=True), value, frame))
            arguments = frame.memo[~index] = Arguments(call, frame, parts)
        return arguments

    def shifted(self, arguments: Arguments, count: int) -> Arguments:
        """The arguments without the first `count` positional ones."""
        key = (arguments, count)
        if key not in arguments.frame.memo:
            parts = shift_parts(arguments.parts, count)
            arguments.frame.memo[key] = Arguments(arguments.call, arguments.frame, parts)
        return arguments.frame.memo[key]  # type: ignore[no-any-return]

    def joined(self, first: Arguments, second: Arguments) -> Arguments:
        """The arguments of a partial, followed by those of a call of it."""
        key = (first, second)
        if key not in second.frame.memo:
            count = sum(type(part[0]) is int for part in first.parts)
            parts = shift_parts(second.parts, -count) + first.parts
            deeper = max(second.frame, first.frame, key=lambda frame: frame.depth)
            site = second if deeper is second.frame else first
            second.frame.memo[key] = Arguments(site.call, site.frame, parts)
        return second.frame.memo[key]  # type: ignore[no-any-return]

    def callees(self, index: int, frame: Frame) -> Values:
        return self._ev.evaluate(frame.scope.module.calls[index].callee, frame)

    def result(self, index: int, frame: Frame) -> Values:
        ev = self._ev
        arguments = self.arguments(index, frame)
        if found := ev.libraries.imported_by(arguments) or ev.registries.built_by(arguments):
            return found
        if frame.depth >= limits.CALL_DEPTH:
            callees = self.callees(index, frame)
            # The call itself is kept, but what its own caller passed is forgotten.
            if any(type(c) not in (v.Library, v.Simple, v.BoxMethod) for c in callees):
                return self.call(callees, self.arguments(index, self._without_context(frame)))
        callee = arguments.call.callee
        if callee and callee[0] == f.ATTR and callee[2] == "__new__":
            classes = ev.parameters.argument(arguments, 0, "")[0]
            blank = [ev.hierarchy.any_instance(cls) for cls in classes if type(cls) is v.Class]
            return dict.fromkeys(blank) or v.ONLY_UNKNOWN
        found = self.call(self.callees(index, frame), arguments)
        if v.UNKNOWN in found and not any(type(value) is v.Instance for value in found):
            return found | ev.registries.built_from_config(arguments)
        return found

    def _without_context(self, frame: Frame) -> Frame:
        ev = self._ev
        receiver = frame.receiver
        if type(receiver) is v.Instance and receiver.cls.outer.depth == 0:
            assert frame.scope.parent is not None
            outer = ev.any_frame(frame.scope.parent)
            return ev.frame(frame.scope, outer, ev.hierarchy.any_instance(receiver.cls))
        return ev.any_frame(frame.scope)

    def call(self, callees: Values, arguments: Arguments) -> Values:
        found: Values = {}
        for count, (callee, origin) in enumerate(self._ev.budget.shared(callees.items())):
            if count > limits.CALLEES and type(callee) is not v.Class:
                self._ev.budget.cuts += 1
                found[v.UNKNOWN] = None
            elif origin and origin.link is v.Link.FORWARDED and type(callee) is v.Instance:
                found[v.UNKNOWN] = None  # A method is meant, and not an item that can be called.
            else:
                merge(found, self._call(callee, arguments), origin)
        return _one_of_several(found, len(callees)) if len(callees) > 1 else found

    def _call(self, callee: Value, arguments: Arguments) -> Values:
        ev = self._ev
        if type(callee) is v.Library:
            return ev.libraries.call(callee, arguments)
        if type(callee) is v.BoxMethod:
            return ev.containers.call_method(callee, arguments)
        if type(callee) is v.Class:
            return self.construct(callee, arguments)
        if type(callee) is v.MadeClass:
            return {ev.make(v.MadeClass, callee.arguments, arguments): None}
        if type(callee) in (v.Function, v.Method):
            return self._call_function(callee, arguments)
        if type(callee) in (v.Partial, v.Instance):
            return ev.remember(
                ev.memo, (callee, arguments), v.NOTHING, self._call_object, callee, arguments
            )
        if callee is v.UNKNOWN:
            return v.ONLY_UNKNOWN
        return v.NOTHING if type(callee) is v.Constant else v.ONLY_OPAQUE

    def _call_object(self, callee: v.Partial | v.Instance, arguments: Arguments) -> Values:
        if isinstance(callee, v.Partial):
            if len(arguments.parts) > limits.PARTIAL_ARGUMENTS:
                return v.ONLY_UNKNOWN
            function, given = self.unwrap(callee)
            return self.call(function, self.joined(given, arguments))
        methods = self._ev.attributes.of(callee, "__call__")
        return self.call({m: t for m, t in methods.items() if type(m) is not v.Instance}, arguments)

    def unwrap(self, partial: v.Partial) -> tuple[Values, Arguments]:
        function = self._ev.parameters.argument(partial.arguments, 0, "")[0]
        function = {value: origin for value, origin in function.items() if value is not partial}
        return function, self.shifted(partial.arguments, 1)

    def construct(self, cls: v.Class, arguments: Arguments) -> Values:
        ev = self._ev
        name = ev.libraries.name_of(cls.scope)
        if name in ev.catalog.handles:
            return ev.libraries.call(ev.make(v.Library, name), arguments)
        if arguments.frame.depth > limits.CALL_DEPTH:
            instance = ev.hierarchy.any_instance(cls)
        else:
            instance = ev.make(v.Instance, cls, arguments)
        return v.start(instance, arguments.path, arguments.line, f"a `{cls.scope.name}` is made")

    def _call_function(self, callee: Value, arguments: Arguments) -> Values:
        ev = self._ev
        function = callee.function if type(callee) is v.Method else callee
        assert type(function) is v.Function
        name = ev.libraries.name_of(function.scope)
        if name in ev.catalog.handles or name in ev.catalog.passthroughs:
            receiver = callee.receiver if type(callee) is v.Method else None
            return ev.libraries.call(ev.make(v.Library, name, None, receiver), arguments)
        if registered := ev.registries.given_by(function.scope):
            return registered
        found: Values = {}
        for frame in self.frames(callee, arguments):
            if frame.scope.yields:
                merge(found, self._generator(frame, arguments))
            else:
                merge(found, self.returned(frame))
        return found

    def frames(self, callee: Value, arguments: Arguments) -> list[Frame]:
        """The frames in which a function or bound method runs when it is given `arguments`."""
        ev = self._ev
        receivers: list[Value | None] = [None]
        if type(callee) is v.Method:
            receivers = [callee.receiver]
            callee = callee.function
        assert type(callee) is v.Function
        scope = callee.scope
        if receivers == [None] and scope.binds == "instance":
            given = ev.parameters.argument(arguments, 0, "")[0]
            receivers = [value for value in given if type(value) is v.Instance] or [v.UNKNOWN]
            arguments = self.shifted(arguments, 1)
        if _times_running(scope, arguments.frame) > 1:
            return []
        takes_any = len(scope.parameters) > (receivers[0] is not None)
        context = arguments if takes_any and arguments.frame.depth <= limits.CALL_DEPTH else None
        return [ev.frame(scope, callee.outer, receiver, context) for receiver in receivers]

    def from_outside(self, frame: Frame) -> Frame:
        """The frame as a caller outside the project runs it, with arguments that mean nothing."""
        ev, scope = self._ev, frame.scope
        if ("outside",) not in frame.memo:
            assert frame.outer is not None
            anything = v.lazy(lambda: v.ONLY_OPAQUE)
            parts: list[Part] = [(v.Unpacked(None, mapping=True), anything, frame.outer)]
            call = f.Call(None, [], [], scope.span, scope.index, scope.clock, 0)
            arguments = Arguments(call, frame.outer, parts)
            frame.memo["outside",] = ev.frame(scope, frame.outer, frame.receiver, arguments)
        return frame.memo["outside",]  # type: ignore[no-any-return]

    def returned(self, frame: Frame) -> Values:
        ev, data = self._ev, frame.scope.gives
        if data == f.NUMERIC:
            return v.ONLY_OPAQUE
        question = (frame.memo, ("returns",), self._given, frame, frame.scope.returns, "returned")
        return ev.briefly(ev.afar, *question) if data else ev.afar(*question)

    def yielded(self, frame: Frame) -> Values:
        exits = frame.scope.yields
        return self._ev.afar(frame.memo, ("yields",), self._given, frame, exits, "yielded")

    def _given(self, frame: Frame, exits: list[f.Exit], verb: str) -> Values:
        scope = frame.scope
        if not exits:
            return v.ONLY_UNKNOWN if scope.raises else self._ev.constant(None)
        note = f"{verb} by " + ("a lambda" if scope.kind == "lambda" else f"`{scope.name}`")
        found: Values = {}
        is_decided = frame.arguments and scope.tests and len(exits) > 1
        link = v.Link.BRANCH if len(exits) > 1 else v.Link.PLAIN
        for each in exits:
            if not (is_decided and is_skipped(self._ev, each.clock, frame)):
                given = self._ev.evaluate(each.value, frame)
                merge(
                    found, v.step(given, scope.module.path, each.line, note, v.CERTAIN, link, scope)
                )
        return found

    def _generator(self, frame: Frame, arguments: Arguments) -> Values:
        key = ("generator", frame, id(arguments.call))
        managed = any(word.endswith("contextmanager") for word in frame.scope.decorator_words)
        if key not in frame.memo:
            parts: list[Part] = [(v.ANY_KEY, v.lazy(lambda: self.yielded(frame)), frame)]
            # Any other decorator may well return something else, such as a list.
            plain = frame.scope.decorator_words <= {"staticmethod", "classmethod", "override"}
            kind = "generator" if plain else "manager" if managed else "iterator"
            frame.memo[key] = v.Box(kind, parts, [], arguments.place, arguments.frame.scope)
        note = f"`{frame.scope.name}` returns a generator"
        return v.start(frame.memo[key], arguments.path, arguments.line, note)

    def special(self, instance: v.Instance, name: str) -> Values | None:
        """What a special method of the project's returns; None if the class has none."""
        ev = self._ev
        method = ev.hierarchy.method(instance.cls, name)
        if method is None:
            return None
        frame = ev.frame(method.scope, method.outer, instance)
        return self.yielded(frame) if method.scope.yields else self.returned(frame)

    def enter(self, managers: Values) -> Values:
        found: Values = {}
        for manager, origin in managers.items():
            entered: Values | None = None
            if type(manager) is v.Instance:
                entered = self.special(manager, "__enter__")
            elif type(manager) is v.Box and manager.kind == "manager":
                entered = self._ev.containers.each({manager: None})
            if entered is None or manager in entered:
                merge(found, {manager: origin})
            else:
                merge(found, entered, origin)
        return found


def _one_of_several(results: Values, callees: int) -> Values:
    """Each callee of a call that may go to several is less likely to be the one."""
    for value, origin in results.items():
        if origin and origin.earlier and origin.link is v.Link.PLAIN:
            results[value] = origin._replace(link=v.Link.BRANCH)
        if origin is None or origin.earlier:
            continue
        if type(value) is v.Box and value.kind == "generator" and not origin.doubt:
            results[value] = origin._replace(doubt=v.LIKELY)
        elif type(value) is v.Instance and callees >= limits.CROWD:
            results[value] = origin._replace(link=v.Link.CHOSEN)
    return results


def sequence_parts(items: list[f.Expr], frame: Frame, ordered: bool = True) -> list[Part]:
    parts: list[Part] = []
    if ordered and any(item and item[0] == f.STAR for item in items[:-1]):
        items = [each for item in items for each in _spread(item, frame.scope)]
    for position, item in enumerate(items):
        if item and item[0] == f.STAR:
            parts.append((v.Unpacked(position if ordered else None), item[1], frame))
            ordered = False
        else:
            parts.append((position if ordered else v.ANY_KEY, item, frame))
    return parts


def _spread(item: f.Expr, scope: Scope) -> list[f.Expr]:
    """`*pair` as its items, where the function binds `pair` once to a display."""
    is_name = item and item[0] == f.STAR and item[1] and item[1][0] == f.NAME
    bindings = scope.names.get(item[1][1], []) if is_name else []
    value = bindings[0].value if len(bindings) == 1 else None
    if value and value[0] == f.SEQUENCE and value[2] and bindings[0].run_in == scope.index:
        return list(value[1])
    return [item]


def shift_parts(parts: list[Part], count: int) -> list[Part]:
    shifted: list[Part] = []
    for key, expr, frame in parts:
        if type(key) is int:
            if key >= count:
                shifted.append((key - count, expr, frame))
        elif type(key) is v.Unpacked and key.start is not None:
            shifted.append((key._replace(start=key.start - count), expr, frame))
        else:
            shifted.append((key, expr, frame))
    return shifted


def _times_running(scope: Scope, frame: Frame | None) -> int:
    count = 0
    while frame is not None:
        count += frame.scope is scope
        frame = frame.arguments.frame if frame.arguments else None
    return count
