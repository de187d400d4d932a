"""Selects the statements that move with a definition, and sorts the globals that they read."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable

from safeify.catalog.effects import Does
from safeify.rules.diagnosis import Refused
from safeify.rules.startup.repeats import obstacle_in
from safeify.semantic import nodes
from safeify.semantic.files import File
from safeify.semantic.model import Model
from safeify.semantic.references import Global
from safeify.semantic.scopes import Variable
from safeify.sources.entry_points import is_notebook
from safeify.sources.notebooks.magics import is_form_field

Definition = nodes.DefOrClass
_DEPENDS_ON_WHEN: tuple[Does, ...] = (
    *("varies", "measures", "drifts", "draws", "locates"),
    *("opens", "reads-file", "lists-files", "may-exit"),
)


def is_unconditional(file: File, statement: ast.stmt) -> bool:
    """Whether it stands at the top level, or directly under the main guard."""
    outer = file.parent(statement)
    if isinstance(outer, ast.If) and statement in outer.body and file.flow.is_main_only(statement):
        return file.parent(outer) is file.tree and not file.flow.is_main_only(outer)
    return outer is file.tree


class Selection:
    """Some definitions with their helpers and constants. Raises `Refused` if they cannot move.

    The other globals that this code reads are `imported`, `shared` or `unbound`.
    """

    def __init__(self, model: Model, file: File, roots: Iterable[ast.stmt]) -> None:
        self.model, self.file = model, file
        self.roots = list(roots)
        self._moved = set(self.roots)
        while extra := set(filter(None, map(self._source, self._needed()))) - self._moved:
            # Definitions first: a list is a constant only if all that changes it moves too.
            self._moved |= {each for each in extra if isinstance(each, Definition)} or extra
        self.statements = sorted(self._moved, key=nodes.start)
        self.imported: list[Variable] = []
        self.shared: list[Variable] = []  # values that the file computes, and sets in the module
        self.unbound: list[Variable] = []  # builtins aside
        early = self._read_early()
        for variable in self._needed():
            self._sort(variable, is_early=variable in early)

    def holds(self, node: ast.AST) -> bool:
        return not self._moved.isdisjoint([node, *self.file.ancestors(node)])

    def names_bound_by(self, statement: ast.stmt) -> list[Variable]:
        mentions = self.file.scopes.mentions([statement]).items()
        return [
            variable
            for variable, places in mentions
            if variable.is_global and not set(places).isdisjoint(self.own_bindings(variable))
        ]

    def own_bindings(self, variable: Variable) -> list[ast.AST]:
        """Its bindings, but for those that the moved functions make through `global`."""
        return [
            binding
            for binding in variable.bindings
            if not (self.file.function_around(binding) and self.holds(binding))
        ]

    def is_read_outside(self, variable: Variable) -> bool:
        return not all(map(self.holds, variable.loads))

    def is_repeatable(self, call: ast.Call) -> bool:
        """Whether it gives the same, and does no more, if it is made earlier or in a worker."""
        effects = self.model.effects(self.file.site(call))
        is_pure = effects.does("computes", "repeats", "declares-field")
        return is_pure and not effects.does(*_DEPENDS_ON_WHEN)

    def builds(self, statement: ast.stmt) -> bool:
        """Whether it makes an object that goes along, though importing the module needs none."""
        if isinstance(statement, Definition) or not nodes.calls_in(statement):
            return False
        is_class = self.file.resolve(getattr(statement, "value", statement)).classes
        return not is_class and self._read_early().isdisjoint(self.names_bound_by(statement))

    # --- What goes along

    def _needed(self) -> list[Variable]:
        return [each for each in self.file.scopes.mentions(self._moved) if each.is_global]

    def _source(self, variable: Variable, seen: tuple[Variable, ...] = ()) -> ast.stmt | None:
        """The statement that binds a variable, if it is one that goes along."""
        file = self.file
        match self.own_bindings(variable):
            case [ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() as definition]:
                return None if file.function_around(definition) else definition
            case [ast.Name() as target] if variable not in seen:
                statement = file.statement(target)
                if self._is_constant(statement, (*seen, variable)):
                    return statement
        return None

    def _is_constant(self, statement: ast.stmt, seen: tuple[Variable, ...]) -> bool:
        file = self.file
        if not isinstance(statement, ast.Assign | ast.AnnAssign) or not statement.value:
            return False
        if not is_unconditional(file, statement):
            return False
        variables = self.names_bound_by(statement)
        parts = list(nodes.executed([statement]))
        if any(len(self.own_bindings(each)) > 1 for each in variables) or any(
            isinstance(part, ast.Attribute | ast.Subscript) and isinstance(part.ctx, ast.Store)
            for part in parts
        ):
            return False
        if is_form_field(file.parsed.lines[statement.lineno - 1]):
            return False
        if not self._read_early().isdisjoint(variables) or file.resolve(statement.value).classes:
            # A default, a base or a decorator cannot wait for the value to be set.
            is_plain = all(self.is_repeatable(p) for p in parts if isinstance(p, ast.Call))
        else:
            computes = ast.Subscript | ast.Await | nodes.Comprehension
            is_plain = not any(isinstance(part, computes) for part in parts) and all(
                file.resolve(part).library for part in parts if isinstance(part, ast.Attribute)
            )
            # An object that is made from literals, and that only the moved code knows.
            calls = [part for part in parts if isinstance(part, ast.Call)]
            is_plain &= not (calls and any(map(self.is_read_outside, variables)))
            is_plain &= all(map(self._constructs, calls))
        reads = (file.variable(p) for p in parts if isinstance(p, ast.Name))
        return (
            is_plain
            and all(
                each in variables
                or not (each.is_global and each.bindings)
                or each.is_import
                or self._source(each, seen)
                for each in reads
            )
            and not any(map(self._is_changed_outside, variables))
        )

    def _constructs(self, call: ast.Call) -> bool:
        """Whether it makes an object of a library's class, and the same one in any process."""
        effects = self.model.effects(self.file.site(call))
        is_class = effects.word[:1].isupper() and not (effects.is_own or effects.callee.classes)
        is_plain = not effects.handles and obstacle_in(effects) is None
        return is_class and is_plain and self.is_repeatable(call)

    def _is_changed_outside(self, variable: Variable) -> bool:
        name = Global(self.file.path, variable.name)
        if self.model.globals.is_immutable(name):
            return False
        changes = (write for write in self.model.globals.writes(name) if write.is_change)
        return any(write.path != name.path or not self.holds(write.node) for write in changes)

    def _read_early(self) -> set[Variable]:
        """The globals that importing the module reads: for a decorator, a base or a default."""
        file = self.file
        early: set[Variable] = set()
        entered: set[ast.AST] = set()
        pending = list(nodes.executed(self._moved))
        for node in pending:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                variable = file.variable(node)
                early.add(variable)
                is_decorator = node in getattr(file.parent(node), "decorator_list", ())
                if is_decorator or nodes.call_of(file, node) or file.function_around(node):
                    definitions = {
                        each for each in variable.bindings if isinstance(each, Definition)
                    }
                    pending += (
                        n for each in definitions - entered for n in nodes.descendants(each)
                    )
                    entered |= definitions
        return early

    # --- What stays

    def _sort(self, variable: Variable, *, is_early: bool) -> None:
        file, name = self.file, variable.name
        bindings = self.own_bindings(variable)
        if len(bindings) < len(variable.bindings) and self.is_read_outside(variable):
            self._check_only_workers_rebind(variable, bindings)
        definitions = [each for each in bindings if isinstance(each, Definition)]
        if len(bindings) > 1 and (definitions or any(map(self.holds, bindings))):
            first, second = map(nodes.line_of, bindings[:2])
            raise Refused(
                f"`{name}` is bound on line {first} and again on line {second}, "
                "and a module can hold only one of them",
                "give each its own name, or delete the one that is not needed, and run again",
            )
        if not variable.bindings:
            if not hasattr(builtins, name) or nodes.is_dunder(name):
                self.unbound.append(variable)
        elif bindings and all(isinstance(each, ast.alias) for each in bindings):
            self.imported.append(variable)
        elif bindings and not self.holds(bindings[0]):
            if is_early:
                who = "a cell" if is_notebook(file.path) else "the program"
                raise Refused(
                    f"a default, a decorator or a class body reads `{name}`, which {who} computes "
                    f"on line {nodes.line_of(bindings[0])}, after the module would be imported",
                    f"read `{name}` inside the function, or pass it as an argument, and run again",
                )
            self.shared.append(variable)

    def _check_only_workers_rebind(self, variable: Variable, own: list[ast.AST]) -> None:
        for binding in variable.bindings:
            function = self.file.site(binding).inside
            if binding not in own and not self.model.calls.runs_in(function).only_worker:
                raise Refused(
                    f"`{function.name}` rebinds the global `{variable.name}`, and code that stays "
                    "behind would no longer see that",
                    f"have `{function.name}` return the value, and run again",
                )
