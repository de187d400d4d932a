"""What the rest of the project does to a file, or relies on, once it has been opened."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property

from safeify.catalog.effects import Does
from safeify.rules import syntax
from safeify.rules.diagnosis import Refused
from safeify.rules.handles.family import Family
from safeify.rules.handles.opening import Opening, where
from safeify.rules.handles.safety.lifetime import is_needed_after
from safeify.rules.handles.safety.removal import (
    Event,
    is_own_file,
    removes_another_setting,
    sources,
    targets,
)
from safeify.rules.handles.timing import Moment, Moments, Timing
from safeify.rules.handles.wording import OPEN_IN_WORKER
from safeify.rules.syntax import Point
from safeify.sources.parsed import ParsedFile

_MOST_CALLS_ABOVE_A_REMOVAL = 5  # A project has many, and each file on the way is parsed.
_CATCHERS = ("suppress", "raises", "assertRaises", "assertRaisesRegex")


class Surroundings:
    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        self.project = timing.project
        self._moments: dict[ast.AST, Moments] = {}

    def error_is_caught(self, file: ParsedFile, statement: ast.AST) -> bool:
        """Whether a caller relies on the open failing where it stands."""
        opens = self._leading_to(file, statement)
        return opens.cut_short or any(map(_is_guarded, opens.found))

    def directory_changes(self, file: ParsedFile, statement: ast.AST) -> str | None:
        """Where the working directory may change after an open."""
        opens = self._leading_to(file, statement)
        for event in self._moves:
            reach = self._leading_to(event.file, event.call)
            if opens.cut_short or reach.cut_short:
                return where(event.file, event.call)
            moves = reach.found
            pairs = [(o, m) for o in opens.found for m in moves if o.scope is m.scope]
            scoped = isinstance(event.file.parent(event.call), ast.withitem)
            if any(scoped or _may_follow(m, o, syntax.start(m.node)) for o, m in pairs) or any(
                self._is_worker(move) for move in moves
            ):
                return where(event.file, event.call)
        return None

    def is_removed_later(
        self, family: Family | None, file: ParsedFile, statement: ast.AST, openings: list[Opening]
    ) -> bool:
        """Whether the file goes once it is no longer needed. Sooner than that is `Refused`."""
        paths = [(o.file, o.path) for o in openings if o.path and not o.entry.remote]
        if not paths or not self._removals:
            return False
        reach = self._leading_to(file, statement)
        if reach.cut_short:
            raise _out_of_sight(self._removals[0])
        opens = reach.found
        words = {word for holder, path in paths for word in self._words(holder, path)}
        removed = False
        for event in self._removals:
            shared = self._share_a_name(event, words)
            removals = self._leading_to(event.file, event.call, _MOST_CALLS_ABOVE_A_REMOVAL)
            if shared and removals.cut_short:
                raise _out_of_sight(event)
            moments = removals.found
            pairs = [(o, e) for o in opens for e in moments if o.scope is e.scope]
            related = [(o, e) for o, e in pairs if shared or sources(o) & targets(e, event)]
            if related and not shared and removes_another_setting(event, opens):
                continue
            if _makes_pipe(event) and (shared or related):
                raise Refused(
                    f"its path is a named pipe ({where(event.file, event.call)}), whose data can "
                    "be read only once",
                    "open it only in the process that reads it",
                )
            if family and not pairs and is_own_file(family, event, file, statement):
                raise _removed(event)
            if shared and not pairs:
                removed = True
                if any(map(self._is_worker, moments)):
                    raise _removed(event)
            for opened, removal in related:
                time = _time_of(removal, event)
                if opened.node is not removal.node and _may_follow(removal, opened, time):
                    is_needed = is_needed_after(self.project, opened, time)
                    if is_needed and not self._is_test_without_workers(opened):
                        raise _removed(event)
                    removed = True
        return removed

    def _is_test_without_workers(self, moment: Moment) -> bool:
        """Then only the first handle outlives its file, and that one is kept where it is."""
        first, last = syntax.start(moment.scope)[0], syntax.end(moment.scope)[0]
        is_test = getattr(moment.scope, "name", "").startswith("test")
        return is_test and not any(
            worker.boundary.path == moment.file.path and first <= worker.boundary.line <= last
            for worker in self.project.crossings.workers
        )

    def _leading_to(self, file: ParsedFile, node: ast.AST, depth: int | None = None) -> Moments:
        if node not in self._moments:
            self._moments[node] = self.timing.moments(file, node, depth)
        return self._moments[node]

    def _is_worker(self, moment: Moment) -> bool:
        return not isinstance(moment.scope, ast.Module) and self.timing.is_worker(
            self.project.definition(moment.file.path, moment.scope)
        )

    def _events(self, does: Does) -> Iterator[Event]:
        for call in self.project.calls_to(*self.project.catalog.effects.calls(does)):
            node = self.project.node_at(call.place)
            if isinstance(node, ast.Call):
                yield Event(self.project.file(call.place.path), node, does == "temporary")

    @cached_property
    def _moves(self) -> list[Event]:
        return list(self._events("changes-directory"))

    @cached_property
    def _removals(self) -> list[Event]:
        temporary = [
            event
            for event in self._events("temporary")
            if getattr(syntax.argument(event.call, "delete", -1), "value", True)
        ]
        return [*self._events("removes"), *temporary]

    def _words(self, file: ParsedFile, path: ast.expr) -> set[str]:
        """The literal paths that an expression may be."""
        while isinstance(path, ast.Call) and len(path.args) == 1:
            path = path.args[0]
        constants = self.project.resolve(file.path, path).constants
        return {value for value in constants if isinstance(value, str) and value}

    def _share_a_name(self, event: Event, words: set[str]) -> bool:
        if event.temporary or not words:
            return False
        operands = [*event.call.args, *(given.value for given in event.call.keywords)]
        if isinstance(event.call.func, ast.Attribute):
            operands.append(event.call.func.value)
        removed = {word.rstrip("/") for node in operands for word in self._words(event.file, node)}
        return any(
            word == gone or word.startswith(gone + "/") for word in words for gone in removed
        )


def _makes_pipe(event: Event) -> bool:
    return syntax.last_name(event.call) == "mkfifo"


def _out_of_sight(event: Event) -> Refused:
    return Refused(
        f"too many calls lead to it to tell whether {where(event.file, event.call)} "
        "removes its file",
        OPEN_IN_WORKER,
    )


def _removed(event: Event) -> Refused:
    fate = "is temporary" if event.temporary else "is removed or replaced"
    return Refused(
        f"its file {fate} ({where(event.file, event.call)}), so a worker could not open it again",
        "leave the file in place until the workers end, or read its contents into memory",
    )


def _is_guarded(moment: Moment) -> bool:
    child = moment.node
    for ancestor in moment.file.ancestors(moment.node):
        if ancestor is moment.scope:
            break
        if child in getattr(ancestor, "body", ()) if isinstance(ancestor, ast.stmt) else False:
            if getattr(ancestor, "handlers", None):
                return True
            items = getattr(ancestor, "items", ())
            if any(syntax.last_name(item.context_expr) in _CATCHERS for item in items):
                return True
        child = ancestor
    return False


def _loop_round(first: Moment, second: Moment) -> ast.AST | None:
    loops = (a for a in first.file.ancestors(first.node) if isinstance(a, ast.For | ast.While))
    return next((loop for loop in loops if syntax.contains(loop, second.node)), None)


def _may_follow(later: Moment, earlier: Moment, time: Point) -> bool:
    return time > syntax.start(earlier.node) or _loop_round(later, earlier) is not None


def _time_of(moment: Moment, event: Event) -> Point:
    if not event.temporary or moment.node is not event.call:
        return syntax.start(moment.node)
    if isinstance(moment.file.parent(event.call), ast.withitem):
        return syntax.end(moment.file.statement(event.call))
    return syntax.end(moment.scope) if not isinstance(moment.scope, ast.Module) else (10**9, 0)
