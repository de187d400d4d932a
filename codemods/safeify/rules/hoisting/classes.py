"""Finds a remedy for each sent class of one file."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from safeify.analysis.model import Passage
from safeify.rewrite.edits import DeleteStatement, Edit, Import, InsertBefore, ReplaceExpression
from safeify.rewrite.edits.functions import CopyStatement
from safeify.rewrite.text import shares_line
from safeify.rules.diagnosis import Fix, Refusal, Refused
from safeify.rules.hoisting import class_checks
from safeify.rules.hoisting.captures import check_blockers, check_globals
from safeify.rules.hoisting.class_checks import ADVICE, LocalClass
from safeify.rules.hoisting.class_module import move_to_module
from safeify.rules.hoisting.closure import describe, functions_bound_to
from safeify.rules.hoisting.decorators import tested_decorator
from safeify.rules.hoisting.defaults import is_constant
from safeify.rules.hoisting.functions import Functions
from safeify.rules.hoisting.names import Names
from safeify.rules.hoisting.rebuilding import rebuild, rebuild_mixture
from safeify.rules.hoisting.source import Source
from safeify.semantic.effects import CallEffects
from safeify.semantic.nodes import Def, Function, executed, is_everywhere, last_name, line_of, start
from safeify.semantic.scopes import Variable


@dataclass
class _Move:
    """All that must go to module level for one class to."""

    classes: list[LocalClass] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)
    helpers: list[Function] = field(default_factory=list)
    constants: list[ast.Assign] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


class Classes:
    def __init__(self, source: Source, names: Names) -> None:
        self._source = source
        self._names = names

    def remedies(self, wanted: dict[LocalClass, Passage]) -> dict[LocalClass, Fix | Refusal]:
        found: dict[LocalClass, Fix | Refusal] = {}
        # A class goes first if others go with it, so that they share its fix.
        for node in sorted(wanted, key=start, reverse=True):
            if node not in found:
                try:
                    remedy, moved = self._remedy(node, wanted[node])
                    found.update(dict.fromkeys(moved, remedy))
                except Refused as refused:
                    found[node] = refused.refusal
        return {node: found[node] for node in wanted}

    def _remedy(self, node: LocalClass, passage: Passage) -> tuple[Fix, list[LocalClass]]:
        source = self._source
        free = self._free(node)
        local = [name for name in free if source.is_local(name)]
        imported = {n.name for n in local if all(isinstance(b, ast.alias) for b in n.bindings)}
        check_blockers(source, node, imported)
        check_globals(source, node, {name: free[name] for name in free if name not in local})
        class_checks.check_no_state(source, node)
        move = _Move()
        try:
            self._gather(node, passage, move)
            if move.helpers:
                fix = self._hoist_helpers(move.helpers, passage)
                doubt = fix.doubt or next(iter(move.doubts), None)
                return replace(fix, doubt=doubt), [node]
            if not move.doubts or not (rebuilt := self._rebuild(node, local, passage)):
                return self._hoist(move), move.classes
        except Refused:
            if not (
                rebuilt := self._move_out(node, passage) or self._rebuild(node, local, passage)
            ):
                raise
        return rebuilt, [node]

    def _move_out(self, node: LocalClass, passage: Passage) -> Fix | None:
        source = self._source
        if not isinstance(node, ast.ClassDef) or not (fix := move_to_module(source, node)):
            return None
        class_checks.check_no_registration(source, node)
        return None if any(self._doubts(node, passage)) else fix

    def _doubts(self, node: LocalClass, passage: Passage) -> Iterator[str]:
        """About making it once, at the top level of a module."""
        source = self._source
        yield from class_checks.doubts_of_making_once(source, node)
        yield from filter(None, [class_checks.stateful_member(source, node)])
        if isinstance(node, ast.ClassDef):
            yield from class_checks.doubts_of_renaming(source, node, passage)

    def _rebuild(self, node: LocalClass, local: list[Variable], passage: Passage) -> Fix | None:
        if isinstance(node, ast.ClassDef):
            fix = rebuild(self._source, self._names, node, local)
        else:
            fix = rebuild_mixture(self._source, self._names, node)
        if fix is None:
            return None
        doubt = class_checks.changing_input(self._source, node)
        doubt = doubt or class_checks.stateful_member(self._source, node)
        for member in node.body if isinstance(node, ast.ClassDef) else ():
            if isinstance(member, Def) and member.decorator_list:
                doubt = doubt or tested_decorator(self._source, member)
        return replace(fix, doubt=doubt or class_checks.copied_capture(self._source, node, passage))

    def _variable(self, node: LocalClass) -> Variable | None:
        source = self._source
        is_call = isinstance(node, ast.Call)
        return source.file.assigned_variable(node) if is_call else source.scopes.variable(node)

    def _free(self, node: LocalClass) -> dict[Variable, list[ast.AST]]:
        free, own = self._source.file.free_variables(node, [node]), self._variable(node)
        return {name: mentions for name, mentions in free.items() if name is not own}

    def _name(self, node: LocalClass) -> str:
        if isinstance(node, ast.ClassDef):
            return node.name
        first = next(iter([*node.args, *(keyword.value for keyword in node.keywords)]), None)
        if not (isinstance(first, ast.Constant) and str(first.value).isidentifier()):
            raise Refused("its name is worked out at run time", ADVICE)
        return str(first.value)

    def _gather(self, node: LocalClass, passage: Passage, move: _Move) -> None:
        source = self._source
        if node in move.classes:
            return
        move.classes.append(node)
        self._check_name(node)
        class_checks.check_no_registration(source, node)
        class_checks.check_no_state(source, node)
        move.doubts += self._doubts(node, passage)
        at_once = set(executed([node]))
        for name, mentions in self._free(node).items():
            if not source.is_local(name):
                for mention in mentions:
                    if mention in at_once and not self._is_ready(mention):
                        raise Refused(
                            f"line {line_of(mention)} needs `{name.name}`, which may not be "
                            "defined yet where the class would go",
                            f"move the class to module level, below `{name.name}`",
                        )
            elif other := self._class_bound_to(name):
                self._gather(other, passage, move)
            elif needed := self._standard_import(name):
                move.imports.append(needed)
            elif statement := self._constant(name):
                move.constants.append(statement)
            elif name.only_binding and (helpers := functions_bound_to(source, name)):
                move.helpers += helpers
            else:
                raise Refused(f"it captures `{name.name}` on line {line_of(mentions[0])}", ADVICE)

    def _is_ready(self, mention: ast.AST) -> bool:
        return isinstance(mention, ast.expr) and self._source.is_static(
            mention, self._source.owner(mention)
        )

    def _check_name(self, node: LocalClass) -> None:
        """The class keeps its name, which its instances show and its private names contain."""
        source, name, variable = self._source, self._name(node), self._variable(node)
        around = source.scopes.around(node)
        if (
            isinstance(node, ast.ClassDef)
            and variable
            and (not variable.only_binding or around.kind == "class")
        ):
            raise Refused(f"`{name}` is not only the name of this class", ADVICE)
        leaving = variable if variable and variable.only_binding else None
        if isinstance(node, ast.Call) and not self._is_statement(node):
            leaving = None
        if not self._names.can_keep(name, leaving, node):
            raise Refused(
                f"the name `{name}` is taken at module level",
                "give the class another name, and move it there",
            )
        if variable and (call := source.reads_by_name(variable.scope)) and around.kind != "module":
            raise Refused(f"line {call.lineno} reads the variables around it by name", ADVICE)

    def _is_statement(self, node: ast.Call) -> bool:
        """Whether it stands in `Name = factory("Name", ...)`, which can move as it is."""
        variable = self._variable(node)
        return (
            variable is not None
            and variable.only_binding is not None
            and variable.name == self._name(node)
            and variable.scope.kind != "class"
            and not shares_line(self._source.parsed, self._source.file.statement(node))
        )

    def _class_bound_to(self, name: Variable) -> LocalClass | None:
        if isinstance(name.only_binding, ast.ClassDef):
            return name.only_binding
        value = self._source.file.only_value(name)
        is_class = isinstance(value, ast.Call) and CallEffects(self._source.file, value).does(
            "makes-class"
        )
        if is_class and isinstance(value, ast.Call) and len(value.args) > 1:
            return value if self._is_statement(value) else None
        return None

    def _constant(self, name: Variable) -> ast.Assign | None:
        """The statement `name = literal`, if it means the same at module level."""
        source, value = self._source, self._source.file.only_value(name)
        if value is None or source.scopes.mentions([value]):
            return None
        statement = source.file.statement(value)
        if not isinstance(statement, ast.Assign) or shares_line(source.parsed, statement):
            return None
        is_literal = is_constant(source, value, source.owner(value))
        return statement if is_literal and self._names.can_keep(name.name, name, value) else None

    def _standard_import(self, name: Variable) -> Import | None:
        """An import from the standard library does no harm at the top of the file."""
        source, alias = self._source, name.only_binding
        if not isinstance(alias, ast.alias):
            return None
        statement = source.file.statement(alias)
        module = getattr(statement, "module", alias.name) or ""
        if getattr(statement, "level", 0) or not is_everywhere(module):
            return None
        if statement not in name.scope.body or not self._names.can_keep(name.name, name, alias):
            return None
        member = alias.name if isinstance(statement, ast.ImportFrom) else None
        return Import(source.path, module, member, alias.asname)

    def _hoist_helpers(self, helpers: list[Function], passage: Passage) -> Fix:
        """The functions that its methods call go first, if they need nothing themselves."""
        for helper in helpers:
            closure = describe(self._source, helper)
            captured = [name for name in closure.values if name not in closure.helpers]
            if captured or closure.late_defaults:
                raise Refused(f"it needs {closure.title}, which has captures of its own", ADVICE)
        functions = Functions(self._source, self._names, {})
        remedy = functions.remedies({helpers[0]: passage})[helpers[0]]
        if isinstance(remedy, Refusal):
            raise Refused(remedy.reason, remedy.advice)
        summary = "Hoist it to module level, with the functions that it calls."
        return Fix(summary, remedy.edits, remedy.claims, remedy.doubt)

    def _hoist(self, move: _Move) -> Fix:
        source = self._source
        path, claims = source.path, set()
        edits: list[Edit] = list(move.imports)
        for node in (
            *sorted(set(move.constants), key=start),
            *sorted(move.classes, key=start),
        ):
            owner, statement = source.owner(node), source.file.statement(node)
            name = last_name(node.targets[0]) if isinstance(node, ast.Assign) else self._name(node)
            claims |= {f"name {path}:{name}", source.claim(statement)}
            if not isinstance(node, ast.Call) or self._is_statement(node):
                edits.append(CopyStatement(path, statement, owner))
                edits.append(DeleteStatement(path, statement, with_comments=True))
            else:
                code = f"{name} = {source.parsed.source(node)}"
                edits.append(
                    InsertBefore(path, owner, code, blank_after=2 * (owner is not statement))
                )
                edits.append(ReplaceExpression(path, node, name))
        moved = ", ".join(f"`{self._name(node)}`" for node in sorted(move.classes, key=start))
        return Fix(
            f"Define {moved} at module level.",
            tuple(edits),
            frozenset(claims),
            next(iter(move.doubts), None),
        )
