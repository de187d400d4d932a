"""Whether a worker may meet a handle that has been closed. A new one would be open."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.rules.handles import closing
from safeify.rules.handles.attributes import HandleAttribute
from safeify.rules.handles.guards import Guard
from safeify.rules.handles.openings import named_for
from safeify.rules.handles.safety.files import FileEvents, is_needed_after, is_separate_instance
from safeify.semantic import nodes
from safeify.semantic.files import Site

CLOSED = "a worker may use it once it is closed ({}), and would find a new one open"


def check(related: list[HandleAttribute], tests: list[Guard], events: FileEvents) -> Iterator[str]:
    """Yields a doubt for each close that a worker's read may follow."""
    for attribute in related:
        writes = [a.site for a in attribute.accesses if a.kind != "read" or _is_emptied(a.site)]
        closes = [site for site in _closes(attribute) if not is_replaced(site, writes, events)]
        if not closes or _is_renewed_by_workers(attribute, tests):
            continue
        calls, closers = events.model.calls, closing.find_closers(related, [])
        reads = [
            read.site
            for read in attribute.reads
            if not any(closer.holds(read.site) for closer in closers)
            if not (read.in_constructor or calls.runs_in(read.site.inside).only_parent)
        ]
        for close in closes if reads else ():
            if _is_sent_after(attribute, close, events) or _is_read_after(close, reads, events):
                yield CLOSED.format(close.where)


def _closes(attribute: HandleAttribute) -> list[Site]:
    entered = (read.site for read in attribute.reads if isinstance(read.site.parent, ast.withitem))
    return [*(site for _, site in closing.closing_calls(attribute)), *entered]


def is_replaced(close: Site, writes: list[Site], events: FileEvents) -> bool:
    """Whether the code that closes a handle always makes one of some writes, before any start."""
    flow = close.file.flow
    beside = [write for write in writes if write.inside == close.inside]
    if not beside or not flow.always_follows([write.node for write in beside], close.node):
        return False
    in_time = [write.node for write in beside if not _may_start_between(close, write, events)]
    return flow.always_follows(in_time, close.node)


def _may_start_between(close: Site, write: Site, events: FileEvents) -> bool:
    file, after, before = close.file, nodes.end(close.node), nodes.start(write.statement)
    code = file.function_around(close.node) or file.tree
    if not any(
        after <= nodes.start(call) < before and not named_for(file, "closes", call)
        for call in nodes.calls_in(code)
    ):
        return False
    starts = events.starts_seen_after(close)
    return not starts.complete or any(after <= nodes.start(s.node) < before for s in starts)


def _is_emptied(read: Site) -> bool:
    return nodes.last_name(nodes.method_call(read.file, read.node)) == "clear"


def _is_renewed_by_workers(attribute: HandleAttribute, tests: list[Guard]) -> bool:
    """Whether workers open it themselves, and would do so for a closed one."""
    asks_only_if_set = (
        guard.asks_presence or (guard.key == attribute.key and isinstance(guard.part, ast.Compare))
        for guard in tests
    )
    if tests and all(asks_only_if_set):
        return False
    openers = (store.method for store in attribute.stores if not store.method.is_constructor)
    return any(attribute.model.calls.runs_in(each.definition).worker for each in openers)


def _is_sent_after(attribute: HandleAttribute, close: Site, events: FileEvents) -> bool:
    """Whether workers may start after a close, with the object that was closed."""
    model = attribute.model
    if model.calls.runs_in(close.inside).only_worker or not events.workers_may_start_after(close):
        return False
    searches = [model.calls.meetings(store.site, close) for store in attribute.stores]
    pairs = [(a.site, b.site) for found in searches for a, b in found if a.site != b.site]
    return not (pairs and all(found.complete for found in searches)) or any(
        is_needed_after(model, a, _time_of(b, a), attribute.cls)
        for a, b in pairs
        if not _closes_another(attribute, a, b) and events.workers_may_start_after(b)
    )


def _closes_another(attribute: HandleAttribute, opened: Site, close: Site) -> bool:
    subject = nodes.root_of(close.node.func) if isinstance(close.node, ast.Call) else None
    return is_separate_instance(attribute.model, opened, subject, attribute.cls)


def _time_of(close: Site, opened: Site) -> nodes.Point:
    """Where the code begins that follows a close: at the top of a loop that repeats only that."""
    file = close.file
    around = file.flow.path(close.node, file.function_around(close.node) or file.tree)
    loops = [
        outer
        for _, outer in around
        if isinstance(outer, ast.For | ast.While) and not file.flow.contains(outer, opened.node)
    ]
    return nodes.start(loops[-1]) if loops else nodes.end(close.statement)


def _is_read_after(close: Site, reads: list[Site], events: FileEvents) -> bool:
    """Whether a worker closes it, and then reads it. Its close may find nothing open yet."""
    calls = events.model.calls
    for read in reads if calls.runs_in(close.inside).worker else ():
        meetings = calls.meetings(close, read)
        if not meetings.complete or any(
            calls.runs_in(first.inside).worker
            and nodes.start(second.site.node) >= nodes.end(first.site.statement)
            and first.site.file.flow.may_follow(second.site.node, first.site.node)
            for first, second in meetings
        ):
            return True
    return False
