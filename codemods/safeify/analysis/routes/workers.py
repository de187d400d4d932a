"""What runs in a worker, and what comes back from it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.callers import Caller
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.values import Frame, Values, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope
from safeify.analysis.routes.boundaries import BoundaryCall


class Workers:
    def __init__(self, evaluator: Evaluator) -> None:
        self._ev = evaluator
        self.entries: set[Scope] = set()
        self._sends: dict[Scope, list[f.Call]] = {}
        # The variables that give a number of workers, each with its function.
        self.counts: set[tuple[Scope, str]] = set()
        self._worker_only: dict[Scope, bool] = {}

    def set_up(self, entries: Iterable[Scope], calls: Iterable[BoundaryCall]) -> None:
        """Take in the functions that workers run, and the calls that send to them."""
        self.entries = set(entries)
        self._worker_only.clear()
        for call in calls:
            scope = call.arguments.frame.scope
            self._sends.setdefault(scope, []).append(call.arguments.call)
            keys = {key for off in call.boundary.inactive for key in (off.keyword, off.position)}
            counts = (expr for key, expr, _ in call.arguments.parts if key in keys)
            self.counts.update((scope, scope.module.word(expr)) for expr in counts)

    def below(self, entries: Iterable[Frame]) -> Iterator[Frame]:
        """Some frames, and those of all the functions that they call."""
        ev = self._ev
        pending = list(entries)
        seen = set(pending)
        for frame in pending:
            yield frame
            if len(seen) > limits.CALL_GRAPH:
                ev.budget.cuts += 1
                continue
            for index in frame.scope.calls:
                callees = self.frames(ev.briefly(ev.calls.callees, index, frame))
                pending += [callee for callee in callees if callee not in seen]
                seen.update(callees)

    def is_serial_branch(self, scope: Scope, clock: int, block: int) -> bool:
        """Whether a statement is in the branch that does a function's work without its workers."""
        sends = self._sends.get(scope, ())
        return bool(sends) and all(
            _excludes(scope, block, send.clock) or _excludes(scope, send.block, clock)
            for send in sends
        )

    def frames(self, callables: Values, around: tuple[v.Value, ...] = ()) -> dict[Frame, int]:
        """The frames that start when these are called, each with its doubt."""
        ev = self._ev
        found: dict[Frame, int] = {}
        for value, origin in callables.items():
            inner: Values = {}
            if type(value) is v.Function:
                found[ev.frame(value.scope, value.outer)] = v.doubt_of(origin)
            elif type(value) is v.Method:
                function = value.function
                found[ev.frame(function.scope, function.outer, value.receiver)] = v.doubt_of(origin)
            elif type(value) is v.Partial:
                merge(inner, ev.calls.unwrap(value)[0], origin)
            elif type(value) is v.Instance:
                merge(inner, ev.attributes.of(value, "__call__"), origin)
            elif type(value) is v.Class:
                merge(inner, ev.attributes.of(ev.hierarchy.any_instance(value), "__init__"), origin)
            elif type(value) is v.Library and (maker := v.maker_of(value)) and v.maker_of(maker):
                merge(inner, ev.holders.kept(maker), origin)  # as for `delayed(function)(x)`
            if inner and value not in around:
                found = self.frames(inner, (*around, value)) | found
        return found

    def returned(self, frame: Frame) -> Values:
        ev, scope = self._ev, frame.scope
        if scope.name == "__init__" and frame.receiver:
            return {frame.receiver: None}
        if not scope.yields:
            returned = ev.calls.returned(frame)
            return ev.containers.each(returned) if scope.name == "__iter__" else returned
        if scope.name == "__iter__":
            return ev.calls.yielded(frame)
        return v.NOTHING

    def caught(self, error: v.Caught) -> Values:
        raised = self._ev.budget.within(limits.RECEIVER, self.raised, error.frame, error.block)
        return {
            value: origin
            for value, origin in raised.items()
            if type(value) is v.Instance and error.kind in self._error_names(value.cls)
        }

    def raised(self, entry: Frame, block: int = 0) -> Values:
        """The project's exceptions that can escape from a frame, or from one block of it."""
        ev = self._ev
        found: Values = {}
        if not self._has_errors:
            return found
        pending: list[tuple[Frame, frozenset[str], int]] = [(entry, frozenset(), v.CERTAIN)]
        seen = {entry.scope}
        for frame, caught, doubt in pending:
            scope = frame.scope
            edge = block if frame is entry else 0
            for record in scope.raises:
                if (within := _caught_around(scope, record.block, edge)) is not None:
                    merge(found, v.doubted(self._escaping(record, frame, caught | within), doubt))
            if len(seen) > limits.CALL_GRAPH or ev.budget.left < 0:
                ev.budget.cuts += 1
                continue
            for index in scope.calls:
                within = _caught_around(scope, scope.module.calls[index].block, edge)
                if within is None or not within.isdisjoint(("Exception", "BaseException")):
                    continue
                callees = ev.budget.within(limits.CONSTANT, ev.calls.callees, index, frame)
                for callee, guess in self.frames(callees).items():
                    if callee.scope not in seen and guess <= v.LIKELY:
                        seen.add(callee.scope)
                        pending.append((callee, caught | within, max(doubt, guess)))
        return found

    @cached_property
    def _has_errors(self) -> bool:
        """Whether the project may define an exception."""
        endings = ("Error", "Exception", "Warning", "Exit", "Interrupt", "Iteration")
        return any(word.endswith(endings) for word in self._ev.program.index("base"))

    def _escaping(self, record: f.Exit, frame: Frame, caught: frozenset[str]) -> Values:
        ev, scope = self._ev, frame.scope
        errors: Values = {}
        for value, origin in ev.evaluate(record.value, frame).items():
            error = ev.hierarchy.any_instance(value) if type(value) is v.Class else value
            if type(error) is v.Instance and caught.isdisjoint(self._error_names(error.cls)):
                errors[error] = origin
        return v.step(errors, scope.module.path, record.line, f"raised by `{scope.name}`")

    def _error_names(self, cls: v.Class) -> set[str]:
        order = self._ev.hierarchy.mro(cls)
        names = {
            base.rpartition(".")[2] if isinstance(base, str) else base.scope.name for base in order
        }
        return names | {"Exception", "BaseException"}

    def is_worker_only(self, scope: Scope) -> bool:
        """Whether, going by the project's calls, a function runs only once it is in a worker."""
        if scope not in self._worker_only:
            self._worker_only[scope] = True  # Recursion alone does not bring it into the parent.
            self._worker_only[scope] = self._only_workers_call(scope)
        return self._worker_only[scope]

    def is_entered_implicitly(self, function: Scope) -> bool:
        """Whether a special method such as `__getitem__` leads to a worker-only function."""
        found = [function]
        for scope in found:
            if scope.name.startswith("__") and scope.name.endswith("__"):
                return True
            callers = dict.fromkeys(caller.scope for caller in self.callers(scope))
            found += [each for each in callers if each not in found and self.is_worker_only(each)]
        return False

    def callers(self, scope: Scope) -> list[Caller]:
        """The calls of a function, searched for on a budget of their own."""
        return self._ev.budget.apart(limits.RECEIVER, self._ev.callers.of, scope)[0]

    def _only_workers_call(self, scope: Scope) -> bool:
        if scope.kind in ("module", "class") or scope.name in ("__init__", "__post_init__"):
            return False
        is_entry = scope in self.entries
        if not is_entry and not any(
            entry.module is scope.module or entry.is_method for entry in self.entries
        ):
            return False
        callers = [
            caller.scope
            for caller in self.callers(scope)
            if caller.doubt <= v.LIKELY
            and not (caller.handed and is_entry)
            and caller.scope is not scope
            and (scope.module.is_test or not caller.module.is_test)
            and not self._is_called_serially(caller)
        ]
        return (is_entry or bool(callers)) and all(map(self.is_worker_only, callers))

    def may_precede_a_send(self, caller: Caller) -> bool:
        """Not a call that hands its function to workers, nor one made instead of using them."""
        is_handed_over = caller.handed and caller.scope in self._sends
        return not (is_handed_over or self._is_called_serially(caller))

    def _is_called_serially(self, caller: Caller) -> bool:
        call = caller.module.calls[caller.call]
        return self.is_serial_branch(caller.scope, call.clock, call.block)


def _excludes(scope: Scope, block: int, clock: int) -> bool:
    """Whether a call that runs a block cannot go on to a later statement."""
    around = list(scope.module.enclosing_blocks(block))
    in_a_loop = any(outer.kind == "loop" for outer in around)
    return not in_a_loop and any(outer.end < clock < outer.resume for outer in around)


def _caught_around(scope: Scope, block: int, edge: int) -> set[str] | None:
    """What is caught between a block and the `edge` block; None if that is not around it."""
    caught: set[str] = set()
    for outer in scope.module.enclosing_blocks(block):
        if outer is scope.module.blocks[edge]:
            return caught
        caught.update(outer.catches)
    return None if edge else caught
