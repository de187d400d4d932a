"""Shares out the effort of a search, so that no one branch of it starves the others."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TypeVar

from safeify import limits

T = TypeVar("T")


class Budget:
    """Counts questions. Each search starts afresh, and each fork divides what is left."""

    def __init__(self) -> None:
        self.spent = 0
        self.earned = 0
        self.cuts = 0  # grows whenever an answer is less than whole
        self.renew()

    def renew(self, questions: int = limits.QUESTION) -> None:
        """Start a search."""
        self.limit = self.spent + questions
        self._free_steps = limits.STRAIGHT_STEPS
        self._cuts_at_start = self.cuts

    def step(self) -> None:
        """Note a step into another function. Outside any fork, it pays for itself."""
        if self._free_steps:
            self._free_steps -= 1
            self.spent -= limits.STEP
            self.earned += limits.STEP

    def turn_back(self) -> None:
        """Note a return from another function. What follows is no longer one chain."""
        self._free_steps = 0

    @property
    def left(self) -> int:
        return self.limit - self.spent

    @property
    def was_cut(self) -> bool:
        """Whether the search so far has left anything out."""
        return self.cuts != self._cuts_at_start

    def shared(self, branches: Collection[T]) -> Iterable[T]:
        """Go through the branches of a fork. What one does not use is left for the next."""
        return branches if len(branches) < 2 else self.in_turn(branches)

    def in_turn(self, branches: Collection[T]) -> Iterator[T]:
        limit, free_steps, count = self.limit, self._free_steps, len(branches)
        self._free_steps = 0
        for branch in branches:
            self.limit = self.spent + int((limit - self.spent) / (count + 0.5) ** 0.5)
            count -= 1
            yield branch
        self.limit, self._free_steps = limit, free_steps

    def within(self, most: int, ask: Callable[..., T], *about: Any) -> T:
        """Ask what is only worth so much of this search's budget."""
        limit, free_steps = self.limit, self._free_steps
        self.limit = min(limit, self.spent + most)
        self._free_steps *= most > limits.BULK_DATA
        answer = ask(*about)
        self.limit, self._free_steps = limit, free_steps
        return answer

    def apart(self, most: int, ask: Callable[..., T], *about: Any) -> tuple[T, bool]:
        """Ask on a budget of its own. Returns the answer, and whether it is complete."""
        limit, spent, cuts, free_steps = self.limit, self.spent, self.cuts, self._free_steps
        self.limit, self._free_steps = spent + most, 0
        answer = ask(*about)
        is_complete = self.cuts == cuts
        self.limit, self.cuts, self._free_steps = limit + self.spent - spent, cuts, free_steps
        return answer, is_complete
