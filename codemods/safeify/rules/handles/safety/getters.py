"""Whether a getter that opens on first use can simply be made to open again in a new process."""

from __future__ import annotations

import ast

from safeify.analysis.model import Definition
from safeify.rules.diagnosis import Refused
from safeify.rules.handles import closing
from safeify.rules.handles.attributes import HandleAttribute, Store, run_by
from safeify.rules.handles.eager import position
from safeify.rules.handles.guards import Guard, flags_set_by
from safeify.rules.handles.safety import reopening
from safeify.rules.handles.safety.files import FileEvents
from safeify.rules.handles.safety.repeatability import Repetition
from safeify.rules.handles.wrappers import position_of
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess, accesses_in
from safeify.semantic.classes import PICKLING_METHODS
from safeify.semantic.files import Site


def can_be_extended(
    related: list[HandleAttribute], guards: list[Guard], events: FileEvents
) -> bool:
    stores = [store for attribute in related for store in attribute.stores]
    if any(store.fills for store in stores):
        _check_cache(related)
    writes = (write for attribute in related for write in attribute.other_writes)
    is_sequential = any(map(position_of, related)) and position.reading(related).steps
    return (
        all(write.clears or related[0].is_blank(write.file, write.value) for write in writes)
        and _is_always_guarded(related, guards)
        and all(_can_run_again(related, store, guards, events) for store in stores)
        and _repeats_its_settings(related)
        and not is_sequential
        and not related[0].model.namespace(related[0].cls).is_set_later
        and not events.directory_change(stores[0].site)
    )


def _is_always_guarded(related: list[HandleAttribute], guards: list[Guard]) -> bool:
    """Whether every method that reads the handle makes sure first that it is open."""
    model, cls = related[0].model, related[0].cls
    guarded = {guard.method for guard in guards}
    openers = {store.method for attribute in related for store in attribute.stores}
    closers = {method for attribute in related for method, _ in closing.closing_calls(attribute)}
    ensuring = {method.definition for method in guarded | openers}

    def is_safe(access: AttributeAccess, seen: tuple[Definition, ...]) -> bool:
        method, flow = access.method, access.file.flow
        if method is None or method in closers | (openers - guarded) or method.is_constructor:
            return method is not None
        if method.name in (*PICKLING_METHODS, "__del__", "__repr__") or method.definition in seen:
            return True
        checks: list[ast.AST] = [guard.statement for guard in guards if guard.method == method]
        for other in accesses_in(method):
            call = other.site.at(nodes.call_of(other.file, other.node) or other.node)
            if cls.has(other.name) and not ensuring.isdisjoint(run_by(model, call)):
                checks.append(call.node)
        if any(
            flow.contains(check, access.node) or flow.dominates(check, access.node)
            for check in checks
        ):
            return True
        callers = model.attribute(cls, nodes.mangle(method.name, method.owner.name)).accesses
        return bool(callers.items) and all(
            is_safe(each, (*seen, method.definition)) for each in callers
        )

    return all(
        is_safe(read, ())
        for attribute in related
        for read in attribute.reads
        if read.method and not (nodes.is_tested(read.file, read.node) or read.asks_if_present)
        if not (attribute.nested and read.method in guarded)
    )


def _can_run_again(
    related: list[HandleAttribute], store: Store, guards: list[Guard], events: FileEvents
) -> bool:
    """Whether running the opener a second time opens the same, and leaves all else as it is."""
    root, method, flow = related[0], store.method, store.site.file.flow
    if method.is_constructor:
        return True
    own = [guard.statement for guard in guards if guard.method == method]
    region = own[0] if own and flow.contains(own[0], store.statement) else method.node
    renewed = {attribute.key for attribute in related} | flags_set_by(method)
    inside = [access for access in accesses_in(method) if flow.contains(region, access.node)]
    if not store.fills and _depends_on_its_caller(root, store):
        return False
    for access in inside:
        if access.name in renewed or any(
            isinstance(c.member(access.name), nodes.Def) for c in root.cls.relatives
        ):
            continue
        is_fresh = any(
            a.name == access.name and a.kind == "store" and a.site.line <= access.site.line
            for a in inside
        )
        if not store.fills and _changes(root, access) and not is_fresh:
            return False  # It would add to what the first run left.
        accesses = root.model.attribute(root.cls, access.name).accesses
        others = [each for each in accesses if each.method != method and not each.in_constructor]
        if access.kind == "store" and any(
            _changes(root, each) and not each.clears for each in others
        ):
            return False
        stores = (
            each.site for each in others if each.kind != "read" and (each.certain or each.method)
        )
        if (
            access.kind == "read"
            and not store.fills
            and any(events.may_follow(s, store.site) for s in stores)
        ):
            return False
    opened = [
        node
        for source in related
        for s in source.stores
        if s == store
        for each in source.sources(s)
        for node in nodes.descendants(each.node)
    ]
    return not any(
        gap.is_doubt for gap in Repetition(root, store.site, events).gaps(opened, renewed)
    )


def _changes(root: HandleAttribute, access: AttributeAccess) -> bool:
    return access.kind != "read" or any(
        use.changes for use in root.model.uses(access.site, "here", parts=False)
    )


def _depends_on_its_caller(root: HandleAttribute, store: Store) -> bool:
    """Whether the first call's arguments decide what is opened, and another's could differ."""
    model, method = root.model, store.method
    parameters = nodes.all_parameters(method.node)[1:]
    if not any(
        origin.site.node in parameters for origin in model.origins(store.site.at(store.value))
    ):
        return False
    accesses = model.attribute(root.cls, nodes.mangle(method.name, method.owner.name)).accesses
    calls = [nodes.call_of(access.file, access.node) for access in accesses]
    given = [[*call.args, *call.keywords] if call else [] for call in calls]
    names = {
        n.id
        for each in given
        for part in each
        for n in nodes.descendants(part)
        if isinstance(n, ast.Name)
    }
    return (
        bool(names - {method.self_name}) or len({tuple(map(ast.dump, each)) for each in given}) != 1
    )


def _repeats_its_settings(related: list[HandleAttribute]) -> bool:
    """Whether all that configures the handle is done by the code that opens it."""
    settings = [use for attribute in related for use in reopening.settings_of(attribute)]
    openers = [s.method for each in related for s in each.stores if not s.method.is_constructor]
    bodies: list[Site] = (
        [m.site.at(each) for m in openers for each in m.node.body] if settings else []
    )
    repeated = {method.definition for method in openers} | run_by(related[0].model, *bodies)
    return all(use.when.inside in repeated for use in settings)


def _check_cache(related: list[HandleAttribute]) -> None:
    """A cache can be emptied only if nothing else counts on what it holds."""
    for read in (read for attribute in related for read in attribute.reads):
        match nodes.method_call(read.file, read.node):
            case ast.Call(ast.Attribute(_, "pop"), [key]) if {
                *map(nodes.last_name, nodes.calls_in(key))
            } - {"next", "iter", "keys"}:
                raise Refused(
                    f"another attribute tracks its keys ({read.site.where})",
                    "empty both when `os.getpid()` changes, and in `__getstate__`",
                )
