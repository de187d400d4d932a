"""The summary of each function, which tells the semantic model what it need not parse."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.summary import words_of
from safeify.analysis.index.modules import Scope
from safeify.analysis.model import Call, Definition, Place
from safeify.analysis.syntax import Syntax

# Where one special method runs, these run with it or in its place.
_COMPANIONS = {"__iter__": ("__next__", "__getitem__"), "__enter__": ("__exit__",)}


@dataclass(frozen=True)
class Summary:
    """The words in the own code of a function, class body or module."""

    names: frozenset[str] = frozenset()  # the variables that it reads
    attributes: frozenset[str] = frozenset()  # those that it reads, of any object
    # `a`, `b` and `c`, if it stores to `a.b.c`, deletes that, or calls `a.b.c.d.e()`.
    changed: frozenset[str] = frozenset()
    receivers: frozenset[str] = frozenset()  # `b`, if it calls `a.b.c()`
    # The dotted names that it gives to calls, each with the call's line.
    passed: tuple[tuple[tuple[str, ...], int], ...] = ()
    declared: frozenset[str] = frozenset()  # with `global`
    imports: bool = False  # it is a function with an import in it
    # The first names on both sides of each `is` with neither None, True nor False; or `LITERAL`.
    identities: frozenset[str] = frozenset()


class Summaries:
    def __init__(self, evaluator: Evaluator, syntax: Syntax) -> None:
        self._ev = evaluator
        self._syntax = syntax
        self._known: dict[Definition, Summary] = {}

    def of(self, definition: Definition) -> Summary:
        if definition not in self._known:
            is_code = definition.kind != "factory"
            self._known[definition] = (
                _summarise(self._syntax.scope(definition)) if is_code else Summary()
            )
        return self._known[definition]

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
        yield from scope.record["summary"][3]
        for index, word in zip(scope.calls, scope.called_words, strict=True):
            call = scope.module.calls[index]
            method = self._ev.catalog.effects.special_method(word)
            if method and call.arguments:
                yield [method, call.arguments[0], call.span[:1]]


def _summarise(scope: Scope) -> Summary:
    names, attributes, changed = (set(words.split()) for words in scope.record["summary"][:3])
    receivers, passed = set(), []
    for index in scope.calls:
        call = scope.module.calls[index]
        callee = words_of(call.callee)
        changed.update(callee[:-2])
        receivers.update(callee[-2:-1])

        given = [*call.arguments, *(value for _, value in call.keywords)]
        passed += [(tuple(words), call.span[0]) for words in map(words_of, given) if words]
    values = (binding.value for bindings in scope.names.values() for binding in bindings)
    declared = scope.declared
    return Summary(
        frozenset(names),
        frozenset(attributes),
        frozenset(changed),
        frozenset(receivers),
        tuple(dict.fromkeys(passed)),
        frozenset(name for name, is_global in declared.items() if is_global),
        scope.kind == "function"
        and any(value and value[0] in (f.IMPORT, f.FROM) for value in values),
        frozenset(scope.record["summary"][4].split()),
    )
