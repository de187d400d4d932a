"""What decorators make of a function, and whether pickle can still find it by name."""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.values import Function, Values
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope

_RENAMES = ("wraps", "wraps()", "update_wrapper")


class Wrappers:
    def __init__(self, evaluator: Evaluator) -> None:
        self._ev = evaluator

    def around(self, function: Function) -> Values:
        """The project's own objects that a function's decorators put in its place."""
        decorators = function.scope.decorators
        if not decorators:
            return v.NOTHING
        return {
            value: origin
            for value, origin in self._ev.evaluate([f.CALL, decorators[-1]], function.outer).items()
            if type(value) is v.Instance
            or (type(value) is Function and value.scope is not function.scope)
        }

    def is_replaced(self, function: Function) -> bool:
        return bool(self.around(function))

    def is_misbound(self, method: v.Method) -> bool:
        """Whether a function is bound to an object whose class does not have it by its name."""
        scope, receiver = method.function.scope, method.receiver
        if type(receiver) is not v.Instance or (scope.is_local and self.is_renamed(scope)):
            return False
        found = self._ev.hierarchy.method(receiver.cls, scope.name)
        return found is None or found.scope is not scope

    def is_renamed(self, wrapper: Scope) -> bool:
        """Whether a nested function is given the name of the one that it wraps."""
        parent, module = wrapper.parent, wrapper.module
        assert parent is not None
        if any("wraps" in word for word in wrapper.decorator_words):
            return True
        stores = parent.stores_by_variable.get(wrapper.name, ())
        return any(store.attribute == "__qualname__" for store in stores) or any(
            module.word(call.callee) in _RENAMES
            and any(module.word(argument) == wrapper.name for argument in call.arguments)
            for call in map(module.calls.__getitem__, parent.calls)
        )

    def takes_a_global_name(self, wrapper: Function) -> bool:
        """Whether a renamed wrapper is bound to the wrapped function's name: `f = timed(f)`."""
        ev, scope = self._ev, wrapper.scope
        if scope.kind == "lambda" or not self.is_renamed(scope):
            return False
        frame = ev.frame(scope, wrapper.outer)
        wrapped = [
            value
            for name in scope.free
            for value in ev.variables.read(name, 0, frame)
            if type(value) is Function and not value.scope.is_local and value.scope.kind != "lambda"
        ]
        return any(
            function.undecorated
            or any(
                type(bound) is Function and bound.scope is scope
                for bound in ev.variables.final(function.scope.name, function.outer)
            )
            for function in wrapped
            if function.scope.name in function.outer.scope.names
        )

    def is_misnamed(self, made: v.MadeClass) -> bool:
        """Whether a module makes a class under a name that it never binds."""
        scope = made.arguments.frame.scope
        name = scope.factory(made.arguments.call).name
        is_plain = scope.kind == "module" and not scope.module.star_imports
        return is_plain and name.isidentifier() and name not in scope.names

    def is_findable(self, made: v.MadeClass) -> bool:
        """Whether a class from a call such as `type(...)` is given a name or a way to pickle."""
        ev, scope = self._ev, made.arguments.frame.scope
        if any(store.attribute == "__module__" for store in scope.other_stores):
            return True
        if not {"globals", "pickle"}.isdisjoint(scope.called_words):
            return True  # `globals()[name] = made`, or `copyreg.pickle(made, reduce)`
        names = v.constants(ev.parameters.argument(made.arguments, 0, "")[0]) or ()
        for name in (name for name in names if isinstance(name, str)):
            is_global = name in scope.module.top.names
            bound = ev.variables.final(name, ev.any_frame(scope.module.top)) if is_global else ()
            if any(
                type(b) is v.MadeClass and b.arguments.call is made.arguments.call for b in bound
            ):
                return True
        bases = ev.containers.each(ev.parameters.argument(made.arguments, 1, "")[0])
        return any(
            type(base) is v.Class and ev.hierarchy.defining(base, method)
            for base in bases
            for method in ("__reduce__", "__reduce_ex__")
        )
