"""Follows a value backwards, through variables, calls and attributes, to what it is made from."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from safeify import limits
from safeify.analysis.found import Found
from safeify.semantic import nodes
from safeify.semantic.arguments import bind
from safeify.semantic.attributes import Attributes
from safeify.semantic.calls import Calls
from safeify.semantic.classes import Class, Classes
from safeify.semantic.effects import CallEffects
from safeify.semantic.files import Site
from safeify.semantic.references import References


@dataclass(frozen=True)
class Origin:
    """An expression or a parameter that a value comes from."""

    site: Site
    is_whole: bool = True  # it is the value, or an item that is; not an operand of what made it
    calls: tuple[Site, ...] = ()  # those whose results were followed to get here

    def at(self, node: ast.AST, *, is_whole: bool = True) -> Origin:
        return Origin(self.site.at(node), self.is_whole and is_whole, self.calls)

    def meets(self, other: Origin) -> bool:
        """Whether both may stand for one evaluation of one expression."""
        is_same_call = self.calls == other.calls or not (self.calls and other.calls)
        return self.site == other.site and is_same_call


class Origins:
    def __init__(
        self, classes: Classes, attributes: Attributes, references: References, calls: Calls
    ) -> None:
        self._classes, self._files = classes, classes.files
        self._attributes, self._references, self._calls = attributes, references, calls
        self.of = cache(self._of)

    def _of(self, site: Site) -> Found[Origin]:
        """An expression, and all that its value is made from. Incomplete only at the limit.

        A field of a library's object, such as `args.folder`, is not followed any further.
        """
        found, seen = [Origin(site)], {Origin(site)}
        for origin in found:
            if len(found) > limits.ORIGINS_OF_A_VALUE:
                return Found(tuple(found), complete=False)
            for earlier in self._step(origin):
                if earlier not in seen:
                    seen.add(earlier)
                    found.append(earlier)
        return Found(tuple(found))

    def _step(self, origin: Origin) -> Iterator[Origin]:
        match node := origin.site.node:
            case ast.Name():
                yield from self._of_name(origin, node)
            case ast.arg():
                yield from self._of_parameter(origin, node)
            case ast.Attribute():
                yield from self._of_attribute(origin, node)
            case ast.Call():
                yield from self._of_call(origin, node)
            case ast.Subscript(value, index) if nodes.string(index) is None:
                yield origin.at(value)
            case ast.IfExp(_, body, orelse):
                yield from (origin.at(body), origin.at(orelse))
            case ast.BoolOp(_, parts) | ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
                yield from map(origin.at, parts)
            case ast.ListComp(inner) | ast.GeneratorExp(inner) | ast.NamedExpr(_, inner):
                yield origin.at(inner)
            case ast.Starred(inner) | ast.FormattedValue(inner):
                yield origin.at(inner)
            case ast.BinOp(left, _, right):
                yield from (origin.at(left, is_whole=False), origin.at(right, is_whole=False))
            case ast.JoinedStr(parts):
                yield from (origin.at(part, is_whole=len(parts) == 1) for part in parts)

    def _of_name(self, origin: Origin, name: ast.Name) -> Iterator[Origin]:
        file = origin.site.file
        variable = file.variable(name)
        if variable.is_import:
            yield from self._of_global(origin, origin.site)
        for binding in file.flow.reaching(variable, name):
            source = binding if isinstance(binding, ast.arg) else file.source_of(binding)
            yield from [origin.at(source)] if source else ()
        yield from map(origin.at, filter(None, map(file.added_to, variable.loads)))

    def _of_global(self, origin: Origin, name: Site) -> Iterator[Origin]:
        reference = self._references.at(name)
        if reference and reference.kind == "load" and reference.site == origin.site:
            file = self._files.get(reference.origin.path)
            values = map(file.source_of, file.global_named(reference.origin.name).bindings)
            yield from (Origin(file.site(value), origin.is_whole) for value in values if value)

    def _of_parameter(self, origin: Origin, parameter: ast.arg) -> Iterator[Origin]:
        function = origin.site.at(origin.site.file.variable(parameter).scope.node)
        taker = nodes.receiving_call(function.file, function.node)
        for items in taker.args if taker else ():  # as in `map(lambda path: ..., paths)`
            yield from [origin.at(items)] if items is not function.node else ()
        edges = (
            () if origin.calls else self._calls.calls_of(function.file.definition(function.node))
        )
        written = (edge.place for edge in edges if not edge.guessed)
        for call in origin.calls[-1:] or map(self._files.site, written):
            if isinstance(call.node, ast.Call):
                binding = bind(call, function)
                given, default = binding.given.get(parameter.arg), binding.value(parameter.arg)
                if site := call.at(given) if given else default and function.at(default):
                    yield Origin(site, origin.is_whole, origin.calls[:-1])

    def _of_attribute(self, origin: Origin, node: ast.Attribute) -> Iterator[Origin]:
        method, root = self._classes.method_around(origin.site), nodes.root_of(node)
        if method and (name := method.attribute(node)):
            yield from self._stored(origin, method.owner, name)
        elif isinstance(root, ast.Name) and origin.site.file.variable(root).is_import:
            yield from self._of_global(origin, origin.site.at(root))
        elif instances := origin.site.file.resolve(node.value).instances:
            for cls in self._classes.all_of(instances):
                yield from self._stored(origin, cls, node.attr)
        elif origin.site.resolve().library:  # such as the `name` of a temporary file
            yield origin.at(node.value)

    def _stored(self, origin: Origin, cls: Class, name: str) -> Iterator[Origin]:
        stores = self._attributes.of(cls, name).own_stores
        return (Origin(each.site.at(each.value), origin.is_whole) for each in stores if each.value)

    def _of_call(self, origin: Origin, node: ast.Call) -> Iterator[Origin]:
        call = CallEffects(origin.site.file, node)
        if call.is_own and origin.site not in origin.calls:
            inside = replace(origin, calls=(*origin.calls, origin.site))
            for function in map(self._files.site, call.callee.functions):
                assert isinstance(function.node, nodes.Function)
                yields = (
                    n.value for n in nodes.own_nodes(function.node) if isinstance(n, ast.Yield)
                )
                values = filter(None, [*nodes.returned(function.node), *yields])
                yield from (replace(inside, site=function.at(value)) for value in values)
        elif not call.is_own:
            operands = call.operands
            is_same = len(operands) == 1 and call.does("joins-paths", "passes-items")
            yield from (origin.at(operand, is_whole=is_same) for operand in operands)
