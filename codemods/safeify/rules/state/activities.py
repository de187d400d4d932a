"""Pools, threads, generators and the like: things under way, which only the original can have."""

from __future__ import annotations

import ast

from safeify.rewrite.edits import ref
from safeify.rules.diagnosis import Refused
from safeify.rules.state import plans
from safeify.rules.state.hazards import Hazard, Value
from safeify.rules.state.plans import Plan
from safeify.rules.state.readers import Readers, unguarded, where
from safeify.rules.state.rebuilding import Rebuilder
from safeify.rules.state.wording import advice_for
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess

_LEFT_OUT = "Leave it out in `__getstate__`: only the original uses it."
_RUNS_CODE = ("pool", "thread", "process")


def plan_activity(hazard: Hazard, readers: Readers, rebuilder: Rebuilder) -> Plan | None:
    """Drop it if no copy uses it, or make a new one where that is as good as the old."""
    entry, advice = hazard.entry, advice_for(hazard.entry)
    if entry.kind == "process" and _is_the_process_that_gets_it(hazard):
        return None
    plans.check_holds_nothing_else(hazard, advice)
    if not _holds_like_things(hazard):
        plans.check_is_alone(hazard, advice)
    reads = _needing_a_value(hazard)
    used = readers.in_workers(reads)
    renew = "never" if hazard.nested else entry.renew
    if used:
        if renew == "never" or (renew == "if-private" and not _is_private(hazard, readers)):
            raise Refused(f"workers use it, in {where(used[0])}", advice)
        return plans.remade(hazard, rebuilder, advice)
    doubt = _read_by_unseen_receiver(hazard, readers, reads) or readers.unseen_read(reads)
    if renew == "always" and (doubt or not readers.entries):
        return plans.remade(hazard, rebuilder, advice)
    return plans.dropped(hazard, _LEFT_OUT).doubting(doubt)


def plan_iterator(hazard: Hazard, readers: Readers, rebuilder: Rebuilder) -> Plan:
    """As for any activity, but only from Python 3.14: until then it pickles, position and all."""
    advice = advice_for(hazard.entry)
    plans.check_holds_nothing_else(hazard, advice)
    plans.check_is_alone(hazard, advice)
    used, new = readers.in_workers(hazard.reads), None
    if used and not _is_private(hazard, readers):
        raise Refused(f"a new one would start over, in {where(used[0])}", advice)
    if used:
        new, summary, doubt = plans.maker_code(hazard, rebuilder, advice), plans.REMADE, None
    else:
        doubt = _read_by_unseen_receiver(hazard, readers, hazard.reads)
        summary, doubt = _LEFT_OUT, doubt or readers.unseen_read(hazard.reads)
    test = f"{ref('sys.version_info')} >= (3, 14)"
    if hazard.always_set and not hazard.may_be_none:
        plan = plans.converted_if(hazard, test, "None", f"{hazard.code} is None", new, summary)
    else:
        test += f" and {hazard.code_or_none} is not None"
        arrived = f"isinstance({hazard.code_or_none}, bool)"
        plan = plans.converted_if(hazard, test, "True" if new else "None", arrived, new, summary)
    return plan.keeping_copies().doubting(doubt or hazard.unseen_store)


def _needing_a_value(hazard: Hazard) -> list[AttributeAccess]:
    """The reads that would go wrong on a copy that has None."""
    kind = hazard.entry.kind
    if kind == "thread" and hazard.is_lazy:
        return []
    if kind in _RUNS_CODE and hazard.may_be_none and not hazard.is_lazy:
        return unguarded(hazard.reads)  # The class knows how to do without.
    return hazard.reads


def _read_by_unseen_receiver(
    hazard: Hazard, readers: Readers, reads: list[AttributeAccess]
) -> str | None:
    """A doubt, if the copy goes to code that is not a worker of the project's, and may need it.

    A pool or thread that the object started is no use to a copy, wherever that goes.
    """
    is_given = any(value.node is None and value.store.field_of for value in hazard.values)
    if hazard.entry.kind in _RUNS_CODE and not is_given:
        return None
    if readers.entries and not _is_made_by_a_worker(hazard):
        return None
    later = (r for r in reads if not readers.only_on_the_original(r.site.inside))
    return next((f"the copy may need it, in {where(read)}" for read in later), None)


def _is_private(hazard: Hazard, readers: Readers) -> bool:
    """Whether only workers use it. Then a forked one gets it as it was made, like a new one."""
    calls = hazard.model.calls
    return hazard.passage.inherited and all(
        calls.runs_in(function).only_worker and readers.in_worker(function)
        for function in (read.site.inside for read in hazard.reads)
    )


def _is_made_by_a_worker(hazard: Hazard) -> bool:
    """Whether the copy is a result, so that it is the parent which reads it."""
    calls = hazard.model.calls
    return any(calls.runs_in(holding.stored_in).worker for holding in hazard.holdings)


def _is_the_process_that_gets_it(hazard: Hazard) -> bool:
    """Whether the object keeps just the one process that it is sent to, which is yet to start."""
    crossings = hazard.model.project.crossings
    carriers = {carrier.definition for carrier in hazard.carriers}
    processes = {
        holding.attribute
        for sent in crossings.classes
        if sent.definition in carriers
        for holding in sent.holdings
        if holding.resource.entry.kind == "process"
    }
    entries = (entry for entry in crossings.workers if entry.receiver in carriers)
    sends = {(entry.boundary.path, entry.boundary.line) for entry in entries}
    sends |= {(step.path, step.line) for step in hazard.passage.route[-1:]}
    own = {
        (site.path, line)
        for site in hazard.makers
        for line in range(site.line, nodes.end(site.node)[0] + 1)
    }
    return not hazard.nested and len(processes) < 2 and sends <= own


def _holds_like_things(hazard: Hazard) -> bool:
    """Whether a container is one of like things, and not a record with one such field."""
    if any(value.node is None for value in hazard.values) or not hazard.values:
        return False  # Others make it, and may put anything in it.
    for value in hazard.values:
        match value.node:
            case ast.List(items) | ast.Tuple(items) | ast.Dict(_, items):
                if not all(item in hazard.made_in(value) for item in items):
                    return False
    if any(_is_other_item(hazard, value) for value in hazard.added):
        return False
    users = (read.site.parent for read in hazard.reads)
    return not any(isinstance(u, ast.Subscript) and nodes.string(u.slice) for u in users)


def _is_other_item(hazard: Hazard, item: Value) -> bool:
    """Whether something that is put in the container is seen to be no such resource."""
    file = item.store.file
    sources = file.alternatives(item.node) if item.node else []
    found = (file.resolve(n) for n in sources if not hazard.made_in(Value(item.store, n)))
    return any(each.constants - {None} or (each.instances and not each.library) for each in found)
