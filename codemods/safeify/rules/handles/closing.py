"""Keeps `close()`, `__exit__` and `__del__` from opening a handle only to close it."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from safeify.rules.handles.attributes import HandleAttribute, Store
from safeify.rules.handles.openings import named_for
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess
from safeify.semantic.classes import Method
from safeify.semantic.files import Site

_HARMLESS = ("values", "items", "hasattr", "getattr", "isinstance", "commit", "flush", "__exit__")


@dataclass(frozen=True)
class Closer:
    """Neighbouring statements that do nothing but close some handles."""

    method: Method
    statements: tuple[ast.stmt, ...]

    def holds(self, site: Site) -> bool:
        flow, is_here = site.file.flow, site.file is self.method.file
        return is_here and any(flow.contains(each, site.node) for each in self.statements)


def closing_calls(attribute: HandleAttribute) -> list[tuple[Method | None, Site]]:
    """The calls that close the handle, each with its method if that is one of the class's."""
    found = []
    for use in (use for use in attribute.uses if not use.value.calls):
        file, node = use.site.file, use.site.node
        call = next((n for n in file.ancestors(node) if isinstance(n, ast.Call)), None)
        closes = named_for(file, "closes", call) or nodes.last_name(call) == "__exit__"
        if call and closes and node in [*nodes.chain(call.func), *call.args]:
            method = attribute.model.classes.method_around(use.site)
            is_related = method and method.owner in attribute.cls.relatives
            found.append((method if is_related else None, use.site.at(call)))
    return found


def is_closed_after(attribute: HandleAttribute, store: Store) -> bool:
    """Whether the method that stores a handle has closed it by the time that it returns."""
    flow = store.site.file.flow
    entered = (use.site for use in attribute.uses if use.kind == "enter" or _is_entered(use.site))
    if any(
        s.file is store.site.file and flow.contains(s.statement, store.site.node) for s in entered
    ):
        return True
    return any(method == store.method for method, _ in closing_calls(attribute))


def _is_entered(site: Site) -> bool:
    return isinstance(site.parent, ast.withitem)


def find_closers(members: list[HandleAttribute], steps: list[ast.stmt]) -> list[Closer]:
    """`steps` open the handles, so what they close does not count."""
    keys = {member.key for member in members}
    found: dict[ast.stmt, Method] = {}
    for method, call in (each for member in members for each in closing_calls(member)):
        is_step = any(call.file.flow.contains(step, call.node) for step in steps)
        if method and members[0].is_own(method) and not is_step:
            found.update(dict.fromkeys(_widest(keys, method, call.statement), method))
    runs: list[Closer] = []
    for statement, method in sorted(found.items(), key=lambda i: (i[1].file.path, i[0].lineno)):
        block = method.file.flow.block(statement)
        before = block[: block.index(statement)][-1:]
        are_plain = before and isinstance(statement, ast.Expr) and isinstance(before[0], ast.Expr)
        if are_plain and runs and before[0] is runs[-1].statements[-1]:
            runs[-1] = Closer(method, (*runs[-1].statements, statement))
        elif are_plain and _only_closes(keys, method, before[0]):
            runs.append(Closer(method, (before[0], statement)))
        else:
            runs.append(Closer(method, (statement,)))
    return runs


def _widest(keys: set[str], method: Method, statement: ast.stmt) -> Sequence[ast.stmt]:
    """The largest statement around a close that names the handles and does nothing else."""
    around = [node for node, _ in method.file.flow.path(statement, method.node)]
    return [
        node
        for node in around
        if isinstance(node, ast.Expr | ast.If | ast.For) and _only_closes(keys, method, node)
        if _names(keys, method, getattr(node, "test", None) or getattr(node, "iter", node))
    ][-1:]


def _names(keys: set[str], method: Method, node: ast.AST) -> bool:
    return any((method.attribute(n) or nodes.string(n)) in keys for n in nodes.descendants(node))


def _only_closes(keys: set[str], method: Method, statement: ast.stmt) -> bool:
    parts = nodes.descendants(statement)
    bound = set(map(nodes.bound_name, parts))
    for node in parts:
        is_allowed = isinstance(node, ast.Expr | ast.For | ast.If | ast.Try | ast.Pass)
        if isinstance(node, ast.stmt) and (not is_allowed or getattr(node, "orelse", None)):
            return False
        does_more = isinstance(node, ast.Call) and nodes.last_name(node) not in _HARMLESS
        if does_more and not named_for(method.file, "closes", node):
            return False
        if isinstance(node, ast.Expr | ast.For):
            subject = node.value if isinstance(node, ast.Expr) else node.iter
            inner = nodes.descendants(subject)
            is_local = any(isinstance(n, ast.Name) and n.id in bound for n in inner)
            others = set(map(method.attribute, inner)) - keys - {None}
            if others or not (is_local or _names(keys, method, subject)):
                return False
    return True


def stray_reads(members: list[HandleAttribute], closers: list[Closer]) -> list[AttributeAccess]:
    """The reads that no closer covers, in methods that exist to close."""
    return [
        read
        for member in members
        for read in member.reads
        if read.method
        if read.method.name in ("__del__", "__exit__")
        or named_for(read.file, "closes", read.method.name)
        if not any(closer.holds(read.site) for closer in closers)
    ]
