"""The control flow graph of one function, class body or module."""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from safeify.catalog.effects import Effects
from safeify.semantic import nodes
from safeify.semantic.nodes import Loop

ENTRY, EXIT = 0, 1  # `EXIT` is reached by returning, and not by raising


@dataclass
class _Jumps:
    """Where `break` and `continue` lead, in one loop."""

    head: int
    cleanups: int  # how many `finally` blocks are around the loop
    breaks: list[int] = field(default_factory=list)


class Graph:
    """Points are numbered. A point has run when one of its edges is taken.

    A simple statement is one point, and so is the header of a compound one. A loop's target, a
    handler and a case have points of their own. A `finally` block is there once for each way in.
    """

    def __init__(self, body: Sequence[ast.AST], effects: Effects) -> None:
        self.successors: list[list[int]] = [[], []]
        self.predecessors: list[list[int]] = [[], []]
        self.points: dict[ast.AST, list[int]] = {}
        self.outcomes: dict[int, tuple[ast.expr, bool]] = {}  # the points that start a branch
        self.handler_ends: dict[ast.AST, list[int]] = {}
        self._effects = effects
        self._loops: list[_Jumps] = []
        self._cleanups: list[list[ast.stmt]] = []
        self._raising: list[list[int]] = []  # for each open `try`, the points in it
        self._link(self._block(body, [ENTRY]), EXIT)

    def before(self, points: Iterable[int], stop: Container[int] = ()) -> Iterator[int]:
        """The points that may run before some others, looking no further back than `stop`."""
        return _reach(self.predecessors, points, stop)

    def after(self, points: Iterable[int], stop: Container[int] = ()) -> Iterator[int]:
        """The points that may run after some others, looking no further on than `stop`."""
        return _reach(self.successors, points, stop)

    def _point(self, node: ast.AST | None, previous: list[int]) -> list[int]:
        point = len(self.successors)
        self.successors.append([])
        self.predecessors.append([])
        self._link(previous, point)
        if node is not None:
            self.points.setdefault(node, []).append(point)
        for raising in self._raising:
            raising.append(point)
        return [point]

    def _link(self, sources: list[int], target: int) -> None:
        for source in sources:
            self.successors[source].append(target)
            self.predecessors[target].append(source)

    def _outcome(self, test: ast.expr, holds: bool, previous: list[int]) -> list[int]:
        is_impossible = isinstance(test, ast.Constant) and bool(test.value) != holds
        point = self._point(None, [] if is_impossible else previous)
        self.outcomes[point[0]] = test, holds
        return [] if is_impossible and not holds else point

    def _block(self, body: Sequence[ast.AST], previous: list[int]) -> list[int]:
        """Add statements after some points. Returns the points that run on to what follows."""
        for node in body:
            previous = self._statement(node, self._point(node, previous))
        return previous

    def _statement(self, node: ast.AST, here: list[int]) -> list[int]:
        if isinstance(node, ast.If):
            taken = self._block(node.body, self._outcome(node.test, True, here))
            return taken + self._block(node.orelse, self._outcome(node.test, False, here))
        if isinstance(node, Loop):
            return self._loop(node, here)
        if isinstance(node, ast.With | ast.AsyncWith):
            if not suppresses(node, self._effects):
                return self._block(node.body, here)
            ends, raising = self._watching(lambda: self._block(node.body, here))
            return [*here, *ends, *raising]
        if isinstance(node, ast.Match):
            return self._match(node, here)
        if hasattr(node, "handlers"):
            return self._try(node, here)  # type: ignore[arg-type]
        if isinstance(node, ast.Return):
            self._link(self._clean_up(here, 0), EXIT)
        elif isinstance(node, ast.Break) and self._loops:
            self._loops[-1].breaks += self._clean_up(here, self._loops[-1].cleanups)
        elif isinstance(node, ast.Continue) and self._loops:
            self._link(self._clean_up(here, self._loops[-1].cleanups), self._loops[-1].head)
        return [] if leaves(node, self._effects) else here

    def _loop(self, node: Loop, here: list[int]) -> list[int]:
        if isinstance(node, ast.While):
            head, first = here, self._outcome(node.test, True, here)
        else:
            head = self._point(None, here)
            first = self._point(node.target, head)
        self._loops.append(_Jumps(head[0], len(self._cleanups)))
        self._link(self._block(node.body, first), head[0])
        breaks = self._loops.pop().breaks
        done = self._outcome(node.test, False, head) if isinstance(node, ast.While) else head
        return breaks + self._block(node.orelse, done)

    def _match(self, node: ast.Match, here: list[int]) -> list[int]:
        last = node.cases[-1]
        takes_all = isinstance(last.pattern, ast.MatchAs) and not (
            last.pattern.pattern or last.guard
        )
        ends = [] if takes_all else list(here)
        for case in node.cases:
            ends += self._block(case.body, self._point(case, here))
        return ends

    def _try(self, node: ast.Try, here: list[int]) -> list[int]:
        def without_cleanup() -> list[int]:
            ends, raising = self._watching(lambda: self._block(node.body, here))
            ends = self._block(node.orelse, ends)
            for handler in node.handlers:
                if last := self._block(handler.body, self._point(handler, here + raising)):
                    last = self._point(None, last)
                    self.handler_ends.setdefault(handler, []).extend(last)
                ends = ends + last
            return ends

        if not node.finalbody:
            return without_cleanup()
        self._cleanups.append(node.finalbody)
        ends, raising = self._watching(without_cleanup)
        self._cleanups.pop()
        self._block(node.finalbody, here + raising)
        return self._block(node.finalbody, ends)

    def _watching(self, build: Callable[[], list[int]]) -> tuple[list[int], list[int]]:
        """The ends of some code, and the points in it, after any of which it may raise."""
        self._raising.append([])
        return build(), self._raising.pop()

    def _clean_up(self, previous: list[int], depth: int) -> list[int]:
        """Run the `finally` blocks that a jump leaves."""
        cleanups = self._cleanups
        for index in reversed(range(depth, len(cleanups))):
            self._cleanups = cleanups[:index]
            previous = self._block(cleanups[index], previous)
        self._cleanups = cleanups
        return previous


def leaves(node: ast.AST, effects: Effects) -> bool:
    """Whether a statement never runs on to the next."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        name = nodes.dotted(node.value.func)
        return effects.find("exits", (name, f"builtins.{name}")) is not None
    if isinstance(node, ast.Assert):
        return isinstance(node.test, ast.Constant) and not node.test.value
    return isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue)


def suppresses(node: ast.AST, effects: Effects) -> bool:
    """Whether it is a `with` statement that swallows errors."""
    return isinstance(node, ast.With | ast.AsyncWith) and any(
        effects.method("suppresses", nodes.last_name(item.context_expr)) for item in node.items
    )


def _reach(edges: list[list[int]], points: Iterable[int], stop: Container[int]) -> Iterator[int]:
    pending = list(points)
    seen: set[int] = set()
    for current in pending:
        for point in edges[current]:
            if point not in seen:
                seen.add(point)
                yield point
                if point not in stop:
                    pending.append(point)
