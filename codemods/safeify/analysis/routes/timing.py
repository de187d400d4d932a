"""Whether some code can have run by the time that a value is sent."""

from __future__ import annotations

from functools import cached_property

from safeify import limits
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.heap import Stored
from safeify.analysis.evaluation.values import Library, Value, steps_of
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope
from safeify.analysis.model import Place
from safeify.analysis.routes.modes import CandidateRoute
from safeify.analysis.routes.workers import Workers


class Timing:
    def __init__(self, evaluator: Evaluator, workers: Workers, route: CandidateRoute) -> None:
        self._ev = evaluator
        self._workers = workers
        self._routes = [route, *(other for each in route.chain() for other in each.others or ())]

    @cached_property
    def _starts(self) -> set[Place]:
        return {route.start() for route in self._routes}

    @cached_property
    def _lines(self) -> dict[str, set[int]]:
        lines: dict[str, set[int]] = {}
        for route in {id(each): each for first in self._routes for each in first.chain()}.values():
            last = () if isinstance(route.onward, CandidateRoute) else route.onward
            for path, line in [(s.path, s.line) for s in steps_of(route.origin)] + [
                (s.path, s.line) for s in last
            ]:
                lines.setdefault(path, set()).add(line)
        return lines

    def is_sent_between(self, place: Place, line: int) -> bool:
        """Whether the object is handed on between a place and a later line."""
        return any(place.end[0] < each < line for each in self._lines.get(place.path, ()))

    def is_on_the_route(self, scope: Scope) -> bool:
        return any(map(scope.holds_line, self._lines.get(scope.module.path, ())))

    @cached_property
    def _above_the_send(self) -> set[Scope]:
        """What calls the function that sends. The route of its `self` does not go up there."""
        ev = self._ev
        starts = sorted(start for start in self._starts if start.path in ev.program.facts)
        found = dict.fromkeys(ev.program.module(s.path).function_at(s.line) for s in starts)
        pending = list(found)
        for scope in pending:
            if len(found) > limits.CALL_GRAPH or ev.budget.left < 0:
                ev.budget.cuts += 1
                break
            callers = dict.fromkeys(c.scope for c in ev.callers.of(_called_as(scope)))
            pending += [each for each in callers if each not in found]
            found |= callers
        return set(found)

    def may_send(self, function: Scope) -> bool:
        """Whether a send can happen while a function runs, or in one that it wraps."""
        makers = set()
        outer = function.parent
        while outer is not None and outer.kind == "function":
            makers.add(outer.name)
            outer = outer.parent
        above = self._above_the_send
        return function in above or any(makers & scope.decorator_words for scope in above)

    def _made_in(self, scope: Scope) -> list[bool]:
        """For each send, whether a scope makes it."""
        return [s.path == scope.module.path and scope.holds_line(s.line) for s in self._starts]

    def misses_the_send(self, stored: Stored) -> bool:
        """Whether the function that sends makes a store instead, or after its last `start()`."""
        scope, record, module = stored.scope, stored.record, stored.scope.module
        if record is None or not all(self._made_in(scope)):
            return False
        if self._workers.is_serial_branch(scope, record.clock, record.block):
            return True
        sent_at = max(start.line for start in self._starts)
        calls = [
            module.calls[i]
            for i, w in zip(scope.calls, scope.called_words, strict=True)
            if w == "start"
        ]
        starts = [call.clock for call in calls if call.span[0] >= sent_at]
        blocks = module.enclosing_blocks(record.block)
        is_last = bool(starts) and max(starts) < record.clock
        return (
            is_last
            and self._routes[0].mode.at_start
            and not any(block.kind == "loop" for block in blocks)
        )

    def is_cleared(self, stores: list[Stored]) -> bool:
        """Whether the method that sends its own object always sets an attribute to None first."""
        route = self._routes[0]
        if route.depth != 1 or route.length or len(self._starts) > 1:
            return False
        line = route.start().line
        earlier = [s for s in stores if all(self._made_in(s.scope)) and s.place.line < line]
        last = max(earlier, key=lambda stored: stored.place, default=None)
        record = last and last.record
        if not (last and record and last.scope.is_own(record)) or record.block or record.adds:
            return False
        module, own = last.scope.module, record.owner[:2]
        calls = (module.calls[index] for index in last.scope.calls)
        for call in (each for each in calls if record.clock < each.clock and each.span[0] <= line):
            blocks = module.enclosing_blocks(call.block)
            receiver = call.callee[1] if call.callee and call.callee[0] == f.ATTR else None
            given = (receiver, *call.arguments, *(value for _, value in call.keywords))
            may_set_it = call.span[0] < line and any(each and each[:2] == own for each in given)
            if may_set_it or any(block.kind == "loop" for block in blocks):
                return False
        return bool(record.value == [f.CONST, None])

    def is_the_worker(self, value: Value, stored: Stored) -> bool:
        """`self.worker = self.start_worker()` is stored once its one start has sent `self`."""
        maker = value.arguments.frame.scope if type(value) is Library and value.arguments else None
        if maker is None or maker is stored.scope or stored.adds or not all(self._made_in(maker)):
            return False
        assert type(value) is Library
        entry = self._ev.libraries.resource(value)
        is_started = entry and entry.kind in ("process", "thread") and "start" in maker.called_words
        return bool(is_started) and len(self._ev.callers.of(maker)) == 1

    def may_run(self, function: Scope) -> bool:
        """Whether the code on the route leads to a function. Another script's calls do not count.

        With no call in sight, a framework or the project's users may run it at any time.
        """
        workers = self._workers
        pending, seen = [function], {function}
        is_called = False
        for scope in pending:
            if self.is_on_the_route(scope):
                return True
            if len(seen) > limits.CALL_GRAPH or self._ev.budget.left < 0:
                self._ev.budget.cuts += 1
                return False
            calls = self._ev.callers.of(_called_as(scope))
            callers = [call.scope for call in calls if workers.may_precede_a_send(call)]
            if not self._routes[0].mode.in_test:
                callers = [each for each in callers if not each.module.is_test]
            is_called = is_called or bool(calls) or scope in workers.entries
            if not calls and scope.parent and scope.parent.kind in ("function", "lambda"):
                callers = [scope.parent]
            elif (
                not calls
                and scope not in workers.entries
                and self._is_called_unseen(scope, function)
            ):
                return True
            fresh = [each for each in dict.fromkeys(callers) if each not in seen]
            seen.update(fresh)
            pending += fresh
        is_uncalled = not is_called and function.kind != "module"
        if is_uncalled or not seen.isdisjoint(self._above_the_send):
            return True
        chain = self._routes[0].chain()
        self._ev.budget.cuts += any(len(each.others or ()) > limits.OTHER_ROUTES for each in chain)
        return False

    def _is_called_unseen(self, scope: Scope, storing: Scope) -> bool:
        """A special method, a property, a hook of a library's base, or a method of the sender."""
        cls, hierarchy = scope.parent, self._ev.hierarchy
        if not (scope.is_method and cls) or scope.name == "__init__":
            return False
        is_kin = storing.parent and hierarchy.inherits(hierarchy.class_of(cls), storing.parent)
        if not (is_kin or self.is_on_the_route(cls)):
            return False
        if scope.name.endswith("__") or scope.decorator_words:
            return True
        return any(self._made_in(cls)) or bool(hierarchy.library_bases(hierarchy.class_of(cls)))


def _called_as(scope: Scope) -> Scope:
    return scope.parent if scope.name == "__init__" and scope.is_method and scope.parent else scope
