"""Gives each process its own entry in a module's or a class's cache of handles."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.rewrite.annotations import is_annotated
from safeify.rewrite.edits import (
    Edit,
    InsertAfter,
    InsertBefore,
    ReplaceExpression,
    ReplaceStatement,
)
from safeify.rewrite.edits.reopening import (
    KEEP_COMMENT,
    PID,
    AddProcessGetter,
    Declare,
    ExtendTest,
    KeyByProcess,
    MemoiseByProcess,
)
from safeify.rules.context import Context
from safeify.rules.diagnosis import Refused
from safeify.rules.handles.attributes import run_by
from safeify.rules.handles.caches.cache import Cache
from safeify.rules.handles.eager.types import written_type
from safeify.rules.handles.openings import is_empty_container, named_for
from safeify.rules.handles.safety.reopening import is_setting
from safeify.semantic import nodes
from safeify.semantic.files import Site

_BY_HAND = "open it again when `os.getpid()` changes"
_IN_INITIALIZER = "open it in a pool's initializer"
_KEYED_METHODS = ("get", "pop", "setdefault", "move_to_end")
_KEYLESS = ("values", "clear", "popitem", "len")


def edits_for(context: Context, cache: Cache, doubts: list[str]) -> list[Edit]:
    """Raises `Refused` for a harm that it sees, and adds to `doubts` what it could not show."""
    if cache.kind == "memoised":
        return [_memoise_by_process(context, cache)]
    for site in (site for site in cache.references if site not in cache.mentions):
        is_read = isinstance(getattr(site.node, "ctx", None), ast.Load) and cache.kind != "eager"
        is_counted = nodes.last_name(nodes.receiving_call(site.file, site.node)) == "len"
        if site.file is not cache.file or (is_read and not is_counted):
            raise Refused(f"`{cache.name}` is also used in {site.where}", _BY_HAND)
    if cache.kind == "keyed":
        return list(_key_by_process(cache))
    if cache.kind == "single":
        return list(_check_process(context, cache))
    return list(_open_per_process(context, cache, doubts))


def _declaration(cache: Cache) -> ast.Assign | ast.AnnAssign:
    if cache.cls:
        statements = [cache.cls.member(cache.name)]
    else:
        statements = [*map(cache.file.statement, cache.file.global_named(cache.name).bindings)]
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and not cache.file.function_around(
            statement
        ):
            return statement
    raise Refused(f"`{cache.name}` is defined elsewhere", _BY_HAND)


def _key_by_process(cache: Cache) -> Iterator[Edit]:
    file, declared = cache.file, _declaration(cache)
    for site in cache.mentions:
        node, call = site.node, nodes.method_call(file, site.node)
        word = nodes.last_name(call or nodes.receiving_call(file, node))
        match site.parent:
            case ast.Subscript(owner, key, context) if owner is node:
                is_read = isinstance(context, ast.Load)
            case ast.Compare(key, [ast.In() | ast.NotIn()], [owner]) if owner is node:
                is_read = False
            case _ if call and call.args and word in _KEYED_METHODS:
                key, is_read = call.args[0], word == "get"
            case _ if (
                word in _KEYLESS or _is_store(site) or (call and _ignores_keys(site.at(call)))
            ):
                continue
            case _:
                raise Refused(f"its keys are read ({site.where})", _BY_HAND)
        if is_read and not _is_filled_first(cache, site):
            raise Refused(
                f"it is read without opening what is missing ({site.where})",
                "get each handle from one function that opens it, then run safeify again",
            )
        yield KeyByProcess(file.path, key)
    if (
        isinstance(declared.value, ast.List)
        or not is_empty_container(file, declared.value)
        or getattr(declared.value, "keys", None)
    ):
        raise Refused(f"`{cache.name}` does not start as an empty dict", _BY_HAND)
    match declared:
        case ast.AnnAssign(_, ast.Subscript(_, ast.Tuple([key, _]))):
            yield KeyByProcess(file.path, key, is_type=True)


def _is_store(site: Site) -> bool:
    return isinstance(getattr(site.node, "ctx", None), ast.Store)


def _is_filled_first(cache: Cache, read: Site) -> bool:
    """Whether the function that reads a cache opens what is missing, or calls one that does."""
    values = (
        (s, cache.file.added_to(s.node) or cache.file.source_of(s.node)) for s in cache.mentions
    )
    fillers = {site.inside for site, value in values if value and not nodes.is_none(value)}
    function = read.file.function_around(read.node)
    body = map(read.at, nodes.body_of(function)) if function else ()
    return read.inside in fillers or not fillers.isdisjoint(run_by(cache.opening.model, *body))


def _ignores_keys(call: Site) -> bool:
    """Whether it is `for path, file in cache.items()`, where the loop has no use for `path`."""
    match call.parent:
        case ast.For(ast.Tuple([ast.Name() as key, _])):
            return not call.file.loads_after(key)
    return False


def _check_process(context: Context, cache: Cache) -> Iterator[Edit]:
    file, guard, statement = cache.file, cache.site.parent, cache.site.statement
    stores = [
        s for s in cache.mentions if _is_store(s) and not nodes.is_none(file.source_of(s.node))
    ]
    is_unguarded = any(
        not (_is_store(site) or nodes.is_tested(file, site.node) or _is_filled_first(cache, site))
        and not named_for(file, "closes", nodes.method_call(file, site.node))
        for site in cache.mentions
    )
    test = guard.test if isinstance(guard, ast.If) and statement in guard.body else None
    asks = test is not None and any(file.flow.contains(test, site.node) for site in cache.mentions)
    if not (test and asks) or len(stores) != 1 or is_unguarded:
        raise Refused(
            f"not every use of `{cache.name}` goes through one function that opens it", _BY_HAND
        )
    stem, case = cache.name.strip("_"), str.upper if cache.name.isupper() else str.lower
    wanted = [f"_{stem}_pid", *[f"_inherited_{stem}"] * (cache.opening.after_fork == "keep")]
    pid, *inherited = names = [context.free_name(file.path, case(each)) for each in wanted]
    store, is_typed = stores[0].node, is_annotated(file.tree)
    owner = f"{ast.unparse(store.value)}." if isinstance(store, ast.Attribute) else ""
    declared = [
        (pid, "", "0" if is_typed else "None"),
        *((n, "object" * is_typed, "None") for n in inherited),
    ]
    yield Declare(file.path, InsertAfter, _declaration(cache), tuple(declared))
    yield ExtendTest(file.path, test, "or", f"{owner}{pid} != {PID}")
    for name in inherited:
        yield InsertBefore(
            file.path, statement, f"{KEEP_COMMENT}\n{owner}{name} = {owner}{cache.name}"
        )
    yield InsertAfter(file.path, statement, f"{owner}{pid} = {PID}")
    if not owner and (listed := file.scopes.around(store).declared.get(cache.name)):
        yield ReplaceStatement(file.path, listed, f"global {', '.join([*listed.names, *names])}")


def _memoise_by_process(context: Context, cache: Cache) -> Edit:
    file, function, model = cache.file, cache.function, context.model
    assert isinstance(function, nodes.Def)
    sites = [site for site in cache.references if isinstance(site.node, ast.expr)]
    if method := model.classes.method_around(cache.site):
        sites += (access.site for access in model.attribute(method.owner, function.name).accesses)
    is_inspected = any(nodes.last_name(site.parent).startswith("cache_") for site in sites)
    is_placed = isinstance(file.parent(function), ast.ClassDef | ast.Module)
    if (
        is_inspected
        or not is_placed
        or len(function.decorator_list) > 1
        or function.args.posonlyargs
    ):
        raise Refused(
            f"`{function.name}` is more than a plain memoised function",
            "pass it `os.getpid()` as an argument",
        )
    name = context.free_name(file.path, f"_{function.name.lstrip('_')}_in_process")
    taken = {variable.name for variable in file.scopes.mentions([function])}
    return MemoiseByProcess(file.path, function, name, "process_id" if "pid" in taken else "pid")


def _open_per_process(context: Context, cache: Cache, doubts: list[str]) -> Iterator[Edit]:
    """Functions get the handle from a getter; the global stays, as the first process's."""
    file, statement, name, model = cache.file, cache.site.statement, cache.name, context.model
    value, body = getattr(statement, "value", None), file.tree.body
    is_once = not cache.cls and statement in body and file.global_named(name).only_binding
    if not (is_once and isinstance(value, ast.Call)):
        raise Refused(f"`{name}` is not opened once, at the top of its module", _IN_INITIALIZER)
    for read in model.globals.in_nodes(file.path, [value]):
        writes = (
            model.globals.writes(read.origin) if model.globals.may_be_written(read.origin) else ()
        )
        if any(
            each.affects(read)
            and (
                each.path != file.path
                or each.line > statement.lineno
                or not file.runs_on_import(each.node)
            )
            for each in writes
        ):
            raise Refused(
                f"it is opened from `{read.binding.name}`, which changes", _IN_INITIALIZER
            )
    inner = (model.effects(file.site(call)) for call in nodes.calls_in(value))
    for call in (
        each for each in inner if not (each.handles or each.does("computes", "makes-immutable"))
    ):
        doubts.append(f"`{call.word}` ({call.site.where}) may answer differently the next time")
    position, firsts = cache.opening.entry.position, {s.inside: s for s in reversed(cache.mentions)}
    words = (nodes.last_name(nodes.method_call(file, site.node)) for site in firsts.values())
    is_sequential = position and any(
        word not in (*position.sets, *position.neutral) for word in words
    )
    is_set_up = any(
        is_setting(site, [cache.opening.entry])
        or (isinstance(site.statement, ast.Expr) and site.statement in body)
        for site in cache.references
    )
    if is_sequential or is_set_up:
        raise Refused("a new handle would not start in the same state", _IN_INITIALIZER)
    table = context.free_name(file.path, f"_{name.strip('_').upper()}_BY_PID")
    getter = context.free_name(file.path, f"_get_{name.strip('_').lower()}")
    # It goes with the next definition, unless code that may need it runs before that.
    following = (
        s
        for s in body[body.index(statement) + 1 :]
        if isinstance(s, nodes.DefOrClass) or nodes.calls_in(s)
    )
    above = next(following, None)
    written = getattr(statement, "annotation", None)
    kind = (written_type(written) if written else cache.opening.annotation(file)) * is_annotated(
        file.tree
    )
    above = above if isinstance(above, nodes.DefOrClass) else None
    yield AddProcessGetter(file.path, statement, name, value, getter, table, kind, above)
    for site in cache.mentions:
        assert isinstance(site.node, ast.expr)
        yield ReplaceExpression(file.path, site.node, f"{getter}()")
