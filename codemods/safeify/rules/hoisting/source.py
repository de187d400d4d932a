"""One file as the hoisting rules see it."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from functools import cached_property, lru_cache

from safeify.analysis.model import Definition, Resolved, SentDefinition
from safeify.catalog.entries import Boundary
from safeify.rules.context import Context
from safeify.rules.hoisting.flow import Flow
from safeify.rules.hoisting.scopes import Scope, Scopes, Variable, position
from safeify.rules.syntax import Def
from safeify.sources.parsed import ParsedFile

_READS_SCOPE = ("eval", "exec", "locals", "vars")
_MODULE_ATTRIBUTES = ("__name__", "__file__", "__doc__", "__package__")


@lru_cache(maxsize=32)
def _scopes_of(file: ParsedFile) -> Scopes:
    return Scopes(file.tree)


class Source:
    def __init__(self, context: Context, path: str) -> None:
        self.context = context
        self.project = context.project
        self.path = path
        self.file = self.project.file(path)
        self.scopes = _scopes_of(self.file)
        self.flow = Flow(self.file, self.scopes)

    @cached_property
    def sent(self) -> dict[ast.AST, SentDefinition]:
        return {
            self.project.node(sent.definition): sent
            for sent in self.project.crossings.definitions
            if sent.definition.place.path == self.path
        }

    def other(self, path: str) -> Source:
        return self if path == self.path else Source(self.context, path)

    def files_on_route(self, node: ast.AST) -> list[Source]:
        """This one, those that a sent definition passes through, and those of what it joins."""
        route = self.sent[node].passage.route if node in self.sent else ()
        paths = {self.path, *(step.path for step in route)}
        workers = self.project.crossings.workers
        paths |= {entry.function.place.path for entry in workers if entry.boundary.path in paths}
        return [self.other(path) for path in sorted(paths) if path in self.project.workspace.files]

    def definition(self, node: ast.AST) -> Definition:
        return self.project.definition(self.path, node)

    def resolve(self, node: ast.expr) -> Resolved:
        return self.project.resolve(self.path, node)

    def claim(self, node: ast.AST) -> str:
        return f"hoist {self.path}:{position(node)}"

    def owner(self, node: ast.AST) -> ast.stmt:
        """The top-level statement that holds a node. What is hoisted goes above it."""
        *_, (statement, _) = self.flow.path(node, self.file.tree)
        assert isinstance(statement, ast.stmt)
        return statement

    def is_local(self, variable: Variable) -> bool:
        """Whether a worker that only imports the module would lack the variable."""
        if variable.scope.kind != "module":
            return True
        return bool(variable.bindings) and all(
            self.scopes.around(binding).kind == "module" and self.is_guarded(binding)
            for binding in variable.bindings
        )

    def is_guarded(self, node: ast.AST) -> bool:
        return any(
            isinstance(parent, ast.If) and child in parent.body and _tests_main(parent.test)
            for child, parent in self.flow.path(node, self.file.tree)
        )

    def free_variables(self, node: ast.AST, roots: list[ast.AST]) -> dict[Variable, list[ast.AST]]:
        """What parts of a definition mention, other than its own variables."""
        return {
            variable: mentions
            for variable, mentions in self.scopes.mentions(roots).items()
            if not self.flow.contains(node, variable.scope.node)
        }

    def is_static(self, node: ast.expr, owner: ast.stmt) -> bool:
        """Whether each name in an expression means, just above `owner`, what it means here."""
        return all(
            self.is_settled(variable, owner) and not any(map(self._may_be_half_loaded, mentions))
            for variable, mentions in self.free_variables(node, [node]).items()
        )

    def is_settled(self, variable: Variable, owner: ast.stmt) -> bool:
        """Whether a variable has its last value just above `owner`, in any process."""
        if variable.scope.kind != "module" or self.is_local(variable):
            return False
        if not variable.bindings:
            return hasattr(builtins, variable.name) or variable.name in _MODULE_ATTRIBUTES
        for binding in variable.bindings:
            if self.scopes.around(binding).kind != "module" or position(binding) >= position(owner):
                return False
            # A stand-in such as `torch = None` serves only while nothing uses it.
            if isinstance(binding, ast.Name) and self.file.statement(binding) not in self.top_level:
                return False
        return self.flow.is_bound(variable, owner)

    def _may_be_half_loaded(self, mention: ast.AST) -> bool:
        return (
            isinstance(mention, ast.Name)
            and isinstance(self.file.parent(mention), ast.Attribute)
            and any(self._imports_us(path) for path in self.resolve(mention).modules)
        )

    def boundaries(self, call: ast.Call) -> list[Boundary]:
        """The boundaries that a call is, if it can be nothing else."""
        callee, known = self.resolve(call.func), self.project.catalog.boundaries
        if callee.functions or callee.classes or not all(name in known for name in callee.library):
            return []
        return [entry for name in callee.library for entry in known[name]]

    def callee(self, call: ast.Call) -> tuple[Def | None, bool]:
        """The one function or constructor that a call runs, and whether it is in this file."""
        value = self.resolve(call.func)
        found = [*value.functions, *value.classes]
        if len(found) != 1 or value.unknown:
            return None, False
        node = self.project.node(found[0])
        if isinstance(node, ast.ClassDef):
            node = next((m for m in node.body if getattr(m, "name", "") == "__init__"), node)
        return node if isinstance(node, Def) else None, found[0].place.path == self.path

    def is_task(self, function: ast.AST) -> bool:
        """Whether a boundary runs it in a worker."""
        return self.definition(function) in self._tasks

    @cached_property
    def _tasks(self) -> set[Definition]:
        return {entry.function for entry in self.project.crossings.workers}

    def _imports_us(self, path: str) -> bool:
        """Such a module may be only half loaded while this one is."""
        reached, pending = {path}, [path]
        while pending:
            new = set(self.project.imports(pending.pop())) - reached
            reached |= new
            pending.extend(new)
        return self.path in reached

    @cached_property
    def top_level(self) -> set[ast.stmt]:
        return set(self.file.tree.body)

    def is_builtin(self, node: ast.AST, *names: str) -> bool:
        return (
            isinstance(node, ast.Name)
            and node.id in names
            and not self.scopes.variable(node).bindings
        )

    def reads_by_name(self, scope: Scope) -> ast.Call | None:
        """A call in or below `scope` that reaches variables without naming them."""
        return next((c for c in self._scope_readers if self.scopes.around(c).within(scope)), None)

    @cached_property
    def _scope_readers(self) -> list[ast.Call]:
        return [
            call
            for name in _READS_SCOPE
            if not (variable := self.scopes.lookup(name, self.scopes.module)).bindings
            for load in variable.loads
            if (call := self.call_of(load)) and len(call.args) == (name in ("eval", "exec"))
        ]

    def call_of(self, node: ast.AST) -> ast.Call | None:
        """The call whose callee is this node."""
        parent = self.file.parent(node)
        return parent if isinstance(parent, ast.Call) and parent.func is node else None

    def assigned_value(self, variable: Variable) -> ast.expr | None:
        """The value of a variable that only one plain assignment binds."""
        binding = variable.only_binding
        parent = self.file.parent(binding) if binding else None
        if isinstance(parent, ast.Assign) and len(parent.targets) > 1:
            return None
        return parent.value if isinstance(parent, ast.Assign | ast.AnnAssign) else None

    def assigned_variable(self, value: ast.AST) -> Variable | None:
        """The variable in `name = value`."""
        parent = self.file.parent(value)
        if isinstance(parent, ast.Assign) and len(parent.targets) == 1:
            target = parent.targets[0]
        elif isinstance(parent, ast.AnnAssign):
            target = parent.target
        else:
            return None
        is_name = isinstance(target, ast.Name) and parent.value is value
        return self.scopes.variable(target) if is_name else None

    def enclosing_defs(self, node: ast.AST) -> Iterator[Def]:
        for scope in self.scopes.around(node).chain():
            if isinstance(scope.node, Def):
                yield scope.node

    def runs_once(self, node: ast.AST, depth: int = 4) -> bool:
        """Whether, as far as the project shows, a statement runs at most once in a process."""
        scope = self.scopes.around(node)
        if self.flow.repeats(node, scope.node) or not depth:
            return False
        if scope.kind == "module":
            return True
        if not isinstance(scope.node, Def) or scope.node not in self.top_level:
            return False
        loads = self.scopes.variable(scope.node).loads
        return (
            len(loads) == 1
            and self.call_of(loads[0]) is not None
            and len(self.project.callers(self.definition(scope.node))) == 1
            and self.runs_once(loads[0], depth - 1)
        )


def _tests_main(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        return any(map(_tests_main, test.values))
    return ast.unparse(test) in ("__name__ == '__main__'", "'__main__' == __name__")
