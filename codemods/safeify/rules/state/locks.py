"""Locks and thread-locals: a copy gets new ones, unless they were meant to be shared."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator

from safeify.rules import syntax
from safeify.rules.classes import StateChange
from safeify.rules.classes.shape import CONSTRUCTORS
from safeify.rules.classes.stores import callee_of
from safeify.rules.diagnosis import Refusal
from safeify.rules.effects import LibraryCall
from safeify.rules.state.cure import Cure, converted, remade
from safeify.rules.state.held import Held, Value, factory_of, is_empty_container
from safeify.rules.state.recipes import Workshop
from safeify.rules.state.usage import Read, relatives

_SHARE = "use a `multiprocessing.Manager().Lock()`, which all processes share"
_REMAKE = "leave it out in `__getstate__`, and make a new one in `__setstate__`"
_COLLECT = "return the results from the workers, or keep them in a `multiprocessing.Manager()`"
_MOST_FUNCTIONS = 200  # that are read, of those that run under one lock


def cure_lock(held: Held, workshop: Workshop) -> Cure | Refusal:
    if held.set_from_outside or any(_is_passed_in(held, value) for value in held.values):
        return Refusal(
            "the lock is handed to the object, so others may rely on it being the same one",
            f"{_SHARE}; if it guards only threads, {_REMAKE}",
        )
    if refusal := _guards_more_than_the_object(held):
        return refusal
    if held.nested:
        return _many_locks(held, workshop)
    return _lock_or_stand_in(held, workshop) or remade(held, workshop, _REMAKE)


def _lock_or_stand_in(held: Held, workshop: Workshop) -> Cure | None:
    """`Lock() if threaded else nullcontext()`: what is no lock goes as it is."""
    locks = [value for value in held.values if value not in held.other_values]
    stand_ins = (value.node for value in held.other_values)
    if not (held.other_values and held.always_set and len(locks) == 1):
        return None
    call = locks[0].node
    if not isinstance(call, ast.Call) or syntax.called_name(call) not in ("Lock", "RLock"):
        return None
    new = workshop.recipe(locks[0].store, call)
    if isinstance(new, Refusal) or not all(isinstance(node, ast.Call) for node in stand_ins):
        return None
    adjust = f'if isinstance({held.code}, type({new})):\n    state["{held.attribute}"] = True'
    restore = f"if isinstance({held.code}, bool):\n    {held.home.assignment(held.attribute, new)}"
    summary = "Leave it out in `__getstate__`, and make a new one in `__setstate__`."
    return Cure(summary, StateChange(adjust=(adjust,), restore=(restore,)))


def cure_thread_local(held: Held, workshop: Workshop) -> Cure | Refusal:
    """A new one is what a new thread sees; the constructor's values are set in it again."""
    first_values = []
    for read in held.reads:
        target, statement = read.parent, read.file.statement(read.node)
        if not (isinstance(target, ast.Attribute) and isinstance(target.ctx, ast.Store)):
            continue
        if read.method and read.method_name in CONSTRUCTORS:
            plain = isinstance(statement, ast.Assign) and statement in read.method.node.body
            if not (plain and held.values and held.values[0].store.method == read.method):
                return Refusal(f"{read.where} fills it in", _REMAKE)
            assert isinstance(statement, ast.Assign)
            value = workshop.recipe(held.values[0].store, statement.value)
            if isinstance(value, Refusal):
                return value
            first_values.append(f"{held.code}.{target.attr} = {value}")
        elif _only_the_parent_sets(held, read, target.attr):
            return Refusal(
                f"workers read the `{target.attr}` that {read.where} sets in the parent",
                "keep that value in an ordinary attribute",
            )
    cure = remade(held, workshop, _REMAKE)
    if isinstance(cure, Refusal) or not first_values:
        return cure
    if not cure.change.rebuild:
        return Refusal("the constructor fills it in, and does not always make it", _REMAKE)
    return Cure(cure.summary, dataclasses.replace(cure.change, restore=tuple(first_values)))


def _only_the_parent_sets(held: Held, setter: Read, name: str) -> bool:
    if held.usage.in_worker(held.home, setter.function):
        return False
    mentions = [
        read
        for read in held.worker_reads
        if getattr(read.parent, "attr", None) == name
        or (isinstance(read.parent, ast.Call) and name in map(syntax.string, read.parent.args))
    ]
    setting = [r for r in mentions if isinstance(getattr(r.parent, "ctx", None), ast.Store)]
    return bool(mentions) and not setting


def _is_passed_in(held: Held, value: Value) -> bool:
    store, node = value.store, value.node
    if store.method is None:
        declared_here = [h for h in held.holdings if h.stored_in.kind == "class"]
        return not (factory_of(node) and declared_here) and not held.made_in(value)
    names = {each.arg for each in ast.walk(store.method.node.args) if isinstance(each, ast.arg)}
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return isinstance(node, ast.Name) and node.id in names - {store.method.self_name}


def _many_locks(held: Held, workshop: Workshop) -> Cure | Refusal:
    """A list or a dict of locks keeps its length or its keys."""
    project = held.home.project
    made = {ast.unparse(project.node_at(h.resource.made_at)): h for h in held.holdings}
    shapes = {_container(value.node) for value in held.values}
    if shapes == {"defaultdict"}:
        return remade(held, workshop, _REMAKE)
    call = project.node_at(held.first.resource.made_at)
    bare = isinstance(call, ast.Call) and not call.args and not call.keywords
    at_home = held.first.resource.made_at.path == held.home.path
    if not (bare and at_home and len(made) == 1 and _holds_only_locks(held)):
        return Refusal(f"the lock is one of the things inside {held.name}", _REMAKE)
    assert isinstance(call, ast.Call)
    new = workshop.recipe(held.values[0].store, call)
    summary = "Leave the locks out in `__getstate__`, and make new ones in `__setstate__`."
    if isinstance(new, Refusal):
        return new
    if shapes == {"list"}:
        return converted(
            held, f"[None] * len({held.code})", f"[{new} for _ in {held.code}]", summary
        )
    if shapes == {"dict"}:
        restored = f"{{key: {new} for key in {held.code}}}"
        return converted(held, f"dict.fromkeys({held.code})", restored, summary)
    return Refusal(f"the lock is one of the things inside {held.name}", _REMAKE)


def _container(node: ast.expr | None) -> str:
    if isinstance(node, ast.List | ast.ListComp):
        return "list"
    return "dict" if isinstance(node, ast.Dict | ast.DictComp) else syntax.called_name(node)


def _holds_only_locks(held: Held) -> bool:
    project = held.home.project
    locks = {project.node_at(holding.resource.made_at) for holding in held.holdings}
    effects = project.catalog.effects
    items: list[ast.AST | None] = []
    for value in held.values:
        match value.node:
            case ast.ListComp(item) | ast.DictComp(_, item):
                items.append(item)
            case ast.List(written) | ast.Dict(_, written):
                items += written
            case other if not is_empty_container(other):
                return False
    for read in held.reads:
        user = read.file.parent(read.parent) if read.parent else None
        if isinstance(getattr(read.parent, "ctx", None), ast.Store):
            items.append(getattr(user, "value", None))
        elif isinstance(user, ast.Call) and effects.method("adds", syntax.called_name(user)):
            items += user.args[-1:]
    return all(item in locks for item in items)


def _guards_more_than_the_object(held: Held) -> Refusal | None:
    """A lock for each process would let a loud failure turn into a race, or into lost updates."""
    shared = {
        holding.attribute
        for sent in held.home.project.crossings.classes
        if any(sent.definition == carrier.definition for carrier in held.carriers)
        for holding in sent.holdings
        if holding.resource.entry.kind == "shared"
    }
    for read in held.worker_reads:
        if refusal := _guards_a_file(held, read):
            return refusal
        if name := _lost_global(held, read):
            return Refusal(
                f"workers would change their own copies of `{name}`, in {read.where}", _COLLECT
            )
        for node in _guarded_by(held, read):
            is_own = read.method and _is_in_a_method(held, node)
            attribute = read.method.attribute(node) if read.method and is_own else None
            if attribute in shared or _sets_shared_value(node):
                return _guards("a shared value", read)
            if attribute and _is_handed_out(held, read, node, attribute):
                return Refusal(
                    f"each task would count in its own copy of `{attribute}`, in {read.where}",
                    "number the tasks in the parent, or count in a `multiprocessing.Manager()`",
                )
            if attribute and (later := _lost_update(held, read, node, attribute)):
                return Refusal(
                    f"workers would change their own copies of `{attribute}`, "
                    f"which the parent reads in {later.where}",
                    _COLLECT,
                )
    return None


def _guards(what: str, read: Read) -> Refusal:
    return Refusal(
        f"it guards {what} in {read.where}, and a lock for each process would not", _SHARE
    )


def _guards_a_file(held: Held, read: Read) -> Refusal | None:
    project = held.home.project
    pending = [(read.file.path, _locked(held, read))]
    seen = {read.function}
    for path, nodes in pending:
        for node in (node for node in nodes if isinstance(node, ast.Call)):
            if LibraryCall(project, path, node).changes_a_file():
                return _guards("a file", read)
            for function in project.resolve(path, node.func).functions:
                if function not in seen:
                    seen.add(function)
                    pending.append((function.place.path, list(ast.walk(project.node(function)))))
            if len(seen) > _MOST_FUNCTIONS:
                return Refusal(
                    f"too much code runs under it in {read.where} to tell what it guards",
                    f"{_SHARE}; if it guards only threads, {_REMAKE}",
                )
    return None


def _locked(held: Held, read: Read) -> list[ast.AST]:
    """The nodes of a function that run while this use holds the lock."""
    statement = read.file.statement(read.node)
    if isinstance(statement, ast.With):
        return list(ast.walk(statement))
    if getattr(read.parent, "attr", "") != "acquire":
        return []
    scope = held.home.project.node(read.function)
    return [node for node in ast.walk(scope) if getattr(node, "lineno", 0) > statement.lineno]


def _guarded_by(held: Held, read: Read) -> Iterator[ast.AST]:
    """The code that runs while the lock is held, with the functions that it calls."""
    project, nodes = held.home.project, _locked(held, read)
    yield from nodes
    for node in nodes:
        if read.method and (callee := callee_of(held.home, read.method, node)):
            yield from ast.walk(callee.node)
        elif isinstance(node, ast.Call):
            for function in project.resolve(read.file.path, node.func).functions:
                yield from ast.walk(project.node(function))


def _is_in_a_method(held: Held, node: ast.AST) -> bool:
    """Rather than in another class, whose `self` is another object."""
    return isinstance(node, ast.Attribute) and any(
        node in shape.file.nodes_at(node.lineno, node.col_offset)
        and shape.node in shape.file.ancestors(node)
        for shape in relatives(held.home)
    )


def _sets_shared_value(node: ast.AST) -> bool:
    """`thing.counter.value += 1`, as with a `multiprocessing` value or a manager's."""
    target = node.target if isinstance(node, ast.AugAssign) else None
    return syntax.dotted(target).endswith(".value") and syntax.dotted(target).count(".") > 1


def _is_handed_out(held: Held, read: Read, node: ast.AST, attribute: str) -> bool:
    """Whether many tasks step a counter under the lock, and are given its value."""
    if held.passage.inherited or not read.method or not _sent_with_each_task(held):
        return False
    statement = read.file.parent(node)
    if not (isinstance(statement, ast.AugAssign) and statement.target is node):
        return False
    return any(
        other.function == read.function
        and other.node is not node
        and isinstance(read.file.statement(other.node), ast.Return | ast.Assign)
        for other in held.usage.own_reads(held.home, attribute)
    )


def _sent_with_each_task(held: Held) -> bool:
    """As by `pool.map(thing.method, items)`, where one object serves all the items."""
    project = held.home.project
    carriers = {carrier.definition for carrier in held.carriers}
    calls = (
        project.node_at(w.boundary) for w in project.crossings.workers if w.receiver in carriers
    )
    return any(
        isinstance(call, ast.Call)
        and "map" in syntax.called_name(call)
        and isinstance(next(iter(call.args), None), ast.Attribute)
        and not syntax.dotted(call.args[0]).startswith(f"{held.home.name}.")
        for call in calls
    )


def _lost_update(held: Held, read: Read, node: ast.AST, attribute: str) -> Read | None:
    """Where the parent reads what a task changed under the lock and did not return."""
    if held.passage.inherited or not read.method or not _is_changed(held, read, node):
        return None  # a forked worker changes its own copy already
    project = held.home.project
    returns = (n for n in syntax.own_nodes(read.method.node) if isinstance(n, ast.Return))
    if any(each.value and syntax.is_name(each.value, read.method.self_name) for each in returns):
        return None
    ends = held.passage.route[-1:]
    methods = {m.definition for each in relatives(held.home) for m in each.own_methods()}
    for other in held.usage.reads_near(held.home, attribute, {end.path for end in ends}):
        places = [(other.file.path, other.node.lineno, other.function)]
        if other.function in methods and other.method_name not in CONSTRUCTORS:
            places += [
                (c.place.path, c.place.line, c.inside) for c in project.callers(other.function)
            ]
        follows = any(
            end.path == path and inside.place.line <= end.line < line
            for path, line, inside in places
            for end in ends
        )
        if follows and not held.usage.in_worker(held.home, other.function):
            return other
    return None


def _is_changed(held: Held, read: Read, node: ast.AST) -> bool:
    """Whether the expression round a node changes it, or something in it."""
    effects = held.home.project.catalog.effects
    while not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
        parent = read.file.parent(node)
        if not isinstance(parent, ast.Attribute | ast.Subscript) or parent.value is not node:
            return False
        if isinstance(parent, ast.Attribute) and effects.method("mutates", parent.attr):
            return True
        node = parent
    return True


def _lost_global(held: Held, read: Read) -> str | None:
    """A module's variable that tasks change under the lock, and that their sender then reads."""
    project, file = held.home.project, read.file
    function = syntax.function_of(file, read.node)
    ends = [step for step in held.passage.route[-1:] if step.path == file.path]
    if held.passage.inherited or not function or not ends:
        return None
    changed = {
        node.id
        for node in _locked(held, read)
        if isinstance(node, ast.Name) and not syntax.is_local(function, node.id)
        if _is_changed(held, read, node)
        and project.global_kinds(file.path).get(node.id) != "import"
    }
    for node in ast.walk(file.tree) if changed else ():
        if isinstance(node, ast.Name) and node.id in changed and node.lineno > ends[0].line:
            scope = syntax.scope_of(file, node)
            is_sender = syntax.start(scope)[0] <= ends[0].line
            value = project.resolve(file.path, node)
            if is_sender and not project.catalog.effects.find("shares", value.library):
                return node.id
    return None
