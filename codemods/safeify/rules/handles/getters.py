"""Mends a handle that is opened on first use already, with a process check and `__getstate__`."""

from __future__ import annotations

import ast

from safeify.rewrite.edits import (
    DeleteStatement,
    DropDecorator,
    InsertAfter,
    InsertBefore,
    Rename,
    ReplaceStatement,
    ref,
)
from safeify.rewrite.edits.reopening import (
    KEEP_COMMENT,
    PID,
    REUSE_COMMENT,
    SHARED_COMMENT,
    AddProperties,
    ExtendTest,
)
from safeify.rules.diagnosis import Refused
from safeify.rules.handles import closing, guards
from safeify.rules.handles.attributes import HandleAttribute, local_values
from safeify.rules.handles.change import ClassChange
from safeify.rules.handles.eager.conversion import name_handles, release_of
from safeify.rules.handles.eager.group import Group
from safeify.rules.handles.eager.types import written_type
from safeify.rules.handles.guards import Guard
from safeify.rules.handles.openings import fork_policy, is_empty_container
from safeify.rules.handles.safety.first_open import has_threads
from safeify.semantic import nodes
from safeify.semantic.attributes import accesses_in
from safeify.semantic.classes import Method


def leave_out_of_pickles(
    change: ClassChange, related: list[HandleAttribute], tests: list[Guard]
) -> None:
    """A copy gets what the object had before anything was opened."""
    for attribute in (each for each in related if each.senders):
        asked = any(guard.asks_presence and guard.key == attribute.key for guard in tests)
        if asked and not attribute.nested:
            change.omit.append(attribute.key)
        elif not tests and any(read.is_hasattr for read in attribute.reads):
            key, empty = attribute.key, _empty(attribute, "self")
            change.adjust.append(f'if "{key}" in state:\n    state["{key}"] = {empty}')
        else:
            change.reset[attribute.key] = _empty(attribute, "self")
    keys = {attribute.key for attribute in related}
    change.reset.update({guard.key: "False" for guard in tests if guard.key not in keys})


def _empty(attribute: HandleAttribute, me: str) -> str:
    starts = (w.value for w in attribute.other_writes if is_empty_container(w.file, w.value))
    first = next(starts, None)
    if first is None:
        return "None"
    if (
        not any(map(nodes.is_none, nodes.descendants(first)))
        and nodes.last_name(first) != "fromkeys"
    ):
        return ast.unparse(first)
    old = f"{me}.{attribute.name}"
    return (
        f"dict.fromkeys({old})"
        if isinstance(first, ast.Dict | ast.DictComp | ast.Call)
        else f"[None] * len({old})"
    )


def forget_process(change: ClassChange, related: list[HandleAttribute], tests: list[Guard]) -> None:
    """The class has a process check; a copy must fail it, even in the same process."""
    leave_out_of_pickles(change, related, tests)
    model = related[0].model
    for test in guards.process_tests(related):
        helpers = (
            model.classes.method_around(model.site(e.callee)) for e in model.calls.made_by(test)
        )
        asker = model.classes.method_around(test)
        keys = {asker.attribute(node) for node in nodes.descendants(test.node)} if asker else set()
        keys |= {access.name for helper in helpers if helper for access in accesses_in(helper)}
        for key in sorted(filter(None, keys)):
            for store in model.attribute(change.cls, key).own_stores:
                value = store.value
                values = local_values(store.file, value) if isinstance(value, ast.Name) else [value]
                if not {"getpid", "pid"}.isdisjoint(map(nodes.last_name, values)):
                    change.reset[key] = "None"


def share_opener(change: ClassChange, related: list[HandleAttribute]) -> None:
    callees = change.shared_callees(related)
    for site, name in callees.items():
        change.replace(site, name)
    for attribute in related if callees else ():
        if any(entry.once_per_process for entry in attribute.kinds):
            _let_go_instead_of_closing(change, attribute, related)


def _let_go_instead_of_closing(
    change: ClassChange, attribute: HandleAttribute, related: list[HandleAttribute]
) -> None:
    for method, call in closing.closing_calls(attribute):
        if not (method and attribute.is_own(method)):
            continue
        if attribute.nested or not isinstance(call.parent, ast.Expr):
            raise Refused(
                f"it is closed ({call.where}), though other objects would come to share it",
                "let go of it there instead, then run safeify again",
            )
        block = call.file.flow.block(call.statement)
        rest = block[block.index(call.statement) :]
        kept = [
            each
            for each in related
            if not any(w.clears and w.site.statement in rest for w in each.other_writes)
        ]
        code = " = ".join([*(f"{method.self_name}.{each.name}" for each in kept), "None"])
        change.edits.append(
            ReplaceStatement(call.path, call.statement, f"{SHARED_COMMENT}\n{code}")
            if kept
            else DeleteStatement(call.path, call.statement)
        )


def add_process_check(
    change: ClassChange, related: list[HandleAttribute], tests: list[Guard]
) -> None:
    root = related[0]
    policy = fork_policy([opening for attribute in related for opening in attribute.openings])
    pid = change.free_name(f"_{root.stem}_pid")
    inherited = change.free_name(f"_inherited_{root.stem}") if policy == "keep" else None
    if inherited and root.passage.pickled:
        change.reset[inherited] = "None"
    change.new_slots += filter(None, [pid, inherited])
    is_cache = any(store.fills for attribute in related for store in attribute.stores)
    if is_cache and root.cls.own_slots:
        raise Refused("the class has `__slots__`", "key the cache by `os.getpid()` too")
    no_pid = "0" if change.is_typed else "None"
    # Otherwise only a type checker, or a thread that overtakes the open, would miss the attribute.
    if (is_cache or change.is_typed or has_threads(root)) and not root.cls.own_slots:
        change.set_default(pid, no_pid)
    else:  # A reader expects it where the handle's attribute first appears.
        for write in [w for w in root.other_writes if w.clears and w.in_constructor][:1]:
            if write.method and write.kind == "store" and root.is_own(write.method):
                code = f"{write.method.self_name}.{pid} = {no_pid}"
                change.edits.append(InsertAfter(write.site.path, write.site.statement, code))
    if is_cache:
        for method in dict.fromkeys(guard.method for guard in tests):
            _empty_after_fork(change, related, method, pid, inherited)
        return
    for guard in tests:
        assert guard.part
        is_ours = f"{guard.method.self_name}.{pid} {'!=' if guard.opens_if_true else '=='} {PID}"
        change.edits.append(
            ExtendTest(
                guard.method.file.path, guard.part, "or" if guard.opens_if_true else "and", is_ours
            )
        )
    may_be_unset = any(guard.asks_presence for guard in tests)
    forgets = release_of(Group(related)) == "forget" and not may_be_unset
    for store in root.stores:
        path, me, statement = store.site.path, store.method.self_name, store.statement
        change.edits.append(InsertAfter(path, statement, f"{me}.{pid} = {PID}"))
        if store.method.is_constructor:
            continue
        opens = (o.site.statement for o in root.openings if o.site.inside == store.site.inside)
        first = min(opens, key=nodes.start, default=statement)
        if forgets and first in store.site.file.flow.block(statement):
            code = " = ".join([*(f"{me}.{each.name}" for each in related), "None"])
            change.edits.append(InsertBefore(path, first, f"{REUSE_COMMENT}\n{code}"))
        if inherited:
            form = f'getattr({me}, "{{0.key}}", None)' if may_be_unset else f"{me}.{{0.name}}"
            code = f"{me}.{inherited} = {', '.join(map(form.format, related))}"
            change.edits.append(InsertBefore(path, statement, f"{KEEP_COMMENT}\n{code}"))


def _empty_after_fork(
    change: ClassChange,
    related: list[HandleAttribute],
    method: Method,
    pid: str,
    inherited: str | None,
) -> None:
    """A cache of handles starts afresh in each process."""
    root, me = related[0], method.self_name
    access = next(each for each in root.accesses if each.method == method)
    first = [node for node, _ in method.file.flow.path(access.node, method.node)][-1]
    lines = [KEEP_COMMENT, f"{me}.{inherited} = {me}.{root.name}"] if inherited else []
    lines += [
        *(f"{me}.{each.name} = {_empty(each, me)}" for each in related),
        f"{me}.{pid} = {PID}",
    ]
    assert isinstance(first, ast.stmt)
    change.edits.append(
        InsertBefore(method.file.path, first, "\n    ".join([f"if {me}.{pid} != {PID}:", *lines]))
    )


def cached_getter(attribute: HandleAttribute) -> Method | None:
    methods = (cls.own_method(attribute.key) for cls in attribute.cls.relatives)
    return next((m for m in methods if m and "cached_property" in nodes.decorators(m.node)), None)


def make_per_process(change: ClassChange, attribute: HandleAttribute, getter: Method) -> None:
    """A `cached_property` becomes a plain method, behind a property with a process check."""
    texts = (nodes.string(n) for m in attribute.cls.methods() for n in nodes.descendants(m.node))
    is_plain = len(getter.node.decorator_list) == 1 and getter.owner is attribute.cls
    if attribute.other_writes or attribute.key in texts or not is_plain:
        raise Refused(
            "other code relies on its being a `cached_property`",
            "forget it when `os.getpid()` changes",
        )
    group, returns = Group([attribute], policy=fork_policy(attribute.openings)), getter.node.returns
    kind = (written_type(returns) if returns else ref("typing.Any")) * change.is_typed
    handles, opener = (
        name_handles(change, group, [kind]),
        change.free_name(f"_open_{attribute.stem}"),
    )
    [member], after = handles.members, change.place_for(getter, [attribute.name])
    change.edits += [
        DropDecorator(change.path, getter.node.decorator_list[0]),
        Rename(change.path, getter.node, opener),
        AddProperties(
            change.path,
            after,
            handles,
            (f"self.{member.backing} = self.{opener}()",),
            (),
            release_of(group),
        ),
    ]
    change.set_default(
        member.backing, kind=member.backing_type * (change.is_typed and not change.cls.generator)
    )
    change.set_default(handles.pid or "", handles.no_pid)
    if attribute.passage.pickled:
        change.reset.update(dict.fromkeys(handles.transient, "None"))
