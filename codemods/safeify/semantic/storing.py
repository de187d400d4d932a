"""Follows a value into a variable, an attribute or a container, and on to where it is read."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from safeify import limits
from safeify.analysis.found import Found
from safeify.analysis.model import Definition
from safeify.semantic import nodes
from safeify.semantic.arguments import bind
from safeify.semantic.attributes import Attributes
from safeify.semantic.calls import Calls
from safeify.semantic.classes import Classes
from safeify.semantic.effects import CallEffects
from safeify.semantic.files import Files
from safeify.semantic.references import Global, References
from safeify.semantic.values import (
    KEPT,
    RESULT,
    Outcome,
    PutInto,
    Tracked,
    Unfinished,
    Use,
    key_of,
)


@dataclass(frozen=True)
class Search:
    """The parts of the model that one search for uses asks, and what it follows."""

    files: Files
    classes: Classes
    attributes: Attributes
    references: References
    calls: Calls
    uses_of_function: Callable[[Definition], Found[Use]]
    is_wide: bool = True  # through attributes, globals and returns
    enters_workers: bool = True
    follows_parts: bool = True
    follows_results: bool = False
    enters_getters: bool = True
    is_of_function: bool = False  # A function is no instance, so no method gets it as `self`.

    def wants(self, value: Tracked) -> bool:
        if RESULT in value.part:
            return self.follows_results
        return self.follows_parts or not value.part


class Storing:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._names: set[str] = set()
        self._files_left = limits.FILES_OF_A_VALUE
        # Once its answer is incomplete anyway, a search opens no more ways through the project.
        self.is_cut = False

    def may_look_for(self, name: str) -> bool:
        """Whether the search can afford the files that have a name. The first name is free."""
        if name not in self._names:
            cost = len(self._search.files.project.files_using(name))
            if self.is_cut or (self._names and cost > self._files_left):
                return False
            if cost > limits.FILES_AMONG_TOO_MANY and self._search.attributes.is_common(name):
                return False
            self._names.add(name)
            self._files_left -= cost
        return True

    def assigned(self, value: Tracked, target: ast.expr) -> Iterator[Outcome]:
        if isinstance(target, ast.Tuple | ast.List):
            is_placed = True
            yield Use("iterate", value)
            for position, element in enumerate(target.elts):
                is_placed &= not isinstance(element, ast.Starred)
                if item := value.unwrapped(position if is_placed else None):
                    yield from self.assigned(item, element)
        elif isinstance(target, ast.Starred):
            yield from self.assigned(value.wrapped(None), target.value)
        elif not self._search.wants(value):
            return
        elif isinstance(target, ast.Name):
            yield Use("store", value, target.id)
            yield from self.loads(value.at(target))
        elif isinstance(target, ast.Attribute):
            method = self._search.classes.method_around(value.site)
            name = nodes.mangle(target.attr, method.owner.name) if method else target.attr
            yield Use("store", value, target.attr)
            yield PutInto(target.value, value.wrapped(name), name)
        elif isinstance(target, ast.Subscript):
            yield Use("store", value)
            is_slice = isinstance(target.slice, ast.Slice)
            yield PutInto(
                target.value, value if is_slice else value.wrapped(key_of(value, target.slice))
            )

    def loads(self, bound: Tracked, *, every: bool = False) -> Iterator[Outcome]:
        """The places that read what a binding gave; with `every`, all that read its variable."""
        file, binding = bound.site.file, bound.site.node
        variable = file.variable(binding)
        if variable.scope.kind == "class":
            yield from [] if isinstance(binding, nodes.Def) else [Use("inspect", bound, "__get__")]
            cls = file.definition(variable.scope.node)
            yield from self.attribute_reads(bound, cls, nodes.mangle(variable.name, cls.name))
        code = file.scopes.around(binding).code
        for load in variable.loads if every else file.loads_after(binding):
            if not variable.is_global or file.scopes.around(load).code is code:
                yield bound.at(load)
        for update in variable.bindings:
            if isinstance(file.parent(update), ast.AugAssign) and update is not binding:
                yield Use("method", bound.at(update), "__iadd__", doubtful=True)
        if variable.is_global and self._search.is_wide and not self.is_cut:
            references = self._search.references
            found = references.to(references.origin(Global(file.path, variable.name)))
            yield from [] if found.complete else [Unfinished()]
            for each in (each for each in found if each.kind == "load"):
                is_seen = each.site.file is file and file.scopes.around(each.site.node).code is code
                yield from [] if is_seen else [bound.jumped(each.site)]

    def attribute_reads(self, value: Tracked, cls: Definition, name: str) -> Iterator[Outcome]:
        if self._search.is_wide and cls.kind == "class":
            attribute = self._search.attributes.of(self._search.classes.of(cls), name)
            reads = (
                attribute.reads if self.may_look_for(name) else Found(tuple(attribute.own), False)
            )
            yield from [] if reads.complete else [Unfinished()]
            for read in reads:
                is_value = read.kind == "read" and nodes.called_name(read.node) != "hasattr"
                yield from [value.jumped(read.site)] if is_value else ()

    def put_into(self, put: PutInto) -> Iterator[Outcome]:
        """Follow the object that now holds the value, under all of its names."""
        value, node = put.value.at(put.container), put.container
        file, owner = value.site.file, value.site.resolve()
        # What lies too deep has lost its keys, and the attribute still only holds it.
        member = value if value.inside == (KEPT,) else value._replace(inside=value.inside[1:])
        if put.name and not owner.classes and nodes.looks_like_class(node):
            yield Use("inspect", member, "__get__")
        if put.name and (owner.instances or owner.classes or owner.modules):
            yield from [Use("inspect", member, "__get__")] if owner.classes else ()
            for cls in (*owner.instances, *owner.classes):
                yield from self.attribute_reads(member, cls, put.name)
            for path in owner.modules if self._search.is_wide else ():
                found = self._search.references.to(Global(path, put.name))
                yield from (member.jumped(each.site) for each in found if each.kind == "load")
        elif isinstance(node, ast.Attribute):
            yield PutInto(node.value, value.wrapped(node.attr), node.attr)
        elif isinstance(node, ast.Subscript):
            yield PutInto(node.value, value.wrapped(key_of(value, node.slice)))
        elif isinstance(node, ast.Name) and file.variable(node).bindings:
            yield from self._put_into_variable(value, node)
        elif isinstance(node, ast.Call) and CallEffects(file, node).does("gets-item"):
            yield PutInto(getattr(node.func, "value", node.func), value.wrapped(None))
        else:
            yield Use("escape", value._replace(inside=()), nodes.dotted(node))

    def _put_into_variable(self, value: Tracked, name: ast.Name) -> Iterator[Outcome]:
        file = value.site.file
        variable = file.variable(name)
        yield from self.loads(value.at(variable.bindings[0]), every=True)
        for source in file.values_at(name):
            if isinstance(source, ast.Name | ast.Attribute | ast.Subscript):
                yield PutInto(source, value)
        if not variable.parameter or not (self._search.is_wide or value.calls):
            return
        function = file.site(variable.scope.node)
        callers = self._search.calls.calls_of(file.definition(function.node))
        written = (self._search.files.site(edge.place) for edge in callers)
        for call in value.calls[-1:] or written:
            given = (
                bind(call, function).given.get(name.id) if isinstance(call.node, ast.Call) else None
            )
            outer = (
                value._replace(site=call, calls=value.calls[:-1])
                if value.calls
                else value.jumped(call)
            )
            yield from [PutInto(given, outer)] if given else ()
