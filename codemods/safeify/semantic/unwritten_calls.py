"""The calls that are not written as calls: of special methods, properties and callbacks."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from safeify import limits
from safeify.analysis.found import Found, nearest
from safeify.analysis.model import Definition, Place
from safeify.semantic import nodes
from safeify.semantic.classes import CONSTRUCTORS, Classes
from safeify.semantic.edges import Edge


class UnwrittenCalls:
    def __init__(self, classes: Classes, is_entry: Callable[[Definition], bool]) -> None:
        self._classes, self._is_entry = classes, is_entry
        self._files = classes.files
        self._project = classes.files.project
        self._in_file = cache(self._find_in_file)
        self._to_nested = cache(self._find_to_nested)
        self._paths = cache(self._find_paths)
        self._callbacks_in = cache(lambda code: tuple(self._callback_calls(code, None, set())))

    def calls_in(
        self, code: Definition, receiver: Definition | None, called: set[Definition]
    ) -> Iterator[Edge]:
        """Those that some code makes. `called` is what it calls by name."""
        yield from self._operator_calls(code, receiver)
        yield from self._property_calls(code, receiver)
        yield from self._callback_calls(code, receiver, called)

    def _operator_calls(
        self, code: Definition, receiver: Definition | None, only: str | None = None
    ) -> Iterator[Edge]:
        for call in self._project.implicit_calls(code, receiver, only):
            yield from (Edge("implicit", code, call.place, callee) for callee in call.callees)

    def _callback_calls(
        self, code: Definition, receiver: Definition | None, called: set[Definition]
    ) -> Iterator[Edge]:
        for callee, line in self._callbacks(code, receiver, called):
            if not self._is_entry(callee):  # It is handed to workers, and they run it.
                yield Edge("callback", code, Place(code.place.path, line, 0), callee)

    def _property_calls(
        self, code: Definition, receiver: Definition | None, only: str | None = None
    ) -> Iterator[Edge]:
        summary = self._project.summary(code)
        touched = summary.attributes | summary.changed
        asked = [name for name in touched if name == only] if only else touched
        names = set(filter(self._project.properties_named, asked))
        if not names:
            return
        site = self._files.site(code)
        own = nodes.self_name(site.node) if receiver and isinstance(site.node, nodes.Def) else None
        for node in nodes.own_nodes(site.node):
            if isinstance(node, ast.Attribute) and node.attr in names:
                is_own = receiver and nodes.is_name(node.value, own)
                owners = (
                    [receiver]
                    if is_own
                    else self._project.instances_at_a_glance(site.path, node.value)
                )
                for accessor in self._accessors(filter(None, owners), node):
                    yield Edge("implicit", code, site.file.place(node), accessor)

    def _accessors(self, owners: Iterable[Definition], node: ast.Attribute) -> list[Definition]:
        """The getters that reading an attribute runs, or else the setters and deleters."""
        found, getters = [], self._project.properties_named(node.attr)
        for cls in self._classes.all_of(owners):
            definer = next((base for base in cls.lineage if node.attr in base.names), None)
            methods = self._project.children_named(definer.definition, node.attr) if definer else []
            if methods and methods[0] in getters:
                found += methods[:1] if isinstance(node.ctx, ast.Load) else methods[1:]
        return list(dict.fromkeys(found))

    def _callbacks(
        self, code: Definition, receiver: Definition | None, called: set[Definition]
    ) -> Iterator[tuple[Definition, int]]:
        project = self._project
        children = project.children(code)
        for child in children:
            is_nested = code.kind in ("function", "lambda") and child not in called
            if (
                child.kind == "class"
                or is_nested
                or (child.kind, code.kind) == ("lambda", "module")
            ):
                yield child, child.place.line
        for words, line in project.summary(code).passed:
            named = [c for c in children if (c.name,) == words and c.kind == "function"]
            yield from ((f, line) for f in named or self._functions_named(code, receiver, words))

    def _functions_named(
        self, code: Definition, receiver: Definition | None, words: tuple[str, ...]
    ) -> list[Definition]:
        """The functions that `name`, `module.name` or `self.name` may be, in some code."""
        project, path, name = self._project, code.place.path, words[-1]
        if words[:-1] in (("self",), ("cls",)):
            around = receiver or self._classes.definition_around(code)
            lineage = self._classes.of(around).lineage if around else []
            definer = next((base for base in lineage if name in base.names), None)
            methods = project.children_named(definer.definition, name) if definer else []
            return [method for method in methods if method not in project.properties_named(name)]
        if words[:-1] and project.global_kinds(path).get(words[0]) != "import":
            return []
        homes = project.modules_named(path, *words[:-1]) if words[:-1] else (path,)
        origins = filter(None, (project.global_origin(home, name) for home in homes))
        named = (project.children_named(project.module(home), word) for home, word in origins)
        return [each for found in named for each in found if each.kind == "function"]

    def calls_of(self, function: Definition, calling: set[Definition]) -> list[Edge]:
        """The edges to a function with no call in sight. `calling` is the code that has one."""
        project, name = self._project, function.name
        outer = project.enclosing(function)
        if outer and (outer.kind in ("function", "lambda") or function.kind == "lambda"):
            return self._to_nested(outer, outer in calling).get(function, [])
        paths = self._paths(function)
        return [edge for path in paths for edge in self._in_file(path, name).get(function, ())]

    def _find_to_nested(self, outer: Definition, are_called: bool) -> dict[Definition, list[Edge]]:
        called = set(self._project.children(outer) if are_called else ())
        return _by_callee(self._callback_calls(outer, None, called))

    def _find_in_file(self, path: str, name: str) -> dict[Definition, list[Edge]]:
        """A file's unwritten calls of the functions that have a name, by callee."""
        edges: list[Edge] = []
        for code in self._files.code_in(path) if nodes.is_dunder(name) else ():
            edges += self._operator_calls(code, None, name)
        for code in self._project.code_with(path, name):
            edges += self._property_calls(code, None, name)
            if any(words[-1] == name for words, _ in self._project.summary(code).passed):
                edges += self._callbacks_in(code)
        return _by_callee(edges)

    def is_cut_short(self, function: Definition) -> bool:
        """Whether more files may run a special method or a property than `calls_of` searches."""
        return function.kind == "function" and not self._paths(function).complete

    def _find_paths(self, function: Definition) -> Found[str]:
        """The files in which to look for a function's unwritten calls."""
        project, name = self._project, function.name
        if nodes.is_dunder(name):
            near = [] if name in CONSTRUCTORS else self._paths_near(function)
            return nearest(near, limits.FILES_FOR_AN_OPERATOR)
        paths = dict.fromkeys([function.place.path, *project.files_using(name)])
        if function not in project.properties_named(name):
            return Found(tuple(paths))
        near = [path for path in self._paths_near(function) if path in paths]
        return nearest(list(dict.fromkeys([*near, *paths])), limits.FILES_FOR_A_PROPERTY)

    def _paths_near(self, method: Definition) -> list[str]:
        """The files of a method's class and subclasses, those on their routes, and importers."""
        project = self._project
        definition = project.enclosing(method)
        if definition is None or definition.kind != "class":
            return []
        classes = {definition, *project.subclasses(definition)}
        sent = (each for each in project.crossings.classes if each.definition in classes)
        own = sorted({cls.place.path for cls in classes})
        routes = (step.path for each in sent for step in each.passage.route)
        importers = (other for path in own for other in project.importers(path))
        paths = dict.fromkeys([*own, *routes, *importers])
        return [path for path in paths if project.has_file(path)]


def _by_callee(edges: Iterable[Edge]) -> dict[Definition, list[Edge]]:
    found: dict[Definition, list[Edge]] = {}
    for edge in edges:
        found.setdefault(edge.callee, []).append(edge)
    return found
