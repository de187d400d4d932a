"""What the facts say of a function's own code: its words, and the special methods it runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.index.modules import Scope
from safeify.analysis.index.summary import Summary
from safeify.analysis.model import Call, Definition, Place
from safeify.analysis.syntax import Syntax

# Where one special method runs, these run with it or in its place.
_COMPANIONS = {"__iter__": ("__next__", "__getitem__"), "__enter__": ("__exit__",)}


class Summaries:
    def __init__(self, evaluator: Evaluator, syntax: Syntax) -> None:
        self._ev = evaluator
        self._syntax = syntax

    def of(self, definition: Definition) -> Summary:
        return Summary() if definition.kind == "factory" else self._syntax.scope(definition).summary

    def properties_named(self, name: str) -> list[Definition]:
        modules = self._ev.program.modules("member", name)
        classes = (cls for module in modules for cls in module.classes_with_member(name))
        methods = (method for cls in classes for method in cls.children_named(name))
        return [method.definition for method in methods if method.is_property]

    def implicit_calls(
        self, definition: Definition, receiver: Definition | None, only: str | None
    ) -> list[Call]:
        ev, scope = self._ev, self._syntax.scope(definition)
        frame = ev.any_frame(scope)
        if receiver is not None and receiver.kind == "class" and scope.binds == "instance":
            cls = ev.hierarchy.class_of(self._syntax.scope(receiver))
            frame = ev.frame(scope, frame.outer, ev.hierarchy.any_instance(cls))
        calls = []
        for method, operand, lines in self._operands(scope):
            names = (method, *_COMPANIONS.get(method, ()))
            names = tuple(name for name in names if only in (None, name))
            if not any(ev.program.files("member", name) for name in names):
                continue
            ev.budget.renew(limits.CALLEE)
            classes = (x.cls for x in ev.evaluate(operand, frame) if type(x) is v.Instance)
            callees = {
                each.definition
                for cls in classes
                for name in names
                if (owner := ev.hierarchy.defining(cls, name))
                for each in owner.scope.children_named(name)
            }
            for line in dict.fromkeys(lines) if callees else ():
                place = Place(scope.module.path, line, 0)
                calls.append(Call(place, definition, tuple(sorted(callees)), ()))
        return calls

    def _operands(self, scope: Scope) -> Iterator[Sequence[Any]]:
        """`[special method, object, lines]`, for syntax and for functions such as `len`."""
        yield from scope.operands
        for index, word in zip(scope.calls, scope.called_words, strict=True):
            call = scope.module.calls[index]
            method = self._ev.catalog.effects.special_method(word)
            if method and call.arguments:
                yield [method, call.arguments[0], call.span[:1]]
