"""Whether a store is never made before its object is sent, or is always taken back by then."""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.branches import is_skipped
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.heap import Stored
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope
from safeify.analysis.routes.escapes import is_of_an_application
from safeify.analysis.routes.timing import Timing
from safeify.analysis.routes.workers import Workers


def is_never_made(ev: Evaluator, workers: Workers, instance: v.Instance, stored: Stored) -> bool:
    """Whether the arguments that an instance is made with keep its constructor from a store."""
    method = stored.scope
    if not stored.record or stored.frame.receiver is not instance:
        return False

    def skips(clock: int, frame: v.Frame) -> bool:
        if not is_skipped(ev, clock, frame, counts=workers.counts):
            return False
        # Users can make an instance with other constants than the project does.
        if instance.arguments or not is_skipped(ev, clock, frame):
            return True
        return is_of_an_application(ev, instance.cls.scope)

    if method.name == "__init__":
        return skips(stored.record.clock, stored.frame)
    calls = [
        (init.module.calls[index], ev.frame(init, ev.hierarchy.body(owner), instance))
        for owner in ev.hierarchy.own_classes(instance.cls)
        for init in owner.scope.children_named("__init__")
        for index, word in zip(init.calls, init.called_words, strict=True)
        if word == method.name
    ]
    if not calls or not all(skips(call.clock, frame) for call, frame in calls):
        return False
    inits = {frame.scope for _, frame in calls}
    others = [caller.scope for caller in workers.callers(method) if caller.scope not in inits]
    return all(map(workers.is_worker_only, others)) and not any(
        map(workers.is_entered_implicitly, others)
    )


class Resets:
    """Tells whether all code that opens a handle on an object also sets it to None again."""

    def __init__(self, ev: Evaluator, workers: Workers, timing: Timing, stored: Stored) -> None:
        self._workers = workers
        self._timing = timing
        self._stored = stored
        self._was_reset = False
        owner = stored.frame.receiver
        classes = ev.hierarchy.own_classes(owner.cls) if type(owner) is v.Instance else []
        self._resetters = {
            method.name
            for cls in classes
            for method in cls.scope.children
            if not method.name.startswith("__")
            and (stores := method.own_stores_by_attribute.get(stored.attribute))
            and all(map(_is_reset, stores))
        }

    def cover_it(self) -> bool:
        record, method = self._stored.record, self._stored.scope
        if record is None or record.adds or not self._resetters:
            return False
        is_covered = self._covers(method, record.clock, record.block, (), is_always=True)
        return is_covered and self._was_reset

    def _covers(
        self, scope: Scope, clock: int, block: int, inner: tuple[Scope, ...], is_always: bool
    ) -> bool:
        """Whether a reset follows a statement, in its function or in each caller of that."""
        if scope in inner:
            return True
        if scope.yields or scope.kind != "function" or self._timing.may_send(scope):
            return False
        if self._resets_after(scope, clock, block):
            self._was_reset = True
            return True
        is_always = is_always and not scope.module.is_in_a_branch(block)
        if is_always and self._workers.is_worker_only(scope):
            return True  # Each use there opens it anew, so it never reads an inherited one.
        callers = self._workers.callers(scope)
        return bool(callers) and all(
            not caller.handed
            and self._covers(caller.scope, call.clock, call.block, (*inner, scope), is_always)
            for caller in callers
            for call in [caller.module.calls[caller.call]]
        )

    def _resets_after(self, scope: Scope, clock: int, block: int) -> bool:
        module = scope.module
        resets = [
            (module.calls[index].clock, module.calls[index].block)
            for index, word in zip(scope.calls, scope.called_words, strict=True)
            if word in self._resetters
        ]
        stores = scope.own_stores_by_attribute.get(self._stored.attribute, ())
        resets += [(store.clock, store.block) for store in stores if _is_reset(store)]
        around = [module.blocks[0], *module.enclosing_blocks(block)]
        # `if fresh: open()` pairs with a later `if fresh: close()`.
        is_paired = module.is_in_a_branch(block)
        return any(
            later > clock
            and (module.blocks[where] in around or (is_paired and module.is_in_a_branch(where)))
            and not any(
                clock < each.clock < later and not _is_inside_try(scope, each)
                for each in scope.returns
            )
            for later, where in resets
        )


def _is_reset(store: f.Store) -> bool:
    return not store.adds and store.value == [f.CONST, None]


def _is_inside_try(scope: Scope, leaving: f.Exit) -> bool:
    """Whether it is in a `try`, whose `finally` still runs."""
    return any(block.kind == "try" for block in scope.module.enclosing_blocks(leaving.block))
