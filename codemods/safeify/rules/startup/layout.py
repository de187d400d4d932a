"""Gathers what must be guarded under as few guards as the order of the script's work allows."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from safeify.rewrite.edits.startup import Guard
from safeify.rules.startup.script import Script
from safeify.rules.startup.statements import Statement
from safeify.rules.startup.workers import written_variable
from safeify.semantic import nodes
from safeify.semantic.references import Global


@dataclass
class _Group:
    """Statements that share one guard, and what code must not touch if they are to sink past it."""

    statements: list[Statement] = field(default_factory=list)
    reads: set[Global] = field(default_factory=set)
    writes: set[Global] = field(default_factory=set)
    prepares_nothing: bool = True
    changes_inherited: bool = False

    def add(self, statement: Statement) -> None:
        self.statements.append(statement)
        self.reads |= _read(statement)
        self.writes |= _written(statement)
        self.prepares_nothing &= statement.prepares_nothing and not statement.starts
        self.changes_inherited |= bool(statement.inherited_writes)

    def can_pass(self, statement: Statement) -> bool:
        """Whether it is shown to make no difference if the statement runs before the group."""
        if _written(statement) & (self.reads | self.writes) or _read(statement) & self.writes:
            return False
        if statement.is_import:
            return self.prepares_nothing or _is_standard(statement.node)
        if statement.is_definition and not statement.calls:
            return True
        looks = any(
            call.does("reads-file", "lists-files", "makes-folder") or call.changes_a_file()
            for call in statement.calls
        )
        may_exit = any(call.does("may-exit") for call in statement.calls) or any(
            isinstance(node, ast.Raise | ast.Assert) for node in nodes.executed([statement.node])
        )
        if statement.set_up or statement.inherited_writes:
            is_silent = not any(
                call.does("once") for each in self.statements for call in each.calls
            )
            return self.prepares_nothing and is_silent and not statement.obstacles
        if statement.inherited_reads and self.changes_inherited:
            return False
        is_plain = not (looks or statement.obstacles)
        return not may_exit and (is_plain or self.prepares_nothing)


class Layout:
    def __init__(self, script: Script, kept: set[Statement], barred: set[Statement]) -> None:
        """What is neither `kept` outside the guard nor `barred` from there goes where it fits."""
        self._script = script
        self._kept = kept
        self._barred = barred
        self.guards: list[Guard] = []
        self.barriers: list[Statement] = []  # the statements that stand between two guards
        self._gather(self._choose())

    @property
    def guarded(self) -> list[ast.stmt]:
        return [node for guard in self.guards for node in guard.statements]

    def _choose(self) -> set[Statement]:
        """A statement that only computes stays where it is, unless it belongs to guarded work."""
        script, guarded = self._script, _Group()
        chosen: set[Statement] = set()
        free = [s for s in script.statements if s not in self._kept and not script.is_guard(s)]
        for statement in free:
            follows = bool(chosen) and guarded.statements[-1].index == statement.index - 1
            is_free = not follows and statement not in self._barred
            if isinstance(statement.node, ast.Delete):
                stays = self._frees_what_stays(statement)
            else:
                stays = self._is_inert(statement) and (not chosen or self._is_constant(statement))
            if not (is_free and stays and guarded.can_pass(statement)):
                guarded.add(statement)
                chosen.add(statement)
        for above, statement, below in zip(
            *(script.statements[n:] for n in range(3)), strict=False
        ):
            # Right below an assignment, a string documents that.
            is_apart = statement.line > nodes.end(above.node)[0] + 1
            if is_apart and _is_a_string(statement.node) and below in chosen:
                chosen.add(statement)
        return chosen

    def _is_inert(self, statement: Statement) -> bool:
        """Whether it is harmless and cheap, on either side of a guard."""
        script, node = self._script, statement.node
        parts = list(nodes.executed([node]))
        is_simple = not any(
            isinstance(n, ast.Raise | ast.Assert | ast.While | ast.Delete) for n in parts
        )
        is_cheap = all(
            call.does("computes")
            or (call.is_own is False and not call.names)
            or call.does("sets-up")
            for call in statement.calls
        )
        # A flag on a library's module costs nothing, and often stands among the imports.
        is_set_up = bool(statement.set_up and statement.calls) and not statement.inherited_writes
        is_early = statement.index < script.first_start or self._is_constant(statement)
        return is_simple and is_cheap and is_early and not (is_set_up or script.obstacle(statement))

    def _frees_what_stays(self, statement: Statement) -> bool:
        """Whether a `del` is of names that workers make as well, and so should not hold on to."""
        script, targets = self._script, getattr(statement.node, "targets", ())
        if statement.index > script.first_start or not all(
            isinstance(n, ast.Name) for n in targets
        ):
            return False
        mentions = (n for each in map(script.file.variable, targets) for n in each.bindings)
        return {script.holding(node) for node in mentions} - {statement} <= self._kept

    def _is_constant(self, statement: Statement) -> bool:
        """Whether it is the one binding of names in capitals, or of data that functions read."""
        file, is_data = self._script.file, not statement.calls
        variables = [file.global_named(write.binding.name) for write in statement.writes]
        return isinstance(statement.node, ast.Assign | ast.AnnAssign) and all(
            each.only_binding
            and (each.name.isupper() or (is_data and any(map(file.function_around, each.loads))))
            for each in variables
        )

    def _gather(self, guarded: set[Statement]) -> None:
        script, group = self._script, _Group()
        passed: Statement | None = None  # the last statement that the group has sunk past
        barrier: Statement | None = None
        for statement in script.statements:
            if statement in guarded:
                self.barriers += [barrier] if barrier else []
                group.add(statement)
                passed = barrier = None
            elif group.statements and self._belongs_to_next(statement, guarded):
                group.add(statement)
            elif group.statements and _is_usual_guard(statement.node):
                self._close(group, into=statement)
                group = _Group()
            elif group.statements and not script.is_guard(statement) and group.can_pass(statement):
                passed = statement
            elif group.statements:
                self._close(group)
                group, barrier = _Group(), statement
        if group.statements:
            self._close(group, below=passed)

    def _belongs_to_next(self, statement: Statement, guarded: set[Statement]) -> bool:
        """Whether it imports a package early, only to set it up before its parts are imported."""
        script, node = self._script, statement.node
        if not (isinstance(node, ast.Import) and len(node.names) == 1):
            return False
        variable, later = script.file.variable(node.names[0]), script.statements[statement.index :]
        modules = (getattr(each.node, "module", None) or "" for each in later if each.is_import)
        return (
            not guarded.isdisjoint(later[1:2])
            and variable.only_binding is not None
            and {script.holding(load) for load in variable.loads} <= guarded
            and any(module.startswith(f"{node.names[0].name}.") for module in modules)
        )

    def _close(
        self, group: _Group, into: Statement | None = None, below: Statement | None = None
    ) -> None:
        statements, first = tuple(each.node for each in group.statements), group.statements[0]
        previous = self._script.statements[first.index - 1] if first.index else None
        is_whole = group.statements[-1].index - first.index < len(statements)
        if not into and is_whole and previous and _is_usual_guard(previous.node):
            into, below = previous, None
        joined = into.node if into and isinstance(into.node, ast.If) else None
        self.guards.append(
            Guard(self._script.file.path, statements, below.node if below else None, joined)
        )


def _read(statement: Statement) -> set[Global]:
    """Without the library of a decorator such as `torch.no_grad()`, which no setting affects."""
    wrappers = (call.node.func for call in statement.calls if call.does("only-wraps"))
    named = {node for each in wrappers for node in nodes.chain(each) if statement.is_definition}
    reads = (read for read in statement.reads if read.node not in named)
    return {variable for read in reads for variable in (read.binding, read.origin)}


def _written(statement: Statement) -> set[Global]:
    return set(map(written_variable, statement.writes))


def _is_a_string(node: ast.stmt) -> bool:
    """Whether it is a string that stands alone, as a heading."""
    return isinstance(node, ast.Expr) and nodes.string(node.value) is not None


def _is_standard(node: ast.stmt) -> bool:
    return nodes.imports_standard(node) and all(a.name != "*" for a in getattr(node, "names", ()))


def _is_usual_guard(node: ast.stmt) -> bool:
    """Whether it is a plain main guard, which the statements beside it can share."""
    return (
        isinstance(node, ast.If)
        and ast.unparse(node.test) == "__name__ == '__main__'"
        and not node.orelse
        and nodes.end(node.test)[0] == node.lineno < node.body[0].lineno
    )
