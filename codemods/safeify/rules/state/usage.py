"""Who reads an attribute, and whether a worker does."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from safeify.analysis.model import Definition, Passage
from safeify.rules import syntax
from safeify.rules.classes import ClassShape, Shapes
from safeify.rules.classes.shape import CONSTRUCTORS, Method
from safeify.rules.syntax import Def
from safeify.sources.parsed import ParsedFile

COPYING_METHODS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__copy__")
# Python calls the other special methods from syntax, so no call of theirs is there to follow.
_CALLED_BY_THE_OWNER = (*CONSTRUCTORS, *COPYING_METHODS, "__enter__", "__exit__", "__del__")
_MOST_FUNCTIONS = 300


@dataclass(frozen=True)
class Read:
    file: ParsedFile
    node: ast.expr  # `self.x`, or a `getattr` or `hasattr` call
    function: Definition
    method: Method | None  # if it is read from `self`

    @property
    def parent(self) -> ast.AST | None:
        return self.file.parent(self.node)

    @property
    def method_name(self) -> str:
        return self.method.node.name if self.method else ""

    @property
    def where(self) -> str:
        symbol = self.function.symbol if self.function.kind != "module" else "the script"
        return f"`{symbol}` ({self.file.path}:{self.node.lineno})"

    @property
    def asks_if_present(self) -> bool:
        node = self.node
        return isinstance(node, ast.Call) and (
            len(node.args) > 2 or syntax.called_name(node) == "hasattr"
        )

    @property
    def is_test(self) -> bool:
        """Whether it asks only if there is a value."""
        node: ast.AST = self.node
        parent = self.parent
        if isinstance(parent, ast.Compare):
            return syntax.is_none(parent.comparators[0])
        if isinstance(parent, ast.BoolOp) and node is not parent.values[-1]:
            return True
        while isinstance(parent, ast.BoolOp):
            node, parent = parent, self.file.parent(parent)
        negated = isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not)
        return negated or self.asks_if_present or getattr(parent, "test", None) is node


class Usage:
    def __init__(self, shapes: Shapes) -> None:
        self.project = shapes.project
        self._reads: dict[tuple[ClassShape, str], list[Read]] = {}
        self._text = cache(self.project.text)
        self.in_worker = cache(self._in_worker)
        self._reads_in_class = cache(self._find_reads_in_class)
        self._reads_in_file = cache(self._find_reads_in_file)
        self._worker_view = cache(self._find_worker_view)

    def reads(self, shape: ClassShape, attribute: str) -> list[Read]:
        """By the class's relatives, and by other code that may have one of its instances."""
        if (shape, attribute) not in self._reads:
            found = [
                *self.own_reads(shape, attribute),
                *self._outside_reads(shape, attribute, None),
            ]
            self._reads[shape, attribute] = found
        return self._reads[shape, attribute]

    def reads_near(self, shape: ClassShape, attribute: str, paths: set[str]) -> list[Read]:
        """Those in some files, and in the files of the class's relatives."""
        near = paths | {each.path for each in relatives(shape)}
        return [*self.own_reads(shape, attribute), *self._outside_reads(shape, attribute, near)]

    def own_reads(self, shape: ClassShape, attribute: str) -> Iterator[Read]:
        for relative in relatives(shape):
            yield from self._reads_in_class(relative, attribute)

    def _find_reads_in_class(self, shape: ClassShape, attribute: str) -> list[Read]:
        word = shape.spell(attribute)
        if word not in self._text(shape.path):
            return []
        return [
            Read(shape.file, node, method.definition, method)
            for method in shape.own_methods()
            if word in shape.file.source(method.node)
            for node in ast.walk(method.node)
            if isinstance(node, ast.expr) and _read_name(method, node) == attribute
        ]

    def worker_reads(self, shape: ClassShape, attribute: str) -> list[Read]:
        """The reads that a worker may make of an object that it was sent."""
        return [
            read
            for read in self.reads(shape, attribute)
            if read.method_name not in _CALLED_BY_THE_OWNER and self.in_worker(shape, read.function)
        ]

    def _find_worker_view(
        self, shape: ClassShape
    ) -> tuple[dict[Definition, ClassShape], set[Definition]]:
        """The relatives' methods with their classes, and the functions that workers start in."""
        methods = {m.definition: each for each in relatives(shape) for m in each.own_methods()}
        family = {None, *(each.definition for each in relatives(shape))}
        return methods, {
            worker.function
            for worker in self.project.crossings.workers
            if worker.function not in methods or worker.receiver in family
        }

    def _in_worker(self, shape: ClassShape, function: Definition) -> bool:
        """Whether a worker may run a function, as far as calls and mentions of it show."""
        methods, entries = self._worker_view(shape)
        seen, pending = {function}, [function]
        while pending:
            current = pending.pop()
            if current in entries or len(seen) > _MOST_FUNCTIONS:
                return True
            if current.kind not in ("function", "lambda"):
                continue
            if current in methods and current.name in _CALLED_BY_THE_OWNER:
                continue
            if current in methods and syntax.is_dunder(current.name):
                if self._hands_out_work(current):
                    continue
                return True
            users = [call.inside for call in self.project.callers(current)]
            if current in methods:  # a property, or a callback
                name = syntax.mangle(current.name, methods[current].name)
                users += [read.function for read in self.reads(shape, name)]
            elif (outer := self.project.enclosing(current)) and outer.kind == "function":
                users.append(outer)
            pending += [user for user in dict.fromkeys(users) if user not in seen]
            seen.update(users)
        return False

    def _hands_out_work(self, function: Definition) -> bool:
        path, first, last = function.place.path, function.place.line, function.end_line
        places = (worker.boundary for worker in self.project.crossings.workers)
        return any(place.path == path and first <= place.line <= last for place in places)

    def may_read_the_copy(self, shape: ClassShape, passage: Passage) -> bool:
        """Whether any of the project's code is known to run on the copy."""
        has_hook = shape.shapes.mentions(shape.definition, "__getattr__")
        return has_hook or self.receiver_is_seen(shape, passage)

    def receiver_is_seen(self, shape: ClassShape, passage: Passage) -> bool:
        """Whether the code that gets the copy is the project's own, so that its reads are known."""
        family = {each.definition for each in (shape, *shape.subclasses)}
        ends = {(step.path, step.line) for step in passage.route[-1:]}
        return any(
            worker.receiver in family or (worker.boundary.path, worker.boundary.line) in ends
            for worker in self.project.crossings.workers
        )

    def _outside_reads(
        self, shape: ClassShape, attribute: str, within: set[str] | None
    ) -> Iterator[Read]:
        family = {each.definition for each in relatives(shape)}
        # A call of a method is found among its callers.
        is_method = bool(shape.method(attribute))
        for path in self.project.files_using(attribute):
            if within is not None and path not in within:
                continue
            for node in self._reads_in_file(path, attribute, is_method):
                holder = self.project.resolve(path, node.value)
                unseen = not (holder.instances or holder.modules) and (
                    any(map(self._comes_from_a_worker, holder.library))
                    or (holder.unknown and not holder.library)
                )
                if family & set(holder.instances) or (unseen and self._may_know(path, shape)):
                    file = self.project.file(path)
                    scope = next(
                        (n for n in file.ancestors(node) if isinstance(n, Def | ast.Lambda)),
                        None,
                    )
                    inside = self.project.definition(path, scope) if scope else None
                    yield Read(file, node, inside or self.project.module(path), None)

    def _find_reads_in_file(self, path: str, name: str, uncalled: bool) -> list[ast.Attribute]:
        """From anything but `self`. With `uncalled`, none if the file only calls it."""
        ending = rb"\b(?!\()" if uncalled else rb"\b"
        word = re.escape(name.encode())
        read = rb"\.%b(?<!\bself\.%b)%b" % (word, word, ending)
        if not re.search(read, self.project.raw(path)):
            return []
        return [
            node
            for node in self.project.file(path).walk_naming(name)
            if isinstance(node, ast.Attribute)
            and node.attr == name
            and isinstance(node.ctx, ast.Load)
            and not syntax.is_name(node.value, "self")
        ]

    def _comes_from_a_worker(self, library_name: str) -> bool:
        return library_name.partition("()")[0] in self.project.catalog.boundaries

    def _may_know(self, path: str, shape: ClassShape) -> bool:
        """Whether an object of unknown class in this file is worth taking for one of ours."""
        if path == shape.path or shape.path in self.project.imports(path):
            return True
        return any(worker.function.place.path == path for worker in self.project.crossings.workers)


def relatives(shape: ClassShape) -> list[ClassShape]:
    """The classes whose methods may run on one of its instances."""
    return list(dict.fromkeys(b for each in (shape, *shape.subclasses) for b in each.lineage))


def unguarded(reads: list[Read], among: list[Read] | None = None) -> list[Read]:
    """The reads in functions that never ask whether there is a value."""
    careful = {read.function for read in among or reads if read.is_test}
    return [read for read in reads if read.function not in careful]


def _read_name(method: Method, node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        parent = method.owner.file.parent(node)
        updated = isinstance(parent, ast.AugAssign) and parent.target is node
        return method.attribute(node) if isinstance(node.ctx, ast.Load) or updated else None
    if isinstance(node, ast.Call) and syntax.dotted(node.func) in ("getattr", "hasattr"):
        on_self = len(node.args) > 1 and syntax.is_name(node.args[0], method.self_name)
        return syntax.string(node.args[1]) if on_self else None
    return None
