"""Whether what a function captures arrives in a worker as what it was.

Each check raises `Refused` for a harm that it sees, and yields a clause for one that it cannot
rule out.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.analysis.model import Resolved
from safeify.rules.arrival import is_view
from safeify.rules.comparisons import SENTINEL, compared_with, is_told_by_identity
from safeify.rules.diagnosis import Refused
from safeify.rules.hoisting.closure import Closure
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.traits import Need
from safeify.rules.hoisting.unwrapping import is_found_through_wrapper
from safeify.semantic import nodes
from safeify.semantic.effects import CallEffects
from safeify.semantic.scopes import Variable
from safeify.semantic.values import Use

_TAKES_ITEMS = (ast.Subscript, ast.Call, ast.Starred, ast.For, ast.comprehension)


def check_captures(source: Source, closure: Closure) -> Iterator[str]:
    check_blockers(source, closure.node, {name.name for name in closure.imports})
    check_globals(source, closure.node, closure.globals)
    for name, loads in closure.carried.items():
        if name in closure.helpers:
            continue
        value = source.resolve(loads[0])
        uses = [use for load in loads for use in source.uses(load, "here") if not use.inside]
        _check_found_by_pickle(source, closure, name, value)
        yield from _check_identity(source, closure, name, value, uses)
        yield from _check_memory(source, closure, name, value, uses)
        if closure.by_name and not _surely_pickles(source, value):
            yield f"forked workers inherit `{name.name}`, and it may not survive being pickled"
    for name in closure.imports:
        if line := _changes_imports(source, name):
            yield f"line {line} changes where imports look, and that of `{name.name}` moves"
    reader = source.reads_by_name(closure.scope)
    if reader and (closure.values or closure.imports or closure.late_defaults):
        yield f"line {reader.lineno} reads its variables by name, and they change"


def _changes_imports(source: Source, name: Variable) -> int | None:
    """A line after a local import that takes something off `sys.path` or `sys.modules`."""
    for node in nodes.own_nodes(name.scope.node):
        is_later = nodes.start(node) > nodes.start(name.bindings[0])
        if is_later and nodes.dotted(node) in ("sys.path", "sys.modules"):
            is_set = not isinstance(getattr(node, "ctx", None), ast.Load)
            if is_set or any(use.kind == "remove" for use in source.uses(node, "here")):
                return nodes.line_of(node)
    return None


def unseen_copy(source: Source, closure: Closure) -> Need | None:
    """A change to a capture that a deep copy, whose reach is not known, would part it from."""
    made_at = source.file.site(closure.node)
    if source.model.copies(source.definition(closure.node), made_at=made_at).complete:
        return None
    if not any(use.inside or use.value.detached for use in source.uses(closure.node, parts=False)):
        return None  # Nothing holds it.
    for name in closure.carried:
        for load in name.loads:
            is_later = source.flow.may_follow(load, closure.node)
            # Through an attribute or a global, it can be changed at any time.
            for use in source.uses(load, "here" if name.name == "self" else "everywhere"):
                is_setup = name.name == "self" and use.site.inside.name == "__init__"
                if use.changes and (is_later or use.value.detached) and not is_setup:
                    return Need(name.name, use.site.where)
    return None


def check_blockers(source: Source, node: ast.AST, imported: set[str]) -> None:
    sent = source.sent.get(node)
    for name, resource in sent.blockers if sent else ():
        if name not in imported:
            place = resource.made_at
            at = f"line {place.line}" if place.path == source.path else f"{place.path}:{place.line}"
            raise Refused(
                f"it captures `{name}`, which holds what {at} makes, and that cannot be pickled",
                f"make `{name}` inside the worker, and pass in only what that takes",
            )


def check_globals(source: Source, node: ast.AST, read: dict[Variable, list[ast.AST]]) -> None:
    """A fresh worker would run on, silently, with the value that importing the module gives."""
    for name in read:
        if any(source.flow.contains(node, binding) for binding in name.bindings):
            continue
        setters = [source.scopes.around(binding).code.node for binding in name.bindings]
        if any(map(source.entries, setters)):
            continue
        for binding, setter in zip(name.bindings, setters, strict=True):
            makes_it = setter is not source.file.tree and source.flow.contains(setter, node)
            if makes_it or source.flow.is_main_only(binding):
                raise Refused(
                    f"it reads the global `{name.name}`, which line {nodes.line_of(binding)} "
                    "sets in the parent only",
                    f"pass `{name.name}` as an argument, or set it in a worker initializer",
                )


def _check_found_by_pickle(
    source: Source, closure: Closure, name: Variable, value: Resolved
) -> None:
    """Hoisting would only move the error to a capture that pickle looks up by name, or worse."""
    made, captures = source.file.only_value(name), f"it captures `{name.name}`"
    statements = map(source.file.statement, name.bindings)
    is_module = any(isinstance(statement, ast.Import) for statement in statements)
    if is_module or value.modules or any(map(str.isidentifier, value.library)):
        raise Refused(
            f"{captures}, a module that is chosen at run time, and modules cannot be pickled",
            "pass it the module's name, and import that inside the function",
        )
    if isinstance(made, ast.Call) and CallEffects(source.file, made).does("makes-type"):
        raise Refused(
            f"{captures}, a local type that pickle cannot find by name",
            f"define `{name.name}` at module level",
        )
    for sent in source.project.crossings.replaced:
        if sent.definition in value.functions and not is_found_through_wrapper(
            source.context, sent
        ):
            raise Refused(
                f"{captures}, which is `{sent.definition.symbol}` as it was before "
                "its decorator took its name",
                "leave that function undecorated, and bind the wrapper to another name",
            )
    if isinstance(made, ast.Attribute) and nodes.called_name(made.value) == "super":
        raise Refused(
            f"{captures}, a base class's method, and pickle would find the override instead",
            f"call `Base.{made.attr}(self, ...)` inside the function",
        )
    if isinstance(made, ast.Attribute) and value.functions:
        _check_patched_method(source, closure, name, made)


def _check_patched_method(
    source: Source, closure: Closure, name: Variable, old: ast.Attribute
) -> None:
    """A bound method is pickled as its name. Sent ahead of its object, the patch finds itself."""
    for use in source.uses(closure.node, parts=False):
        is_taken = isinstance(use.site.node, ast.Attribute) and use.site.node.attr == old.attr
        if is_taken and use.site.node is not old and use.kind in ("store", "pass", "send"):
            raise Refused(
                f"it captures `{name.name}`, the method that it replaces, and "
                f"{use.site.where} takes it apart from its object",
                "override the method in a subclass, or send the whole object",
            )


def _check_identity(
    source: Source, closure: Closure, name: Variable, value: Resolved, uses: list[Use]
) -> Iterator[str]:
    """A worker gets a copy, which is another object than the one that it may be compared with."""
    is_sentinel = SENTINEL in value.library
    classes = source.model.classes.all_of(value.instances)
    by_identity = is_told_by_identity(source.model, value)
    is_named = (value.classes or value.functions or value.library) and not (
        value.unknown or any("(" in library for library in value.library) or classes
    )
    is_singleton = value.constants and value.constants <= {None, True, False} and not value.unknown
    is_member = classes and all(cls.inherited_pickling == "discards" for cls in classes)
    if (is_named or is_singleton or is_member) and not by_identity:
        return
    if is_sentinel:
        uses = [use for binding in name.bindings for use in source.uses(binding, parts=False)]
    carried = {load for loads in closure.carried.values() for load in loads}
    for use in (use for use in uses if use.kind == "compare" and not use.inside):
        others = compared_with(use)
        # What travels in one pickle keeps its identities.
        if others and all(nodes.root_of(o) in carried or nodes.is_literal(o) for o in others):
            continue
        if use.part:
            values = map(use.site.file.resolve, others)
            is_at_risk = name.name != "self" and any(SENTINEL in each.library for each in values)
        else:
            is_at_risk = use.name == "is" or by_identity
        if is_at_risk:
            yield (
                f"{use.site.where} may compare `{name.name}` by identity, "
                "and a worker's copy is another object"
            )


def _check_memory(
    source: Source, closure: Closure, name: Variable, value: Resolved, uses: list[Use]
) -> Iterator[str]:
    """Pickle gives a view memory of its own."""
    made = source.file.only_value(name)
    change = next((use for use in uses if use.changes), None)
    sent = source.sent.get(closure.node)
    on_buffer = made and change and is_view(source.model, source.file.site(made))
    is_shared = on_buffer or source.effects.find("views", value.library)
    if change and is_shared and (sent is None or sent.passage.pickled):
        raise Refused(
            f"line {change.when.line} changes `{name.name}`, a view of shared memory, "
            "and pickle would send a private copy",
            "make the view inside the function, from the file's name or the shared block",
        )
    if change and (twin := _global_twin(source, closure, name)):
        yield f"`{name.name}` may be the global `{twin}`, and a worker would have two objects"
    if (
        value.library
        and source.effects.find("draws", value.library)
        and not any("(" in each for each in value.library)
    ):
        yield f"`{name.name}` draws from a global generator, and pickle would give it a copy"
    for base in _bases(source, closure, name):
        kinds = source.resolve(base.loads[0]).library
        if kinds and all(each.startswith("builtins.") for each in kinds):
            continue  # A slice of a list is a copy already, and an item keeps its identity.
        loads = closure.carried.get(base, [])
        is_sent = kinds and any(
            u.kind == "send" for n in base.loads for u in source.uses(n, "here", parts=False)
        )
        both = [*uses, *(use for load in loads for use in source.uses(load, "here"))]
        is_changed = any(use.changes or (kinds and use.name == "__iadd__") for use in both)
        if is_changed and (loads or is_sent):
            yield f"`{name.name}` may share memory with `{base.name}`, and pickle would part them"


def _bases(source: Source, closure: Closure, name: Variable) -> Iterator[Variable]:
    """The variables that a capture, or an item of it, may be a view of."""
    made = source.file.only_value(name)
    if made and (base := _viewed(source, made)) and base.loads:
        yield base
    for origin in source.model.origins(source.file.site(closure.carried[name][0])):
        site = origin.site
        if not (origin.is_whole and site.file is source.file and isinstance(site.node, ast.Name)):
            continue
        # The items of an array are views of it, however they are taken out.
        is_opened = isinstance(site.parent, _TAKES_ITEMS)
        base = source.scopes.variable(site.node)
        if is_opened and base is not name and base in closure.carried and site.resolve().library:
            yield base


def _global_twin(source: Source, closure: Closure, name: Variable) -> str | None:
    """A global whose object a capture may be, and that the function's code also names."""
    model = source.model
    references = model.globals.references
    origins = model.origins(source.file.site(closure.carried[name][0]))
    for origin in (each for each in origins if each.is_whole):
        found = references.at(origin.site)
        if (
            not found
            or found.kind != "load"
            or model.globals.kind(found.origin) not in ("data", "object")
        ):
            continue
        run = {visit.function for visit in model.calls.below(source.definition(closure.node))}
        if any(each.site.inside in run for each in references.to(found.origin)):
            return found.origin.name
    return None


def _viewed(source: Source, value: ast.expr) -> Variable | None:
    """The variable whose data `grid[1:]`, `grid.T` or `grid.reshape(-1)` may be a view of."""
    root, steps = nodes.root_of(value), list(nodes.chain(value))
    calls = [step for step in steps if isinstance(step, ast.Call)]
    if not isinstance(root, ast.Name) or root is value or source.resolve(root).instances:
        return None
    is_same = all(CallEffects(source.file, call).does("gives-view") for call in calls)
    return source.scopes.variable(root) if is_same else None


def _surely_pickles(source: Source, value: Resolved, seen: frozenset[object] = frozenset()) -> bool:
    if value == Resolved(unknown=True) or value.modules:
        return False
    if any(function.kind == "lambda" for function in value.functions):
        return False
    catalog = source.project.catalog
    for name in value.library:
        maker = name.removesuffix("()")
        is_plain = any(catalog.effects.find(does, (maker,)) for does in ("copies", "computes"))
        if maker in catalog.handles or not (is_plain or name.startswith("argparse.")):
            return False
    for cls in source.model.classes.all_of(set(value.instances) - seen):
        stored = (each for each in source.model.attributes.stores_of(cls) if each.value)
        values = (each.file.resolve(each.value) for each in stored if each.value)
        within = seen | {cls.definition}
        if cls.library_bases or not all(_surely_pickles(source, v, within) for v in values):
            return False
    return True
