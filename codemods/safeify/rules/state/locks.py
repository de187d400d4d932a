"""Locks and thread-locals: a copy gets new ones, unless they were meant to be shared."""

from __future__ import annotations

import ast
from dataclasses import replace

from safeify.rewrite.edits import ref
from safeify.rules.diagnosis import Refused
from safeify.rules.state.hazards import Hazard, Value
from safeify.rules.state.plans import REMADE, REMAKE, Plan, converted, converted_if, remade
from safeify.rules.state.readers import Readers, where
from safeify.rules.state.rebuilding import Rebuilder
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess, accesses_in
from safeify.semantic.files import Site
from safeify.semantic.model import Model
from safeify.semantic.values import Use

_SHARE = "use a `multiprocessing.Manager().Lock()`, which all processes share"

_UNDONE_BY = {"acquire": "release", "release": "acquire"}
_ONLY_EXCLUDES = ("release", "wait", "wait_for", "notify", "notify_all")


def plan_lock(hazard: Hazard, readers: Readers, rebuilder: Rebuilder) -> Plan:
    doubts = [_check_what_it_guards(hazard, read) for read in readers.in_workers(hazard.reads)]
    if hazard.set_from_outside or any(_is_passed_in(hazard, value) for value in hazard.values):
        plan = _lock_from_elsewhere(hazard)
    elif hazard.nested:
        plan = _many_locks(hazard, rebuilder)
    elif hazard.other_values:
        plan = _lock_or_stand_in(hazard, rebuilder)
    else:
        plan = remade(hazard, rebuilder)
    doubts += [_left_acquired(hazard, readers), _seen_held(hazard, readers)]
    return plan.keeping_copies().doubting(next(filter(None, doubts), None))


def plan_thread_local(hazard: Hazard, readers: Readers, rebuilder: Rebuilder) -> Plan:
    """A new one is what a new thread sees. The constructor's values are set in it again."""
    first_values = []
    for read in hazard.reads:
        target, statement = read.site.parent, read.site.statement
        if not (isinstance(target, ast.Attribute) and isinstance(target.ctx, ast.Store)):
            continue
        if read.method and read.in_constructor:
            maker = hazard.values[0].store if hazard.values else None
            is_plain = maker and maker.method == read.method and statement in read.method.node.body
            if not (maker and is_plain and isinstance(statement, ast.Assign)):
                raise Refused(f"{where(read)} fills it in", REMAKE)
            value = rebuilder.code(maker, statement.value)
            first_values.append(f"{hazard.code}.{target.attr} = {value}")
        elif not readers.in_worker(read.site.inside) and _only_read(hazard, readers, target.attr):
            raise Refused(
                f"workers read the `{target.attr}` that {where(read)} sets in the parent",
                "keep that value in an ordinary attribute",
            )
    plan = remade(hazard, rebuilder).doubting(_filled_unseen(hazard, readers))
    if first_values and not plan.change.rebuild:
        raise Refused("the constructor fills it in, and does not always make it", REMAKE)
    restore = (*plan.change.restore, *first_values)
    return replace(plan, change=replace(plan.change, restore=restore))


def _filled_unseen(hazard: Hazard, readers: Readers) -> str | None:
    """A doubt, unless the parent only reads a thread-local's values, or sets them in plain view."""
    for read in hazard.reads if readers.in_workers(hazard.reads) else ():
        if readers.in_worker(read.site.inside):
            continue
        for use in hazard.model.uses(read.site, "here", parts=False):
            is_plain = use.site == read.site and isinstance(use.site.parent, ast.Attribute)
            is_opened = use.kind in ("inspect", "escape") or (use.kind == "change" and not is_plain)
            if is_opened and not use.inside and not readers.in_worker(use.site.inside):
                return f"{where(read)} may put values in it, which a new one would lack"
    return None


def _only_read(hazard: Hazard, readers: Readers, name: str) -> bool:
    """Whether workers read one of a thread-local's values, and never set it."""
    users = [read.site.parent for read in readers.in_workers(hazard.reads)]
    mentions = [
        user
        for user in users
        if getattr(user, "attr", None) == name
        or (isinstance(user, ast.Call) and name in map(nodes.string, user.args))
    ]
    is_set = any(isinstance(getattr(user, "ctx", None), ast.Store) for user in mentions)
    return bool(mentions) and not is_set


# --- The forms in which a class holds locks


def _is_passed_in(hazard: Hazard, value: Value) -> bool:
    store, node = value.store, value.node
    if store.field_of:
        is_default = any(holding.stored_in.kind == "class" for holding in hazard.holdings)
        return not (store.field_of.factory_of(node) and is_default) and not hazard.made_in(value)
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    is_self = store.method and node in store.method.self_loads
    return isinstance(node, ast.Name) and bool(store.file.variable(node).parameter and not is_self)


def _lock_from_elsewhere(hazard: Hazard) -> Plan:
    """A new lock for one that the object was given, which others may hold too."""
    reason = "the lock is handed to the object, so others may rely on it being the same one"
    calls = [site for site in hazard.makers if _is_bare_call(site.node)]
    names = {name for site in calls for name in hazard.model.effects(site).names}
    if hazard.nested or hazard.other_values or len(calls) < len(hazard.makers) or len(names) != 1:
        raise Refused(reason, f"{_SHARE}; if it guards only threads, {REMAKE}")
    return converted(hazard, "None", f"{ref(names.pop())}()", REMADE).doubting(reason)


def _lock_or_stand_in(hazard: Hazard, rebuilder: Rebuilder) -> Plan:
    """For `Lock() if threaded else nullcontext()`, where what is no lock goes as it is."""
    locks = [value for value in hazard.values if value not in hazard.other_values]
    is_plain = all(isinstance(value.node, ast.Call) for value in hazard.other_values)
    match locks:
        case [Value(store, ast.Call() as call)] if is_plain and _is_bare_call(call):
            new, held = rebuilder.code(store, call), hazard.code_or_none
            tests = f"isinstance({held}, type({new}))", f"isinstance({held}, bool)"
            return converted_if(hazard, tests[0], "True", tests[1], new, REMADE)
    return remade(hazard, rebuilder)


def _many_locks(hazard: Hazard, rebuilder: Rebuilder) -> Plan:
    """A list or a dict of locks keeps its length or its keys."""
    kinds = {_container(value.node) for value in hazard.values}
    if kinds == {"defaultdict"}:
        return remade(hazard, rebuilder)
    maker = hazard.makers[0]
    is_uniform = len({ast.dump(site.node) for site in hazard.makers}) == 1
    is_plain = _is_bare_call(maker.node) and maker.path == hazard.home.path and is_uniform
    if not (is_plain and kinds in ({"list"}, {"dict"}) and _holds_only_locks(hazard)):
        raise Refused(f"the lock is one of the things inside {hazard.label}", REMAKE)
    assert isinstance(maker.node, ast.Call)
    new, held = rebuilder.code(hazard.values[0].store, maker.node), hazard.code
    summary = "Leave the locks out in `__getstate__`, and make new ones in `__setstate__`."
    if kinds == {"list"}:
        return converted(hazard, f"[None] * len({held})", f"[{new} for _ in {held}]", summary)
    return converted(hazard, f"dict.fromkeys({held})", f"{{key: {new} for key in {held}}}", summary)


def _is_bare_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and not node.args and not node.keywords


def _container(node: ast.expr | None) -> str:
    if isinstance(node, ast.List | ast.ListComp):
        return "list"
    return "dict" if isinstance(node, ast.Dict | ast.DictComp) else nodes.called_name(node)


def _holds_only_locks(hazard: Hazard) -> bool:
    items: list[ast.AST | None] = [value.node for value in hazard.added]
    for value in hazard.values:
        match value.node:
            case ast.ListComp(item) | ast.DictComp(_, item):
                items.append(item)
            case ast.List(written) | ast.Dict(_, written):
                items += written
            case other if not hazard.is_empty_container(other):
                return False
    locks = {site.node for site in hazard.makers}
    return all(item in locks for item in items)


# --- What a lock guards


def _compares_processes(hazard: Hazard) -> bool:
    """Whether its class compares process ids, and so may keep each process to its own things."""
    return any(
        hazard.model.effects(method.site.at(call)).does("gives-process")
        for cls in hazard.home.lineage
        for method in cls.own_methods
        for test in nodes.own_nodes(method.node)
        if isinstance(test, ast.Compare)
        for call in nodes.calls_in(test)
    )


def _check_what_it_guards(hazard: Hazard, read: AttributeAccess) -> str | None:
    """Raises `Refused` if it guards what all processes reach. Returns a doubt if it may."""
    model, locked = hazard.model, _locked(read)
    below = model.calls.below_sites(locked, hazard.home.definition)
    for site in (*locked, *(model.site(visit.function) for visit in below if not visit.guessed)):
        for node in nodes.descendants(site.node):
            if what := _shared_thing(model, site.at(node)):
                reason = f"it guards {what} in {where(read)}, and a lock for each process would not"
                if _compares_processes(hazard):
                    return reason
                raise Refused(reason, _SHARE)
    if counter := _counter_under(hazard, read, locked):
        raise Refused(
            f"each task would count in its own copy of `{counter}`, in {where(read)}",
            "number the tasks in the parent, or count in a `multiprocessing.Manager()`",
        )
    # A forked worker has a lock of its own already.
    if below.complete or hazard.passage.inherited:
        return None
    return f"too much code runs under it in {where(read)} to tell what it guards"


def _locked(read: AttributeAccess) -> list[Site]:
    """The statements of a function that run while this use holds the lock."""
    statement, function = read.site.statement, read.file.function_around(read.node)
    if isinstance(statement, ast.With | ast.AsyncWith):
        return [read.site.at(statement)]
    # It is acquired by a call, or is given a name to be used under.
    is_taken = _method_called(read) == "acquire" or read.file.assigned_variable(read.node)
    body = nodes.body_of(function) if function and is_taken else []
    return [read.site.at(each) for each in body if nodes.end(each) >= nodes.end(statement)]


def _method_called(read: AttributeAccess) -> str:
    return nodes.called_name(nodes.method_call(read.file, read.node))


def _shared_thing(model: Model, site: Site) -> str | None:
    """Words for what a node changes, if every process has that same thing."""
    node = site.node
    if isinstance(node, ast.Call):
        return "a file" if model.effects(site).changes_a_file() else None
    if not (isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)):
        return None
    found = site.file.resolve(node.value)
    entries = (model.catalog.handles.get(name.removesuffix("()")) for name in found.library)
    is_shared = any(entry and entry.kind == "shared" for entry in entries)
    # `thing.counter.value += 1` has the form of a shared value, where it cannot be resolved.
    looks_shared = nodes.dotted(node).endswith(".value") and nodes.dotted(node).count(".") > 1
    if is_shared or model.catalog.effects.find("shares", found.library):
        return "a shared value"
    return "a shared value" if looks_shared and not found.instances else None


def _counter_under(hazard: Hazard, read: AttributeAccess, locked: list[Site]) -> str | None:
    """An attribute that many tasks step under the lock, and take a number from."""
    if hazard.passage.inherited or not read.method or not _serves_many_tasks(hazard):
        return None
    accesses = accesses_in(read.method)
    taken = {
        access.name
        for access in accesses
        if access.kind == "read" and isinstance(access.site.statement, ast.Return | ast.Assign)
    }
    for access in accesses:
        is_stepped = access.kind == "update" or nodes.called_name(access.site.parent) == "next"
        is_locked = any(read.file.flow.contains(site.node, access.node) for site in locked)
        if is_stepped and is_locked and access.name in taken:
            return access.name
    return None


def _serves_many_tasks(hazard: Hazard) -> bool:
    """Whether one object is sent with each item, as by `pool.map(thing.method, items)`."""
    carriers = {carrier.definition for carrier in hazard.carriers}
    for entry in hazard.model.project.crossings.workers:
        site = hazard.model.site(entry.boundary) if entry.receiver in carriers else None
        if site and isinstance(call := site.node, ast.Call) and call.args:
            owner = call.args[0].value if isinstance(call.args[0], ast.Attribute) else None
            boundaries = hazard.model.effects(site).boundaries
            is_mapped = any(b.sends_items or b.sends_rest_items is not None for b in boundaries)
            if is_mapped and owner and site.file.resolve(owner).instances:
                return True
    return False


def _left_acquired(hazard: Hazard, readers: Readers) -> str | None:
    """A doubt, if the parent may have moved its count by the time that a worker uses it."""
    calls = {(read.site.inside, _method_called(read)) for read in hazard.reads}
    for read in hazard.reads if readers.in_workers(hazard.reads) else ():
        function, called = read.site.inside, _method_called(read)
        is_kept = called in _UNDONE_BY and (function, _UNDONE_BY[called]) not in calls
        if is_kept and (read.in_constructor or hazard.model.calls.runs_in(function).parent):
            if called == "acquire":
                return f"{where(read)} leaves it acquired, and a new one would be free"
            return f"{where(read)} releases it, and a new one would not have counted that"
    return None


def _seen_held(hazard: Hazard, readers: Readers) -> str | None:
    """A doubt, if the parent takes the lock, and a forked worker does more than wait for it."""
    model = hazard.model
    for read in readers.in_workers(hazard.reads) if hazard.passage.inherited else ():
        if not all(map(_only_excludes, model.uses(read.site, "here", parts=False))):
            takers = (each for each in hazard.reads if _locked(each))
            if taker := next(
                (t for t in takers if model.calls.runs_in(t.site.inside).parent), None
            ):
                return f"{where(read)} may see that {where(taker)} holds it, and a new one is free"
    return None


def _only_excludes(use: Use) -> bool:
    """Whether a use of a lock gives the same result whoever held it before."""
    if use.kind == "method" and use.call and not use.inside:
        is_blocking = use.name == "acquire" and not (use.call.args or use.call.keywords)
        return is_blocking or use.name in _ONLY_EXCLUDES
    return bool(use.inside) or use.kind in ("enter", "store", "pass", "test")
