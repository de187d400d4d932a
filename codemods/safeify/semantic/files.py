"""One parsed file with its scopes and flow, and a node in such a file."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from safeify.analysis.found import Found
from safeify.analysis.model import Definition, Place, Resolved
from safeify.semantic import nodes
from safeify.semantic.flow import Flow
from safeify.semantic.nodes import Function
from safeify.semantic.scopes import Scopes, Variable
from safeify.sources.parsed import ParsedFile

if TYPE_CHECKING:
    from safeify.analysis.project import Project

# A file that no fix changes keeps its scopes from round to round.
_SCOPES: WeakKeyDictionary[ParsedFile, Scopes] = WeakKeyDictionary()
_READS_SCOPE = ("eval", "exec", "locals", "vars")


class File:
    def __init__(self, project: Project, path: str) -> None:
        self.project = project
        self.path = path
        self.parsed = project.file(path)
        self.tree = self.parsed.tree
        self.parent = self.parsed.parent
        self.ancestors = self.parsed.ancestors
        self.statement = self.parsed.statement
        self.function_around = cache(self._function_around)
        self.loads_after = cache(self._loads_after)
        self.callee = cache(self._callee)

    @cached_property
    def scopes(self) -> Scopes:
        if self.parsed not in _SCOPES:
            _SCOPES[self.parsed] = Scopes(self.parsed.bodies)
        return _SCOPES[self.parsed]

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.parsed, self.scopes, self.project.catalog.effects)

    def site(self, node: ast.AST) -> Site:
        return Site(self, node)

    @property
    def is_in_package(self) -> bool:
        return self.project.has_file(posixpath.join(posixpath.dirname(self.path), "__init__.py"))

    def names_in_a_string(self, name: str) -> bool:
        """Whether a function is named as in `__all__`, a doctest, or the code given to `timeit`."""
        code = re.compile(rf"\A{name}\Z|\b{name}\(|(>>>|\.\.\.|\bimport) .*\b{name}\b")
        return any(code.search(nodes.string(node) or "") for node in self.parsed.walk_naming(name))

    # --- Where a node is

    def definition(self, node: ast.AST) -> Definition:
        """The definition that a `def`, lambda, class or module node is."""
        return self.project.definition(self.path, node)

    def place(self, node: ast.AST) -> Place:
        end = nodes.end(node) if isinstance(node, ast.expr) else (0, 0)
        return Place(self.path, *nodes.start(node), end)

    def _function_around(self, node: ast.AST) -> Function | None:
        """The function or lambda in whose body a node is."""
        for outer in self.ancestors(node):
            is_header = isinstance(node, ast.arguments) or (
                isinstance(outer, nodes.Def) and not isinstance(node, ast.stmt)
            )
            if isinstance(outer, Function) and not is_header:
                return outer
            node = outer
        return None

    def top_statement(self, node: ast.AST) -> ast.stmt:
        """The statement of the module that holds a node."""
        statement = [node, *self.ancestors(node)][-2]
        assert isinstance(statement, ast.stmt)
        return statement

    def runs_on_import(self, node: ast.AST) -> bool:
        """Whether it is in no function and under no main guard."""
        return self.function_around(node) is None and not self.flow.is_main_only(node)

    # --- Variables

    def variable(self, node: ast.AST) -> Variable:
        """The variable that a name reads, or that a binding binds."""
        return self.scopes.variable(node)

    def global_named(self, name: str) -> Variable:
        return self.scopes.lookup(name, self.scopes.module)

    def is_builtin(self, node: ast.AST | None, *names: str) -> bool:
        return isinstance(node, ast.Name) and node.id in names and not self.variable(node).bindings

    def free_variables(
        self, definition: ast.AST, parts: Iterable[ast.AST]
    ) -> dict[Variable, list[ast.AST]]:
        """What some parts of a definition mention, other than its own variables."""
        return {
            variable: mentions
            for variable, mentions in self.scopes.mentions(parts).items()
            if not self.flow.contains(definition, variable.scope.node)
        }

    @cached_property
    def scope_readers(self) -> list[ast.Call]:
        """The calls that reach local variables without naming them, as `locals()` does."""
        return [
            call
            for name in _READS_SCOPE
            if not (variable := self.global_named(name)).bindings
            for load in variable.loads
            if (call := nodes.call_of(self, load)) and len(call.args) == (name in ("eval", "exec"))
        ]

    def only_value(self, variable: Variable) -> ast.expr | None:
        """The value of a variable that one assignment binds, and nothing else."""
        binding = variable.only_binding
        return nodes.assigned_value(self, binding) if binding else None

    def assigned_variable(self, value: ast.AST) -> Variable | None:
        """The variable in `name = value`."""
        match nodes.targets_of(self, value):
            case [ast.Name() as target] if isinstance(self.parent(value), ast.stmt):
                return self.variable(target)
        return None

    def values_at(self, name: ast.Name) -> Found[ast.expr]:
        """The expressions whose value a name may have where it is read.

        Incomplete if it may be a parameter, a loop's item or anything else not written out.
        """
        bindings = self.flow.reaching(self.variable(name), name)
        values = [nodes.assigned_value(self, binding) for binding in bindings]
        return Found(tuple(filter(None, values)), bool(values) and all(values))

    def source_of(self, target: ast.AST) -> ast.expr | None:
        """The expression that gives a target its value, or that the value is an item of."""
        if value := nodes.assigned_value(self, target):
            return value
        parent = self.parent(target)
        if isinstance(parent, ast.Tuple | ast.List | ast.Starred):
            return self.source_of(parent)
        if isinstance(parent, ast.For | ast.AsyncFor | ast.comprehension):
            return parent.iter if parent.target is target else None
        return parent.value if isinstance(parent, ast.AugAssign) else None

    def added_to(self, container: ast.AST) -> ast.expr | None:
        """What one mention of a container puts into it, as in `rows.append(row)`."""
        parent, call = self.parent(container), nodes.method_call(self, container)
        if isinstance(parent, ast.Subscript) and parent.value is container:
            return self.source_of(parent) if isinstance(parent.ctx, ast.Store) else None
        if (
            call
            and call.args
            and self.project.catalog.effects.method("adds", nodes.last_name(call))
        ):
            return call.args[-1]
        is_updated = isinstance(parent, ast.AugAssign) and parent.target is container
        return self.source_of(container) if is_updated else None

    def _loads_after(self, binding: ast.AST) -> list[ast.Name]:
        """The places in this file that may read the value which a binding gives."""
        variable = self.variable(binding)
        if variable.only_binding:
            return variable.loads
        return [load for load in variable.loads if binding in self.flow.reaching(variable, load)]

    def alternatives(self, value: ast.expr) -> list[ast.expr]:
        """What an expression may be, through conditionals, `or` and local variables.

        A name stays in the list if it may also have a value that is not written out.
        """
        pending, found = [value], []
        for node in pending:
            options: Iterable[ast.expr] = ()
            is_final = False
            if isinstance(node, ast.IfExp):
                options = (node.body, node.orelse)
            elif isinstance(node, ast.BoolOp):
                options = node.values
            elif isinstance(node, ast.NamedExpr):
                options = (node.value,)
            elif isinstance(node, ast.Name) and not self.variable(node).is_global:
                options = values = self.values_at(node)
                is_final = not values.complete
            else:
                is_final = True
            pending += [option for option in options if option not in pending]
            found += [node] if is_final else []
        return found

    def resolve(self, node: ast.AST) -> Resolved:
        """All that an expression may be, over all of the project's callers."""
        return self.project.resolve(self.path, node)

    def _callee(self, call: ast.Call) -> Resolved:
        """All that a call may call."""
        return self.project.resolve_in_call(self.place(call))


class Site(NamedTuple):
    """A node, with its file."""

    file: File
    node: ast.AST

    def __repr__(self) -> str:
        return f"<{self.where} {ast.unparse(self.node).partition(chr(10))[0]}>"

    def at(self, node: ast.AST) -> Site:
        """Another node of the same file."""
        return Site(self.file, node)

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def line(self) -> int:
        return nodes.line_of(self.node) or 1

    @property
    def where(self) -> str:
        return f"{self.path}:{self.line}"

    @property
    def place(self) -> Place:
        return self.file.place(self.node)

    @property
    def parent(self) -> ast.AST | None:
        return self.file.parent(self.node)

    @property
    def statement(self) -> ast.stmt:
        return self.file.statement(self.node)

    @property
    def inside(self) -> Definition:
        """The function or module whose code it is in."""
        return self.file.definition(self.file.function_around(self.node) or self.file.tree)

    def resolve(self) -> Resolved:
        return self.file.resolve(self.node)


class Files:
    """Parses each file once, and only when it is asked for."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._files: dict[str, File] = {}
        self._definitions: dict[str, list[Definition]] = {}
        self.site = cache(self._site)

    def get(self, path: str) -> File:
        if path not in self._files:
            self._files[path] = File(self.project, path)
        return self._files[path]

    def _site(self, where: Place | Definition) -> Site:
        if isinstance(where, Definition):
            return Site(self.get(where.place.path), self.project.node(where))
        return Site(self.get(where.path), self.project.node_at(where))

    def site_near(self, place: Place) -> Site:
        """The expression at a place; for one with no end, the innermost statement on its line."""
        if any(place.end):
            return self.site(place)
        file = self.get(place.path)
        spanning = (
            node for node in file.parsed.walk_lines([place.line]) if isinstance(node, ast.stmt)
        )
        return Site(file, [file.tree, *spanning][-1])

    def code_in(self, path: str) -> Iterator[Definition]:
        """The module, and each function, lambda and class in it. Nothing is parsed."""
        if path not in self._definitions:
            found = self._definitions[path] = [self.project.module(path)]
            for definition in found:
                found += self.project.children(definition)
        return iter(self._definitions[path])
