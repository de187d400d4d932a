"""Whether a store that is no part of making an object can have run by the time that it is sent."""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.afterwards import lets_go
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.heap import Stored
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope
from safeify.analysis.model import Place
from safeify.analysis.routes.ledger import Way
from safeify.analysis.routes.workers import Workers

_MOST_CALLS_UP = 4
_MOST_FUNCTIONS = 40


def has_occasion(ev: Evaluator, workers: Workers, stored: Stored, way: Way) -> bool:
    """Whether the code on a route leads to a store. Another script's calls do not count.

    With no call in sight, a framework or the project's users may run it at any time.
    """
    lines: dict[str, set[int]] = {}
    for step in way.route(None):
        lines.setdefault(step.path, set()).add(step.line)
    start = way.start()
    pending, seen = [(stored.scope, 0)], {stored.scope}
    is_called = False
    for scope, depth in pending:
        on_route = lines.get(scope.module.path, ())
        if any(scope.holds_line(line) for line in on_route):
            return True
        if len(seen) > _MOST_FUNCTIONS:
            return False
        calls = ev.callers.of(_called_as(scope))
        callers = [call.scope for call in calls if workers.may_precede_a_send(call)]
        is_called = is_called or bool(calls) or scope in workers.entries
        if not calls and scope.parent and scope.parent.kind in ("function", "lambda"):
            callers = [scope.parent]
        elif not calls and scope not in workers.entries and _is_called_unseen(ev, scope, start):
            return True
        fresh = [each for each in dict.fromkeys(callers) if each not in seen]
        seen.update(fresh)
        pending += [(each, depth + 1) for each in fresh if depth < _MOST_CALLS_UP]
    return not is_called and stored.scope.kind != "module"


def _called_as(scope: Scope) -> Scope:
    return scope.parent if scope.name == "__init__" and scope.is_method and scope.parent else scope


def _is_called_unseen(ev: Evaluator, scope: Scope, send: Place) -> bool:
    """A special method, a property, a hook of a library's base, or a method of the sender."""
    cls = scope.parent
    if not (scope.is_method and cls) or scope.name == "__init__":
        return False
    if scope.name.endswith("__") or scope.decorator_words:
        return True
    is_the_sender = cls.module.path == send.path and cls.holds_line(send.line)
    return is_the_sender or bool(ev.hierarchy.library_bases(ev.hierarchy.class_of(cls)))


def follows_the_start(stored: Stored, way: Way) -> bool:
    """Whether it comes after every `start()` of the function that sends, too late to be sent."""
    scope, record, start = stored.scope, stored.record, way.start()
    if record is None or scope.module.path != start.path or not scope.holds_line(start.line):
        return False
    module = scope.module
    calls = zip(scope.calls, scope.called_words, strict=True)
    clocks = [module.calls[index][f.CALL_CLOCK] for index, word in calls if word == "start"]
    in_a_loop = any(block[f.KIND] == "loop" for block in module.enclosing_blocks(record[f.BLOCK]))
    return bool(clocks) and max(clocks) < record[f.CLOCK] and not in_a_loop


def not_kept_at_home(ev: Evaluator, cls: v.Class, values: v.Values) -> v.Values:
    """Less what is given only to instances that their maker reads and lets go nowhere."""
    given = {x: steps for x, trail in values.items() if x.traced and (steps := _passes(trail))}
    at_home = {
        (caller.module.path, caller.module.calls[caller.call][f.CALL_SPAN][0])
        for caller in (ev.callers.of(cls.scope) if given else ())
        if not (caller.handed or lets_go(caller.scope, caller.call))
    }
    return {x: trail for x, trail in values.items() if at_home.isdisjoint(given.get(x, ()))}


def _passes(trail: v.Trail | None) -> list[tuple[str, int]]:
    return [(step.path, step.line) for step in v.steps_of(trail) if step.link in v.GIVEN]


def is_undone(stored: Stored) -> bool:
    """Whether its function also takes the store back: `x.a = saved`, or `x.a = x.a.result()`."""
    scope = stored.scope
    if stored.record is None or stored.adds or scope.name == "__init__":
        return False
    functions = [scope]
    for function in functions:
        functions += function.children
    return any(
        other is not stored.record
        and other[f.ATTRIBUTE] == stored.attribute
        and (function is not scope or other[f.CLOCK] > stored.record[f.CLOCK])
        and _puts_back(other, scope)
        for function in functions
        for other in function.table("stores")
    )


def _puts_back(store: f.Record, scope: Scope) -> bool:
    value, module = store[f.VALUE], scope.module
    if value and value[0] == f.CALL:
        callee = module.calls[value[1]][f.CALLEE]
        return module.word(callee) == "result" and module.word(callee[1]) == store[f.ATTRIBUTE]
    bindings = scope.names.get(value[1], ()) if value and value[0] == f.NAME else ()
    saved = bindings[0][f.VALUE] if len(bindings) == 1 else None
    return bool(saved and saved[0] == f.ATTR and saved[2] == store[f.ATTRIBUTE])
