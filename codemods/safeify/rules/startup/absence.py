"""Whether a global may have no value where workers are made, and whether code could tell."""

from __future__ import annotations

import ast
import builtins

from safeify.rewrite.annotations import is_annotated
from safeify.rewrite.edits import InsertBefore
from safeify.rules.startup.workers import Launch, Workers, is_definition
from safeify.semantic import nodes
from safeify.semantic.files import Site
from safeify.semantic.globals import Access
from safeify.semantic.references import Global

_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_LOOK_UPS = frozenset({"globals", "locals", "vars", "hasattr", "getattr", "__dict__"})


def is_bound(workers: Workers, launch: Launch, variable: Global, writes: list[Access]) -> bool:
    """Whether it is shown to have a value wherever the workers are made."""
    if any(isinstance(getattr(write.node, "ctx", None), ast.Del) for write in writes):
        return False
    file = workers.model.file(variable.path)
    early = [node for node in workers.model.globals.binders(variable) if file.runs_on_import(node)]
    on_import = bool(early) and file.flow.always_runs(early, file.tree)
    on_import |= not writes and workers.model.globals.references.origin(variable) != variable
    module = workers.project.module(variable.path)
    # A read that did not raise shows a value as well as a binding does.
    site = workers.site(launch)
    loads = (file.site(node) for node in file.global_named(variable.name).loads)
    passed = (
        load
        for load in loads
        if load.inside in workers.order.frames(site)
        and not file.flow.may_catch(load.node, "NameError")
        and not hasattr(builtins, variable.name)
    )
    return workers.order.always_precedes(
        [*(write.site for write in writes), *passed],
        site,
        lambda root: on_import and (root != module or not writes),
    )


def is_absence_noticed(workers: Workers, launch: Launch, variable: Global) -> bool:
    """Whether working code may find the name unset, and so must not find None under it."""
    project, (path, name) = workers.project, variable
    if hasattr(builtins, name) or project.may_import_name(path, "*"):
        return True
    importers = set(project.importers(path)).intersection(project.files_using(name))
    files = map(workers.model.file, sorted({path, *importers}))
    strings = (f.site(n) for f in files for n in f.parsed.walk_naming(name))
    if any(nodes.string(each.node) == name and _looks_up_a_name(each) for each in strings):
        return True
    if workers.model.file(path).global_named("NameError").loads:
        return True
    runs = {run.function for run in workers.runs(launch)}
    references = workers.model.globals.references.to(variable)
    loads = (each.site for each in references if each.kind == "load")
    return any(_is_tried(load) for load in loads if load.inside in runs)


def default_for(workers: Workers, variable: Global) -> InsertBefore | None:
    """`name = None` below the imports, unless that could hide a fault or break something."""
    model, file = workers.model, workers.model.file(variable.path)
    own = file.global_named(variable.name)
    readers = [
        launch
        for launch in workers.launches
        if any(variable in (read.binding, read.origin) for read, _ in workers.reads(launch))
    ]
    declarations = (n for n in file.parsed.walk_naming("global") if isinstance(n, ast.Global))
    is_plain = (
        len(readers) == 1  # Other workers would find None, and no longer fail.
        and not is_annotated(file.tree)
        and not any(isinstance(getattr(node, "ctx", None), ast.Del) for node in own.bindings)
        and not any(map(file.runs_on_import, model.globals.binders(variable)))
        and all(file.function_around(n) for n in declarations if variable.name in n.names)
        and not any(_is_tried(file.site(load)) for load in own.loads)
    )
    body = [node for node in file.tree.body if node is not nodes.docstring(file.tree)]
    first = next((n for n in body if not isinstance(n, ast.Import | ast.ImportFrom)), None)
    if not (is_plain and first):
        return None
    gap = 2 if is_definition(first) else 0 if isinstance(first, ast.Assign) else 1
    return InsertBefore(file.path, first, f"{variable.name} = None", blank_after=gap)


def _is_tried(load: Site) -> bool:
    """Whether code goes on if the name is unset, in another way than if it is None."""
    outer = load.parent
    is_ordered = isinstance(outer, ast.Compare) and type(outer.ops[0]) in _ORDERINGS
    none_fails = isinstance(outer, ast.Attribute | ast.Subscript) and outer.value is load.node
    none_fails |= is_ordered
    none_fails |= isinstance(outer, ast.BinOp) and not isinstance(outer.op, ast.Mod)
    return load.file.flow.may_catch(load.node, "NameError") and not none_fails


def _looks_up_a_name(string: Site) -> bool:
    """As in `"total" in globals()` and `hasattr(module, "total")`."""
    words = map(nodes.last_name, nodes.descendants(string.parent or string.node))
    return isinstance(string.parent, ast.Compare) or not _LOOK_UPS.isdisjoint(words)
