"""Adapts the code that clears, closes and pickles a handle to its new property."""

from __future__ import annotations

import ast

from safeify.rewrite.edits import (
    DeleteStatement,
    InsertAfter,
    Rename,
    ReplaceExpression,
    ReplaceStatement,
)
from safeify.rewrite.edits.reopening import PID, SHARED_COMMENT, ExtendTest, Handles, WrapInTest
from safeify.rules.diagnosis import Refused
from safeify.rules.handles import closing
from safeify.rules.handles.attributes import run_by
from safeify.rules.handles.change import ClassChange
from safeify.rules.handles.closing import Closer
from safeify.rules.handles.eager.group import Group
from safeify.semantic import nodes
from safeify.semantic.classes import PICKLING_METHODS


def convert_clearings(change: ClassChange, group: Group, handles: Handles) -> None:
    """`self.x = None` and `del self.x` act on the attribute behind the property."""
    for member, backing in zip(group.members, handles.backing, strict=True):
        for write in [] if group.is_assignable else member.other_writes:
            if not (write.clears and write.method and isinstance(write.node, ast.Attribute)):
                continue
            me, path, statement = write.method.self_name, write.site.path, write.site.statement
            switch = f"{me}.{handles.switch}" if handles.switch and member is group.root else None
            if (
                switch
                and handles.switched_off == "None"
                and isinstance(write.site.parent, ast.Assign)
            ):
                change.replace(write.site, f"{me}.{backing} = {switch}")
                continue
            change.edits.append(Rename(path, write.node, backing))
            if switch:
                change.edits.append(
                    InsertAfter(path, statement, f"{switch} = {handles.switched_off}")
                )
            elif write.kind == "delete" and handles.pid and len(group.members) == 1:
                change.edits.append(InsertAfter(path, statement, f"{me}.{handles.pid} = {PID}"))


def guard_closers(change: ClassChange, group: Group, handles: Handles) -> None:
    closers = closing.find_closers(group.members, [s for each in group.recipes for s in each.steps])
    for closer in closers:
        _guard(change, group, handles, closer)
    backing = dict(zip(group.keys, handles.backing, strict=True))
    for read in [] if group.is_assignable else closing.stray_reads(group.members, closers):
        if not (read.method and group.root.is_own(read.method)):
            continue
        if isinstance(read.node, ast.Call) and len(read.node.args) == 3 and not group.is_shared:
            change.replace(read.site.at(read.node.args[1]), f'"{backing[read.name]}"')
        elif handles.switch and nodes.is_tested(read.file, read.node) and not read.by_name:
            # The backing attribute is None until first use, and the switch may be False.
            is_same = handles.switched_off == "None" or not isinstance(
                read.site.parent, ast.Compare
            )
            if is_same:
                change.replace(read.site, f"{read.method.self_name}.{handles.switch}")


def _guard(change: ClassChange, group: Group, handles: Handles, closer: Closer) -> None:
    me, path, first = closer.method.self_name, closer.method.file.path, closer.statements[0]
    name = handles.pid or handles.backing[0]
    asks = not {"hasattr", "getattr"}.isdisjoint(map(nodes.last_name, nodes.calls_in(first)))
    value = f'getattr({me}, "{name}", None)' if asks and not group.is_optional else f"{me}.{name}"
    is_open = f"{value} == {PID}" if handles.pid else f"{value} is not None"
    if group.is_assignable:
        is_open = f'"{group.root.name}" in {me}.__dict__ or {is_open}'
    limited = (m for m in group.members if any(entry.once_per_process for entry in m.kinds))
    if group.is_shared and any(
        closer.holds(call) for m in limited for _, call in closing.closing_calls(m)
    ):
        _let_go(change, group, handles, closer)
    elif not isinstance(first, ast.If):
        change.edits.append(WrapInTest(path, closer.statements, is_open))
    elif _is_presence(group, closer, first.test):
        change.edits.append(ReplaceExpression(path, first.test, is_open))
    else:
        change.edits.append(ExtendTest(path, first.test, "and", is_open, first=True))


def _let_go(change: ClassChange, group: Group, handles: Handles, closer: Closer) -> None:
    """A shared handle is not closed, since other objects may have it too."""
    file, me = closer.method.file, closer.method.self_name
    first, *others = closer.statements
    block = file.flow.block(first)
    following = block[block.index(closer.statements[-1]) + 1 :][: len(group.members)]
    if all(
        any(w.clears and w.site.statement in following for w in m.other_writes)
        for m in group.members
    ):
        change.edits.append(DeleteStatement(file.path, first))
    else:
        names = [*handles.backing, *filter(None, [not handles.is_typed and handles.pid])]
        lines = [SHARED_COMMENT, " = ".join([*(f"{me}.{name}" for name in names), "None"])]
        lines += [f"{me}.{handles.pid} = 0"] * bool(handles.pid and handles.is_typed)
        change.edits.append(ReplaceStatement(file.path, first, "\n".join(lines)))
    change.edits += (DeleteStatement(file.path, statement) for statement in others)


def _is_presence(group: Group, closer: Closer, test: ast.expr) -> bool:
    """Whether a test says no more than that the handle exists, which an open one does."""
    values = (store.value for member in group.members for store in member.stores)
    if group.is_assignable or any(isinstance(value, ast.IfExp | ast.BoolOp) for value in values):
        return False
    match test:
        case ast.BoolOp(ast.And(), parts):
            return all(_is_presence(group, closer, part) for part in parts)
        case ast.Call():
            return nodes.last_name(test) == "hasattr"
        case ast.Compare(left, [ast.IsNot()]):
            test = left
    return closer.method.attribute(test) in group.keys and not group.is_optional


def leave_out_of_pickles(change: ClassChange, group: Group, handles: Handles) -> None:
    members, cls = group.members, change.cls
    setters = [m for each in cls.relatives if (m := each.own_method("__setstate__"))]
    bodies = (method.site.at(statement) for method in setters for statement in method.node.body)
    restorers = {method.definition for method in setters} | run_by(group.root.model, *bodies)
    reopens = any(s.method.definition in restorers for member in members for s in member.stores)
    renamed = _rename_keys(change, group, handles, reopens)
    has_reducer = any(each.has("__reduce__", "__reduce_ex__") for each in (cls, *cls.subclasses))
    is_rebuilt = has_reducer or (reopens and not handles.inherited)
    if not any(m.passage.pickled for m in members) or (
        is_rebuilt and not any(m.senders for m in members)
    ):
        return
    change.reset.update({name: "None" for name in handles.transient if name not in renamed})
    if handles.position:
        change.reset[handles.position] = f"self.{handles.tell}()"


def _rename_keys(change: ClassChange, group: Group, handles: Handles, reopens: bool) -> set[str]:
    """What the pickling methods dropped under the attribute's name is now kept under another."""
    backing, renamed = dict(zip(group.keys, handles.backing, strict=True)), set()
    methods = (each.own_method(name) for each in change.cls.relatives for name in PICKLING_METHODS)
    for method in filter(None, methods):
        for site in map(method.site.at, nodes.descendants(method.node)):
            node = site.node
            key = node.arg if isinstance(node, ast.keyword) else nodes.string(node)
            if not key or key not in backing:
                continue
            if (
                group.is_assignable
                or method.name == "__setstate__"
                or not group.root.is_own(method)
            ):
                raise Refused(
                    f"`{method.name}` deals with it by name ({site.where})",
                    "reopen it when `os.getpid()` differs from that of the last open",
                )
            if isinstance(node, ast.keyword):
                change.edits.append(Rename(site.path, node, backing[key]))
            else:
                change.replace(site, f'"{backing[key]}"')
            statement = site.statement
            omits = isinstance(statement, ast.Delete) or "pop" in map(
                nodes.last_name, nodes.calls_in(statement)
            )
            renamed |= {backing[key]} if reopens or not omits else set()
    return renamed
