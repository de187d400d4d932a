"""Keeps apart the runs of a function with a boundary, since each makes its own choices."""

from __future__ import annotations

from collections.abc import Callable, Sized

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.branches import is_skipped, tested_parameters, tests_self
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.values import Arguments, Frame, Value
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Module, Scope
from safeify.analysis.routes.receivers import may_be_called_on


class Contexts:
    def __init__(
        self, evaluator: Evaluator, matches: Callable[[Module, int, Frame], Sized]
    ) -> None:
        """`matches` gives the boundaries that a call may be in a frame."""
        self._ev = evaluator
        self._matches = matches

    def of(self, scope: Scope, index: int) -> list[tuple[Frame, int]]:
        """The frames in which to look at one of a function's calls, each with its doubt."""
        found = self._by_caller(scope, index)
        return [each for context in found for each in self._by_switch(index, *context)]

    def _by_caller(self, scope: Scope, index: int) -> list[tuple[Frame, int]]:
        """A frame for each class of `self` and each caller, so that their choices stay apart."""
        ev = self._ev
        general = ev.any_frame(scope)
        frames = [general]
        if scope.binds == "instance" and scope.parameters:
            instances = self._selves(general)
            frames = [
                ev.frame(scope, general.outer, each)
                for each in instances
                if len(instances) == 1
                or (type(each) is v.Instance and may_be_called_on(ev, scope, each.cls))
            ]
            if len(frames) <= limits.CONTEXTS:
                frames = [each for frame in frames for each in self._by_maker(index, frame)]
        contexts = []
        for frame in frames:
            takes_any = len(scope.parameters) > (frame.receiver is not None)
            is_split = takes_any and not frame.arguments and scope.binds != "class"
            sites, is_open = ev.callers.arguments_of(frame) if is_split else ([], True)
            calls = [(ev.frame(scope, frame.outer, frame.receiver, a), d) for a, d in sites]
            if not is_open and len(calls) <= limits.CONTEXTS:
                contexts += calls
            elif not is_open and tested_parameters(scope) and self._some_miss(index, calls):
                contexts += [each for each in calls if self._gets_to(index, each[0])]
                contexts.append((ev.calls.from_outside(frame), v.CERTAIN))
            else:
                contexts.append((frame, v.CERTAIN))
        return contexts

    def _by_maker(self, index: int, frame: Frame) -> list[Frame]:
        """A method's frame, or one for each object made, if some are made to run no workers."""
        ev, scope, instance = self._ev, frame.scope, frame.receiver
        if type(instance) is not v.Instance or scope.name == "__init__":
            return [frame]
        is_chosen = len(ev.calls.callees(index, frame)) > 1
        if ev.settings.assume_spawn or not (is_chosen or is_behind_an_option(scope)):
            return [frame]
        ask = ev.callers.constructor_arguments
        (sites, _), is_whole = ev.budget.apart(limits.CALLERS, ask, instance)
        made = [
            (ev.frame(scope, frame.outer, ev.make(v.Instance, instance.cls, given)), doubt)
            for given, doubt in sites
        ]
        if not (is_whole and self._some_miss(index, made)):
            return [frame]
        # What the class makes itself is sent by any object that is made with workers.
        unknown = ev.calls.from_outside(ev.any_frame(scope)).arguments
        other = ev.frame(scope, frame.outer, ev.make(v.Instance, instance.cls, unknown))
        reaching = [each for each, _ in made if self._gets_to(index, each)]
        return [*reaching, ev.calls.from_outside(other)]

    def _some_miss(self, index: int, contexts: list[tuple[Frame, int]]) -> bool:
        """Whether there are few enough to keep apart, and not all of them get to a boundary."""
        is_few = len(contexts) <= limits.CONTEXTS_OF_A_SWITCH
        return is_few and not all(self._gets_to(index, frame) for frame, _ in contexts)

    def _gets_to(self, index: int, frame: Frame) -> bool:
        """False if a frame surely does not make a call, or calls no boundary there."""
        module = frame.scope.module

        def is_open() -> bool:
            is_run = self._may_run(frame, module.calls[index].clock)
            return is_run and bool(self._matches(module, index, frame))

        return self._ev.budget.apart(limits.RECEIVER, is_open) != (False, True)

    def _may_run(self, frame: Frame, clock: int, level: int = 1) -> bool:
        """Whether neither a function's tests, nor those of its object's calls of it, are shut."""
        ev, instance = self._ev, frame.receiver
        is_one = type(instance) is v.Instance and instance.arguments is not None
        if is_skipped(ev, clock, frame, on_self=is_one):
            return False
        if not is_one or frame.arguments or level >= limits.CALL_DEPTH:
            return True
        sites, is_open = ev.callers.arguments_of(frame)
        return is_open or any(
            given.frame.receiver is not instance
            or self._may_run(given.frame, given.call.clock, level + 1)
            for given, _ in sites
        )

    def _by_switch(self, index: int, frame: Frame, doubt: int) -> list[tuple[Frame, int]]:
        """A context as it is, or split by callers further up, if some keep it from the boundary."""
        ev, scope = self._ev, frame.scope
        switches = tested_parameters(scope) if frame.arguments else set()
        if not switches:
            return [(frame, doubt)]
        split, is_whole = ev.budget.apart(limits.CALLERS, self._split, frame, switches)
        if not (is_whole and len(split) > 1 and self._some_miss(index, split)):
            return [(frame, doubt)]
        return [(each, max(doubt, guess)) for each, guess in split if self._gets_to(index, each)]

    def _split(self, frame: Frame, switches: set[str], level: int = 1) -> list[tuple[Frame, int]]:
        """A frame for each call of its caller, if that hands on its parameters as `switches`."""
        ev, given = self._ev, frame.arguments
        if given is None or level >= limits.CALL_DEPTH:
            return [(frame, v.CERTAIN)]
        caller = given.frame
        handed_on = _handed_on(frame, given, switches)
        if caller.arguments or not handed_on or caller.scope is frame.scope:
            return [(frame, v.CERTAIN)]
        sites, is_open = ev.callers.arguments_of(caller)
        if is_open or len(sites) > limits.CONTEXTS_OF_A_SWITCH:
            return [(frame, v.CERTAIN)]
        calls = [(ev.frame(caller.scope, caller.outer, caller.receiver, a), d) for a, d in sites]
        if ev.parameters.is_public(caller.scope):
            calls.append((ev.calls.from_outside(caller), v.CERTAIN))  # Its users may choose too.
        found = []
        for called, doubt in calls:
            for above, guess in self._split(called, handed_on, level + 1):
                parts = [(k, expr, above if at is caller else at) for k, expr, at in given.parts]
                arguments = Arguments(given.call, above, parts)
                found.append(
                    (
                        ev.frame(frame.scope, frame.outer, frame.receiver, arguments),
                        max(doubt, guess),
                    )
                )
        return found

    def _selves(self, method: Frame) -> list[Value]:
        """What `self` can be. Each gets a search of its own, so a large family is no crowd."""
        ev, scope = self._ev, method.scope
        selves = list(ev.parameters.value(0, method))
        below = ev.hierarchy.subclasses(scope.parent) if scope.parent else []
        if limits.SUBCLASSES < len(below) <= limits.SUBCLASSES_AT_A_BOUNDARY:
            running = (cls for cls in below if ev.callers.can_run_on(scope, cls))
            selves += map(ev.hierarchy.any_instance, running)
        return selves


def is_behind_an_option(method: Scope) -> bool:
    """Whether it, or a method of its class that calls it, tests an attribute of `self`."""
    if method.binds != "instance" or method.parent is None:
        return False
    calling = (each for each in method.parent.children if method.name in each.called_words)
    return any(map(tests_self, (method, *calling)))


def _handed_on(frame: Frame, given: Arguments, parameters: set[str]) -> set[str]:
    """The caller's own parameters that it passes as some of a frame's."""
    caller, names = given.frame.scope, [each.name for each in frame.scope.parameters]
    names = names[frame.receiver is not None or frame.scope.binds != "nothing" :]
    keys = {*parameters, *(place for place, name in enumerate(names) if name in parameters)}
    passed = (expr for key, expr, _ in given.parts if key in keys or type(key) is v.Unpacked)
    words = {expr[1] for expr in passed if expr and expr[0] == f.NAME}
    return words.intersection(each.name for each in caller.parameters)
