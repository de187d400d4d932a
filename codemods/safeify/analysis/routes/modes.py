"""How a value crosses, and the route by which it gets to a boundary."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.model import Place
from safeify.findings import Route, Step

_BEFORE_A_VOWEL = re.compile(r"\ba(?= `[AEIO])")


class Mode(NamedTuple):
    pickler: str = "multiprocessing"
    pickled: bool = True
    inherited: bool = False  # a forked worker gets the live object
    at_start: bool = False  # it goes along as the process starts
    in_test: bool = False  # the boundary is in a test, or a test supplies the value
    definitions_only: bool = False  # resources do not count
    for_workers: bool = True  # and not just for a file, or for a class that can be pickled
    is_assumed: bool = False  # no boundary is in sight: the project's users do the sending
    is_optional: bool = False  # the call need not start workers
    is_fresh: bool = True  # the worker can be a new interpreter
    is_result: bool = False  # it comes back from a worker
    never_forks: bool = False  # the library's workers are new interpreters on every platform

    @property
    def is_only_picklable(self) -> bool:
        """Whether nothing is seen to send it, and its class only has pickling methods."""
        return self.at_start and not self.for_workers

    @property
    def is_task(self) -> bool:
        """Whether it goes to a worker that is running already."""
        return self.for_workers and not (self.at_start or self.is_result)

    @property
    def budget(self) -> int:
        """For the search of one attribute or container."""
        if self.is_only_picklable:
            return limits.PICKLABLE_ATTRIBUTE
        if self.is_result or not self.for_workers:
            return limits.BULK_DATA
        if self.in_test:
            return limits.TESTED_ATTRIBUTE
        return limits.ASSUMED_ATTRIBUTE if self.is_assumed else limits.ATTRIBUTE


class CandidateRoute(NamedTuple):
    """A route that the search is following: a value's origin, then the route of its holder."""

    origin: v.Origin | None
    onward: CandidateRoute | Route
    doubt: int
    mode: Mode
    depth: int = 0  # how many objects hold it
    length: int = 0  # in steps
    budget: int = 0  # for a container, its share of the search that found it
    is_late: bool = False  # what holds it is in an attribute that is set after construction
    guesses: int = 0  # the steps that take something for granted
    branches: int = 0  # the steps that a test can skip
    # The value's other routes, which are no surer. They come in as the search goes on.
    others: list[CandidateRoute] | None = None

    @property
    def budget_inside(self) -> int:
        """For the search of each attribute of its value."""
        return self.mode.budget >> (max(0, self.depth - 1) + self.guesses)

    def chain(self) -> Iterator[CandidateRoute]:
        """This route, and those of what holds its value."""
        route: CandidateRoute | Route = self
        while isinstance(route, CandidateRoute):
            yield route
            route = route.onward

    def start(self) -> Place:
        """Where the search that found it began."""
        route: CandidateRoute | Route = self
        while isinstance(route, CandidateRoute):
            route = route.onward
        return Place(route[-1].path, route[-1].line, 0) if route else Place("", 0, 0)

    def steps(self, first: Step | None) -> Route:
        steps = [first] if first else []
        route: CandidateRoute | Route = self
        while isinstance(route, CandidateRoute):
            steps += [Step(s.path, s.line, s.note) for s in reversed(v.steps_of(route.origin))]
            route = route.onward
        whole = dict.fromkeys([*steps, *route])
        return tuple(replace(step, note=_BEFORE_A_VOWEL.sub("an", step.note)) for step in whole)
