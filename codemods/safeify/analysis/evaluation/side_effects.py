"""What a function puts into an object that it is passed: `patch(model)`, `add_steps(steps)`."""

from __future__ import annotations

from collections.abc import Iterator

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.values import Frame, Values, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.analysis.index.modules import Scope


class SideEffects:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator
        self._passed: dict[Scope, dict[str, list[tuple[int, int | str]]]] = {}

    def fill(self, variable: Values, name: str, frame: Frame) -> None:
        """Add to a variable's values what the functions that it is passed to store in it."""
        ev = self._ev
        if name not in self._passed_in(frame.scope) or not any(map(_can_be_filled, variable)):
            return
        for parameter, callee in self._receiving(name, frame):
            scope = callee.scope
            if parameter in scope.stores_by_variable:
                ev.heap.note_stores(variable, scope.stores_by_variable[parameter], callee)
            is_container = any(type(value) is v.Box for value in variable)
            for binding in scope.names[parameter] if is_container else ():
                if binding.adds and binding.run_in == scope.index:
                    added = ev.evaluate(binding.value, callee)
                    boxes: Values = {box: t for box, t in added.items() if box.traced}
                    note = f"put into `{parameter}`"
                    merge(variable, v.step(boxes, scope.module.path, binding.line, note))

    def left_in_arguments(self, frame: Frame) -> Values:
        """What a function stores into the objects that its callers own."""
        scope = frame.scope
        found: Values = {}
        for name, *_ in scope.parameters[scope.binds != "nothing" :]:
            added = [binding for binding in scope.names.get(name, ()) if binding.adds]
            for record in added + scope.stores_by_variable.get(name, []):
                if record.run_in == scope.index:
                    stored = self._ev.evaluate(record.value, frame)
                    note = f"put into `{name}`"
                    merge(found, v.step(stored, scope.module.path, record.line, note))
        return found

    def _receiving(self, name: str, frame: Frame) -> Iterator[tuple[str, Frame]]:
        ev = self._ev
        for index, key in self._passed_in(frame.scope)[name]:
            callees = ev.calls.callees(index, frame)
            sure = (x for x, origin in callees.items() if not v.doubt_of(origin))
            if len({getattr(x, "function", x) for x in sure}) > limits.MUTATING_CALLEES:
                ev.budget.cuts += 1
                continue
            for callee, origin in callees.items():
                if type(callee) not in (v.Function, v.Method) or v.doubt_of(origin):
                    continue
                for called in ev.calls.frames(callee, ev.calls.arguments(index, frame)):
                    for position, parameter in enumerate(called.scope.parameters):
                        is_it = key in (parameter.name, position - (type(callee) is v.Method))
                        is_rebound = any(not b.adds for b in called.scope.names[parameter.name][1:])
                        if is_it and parameter.kind < f.REST and not is_rebound:
                            yield parameter.name, called

    def _passed_in(self, scope: Scope) -> dict[str, list[tuple[int, int | str]]]:
        """By variable, the calls that pass it to a name which fills an argument, and as what."""
        if scope not in self._passed:
            passed = self._passed[scope] = {}
            fillers = self._ev.program.index("fills")
            for index, word in zip(scope.calls, scope.called_words, strict=True):
                if word in fillers:
                    call = scope.module.calls[index]
                    given: list[tuple[int | str | None, Expr]] = [*enumerate(call.arguments)]
                    for key, expr in given + call.keywords:
                        if key is not None and expr and expr[0] == f.NAME:
                            passed.setdefault(expr[1], []).append((index, key))
        return self._passed[scope]


def _can_be_filled(value: v.Value) -> bool:
    return type(value) in (v.Instance, v.Box) or (type(value) is v.Library and "(" in value.name)
