"""Tells which functions the parent process runs, and what leads to a call."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from safeify.analysis.model import Call, Definition
from safeify.rules import syntax
from safeify.rules.classes.shape import CONSTRUCTORS
from safeify.rules.handles.implicit import implicit_calls
from safeify.sources.parsed import ParsedFile

if TYPE_CHECKING:
    from safeify.analysis.project import Project

_MOST_CALLS = 200  # followed upwards from one place


@dataclass(frozen=True)
class Moment:
    """A node, in the function or module that runs it."""

    file: ParsedFile
    node: ast.AST
    scope: ast.AST


@dataclass(frozen=True)
class Moments:
    found: list[Moment]
    cut_short: bool  # there are more


def only_if_called(function: Definition) -> bool | None:
    """For `in_parent`: a sampler asks for the length, but other methods need a call in sight."""
    if function.name == "__len__":
        return True
    return False if "." in function.symbol and function.name != "__init__" else None


class Timing:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._callers: dict[Definition, list[Call]] = {}

    @cached_property
    def _workers(self) -> set[Definition]:
        return {worker.function for worker in self.project.crossings.workers}

    def callers(self, function: Definition) -> list[Call]:
        """Any object has `__getitem__` or `__len__`, so a guess at one says nothing."""
        if function not in self._callers:
            special = function.name.startswith("__")
            written = [c for c in self.project.callers(function) if not (special and c.guessed)]
            self._callers[function] = [*written, *implicit_calls(self.project, function)]
        return self._callers[function]

    def in_parent(
        self,
        function: Definition,
        *,
        assume: Callable[[Definition], bool | None] = lambda function: None,
        undone: Callable[[Call], bool] = lambda call: False,
    ) -> bool:
        """Whether anything calls a function outside the workers.

        `assume` may answer for a function that nothing is seen to call. A call that is `undone`
        leaves nothing behind, and does not count.
        """
        queue = [function]
        for current in queue:
            if current.kind in ("module", "class"):
                return True
            callers = self.callers(current)
            assumed = assume(current)
            if assumed or (not callers and assumed is None and self._is_entry_point(current)):
                return True
            inside = dict.fromkeys(call.inside for call in callers if not undone(call))
            queue += [caller for caller in inside if caller not in queue]
            if len(queue) > _MOST_CALLS:
                return True  # Too many to rule it out.
        return False

    def _is_entry_point(self, function: Definition) -> bool:
        if function in self._workers or function.kind == "lambda":
            return False
        return function.name in CONSTRUCTORS or not function.name.startswith("__")

    def is_worker(self, function: Definition) -> bool:
        return function in self._workers

    def has_workers_running(self, moment: Moment) -> bool:
        """Whether its function has started forked workers by then, and not yet waited for them."""
        file, at = moment.file, syntax.start(moment.node)
        for worker in self.project.crossings.workers:
            if worker.boundary.path != file.path or not (
                worker.passage.inherited and any(worker.boundary.end)
            ):
                continue
            launch = self.project.node_at(worker.boundary)
            if syntax.scope_of(file, launch) is not moment.scope:
                continue
            calls = (
                call
                for call in syntax.calls_in(moment.scope)
                if syntax.end(launch) <= syntax.end(call) <= at
            )
            steps = [syntax.last_name(call) for call in sorted(calls, key=syntax.end)]
            if [step for step in steps if step in ("start", "join")][-1:] == ["start"]:
                return True
        return False

    def leading_to(self, function: Definition) -> list[Definition]:
        """A function, and those that call it, however indirectly."""
        queue = [function]
        for current in queue:
            if current.kind in ("function", "lambda") and len(queue) < _MOST_CALLS:
                inside = dict.fromkeys(call.inside for call in self.callers(current))
                queue += [caller for caller in inside if caller not in queue]
        return queue

    def moments(self, file: ParsedFile, node: ast.AST, depth: int | None = None) -> Moments:
        """A node, then the calls that lead to it."""
        found = [(Moment(file, node, syntax.scope_of(file, node)), depth or _MOST_CALLS)]
        seen: set[ast.AST] = set()
        cut_short = False
        for moment, left in found:
            if isinstance(moment.scope, ast.Module) or moment.scope in seen:
                continue
            seen.add(moment.scope)
            for call in self.callers(self.project.definition(moment.file.path, moment.scope)):
                if call.guessed:
                    continue
                if not left or len(found) >= _MOST_CALLS:
                    cut_short = True
                    break
                caller, at = self.project.file(call.place.path), self.project.node_at(call.place)
                found.append((Moment(caller, at, syntax.scope_of(caller, at)), left - 1))
        return Moments([moment for moment, _ in found], cut_short)
