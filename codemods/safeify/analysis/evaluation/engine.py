"""What all parts of the evaluator share: its memory of answers, its budget, and its values."""

from __future__ import annotations

import abc
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from safeify import limits
from safeify.analysis.evaluation import interface
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.budget import Budget
from safeify.analysis.evaluation.values import Arguments, Frame, Value, Values
from safeify.analysis.facts.forms import Expr
from safeify.analysis.index.imports import Imports
from safeify.analysis.index.modules import Scope
from safeify.analysis.index.program import Program
from safeify.catalog.loading import Catalog
from safeify.sources.settings import Settings

T = TypeVar("T")


class Engine(abc.ABC):
    attributes: interface.Attributes
    callers: interface.Callers
    calls: interface.Calls
    containers: interface.Containers
    guesses: interface.Guesses
    heap: interface.Heap
    hierarchy: interface.Hierarchy
    holders: interface.Holders
    libraries: interface.Libraries
    parameters: interface.Parameters
    registries: interface.Registries
    side_effects: interface.SideEffects
    variables: interface.Variables

    def __init__(
        self,
        program: Program,
        imports: Imports,
        catalog: Catalog,
        settings: Settings,
    ) -> None:
        self.program = program
        self.imports = imports
        self.catalog = catalog
        self.settings = settings
        self.memo: dict[Any, Any] = {}
        self._made: dict[Hashable, Any] = {}
        self._unfinished: dict[Hashable, tuple[int, Any]] = {}
        self._incomplete: set[Hashable] = set()  # among the settled answers
        self._hops = 0
        self.budget = Budget()

    @abc.abstractmethod
    def evaluate(self, expr: Expr, frame: Frame) -> Values:
        """All that an expression can be in a frame."""

    def constants(self, expr: Expr, frame: Frame) -> frozenset[object] | None:
        """What an expression can be, if a short search shows nothing but constants."""
        return v.constants(self.briefly(self.evaluate, expr, frame))

    def remember(
        self, memo: dict[Any, Any], key: Hashable, meanwhile: T, ask: Callable[..., T], *about: Any
    ) -> T:
        """Answer a question once. While it waits on itself, its answer is `meanwhile`.

        An answer that the budget cut short is kept apart, until a search can do much better.
        """
        answer: T | None = memo.get(key)
        if answer is not None:
            return answer
        budget = self.budget
        cuts, allowance = budget.cuts, budget.limit - budget.spent
        if cuts:
            earlier = self._unfinished.get((id(memo), key))
            if earlier and allowance <= earlier[0]:
                budget.cuts += 1
                return earlier[1]  # type: ignore[no-any-return]
        if allowance < -limits.OVERDRAFT and meanwhile is v.NOTHING:
            budget.cuts += 1
            return v.ONLY_OPAQUE  # type: ignore[return-value]
        budget.spent += 1
        memo[key] = meanwhile
        found: Any = ask(*about)
        if meanwhile is v.NOTHING and len(found) > limits.VALUES:
            budget.spent += len(found) // 8
            found = _thinned(found)
        if budget.cuts == cuts:
            memo[key] = found
        else:
            del memo[key]
            self._unfinished[id(memo), key] = max(allowance, 2) * limits.RETRY, found
        return found  # type: ignore[no-any-return]

    def afar(
        self, memo: dict[Any, Any], key: Hashable, ask: Callable[..., Values], *about: Any
    ) -> Values:
        """`remember`, for values that come from other functions. Here the budget stops a search."""
        answer: Values | None = memo.get(key)
        if answer is not None:
            return answer
        budget = self.budget
        limit, allowance = budget.limit, budget.limit - budget.spent
        if allowance <= 0 and (id(memo), key) not in self._unfinished:
            budget.cuts += 1
            return v.ONLY_OPAQUE
        if self._hops < limits.THRIFTY_STEPS:
            budget.limit -= allowance // 10
        budget.step()
        self._hops += 1
        answer = self.remember(memo, key, v.NOTHING, ask, *about)
        self._hops -= 1
        budget.turn_back()
        budget.limit = limit
        return answer

    def settle(
        self, memo: dict[Any, Any], key: Hashable, meanwhile: T, ask: Callable[..., T], *about: Any
    ) -> T:
        """`remember`, for the project's structure, which every search must see alike."""
        answer: T | None = memo.get(key)
        if answer is None:
            memo[key] = meanwhile
            answer, is_complete = self.budget.apart(limits.STRUCTURE, ask, *about)
            memo[key] = answer
            if not is_complete:
                self._incomplete.add((id(memo), key))
        if self._incomplete and (id(memo), key) in self._incomplete:
            self.budget.cuts += 1
        return answer

    def briefly(self, ask: Callable[..., Values], *about: Any) -> Values:
        """Ask about mere data. If the answer is cut short, it says so by holding `OPAQUE`."""
        budget = self.budget
        cuts, has_enough = budget.cuts, budget.left >= limits.CONSTANT
        found = budget.within(limits.CONSTANT, ask, *about)
        if budget.cuts == cuts:
            return found
        if has_enough:
            budget.cuts = cuts
        return found | v.ONLY_OPAQUE

    def afresh(self, search: Callable[[], None]) -> None:
        """Run a search that works out again every answer that was cut short."""
        earlier, self._unfinished = self._unfinished, {}
        search()
        self._unfinished = earlier | self._unfinished

    def make(self, kind: Callable[..., T], *fields: Any) -> T:
        """The one value of this kind with these fields."""
        key = (kind, *fields)
        made = self._made.get(key)
        if made is None:
            made = self._made[key] = kind(*fields)
        return made

    def constant(self, value: object) -> Values:
        key = (type(value), value)
        made = self._made.get(key)
        if made is None:
            made = self._made[key] = {v.Constant(value): None}
        return made

    def frame(
        self,
        scope: Scope,
        outer: Frame | None,
        receiver: Value | None = None,
        arguments: Arguments | None = None,
    ) -> Frame:
        key = (scope, outer, receiver, arguments)
        frame = self._made.get(key)
        if frame is None:
            depth = max(
                outer.depth if outer else 0,
                receiver.depth if receiver else 0,
                arguments.frame.depth + 1 if arguments else 0,
            )
            frame = self._made[key] = Frame(scope, outer, receiver, arguments, depth)
        return frame

    def any_frame(self, scope: Scope, near: Frame | None = None) -> Frame:
        """The scope as any call may run it; inside `near`, if that is a frame around it."""
        around = near
        while around is not None:
            if around.scope is scope:
                return around
            around = around.outer
        if near is None and (frame := self._made.get(scope)):
            return frame  # type: ignore[no-any-return]
        frame = self.frame(scope, self.any_frame(scope.parent, near) if scope.parent else None)
        if near is None:
            self._made[scope] = frame
        return frame

    def definition(self, scope: Scope, outer: Frame | None = None, raw: bool = False) -> Values:
        assert scope.parent is not None
        outer = outer or self.any_frame(scope.parent)
        if scope.kind == "class":
            return {self.make(v.Class, scope, outer): None}
        return {self.make(v.Function, scope, outer, raw): None}


def _thinned(values: Values) -> Values:
    """A large set with most of its constants left out, and most of its containers merged."""
    boxes = [value for value in values if type(value) is v.Box]
    data = [value for value in values if not value.traced]
    if max(len(boxes), len(data)) <= limits.VALUES:
        return values
    found = {value: origin for value, origin in values.items() if value.traced}
    boxes.sort(key=lambda box: box.is_plain)
    merged: dict[object, v.Box] = {}
    for box in boxes[limits.VALUES :]:
        if box.made_at is None:
            origin = found.pop(box)
            key = box.kind, v.doubt_of(origin), origin and origin.path
            if not box.is_plain:
                union = merged.setdefault(key, v.Box(box.kind, [], is_merged=True))
                union.parts += box.parts
                union.keeps += box.keeps
                found.setdefault(union, origin)
    for union in merged.values():  # Unions of unions would otherwise double at each step.
        union.parts, union.keeps = _distinct(union.parts), _distinct(union.keeps)
    found.update((value, values[value]) for value in data[: limits.VALUES // 2])
    return found | v.ONLY_OPAQUE | (v.ONLY_UNKNOWN if v.UNKNOWN in values else v.NOTHING)


def _distinct(parts: list[v.Part]) -> list[v.Part]:
    """Told apart by what they hold, since a sum of containers makes each part anew."""
    return list({(part[0], id(part[1]), part[2]): part for part in parts}.values())
