"""Decides whether a handle is open when its owner leaves the parent, and what goes wrong then."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass

from safeify.analysis.found import Found
from safeify.analysis.model import Definition
from safeify.rules.handles import closing, guards
from safeify.rules.handles.attributes import HandleAttribute, Store
from safeify.rules.handles.openings import fork_policy, named_for
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess
from safeify.semantic.classes import CONSTRUCTORS
from safeify.semantic.edges import Edge
from safeify.semantic.files import Site
from safeify.semantic.model import Model


@dataclass(frozen=True)
class Exposure:
    pickling_fails: bool = False
    forks_share: bool = False

    def __bool__(self) -> bool:
        return self.pickling_fails or self.forks_share


def exposure(related: list[HandleAttribute], *, lazy: bool) -> Exposure:
    fails = any(attribute.senders for attribute in related)
    # The fix gives the class a `__getstate__`, and any kind of worker may get such a class.
    inherited = fails or any(attribute.passage.inherited for attribute in related)
    found = Exposure(fails, inherited and _forks_share(related))
    stores = [(each, store) for each in related for store in each.stores] if found else []
    is_open = not stores or any(_is_left_open(related[0], store, lazy) for _, store in stores)
    return found if is_open else Exposure()


def runs_in_parent(
    model: Model,
    function: Definition,
    *,
    assume: Callable[[Definition], bool] = lambda root: True,
    skip: Callable[[Edge], bool] = lambda edge: False,
) -> bool:
    """Whether the parent may run a function. `assume` answers for one that nothing calls."""

    def starts_in_parent(root: Definition) -> bool:
        process = model.calls.process_of(root)
        is_named = root.kind != "lambda" and not nodes.is_dunder(root.name)
        is_callable = is_named or root.name in CONSTRUCTORS
        return process == "parent" or (process == "unknown" and is_callable and assume(root))

    roots = model.calls.roots(function, skip)
    return not roots.complete or any(map(starts_in_parent, roots))


def is_used_in_parent(model: Model, function: Definition) -> bool:
    """As `runs_in_parent`, for code that opens on first use: a method needs a call in sight."""
    asks_length: list[bool] = [function.name == "__len__"]  # as a sampler does, in the parent

    def note(edge: Edge) -> bool:
        asks_length.append(edge.caller.name == "__len__")
        return False

    def assume(root: Definition) -> bool:
        return "." not in root.symbol or root.name == "__init__"

    return runs_in_parent(model, function, assume=assume, skip=note) or any(asks_length)


def _is_left_open(attribute: HandleAttribute, store: Store, lazy: bool) -> bool:
    """Whether the parent may run a store, and still hold the handle when it sends the object."""
    model, cls = attribute.model, attribute.cls
    own = {method.definition for each in cls.relatives for method in each.own_methods}
    passed = [store.method.definition]
    if _is_released_after(attribute, store.site):
        return False

    def skip(edge: Edge) -> bool:
        is_made = edge.callee in own and edge.callee.name in CONSTRUCTORS
        if is_made or _is_released_after(attribute, model.files.site_near(edge.place)):
            return True
        passed.append(edge.caller)
        return False

    def assume(root: Definition) -> bool:
        # A lazy open is written for the workers' sake; only a call that can be seen counts.
        return root not in own or not (lazy or root.name.startswith("_") or root.name == "forward")

    def counts(method: Definition) -> bool:
        if method.name in CONSTRUCTORS:
            return not _is_made_only_by_workers(model, method)
        is_offered = model.project.settings.everywhere and not method.name.startswith("_")
        is_asked = method.name == "__len__" and _goes_to_a_loader(attribute)
        return is_offered or is_asked or method.name == "__enter__"

    in_parent = passed[0].name not in CONSTRUCTORS and runs_in_parent(
        model,
        passed[0],
        assume=lambda root: root.name not in CONSTRUCTORS and assume(root),
        skip=skip,
    )
    others = (each for each in passed if each not in own and each.name in CONSTRUCTORS)
    return (
        in_parent
        or any(counts(each) for each in passed if each in own)
        or any(runs_in_parent(model, each) for each in others)
    )


def _goes_to_a_loader(attribute: HandleAttribute) -> bool:
    """Whether a sampler may ask for its length, which it does in the parent."""
    cls, catalog = attribute.cls, attribute.model.catalog
    bases = (base for each in (cls, *cls.subclasses) for base in each.library_bases)
    workers = attribute.model.project.crossings.workers
    return any(base in catalog.sent for base in bases) or any(
        worker.function.name == "__getitem__" and worker.passage.inherited for worker in workers
    )


def _is_made_only_by_workers(model: Model, constructor: Definition) -> bool:
    """Whether each instance is kept on another object, by a method that only workers run."""
    edges = model.calls.edges_to(constructor)
    for edge in edges:
        site = model.files.site_near(edge.place)
        targets = nodes.targets_of(site.file, site.node)
        is_kept = any(isinstance(target, ast.Attribute | ast.Subscript) for target in targets)
        if not is_kept or edge.caller.name == "__len__" or runs_in_parent(model, edge.caller):
            return False
    return bool(edges)


def _is_released_after(attribute: HandleAttribute, opened: Site) -> bool:
    """Whether code lets go of the handle after a place in it, before it starts any worker."""
    model, file = attribute.model, opened.file
    function = file.function_around(opened.node)
    blanks = (w for w in attribute.other_writes if w.clears or attribute.is_blank(w.file, w.value))
    clearings = [write.site for write in blanks if write.method and not write.in_constructor]
    clearings += [w.site for w in attribute.other_writes if w.clears and w.in_constructor]
    if not (function and clearings):
        return False
    clearers = {site.inside for site in clearings if site.inside.name not in CONSTRUCTORS}
    openers = {store.method.definition for store in attribute.stores}
    releases = [site.node for site in clearings if site.inside == opened.inside]
    for edge in model.calls.callees(opened.inside) if clearers else ():
        if edge.kind == "call" and edge.place.line >= opened.line:
            is_known = edge.callee in clearers or not edge.guessed
            visits = model.calls.below(edge.callee) if is_known else Found()
            below = {visit.function for visit in visits}
            if visits.complete and below & clearers and not below & openers:
                releases.append(model.site(edge.place).node)

    def conditions(node: ast.AST) -> set[tuple[str, bool]]:
        return {(ast.dump(test), holds) for test, holds in file.flow.conditions(node)}

    for release in (each for each in releases if nodes.start(each) > nodes.end(opened.node)):
        if conditions(release) <= conditions(opened.node) or file.flow.always_follows(
            [release], opened.node
        ):
            return not _may_send_between(attribute, opened, release)
    return False


def _may_send_between(attribute: HandleAttribute, opened: Site, release: ast.AST) -> bool:
    function, boundary = opened.file.function_around(opened.node), attribute.passage.route[-1]
    assert function
    between = [
        opened.at(node)
        for node in nodes.own_nodes(function)
        if isinstance(node, ast.Call | ast.Yield)
        if nodes.end(opened.node) < nodes.start(node) < nodes.start(release)
    ]
    if any(isinstance(site.node, ast.Yield) for site in between):
        return True
    spans = [(site.path, site.line, nodes.end(site.node)[0]) for site in between]
    visits = attribute.model.calls.below_sites(between)
    functions = (visit.function for visit in visits if not visit.guessed)
    spans += [(each.place.path, each.place.line, each.end_line) for each in functions]
    return not visits.complete or any(
        path == boundary.path and first <= boundary.line <= last for path, first, last in spans
    )


def _forks_share(related: list[HandleAttribute]) -> bool:
    root = related[0]
    openings = [opening for attribute in related for opening in attribute.openings]
    if fork_policy(openings) == "use":
        return False
    if any(opening.entry.kind == "pointer" for opening in openings) and not opens_and_closes(root):
        return False
    if guards.knows_its_process(related) or guards.has_fork_hook(related):
        return False
    if _is_behind_a_process_check(root) or _is_reopened_as_workers_start(related):
        return False
    idle = {method for attribute in related for method, _ in closing.closing_calls(attribute)}
    return any(
        not (
            read.in_constructor
            or (read.method and read.method in idle)
            or _keeps_offset(root, read)
        )
        for attribute in related
        if not all(entry.mapped for entry in attribute.kinds)
        for read in attribute.reads
    )


def _keeps_offset(attribute: HandleAttribute, read: AttributeAccess) -> bool:
    call = nodes.method_call(read.file, read.node)
    descriptor = call if call and nodes.last_name(call) == "fileno" else read.node
    taker = nodes.receiving_call(read.file, descriptor)
    effects = taker and attribute.model.effects(read.site.at(taker))
    # `byref` leaves the offset alone, but the C function that is given its result may not.
    return bool(effects and effects.does("keeps-offset") and not attribute.is_pointer)


def opens_and_closes(attribute: HandleAttribute) -> bool:
    """Whether the class's names suggest that its pointer stands for an open file."""
    methods = [method for cls in attribute.cls.relatives for method in cls.own_methods]
    calls = (call for m in methods if m.name == "__init__" for call in nodes.calls_in(m.node))
    closes = any(named_for(method.file, "closes", method.name) for method in methods)
    names = [*map(nodes.last_name, calls), *(method.name for method in methods if closes)]
    return any("open" in name.lower() for name in names)


def _is_behind_a_process_check(attribute: HandleAttribute) -> bool:
    """Whether an object that holds the owner makes a new one in each process."""
    model = attribute.model
    for step in attribute.passage.route[1:]:
        if step.path not in model.project.files_using("getpid"):
            continue
        for code in model.files.code_in(step.path):
            if (
                "." in code.symbol
                and code.kind == "function"
                and code.place.line <= step.line <= code.end_line
            ):
                site = model.site(code)
                tests = (n for n in nodes.own_nodes(site.node) if isinstance(n, ast.Compare))
                if any(guards.checks_process(site.at(test)) for test in tests):
                    return True
    return False


def is_run_as_workers_start(model: Model, site: Site) -> bool:
    """Whether an initializer runs it. Where its callers are too many, those are searched down."""
    starters = {each.function for each in model.project.crossings.workers if each.initializer}
    callers = model.calls.above(site, guesses=True) if starters else Found()
    if any(caller.inside in starters for caller in callers):
        return True
    searches = (model.calls.below(each, guesses=True) for each in starters if not callers.complete)
    return any(visit.function == site.inside for visits in searches for visit in visits)


def _is_reopened_as_workers_start(related: list[HandleAttribute]) -> bool:
    stores = [store for attribute in related for store in attribute.stores]
    return any(
        is_run_as_workers_start(related[0].model, write.site)
        and not any(guards.guards_of(s, related) for s in stores if s.site == write.site)
        for attribute in related
        for write in attribute.accesses
        if write.kind == "store" and not write.in_constructor
    )


def is_spent(related: list[HandleAttribute]) -> bool:
    """Whether a copy can do without the handles, since each reader opens them first itself."""
    root = related[0]
    reads = [(each, read) for each in related for read in each.reads if not read.is_hasattr]
    if not all(any(s.method == read.method for s in each.stores) for each, read in reads):
        return False
    if all(store.method.is_constructor for each in related for store in each.stores):
        # A library's users, and code whose objects cannot be followed, may read it too.
        searches = (root.model.attribute(each.cls, each.key).outside for each in related)
        is_private = all(found.is_surely_empty for found in searches)
        has_unseen_base = any(not root.model.catalog.base(name) for name in root.cls.library_bases)
        is_known = bool(reads) or not has_unseen_base
        if is_private and is_known and not root.model.project.settings.everywhere:
            return True
    are_closed = all(closing.is_closed_after(root, store) for store in root.stores)
    return are_closed and all(
        read.file.flow.always_passes(
            [s.site.node for s in each.stores if s.method == read.method], read.node
        )
        for each, read in reads
    )
