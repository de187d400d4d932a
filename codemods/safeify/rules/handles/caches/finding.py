"""Handles kept on a module or a class, which are never pickled but which fork passes on."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from safeify.analysis.model import Definition, Passage, WorkerEntry
from safeify.findings import Step
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Refused
from safeify.rules.handles import guards, wording
from safeify.rules.handles.caches import fixes
from safeify.rules.handles.caches.cache import Cache, caches_of
from safeify.rules.handles.exposure import is_run_as_workers_start, is_used_in_parent
from safeify.rules.handles.openings import Opening, named_for
from safeify.rules.handles.safety import closed, reopening
from safeify.rules.handles.safety.files import FileEvents
from safeify.semantic import nodes
from safeify.semantic.model import Model


def diagnose(context: Context, events: FileEvents) -> Iterator[Diagnosis]:
    model, seen = context.model, set()
    workers = reversed(context.project.crossings.workers)
    forked = {worker.function: worker for worker in workers if _may_be_forked(model, worker)}
    for opening in _openings(model) if forked else ():
        with context.isolated(opening.site.where):
            for cache in caches_of(opening):
                if (cache.file.path, cache.symbol) in seen or not _is_shared_reader(cache):
                    continue
                if passage := _passage(context, cache, forked):
                    seen.add((cache.file.path, cache.symbol))
                    yield Diagnosis(
                        rule="shared-handle",
                        path=cache.file.path,
                        line=cache.site.line,
                        end_line=nodes.end(cache.site.node)[0],
                        symbol=cache.symbol,
                        problem=f"`{cache.symbol}` keeps {wording.described(opening)}, "
                        f"{wording.INHERITED}.",
                        error=wording.FORK_SYMPTOM,
                        passage=passage,
                        remedy=_remedy(context, cache, events),
                    )


def _remedy(context: Context, cache: Cache, events: FileEvents) -> Fix | Refusal:
    try:
        doubts = list(events.check(cache.site, [cache.opening], None))
        if moved := events.directory_change(cache.site):
            doubts.append(wording.MOVED.format(moved.where))
        doubts += _closed_before_workers(cache, events)
        edits = fixes.edits_for(context, cache, doubts)
    except Refused as obstacle:
        return obstacle.refusal
    claim = f"cache {cache.file.path}:{cache.symbol}"
    return Fix(
        "Give each process its own.", tuple(edits), frozenset([claim]), next(iter(doubts), None)
    )


def _closed_before_workers(cache: Cache, events: FileEvents) -> Iterator[str]:
    """A doubt for each close that leaves the handle in its place, for workers to find."""
    references = cache.references if cache.kind in ("eager", "single") else []
    writes = [
        site
        for site in references
        if isinstance(getattr(site.node, "ctx", None), ast.Store | ast.Del)
    ]
    for site in references:
        if (
            named_for(site.file, "closes", nodes.method_call(site.file, site.node))
            and not closed.is_replaced(site, writes, events)
            and events.workers_may_start_after(site)
        ):
            yield closed.CLOSED.format(site.where)


def _may_be_forked(model: Model, worker: WorkerEntry) -> bool:
    """A pool's tasks are pickled, but its workers are forked with the modules as they stand."""
    names = (
        () if worker.passage.inherited else model.project.resolve_in_call(worker.boundary).library
    )
    boundaries = (each for name in names for each in model.catalog.boundaries.get(name, ()))
    return worker.passage.inherited or any(
        not boundary.always_fresh and boundary.pickler == "multiprocessing"
        for boundary in boundaries
    )


def _openings(model: Model) -> Iterator[Opening]:
    """The opens that may outlive their function, of handles that forks must not share."""
    entries = {
        name: entry
        for name, entry in model.catalog.handles.items()
        if entry.kind == "handle" and entry.after_fork != "use" and not entry.once_per_process
    }
    for call in model.project.calls_to(*entries, outliving=True):
        entry = next(entries[name] for name in call.library if name in entries)
        yield Opening(model, model.site(call.place), entry)


def _is_shared_reader(cache: Cache) -> bool:
    opening, entry, file = cache.opening, cache.opening.entry, cache.file
    try:
        if any(reopening.check_opening(opening)):
            return False
    except Refused:
        return False  # a log that all processes write, or a database that they inherit on purpose
    is_meant = entry.reuses_open or entry.statements or entry.remote or entry.may_pickle
    if (
        (cache.kind == "eager" and is_meant)
        or opening.after_fork == "use"
        or not opening.is_surely_a_handle
    ):
        return False
    hooks = (
        opening.model.project.files_using(word)
        for word in ("register_at_fork", "register_after_fork")
    )
    sites = [cache.site, *cache.mentions]
    if cache.kind == "memoised":  # Its callers may pass it the process.
        edges = opening.model.calls.edges_to(cache.site.inside)
        sites += (
            opening.model.files.site_near(e.place) for e in edges if e.place.path == file.path
        )
    users = (file.function_around(site.node) for site in sites)
    return not any(file.path in paths for paths in hooks) and not any(
        user and guards.checks_process(file.site(user)) for user in users
    )


def _passage(
    context: Context, cache: Cache, forked: dict[Definition, WorkerEntry]
) -> Passage | None:
    """How a handle that the parent has opened comes to be used by a forked worker."""
    model, file, filler = context.model, cache.file, cache.site.inside
    for site in cache.mentions:
        clears = nodes.last_name(nodes.method_call(file, site.node)) in ("clear", "cache_clear")
        is_store = isinstance(getattr(site.node, "ctx", None), ast.Store)
        replaces = is_store and not file.flow.conditions(site.node)
        if (clears or replaces) and is_run_as_workers_start(model, site):
            return None
    is_initializer = filler in forked and forked[filler].initializer
    if cache.function and (is_initializer or not is_used_in_parent(model, filler)):
        return None
    complete = True
    for use in [cache.site] if cache.kind == "memoised" else cache.mentions:
        callers = model.calls.above(use, guesses=True)
        complete &= callers.complete
        for caller in callers:
            if worker := forked.get(caller.inside):
                steps = (
                    Step(file.path, cache.site.line, f"kept in `{cache.symbol}`"),
                    Step(
                        file.path,
                        use.inside.place.line,
                        f"used by `{use.inside.name}`, which workers run",
                    ),
                )
                route = (*steps, *worker.passage.route)
                return replace(worker.passage, route=route, pickled=False, inherited=True)
    if not complete:
        reason = f"too much code leads to `{cache.symbol}` to tell whether forked workers use it"
        context.unexamined(file.path, cache.site.line, reason)
    return None
