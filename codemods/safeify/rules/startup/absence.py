"""Whether a global may have no value where workers are made, and whether it can be given one."""

from __future__ import annotations

import ast
import builtins

from safeify.analysis.found import Found
from safeify.rewrite.annotations import is_fully_annotated
from safeify.rewrite.edits import InsertAfter
from safeify.rules.startup.workers import Workers
from safeify.semantic import nodes
from safeify.semantic.files import Site
from safeify.semantic.globals import ANY_NAME
from safeify.semantic.references import Global


def is_bound(workers: Workers, site: Site, variable: Global) -> bool:
    """Whether it is shown to have a value wherever some code is reached."""
    variables, order = workers.model.globals, workers.order
    writes = [
        w.site for w in variables.writes(variable) if w.kind == "bind" and w.binding == variable
    ]
    if deletions := [write for write in writes if _is_deletion(write)]:
        binds = [write for write in writes if write not in deletions]
        return _is_lent(workers, site, binds, deletions) or any(
            bind.inside == site.inside
            and site.file.flow.dominates(bind.node, site.node)
            and not any(order.may_run_between(each, bind, Found((site,))) for each in deletions)
            for bind in binds
        )
    file = workers.model.file(variable.path)
    early = [node for node in variables.binders(variable) if file.runs_on_import(node)]
    on_import = bool(early) and file.flow.always_runs(early, file.tree)
    on_import |= not writes and variables.references.origin(variable) != variable
    if writes and not on_import:  # The import may call a function that sets it.
        on_import = order.always_precedes(writes, file.site(file.tree.body[-1]))
    module = workers.project.module(variable.path)
    # A read that did not raise shows a value as well as a binding does.
    loads = (file.site(node) for node in file.global_named(variable.name).loads)
    passed = (
        load
        for load in loads
        if load.inside in order.frames(site)
        and not file.flow.may_catch(load.node, "NameError")
        and not hasattr(builtins, variable.name)
    )
    return order.always_precedes(
        [*writes, *passed], site, lambda root: on_import and (root != module or not writes)
    )


def is_deleted_after_import(workers: Workers, variable: Global) -> bool:
    """Whether a fresh worker may have a value where the parent has none any more."""
    variables, file = workers.model.globals, workers.model.file(variable.path)
    is_deleted = any(_is_deletion(write.site) for write in variables.writes(variable))
    return is_deleted and any(map(file.runs_on_import, variables.binders(variable)))


def _is_deletion(write: Site) -> bool:
    return isinstance(getattr(write.node, "ctx", None), ast.Del)


def _is_lent(workers: Workers, site: Site, binds: list[Site], deletions: list[Site]) -> bool:
    """Whether a context manager around the site binds it on entry, and deletes it only on exit."""
    manager, file = workers.model.site(deletions[0].inside), site.file
    if manager.file is not file or nodes.decorators(manager.node) != ["contextmanager"]:
        return False
    pauses = [node for node in nodes.own_nodes(manager.node) if isinstance(node, ast.Yield)]
    calls = file.variable(manager.node).loads
    if len(pauses) != 1 or len(calls) != 1 or len({w.inside for w in [*binds, *deletions]}) > 1:
        return False
    item = file.parent(nodes.call_of(file, calls[0]) or calls[0])
    return (
        isinstance(item, ast.withitem)
        and file.flow.contains(file.statement(calls[0]), site.node)
        and file.function_around(calls[0]) is file.function_around(site.node)
        and nodes.end(item.context_expr) <= nodes.start(site.node)
        and file.flow.always_passes([each.node for each in binds], pauses[0])
        and all(nodes.start(each.node) > nodes.end(pauses[0]) for each in deletions)
    )


def declaration(workers: Workers, variable: Global) -> InsertAfter | None:
    """`name = None` below its module's imports, if no code can tell that from having no value."""
    variables, file = workers.model.globals, workers.model.file(variable.path)
    writes, references = variables.writes(variable), variables.references.to(variable)
    mentions = file.scopes.with_word(variable.name)
    if (
        not references.complete
        or any(_is_deletion(w.site) or w.binding.name == ANY_NAME for w in writes)
        or any(_would_notice(workers, each.site) for each in references if each.kind == "load")
        or any(map(nodes.string, mentions))
        or any(variables.references.to_module(file.path))
        or hasattr(builtins, variable.name)
        or workers.project.may_import_name(file.path, "*")
        or any(
            workers.project.may_import_name(p, "*") for p in workers.project.importers(file.path)
        )
        or is_fully_annotated(file.tree)  # A type checker would then expect None everywhere.
    ):
        return None
    frames = (workers.order.frames(write.site) for write in writes)
    module = workers.project.module(file.path)
    setters = {file.top_statement(c.site.node) for each in frames for c in each.get(module, ())}
    last = None
    for statement in file.tree.body:
        if statement in setters or isinstance(statement, nodes.DefOrClass):
            break
        last = statement if isinstance(statement, ast.Import | ast.ImportFrom) else last
    code = f"{variable.name} = None  # Set later, and handed to workers."
    return InsertAfter(file.path, last, code, blank_before=1) if last else None


def _would_notice(workers: Workers, read: Site) -> bool:
    """Whether a read that raised `NameError` may go on with None, or counts on that error."""
    file, outer = read.file, read.parent
    handlers = (h for node in file.ancestors(read.node) for h in getattr(node, "handlers", ()))
    caught = (part for each in handlers if each.type for part in nodes.descendants(each.type))
    is_named = "NameError" in map(nodes.last_name, caught)
    # `try: name` asks whether there is one, whatever it catches.
    if is_named or isinstance(outer, ast.Expr) or nodes.is_tested(file, read.node):
        return True
    if isinstance(outer, ast.Compare):
        raises = isinstance(outer.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE)
    elif isinstance(outer, ast.BinOp):
        raises = not isinstance(outer.op, ast.Mod) or outer.left is read.node
    else:
        raises = any(read.node is getattr(outer, field, None) for field in ("func", "iter"))
        raises |= isinstance(outer, ast.Attribute | ast.Subscript) and outer.value is read.node
    is_seen = not raises or file.flow.may_catch(read.node, "NameError")
    return is_seen and workers.model.calls.runs_in(read.inside).worker


def may_be_none(workers: Workers, variable: Global) -> bool:
    """Whether None may be a value of its own, so that it cannot stand for having none."""
    variables = workers.model.globals
    file, writes = workers.model.file(variable.path), variables.writes(variable)
    binds = [write.site for write in writes if write.kind == "bind"]
    values = (site.at(value) for site in binds if (value := site.file.source_of(site.node)))
    return (
        not writes.complete
        or any(map(file.runs_on_import, variables.binders(variable)))
        or any(None in value.resolve().constants for value in values)
    )
