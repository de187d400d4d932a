"""One file as the hoisting rules see it: what it sends, and what is there above a definition."""

from __future__ import annotations

import ast
import builtins
from functools import cache, cached_property

from safeify.analysis.found import Found
from safeify.analysis.model import Definition, SentDefinition, WorkerEntry
from safeify.catalog.conventions import built_in
from safeify.catalog.entries import Boundary
from safeify.rewrite.annotations import oldest_python
from safeify.rules.context import Context
from safeify.semantic import nodes
from safeify.semantic.effects import CallEffects
from safeify.semantic.globals import Access
from safeify.semantic.references import Global
from safeify.semantic.scopes import Scope, Variable
from safeify.semantic.types import Types
from safeify.semantic.uses import Reach
from safeify.semantic.values import Use

_MODULE_ATTRIBUTES = ("__name__", "__file__", "__doc__", "__package__")


class Source:
    def __init__(self, context: Context, path: str) -> None:
        self.context = context
        self.project = context.project
        self.model = context.model
        self.effects = context.project.catalog.effects
        self.path = path
        self.file = self.model.file(path)
        self.parsed = self.file.parsed
        self.scopes = self.file.scopes
        self.flow = self.file.flow
        self.types = Types(self.file, self.model.files)
        self.definition = self.file.definition
        self.resolve = self.file.resolve
        self.owner = self.file.top_statement  # What is hoisted goes above it.
        self.is_local = cache(self._is_local)
        self.nonlocal_of = cache(self._nonlocal_of)
        self._imports_us = cache(self._may_import_us)

    @cached_property
    def sent(self) -> dict[ast.AST, SentDefinition]:
        return {
            self.project.node(sent.definition): sent
            for sent in self.project.crossings.definitions
            if sent.definition.place.path == self.path
        }

    @cached_property
    def top_level(self) -> set[ast.stmt]:
        return set(self.file.tree.body)

    @cached_property
    def python(self) -> tuple[int, int]:
        """The oldest version that the file must run on."""
        return oldest_python(self.parsed, self.context.settings.oldest_python)

    @cached_property
    def is_python_2(self) -> bool:
        """Whether it always imports a module that only Python 2 has."""
        imports = (each for each in self.top_level if isinstance(each, ast.Import | ast.ImportFrom))
        modules = {getattr(each, "module", alias.name) for each in imports for alias in each.names}
        return not modules.isdisjoint(built_in("python-2-module"))

    def claim(self, node: ast.AST) -> str:
        return f"hoist {self.path}:{nodes.start(node)}"

    def uses(self, node: ast.AST, reach: Reach = "everywhere", *, parts: bool = True) -> Found[Use]:
        return self.model.uses(self.file.site(node), reach, parts=parts)

    def call_of(self, node: ast.AST) -> ast.Call | None:
        return nodes.call_of(self.file, node)

    def boundaries(self, call: ast.Call) -> list[Boundary]:
        """The boundaries that a call is, if it can be nothing else."""
        made = CallEffects(self.file, call)
        is_other = made.callee.functions or made.callee.classes
        known = self.project.catalog.boundaries
        return [] if is_other or not all(name in known for name in made.names) else made.boundaries

    def entries(self, function: ast.AST) -> list[WorkerEntry]:
        """The boundaries that have a worker run a function."""
        return self._entries.get(self.definition(function), [])

    @cached_property
    def _entries(self) -> dict[Definition, list[WorkerEntry]]:
        found: dict[Definition, list[WorkerEntry]] = {}
        for entry in self.project.crossings.workers:
            found.setdefault(entry.function, []).append(entry)
        return found

    def enclosing_defs(self, node: ast.AST) -> list[nodes.Def]:
        chain = self.scopes.around(node).chain()
        return [scope.node for scope in chain if isinstance(scope.node, nodes.Def)]

    def reads_by_name(self, scope: Scope) -> ast.Call | None:
        """A call in or below `scope` that reaches variables without naming them."""
        readers = self.file.scope_readers
        return next((call for call in readers if self.scopes.around(call).within(scope)), None)

    def runs_once(self, node: ast.AST) -> bool:
        """Whether a statement is shown to run at most once in a process."""
        seen = set()
        site = self.file.site(node)
        while site not in seen:
            seen.add(site)
            code = site.file.scopes.around(site.node).code
            if site.file.flow.repeats(site.node, code.node):
                return False
            if code.kind == "module":
                return True
            callers = self.model.calls.callers(site.inside)
            if not callers.complete or [edge.kind for edge in callers] != ["call"]:
                return False
            site = self.model.site(callers.items[0].place)
        return False

    def _nonlocal_of(self, variable: Variable) -> ast.Nonlocal | None:
        """A statement that lets an inner function bind a variable."""
        scopes = map(self.scopes.around, (*variable.bindings, *variable.loads))
        declared = (scope.declared.get(variable.name) for scope in scopes)
        return next((node for node in declared if isinstance(node, ast.Nonlocal)), None)

    # --- What the module has, above a top-level statement and in every process

    def _is_local(self, variable: Variable) -> bool:
        """Whether a worker that only imports the module would lack the variable."""
        return not variable.is_global or (
            bool(variable.bindings)
            and all(
                self.scopes.around(binding).kind == "module" and self.flow.is_main_only(binding)
                for binding in variable.bindings
            )
        )

    def is_static(self, node: ast.expr, owner: ast.stmt) -> bool:
        """Whether each name in an expression means, just above `owner`, what it means here."""
        return all(
            self.is_settled(variable, owner) and not any(map(self._may_be_half_loaded, mentions))
            for variable, mentions in self.file.free_variables(node, [node]).items()
        )

    def is_settled(self, variable: Variable, owner: ast.stmt) -> bool:
        """Whether a variable has its last value just above `owner`."""
        if self.is_local(variable):
            return False
        if not variable.bindings:
            return hasattr(builtins, variable.name) or variable.name in _MODULE_ATTRIBUTES
        for binding in variable.bindings:
            is_later = nodes.start(binding) >= nodes.start(owner)
            if is_later or self.scopes.around(binding).kind != "module":
                return False
            # A stand-in such as `torch = None` serves only while nothing uses it.
            if isinstance(binding, ast.Name) and self.file.statement(binding) not in self.top_level:
                return False
        is_rebound = any(each.kind == "bind" for each in self.later_writes(variable))
        return not is_rebound and self.flow.is_bound(variable, owner)

    def later_writes(self, variable: Variable) -> list[Access]:
        """What rebinds a global or changes its object, other than its module as it loads."""
        known, name = self.model.globals, Global(self.path, variable.name)
        name = known.references.origin(name)
        writes = known.writes(name) if known.may_be_written(name) else ()
        return [
            each
            for each in writes
            if each.path != name.path or not each.site.file.runs_on_import(each.node)
            if each.kind != "bind" or each.binding.path == self.path
        ]

    def _may_be_half_loaded(self, mention: ast.AST) -> bool:
        is_owner = isinstance(self.file.parent(mention), ast.Attribute)
        return is_owner and any(map(self._imports_us, self.resolve(mention).modules))

    def _may_import_us(self, path: str) -> bool:
        reached, pending = {path}, [path]
        while pending:
            new = set(self.project.imports(pending.pop())) - reached
            reached |= new
            pending.extend(new)
        return self.path in reached
