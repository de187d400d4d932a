"""What stands for a hoisted function where it was defined or used."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping

from safeify.rewrite.edits import (
    AddArgument,
    DeleteStatement,
    Edit,
    Rename,
    ReplaceExpression,
    ReplaceStatement,
)
from safeify.rules.hoisting.decorators import has_wraps
from safeify.rules.hoisting.names import Names
from safeify.rules.hoisting.partials import partial_class
from safeify.rules.hoisting.plan import Member
from safeify.rules.hoisting.relocation import check_renamable
from safeify.rules.hoisting.signature import Annotator
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.tasks import join_arguments
from safeify.rules.hoisting.traits import NAMES
from safeify.semantic.nodes import Def, positional
from safeify.semantic.scopes import Variable


class Binder:
    def __init__(self, source: Source, names: Names, members: list[Member]) -> None:
        self._source = source
        self._makers: dict[Member, str] = {}
        self.definitions: list[Edit] = []  # of the subclasses of `partial` that are needed
        for member in members:
            self._makers[member], edits = partial_class(source, names, member, members[0].node)
            self.definitions += edits

    def expression(self, member: Member, spellings: Mapping[Variable, str]) -> str:
        if member.is_function:
            return member.callee
        closure = member.closure
        arguments = [member.callee, *(spellings.get(name, name.name) for name in member.captures)]
        for arg, value in closure.late_defaults:
            text = self._source.parsed.source(value)
            if isinstance(value, ast.NamedExpr | ast.Yield | ast.YieldFrom):
                text = f"({text})"
            leads = closure.defaults_lead and arg in positional(closure.node)
            arguments.append(text if leads else f"{arg.arg}={text}")
        return f"{self._makers[member]}({', '.join(arguments)})"

    def spell_out(
        self, member: Member, use: ast.Name, spellings: Mapping[Variable, str]
    ) -> Iterator[Edit]:
        """Put the hoisted function in the place of one use of its old name."""
        source = self._source
        if member.callee == use.id and member.is_function:
            return
        check_renamable(source, use)
        if call := source.call_of(use):
            yield Rename(source.path, use, member.callee)
            for index, name in enumerate(member.captures):
                yield AddArgument(source.path, call, spellings.get(name, name.name), None, index)
        else:
            yield from self._replace(member, use, spellings)

    def _replace(
        self, member: Member, node: ast.expr, spellings: Mapping[Variable, str]
    ) -> list[Edit]:
        source = self._source
        if member.captures and member.is_plain_partial:
            values = [spellings.get(name, name.name) for name in member.captures]
            if joined := join_arguments(source, node, values):
                return [ReplaceExpression(source.path, node, member.callee), *joined]
        return [ReplaceExpression(source.path, node, self.expression(member, spellings))]

    def bind(self, member: Member) -> Iterator[Edit]:
        source, node = self._source, member.node
        if member.uses is not None:
            yield DeleteStatement(
                source.path, source.file.statement(node), member.takes_comments(source)
            )
            for use in member.uses:
                yield from self.spell_out(member, use, {})
        elif isinstance(node, ast.Lambda):
            yield from self._replace(member, node, {})
        else:
            code = self._statements(member, node)
            yield ReplaceStatement(source.path, node, code, with_comments=True)

    def _statements(self, member: Member, node: Def) -> str:
        value = self.expression(member, {})
        is_named = member.is_function or has_wraps(node)
        attributes = [] if is_named else self._attributes(member)
        lines = [f"{node.name}.{key} = {text}" for key, text in attributes]
        decorated = node.name if lines else value
        for decorator in () if member.moves_decorators else reversed(node.decorator_list):
            text = self._source.parsed.source(decorator)
            is_primary = isinstance(decorator, ast.Name | ast.Attribute | ast.Call | ast.Subscript)
            decorated = f"{text if is_primary else f'({text})'}({decorated})"
        if not lines and member.is_registered:
            return decorated
        if not lines:
            return f"{node.name}{self._declaration(member)} = {decorated}"
        lines += [] if member.moves_decorators else [f"{node.name} = {decorated}"]
        return "\n".join([f"{node.name} = {value}", *lines])

    def _declaration(self, member: Member) -> str:
        """A checker types a variable by its first value, which need not fit the later ones."""
        variable, annotator = member.closure.variable, Annotator(self._source, member.node)
        if not variable or variable.only_binding or variable.bindings[0] is not member.node:
            return ""
        is_local = variable.scope is self._source.scopes.around(member.node)
        is_needed = annotator.is_strict and is_local and variable.scope.kind == "function"
        declared = annotator.of_function(member.node) if is_needed else None
        return f": {declared.code}" if declared else ""

    def _attributes(self, member: Member) -> list[tuple[str, str]]:
        """The attributes that the project reads and a partial lacks, with their values."""
        definition = self._source.definition(member.node)
        own = dict(zip(NAMES, (definition.name, definition.symbol), strict=True))
        return [
            (key, f'"{own[key]}"' if key in own else f"{member.name}.{key}")
            for key in sorted(member.closure.traits.reads, key=lambda key: (key not in own, key))
        ]
