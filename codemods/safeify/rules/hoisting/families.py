"""Lambdas that differ only in the literals of one call share a function, which takes those."""

from __future__ import annotations

import ast
import copy
from dataclasses import dataclass

from safeify.catalog.conventions import built_in
from safeify.rewrite.edits import Edit, ReplaceExpression
from safeify.rewrite.edits.code import Excerpt
from safeify.rewrite.edits.functions import CopyFunction, Parameter
from safeify.rewrite.edits.reopening import WriteCode
from safeify.rewrite.text import comments_in
from safeify.rules.hoisting.closure import Closure
from safeify.rules.hoisting.names import Names
from safeify.rules.hoisting.naming import snake_case
from safeify.rules.hoisting.partials import PARTIAL
from safeify.rules.hoisting.relocation import leave_class
from safeify.rules.hoisting.signature import Annotator
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.traits import Traits
from safeify.semantic import nodes

_FOR_A_FAMILY = 3  # Two functions with names of their own read as well.


@dataclass(frozen=True)
class _Variant:
    node: ast.Lambda
    call: ast.Call
    parameter: str  # what the call names the part that varies
    values: tuple[ast.expr, ...]
    is_unpacked: bool  # They are all its positional arguments.


class Families:
    def __init__(self, source: Source, names: Names, closures: list[Closure]) -> None:
        self._source, self._names = source, names
        self._definitions: dict[str, CopyFunction] = {}
        by_shape: dict[str, list[_Variant]] = {}
        plain = [each for each in closures if isinstance(each.node, ast.Lambda)]
        for closure in plain if len(plain) >= _FOR_A_FAMILY else ():
            for variant in _variants(source, closure):
                by_shape.setdefault(_shape(variant), []).append(variant)
        self._families: dict[ast.AST, tuple[str, _Variant, _Variant]] = {}
        for shape, variants in by_shape.items():
            if len({ast.dump(each.node) for each in variants}) >= _FOR_A_FAMILY:
                first = min(variants, key=lambda each: nodes.start(each.node))
                self._families.update({each.node: (shape, each, first) for each in variants})

    def join(self, node: ast.AST) -> tuple[str, list[Edit]] | None:
        """The summary and the edits for a lambda that has a family."""
        if node not in self._families:
            return None
        source, (shape, variant, first) = self._source, self._families[node]
        if shape not in self._definitions:
            self._definitions[shape] = self._define(first)
        definition = self._definitions[shape]
        value = ", ".join(map(source.parsed.source, variant.values))
        value = f"({value})" if variant.is_unpacked else value
        code = f"{PARTIAL}({definition.name}, {value})"
        bound = ReplaceExpression(source.path, variant.node, code)
        summary = f"Hoist it and its like as `{definition.name}`, and pass `{variant.parameter}`."
        return summary, [definition, bound]

    def _define(self, variant: _Variant) -> CopyFunction:
        source, word = self._source, snake_case(nodes.last_name(variant.call))
        path, call, parameter = source.path, variant.call, variant.parameter
        changes: tuple[Edit, ...] = (ReplaceExpression(path, variant.values[0], parameter),)
        if variant.is_unpacked:
            code = Excerpt(call.func), f"(*{parameter})"
            changes = (WriteCode(path, ReplaceExpression, call, code),)
        name = self._names.new([f"_{word}_with_{variant.parameter}"])
        leading = (Parameter(variant.parameter),)
        return CopyFunction(path, variant.node, name, source.owner(variant.node), changes, leading)


def _variants(source: Source, closure: Closure) -> list[_Variant]:
    """The ways in which a lambda that needs nothing around it may differ from others."""
    node = closure.node
    is_bare = not (closure.values or closure.imports or closure.aliases or closure.doubts)
    if not isinstance(node, ast.Lambda) or not is_bare or closure.traits != Traits():
        return []
    if nodes.all_parameters(node) != node.args.args or node.args.defaults:
        return []
    is_special = Annotator(source, node).is_wanted or any(leave_class(source, node))
    if is_special or comments_in(source.parsed.source(node)):
        return []
    found = []
    for call in nodes.calls_in(node.body):
        are_numbers = len(call.args) > 1 and not call.keywords and all(map(_is_fixed, call.args))
        if are_numbers and nodes.last_name(call) in built_in("shape-taker"):
            found.append(_Variant(node, call, "shape", tuple(call.args), True))
        named = (each for each in call.keywords if _is_fixed(each.value))
        found += (_Variant(node, call, k.arg, (k.value,), False) for k in named if k.arg)
    taken = {each.name for each in source.scopes.mentions([node])} | {*nodes.parameter_names(node)}
    return [each for each in found if each.parameter not in taken and nodes.last_name(each.call)]


def _is_fixed(node: ast.expr) -> bool:
    return isinstance(getattr(node, "operand", node), ast.Constant)


def _shape(variant: _Variant) -> str:
    """A text that is the same for the lambdas of one family."""
    blanks = {id(value): ast.Name("") for value in variant.values}
    return ast.dump(copy.deepcopy(variant.node, blanks))
