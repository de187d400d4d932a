"""Makes a new handle go on from where the old one stood, or says why it cannot."""

from __future__ import annotations

import ast

from safeify.analysis.found import Found
from safeify.rules.diagnosis import Refused
from safeify.rules.handles import sharing
from safeify.rules.handles.attributes import HandleAttribute
from safeify.rules.handles.eager.group import Group
from safeify.rules.handles.eager.position import Move, Reading
from safeify.rules.handles.exposure import runs_in_parent
from safeify.rules.handles.safety.files import FileEvents
from safeify.rules.handles.wrappers import position_of
from safeify.semantic import nodes
from safeify.semantic.arguments import argument
from safeify.semantic.files import Site
from safeify.semantic.model import Model

_SEEK = "seek before each read, or open it in the method that reads it"


def resume(groups: list[Group], reading: Reading, events: FileEvents) -> None:
    """Has the position saved, or else the first reads made again."""
    group, root = groups[0], groups[0].root
    steps = reading.steps
    if not steps:
        early = _reads_before_workers(reading, root, events)
        steps = list(early)
        if not steps and not early.complete:
            group.doubts.append(
                f"too much code reads it ({reading.onward[0].use.site.where}) or starts workers "
                "to tell if the parent reads first"
            )
    if not reading.onward or not (steps or reading.opening or reading.is_moved):
        return
    first = (steps or reading.onward)[0].use.site
    lost = Refused(
        f"it is read from where it last stood ({first.where}), and a new handle would start again",
        _SEEK,
    )
    position = position_of(root)
    openings = [each for one in groups for member in one.members for each in member.openings]
    buffers = (argument(each.call, "buffering", 2) for each in openings if each.call)
    is_unbuffered = (position and position.unbuffered) or 0 in (
        getattr(b, "value", 1) for b in buffers
    )
    if root.nested or (steps and (is_unbuffered or sharing.is_sent_per_task(root))):
        raise lost
    meanwhile = (
        _reads_while_workers_start(root.model, reading) if root.passage.inherited else Found()
    )
    if not meanwhile.complete:
        group.doubts.append(
            f"too much code reads it ({first.where}) to tell if the parent does as workers start"
        )
    for site in meanwhile:
        raise Refused(
            f"the parent reads on ({site.where}) while its workers start, which moves the "
            "position that a forked one would go on from",
            _SEEK,
        )
    is_text = any(opening.is_text for opening in openings)
    iterates = any(move.iterates for move in (*reading.opening, *reading.onward))
    is_alone = len(groups) == len(group.members) == 1 and not (
        group.is_assignable or root.cls.own_slots
    )
    if is_alone and position and position.tell and not (is_text and iterates):
        group.keeps_position = True
        return
    in_parent = any(runs_in_parent(root.model, move.use.when.inside) for move in steps)
    if len(groups) > 1 or len(group.recipes) != 1 or reading.is_moved or in_parent:
        raise lost
    recipe = group.recipes[0]
    for move in reading.opening:
        site, flow = move.use.site, recipe.file.flow
        call = nodes.method_call(site.file, site.node) or nodes.receiving_call(site.file, site.node)
        is_simple = isinstance(site.statement, ast.Expr | ast.Assign | ast.AnnAssign | ast.Assert)
        is_direct = recipe.method.attribute(site.node) and site.statement in flow.block(
            recipe.anchors[0]
        )
        if not (call and is_simple and is_direct) or flow.repeats(site.node, site.statement):
            raise lost
        if move.effect == "drains":
            raise lost
        recipe.replay.append(call)


def _reads_before_workers(
    reading: Reading, root: HandleAttribute, events: FileEvents
) -> Found[Move]:
    """The reads that the parent is seen to make, and then to start workers.

    Even one that is written to read to the end may be left half-way, as a generator can be.
    """
    calls, found, complete = events.model.calls, [], True
    for move in reading.onward:
        reader = move.use.when.inside
        if reader.name == "__getattr__":  # Its callers are written as calls of others.
            found += [] if sharing.is_sent_per_task(root) else [move]
        elif not calls.runs_in(reader).only_worker:
            callers = calls.above(move.use.when)
            in_parent = (
                each.site for each in callers if not calls.runs_in(each.inside).only_worker
            )
            searches = list(map(events.starts_seen_after, in_parent))
            complete &= callers.complete and all(starts.complete for starts in searches)
            found += [move] if any(starts.items for starts in searches) else []
    return Found(tuple(found), complete)


def _reads_while_workers_start(model: Model, reading: Reading) -> Found[Site]:
    """The first read in code that has started forked workers, and not yet waited for them."""
    workers = model.project.crossings.workers
    places = dict.fromkeys(
        w.boundary for w in workers if w.passage.inherited and any(w.boundary.end)
    )
    searches = [model.calls.above(move.use.when) for move in reading.onward]
    for callers in searches:
        for caller in callers:
            launches = (model.site(place) for place in places if place.path == caller.path)
            for launch in (each for each in launches if each.inside == caller.inside):
                code = launch.file.function_around(launch.node) or launch.file.tree
                after, before = nodes.end(launch.node), nodes.start(caller.site.node)
                calls = sorted(
                    (c for c in nodes.calls_in(code) if after <= nodes.end(c) <= before),
                    key=nodes.end,
                )
                if [w for w in map(nodes.last_name, calls) if w in ("start", "join")][-1:] == [
                    "start"
                ]:
                    return Found((caller.site,))
    return Found(complete=all(callers.complete for callers in searches))
