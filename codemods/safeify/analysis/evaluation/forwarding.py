"""Calls that run a function with arguments given beside it, as `partial` and `submit` do."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.extract import ARGUMENT_TUPLES
from safeify.analysis.index.modules import Module
from safeify.catalog.entries import Boundary

_KEYWORD_DICTS = ("kwargs", "kwds")


class Forwarding:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator

    def files_giving(self, name: str) -> list[str]:
        paths = [*self._ev.program.files("handed", name), *self._by_function.get(name, ())]
        return list(dict.fromkeys(paths))

    def calls_giving(self, module: Module, name: str) -> list[int]:
        """The calls in a file that are given something of this name to run."""
        listed = self._by_function.get(name, {}).get(module.path, [])
        return list(dict.fromkeys(module.calls_by_handed_word[name] + listed))

    def shift(self, module: Module, index: int) -> int:
        """How many of a call's arguments come before the function's own; 0 if a tuple has those."""
        word = module.word(module.calls[index].callee)
        boundary = self._boundaries.get(word)
        if boundary and boundary.passes == "*":
            return boundary.sends[boundary.runs[0]] + 1
        return int(word == "partial")

    def unpacked(self, call: v.Arguments) -> list[v.Part]:
        """The function's arguments, from the tuple and the dict that a call has for them."""
        boundary = self._boundaries.get(call.frame.scope.module.word(call.call.callee))
        keys: set[object] = {*ARGUMENT_TUPLES}
        if boundary and (keyword := boundary.passes or boundary.passes_after_rank):
            keys |= {keyword, boundary.sends.get(keyword)}
        first = int(bool(boundary and boundary.passes_after_rank))
        return [
            (v.Unpacked(first) if key in keys else v.Unpacked(None, mapping=True), expr, frame)
            for key, expr, frame in call.parts
            if key in keys or key in _KEYWORD_DICTS
        ]

    def calls_running_a_parameter(self) -> Iterator[tuple[Module, int, f.Expr]]:
        """The calls that run what their own function is given, each with that argument."""
        for word, boundary in self._boundaries.items():
            keyword = boundary.runs[0]
            position = boundary.sends.get(keyword, -1)
            for module, index in self._ev.program.calls_named(word):
                call, scope = module.calls[index], module.scope_of_call(index)
                given = [dict(call.keywords).get(keyword), *call.arguments[position : position + 1]]
                names = {parameter.name for parameter in scope.parameters}
                for expr in given:
                    if expr and expr[0] == f.NAME and expr[1] in names:
                        yield module, index, expr

    @cached_property
    def _boundaries(self) -> dict[str, Boundary]:
        """By the last word of their calls, those that pass arguments on."""
        return {
            word: boundary
            for name, boundaries in self._ev.catalog.boundaries.items()
            for boundary in boundaries
            if boundary.runs and (boundary.passes or boundary.passes_after_rank)
            for word in self._ev.libraries.words(name)
            if not boundary.started_by
        }

    @cached_property
    def _by_function(self) -> dict[str, dict[str, list[int]]]:
        found: dict[str, dict[str, list[int]]] = {}
        for word, boundary in self._boundaries.items():
            position = boundary.sends.get(boundary.runs[0], -1)
            for module in self._ev.program.modules("call", word):
                for index in module.calls_by_word[word]:
                    for function in module.calls[index].arguments[position : position + 1]:
                        calls = found.setdefault(module.word(function), {})
                        calls.setdefault(module.path, []).append(index)
        return found
