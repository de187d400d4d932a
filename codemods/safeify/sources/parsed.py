"""A file's text beside its syntax tree, for the few files that rules look into."""

from __future__ import annotations

import ast
import bisect
import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

from safeify.sources.bodies import Bodies, Span, unparsed_from

Located = ast.stmt | ast.expr | ast.arg | ast.keyword | ast.alias | ast.excepthandler


class ParsedFile:
    """Offsets count characters of `text`, in which every line ends with a line feed."""

    def __init__(self, path: str, text: str, bodies: Sequence[Span] = ()) -> None:
        """`bodies` are those of its functions that are to be parsed only when they are read."""
        self.path = path
        self._text = text
        self.bodies = Bodies(text, bodies)
        self.tree = self.bodies.tree
        self.searched_for: set[str] = set()
        self._by_line: dict[int, list[ast.stmt | ast.expr]] = {}
        self._parents: dict[ast.AST, ast.AST] = {}
        self._indexed: set[ast.AST] = set()

    @cached_property
    def text(self) -> str:
        return self._text

    @property
    def was_text_read(self) -> bool:
        return "text" in vars(self)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]

    def offset(self, line: int, column: int = 0) -> int:
        """The offset of an `ast` position, whose column counts UTF-8 bytes."""
        if line > len(self.lines):
            return len(self.text)
        before = self.lines[line - 1].encode()[:column].decode()
        return self._line_starts[line - 1] + len(before)

    def start(self, node: Located) -> int:
        return self.offset(node.lineno, node.col_offset)

    def end(self, node: Located) -> int:
        return self.offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def source(self, node: Located) -> str:
        return self.text[self.start(node) : self.end(node)]

    def indent(self, node: Located) -> str:
        line = self.lines[node.lineno - 1].lstrip("\f")
        return line[: len(line) - len(line.lstrip(" \t"))]

    def parent(self, node: ast.AST) -> ast.AST | None:
        if node not in self._parents and node is not self.tree:
            self._index(self.tree, getattr(node, "lineno", None))
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """From the node's parent up to the module."""
        while (parent := self._parents.get(node) or self.parent(node)) is not None:
            yield parent
            node = parent

    def statement(self, node: ast.AST) -> ast.stmt:
        """The innermost statement that is, or contains, the node."""
        return next(n for n in (node, *self.ancestors(node)) if isinstance(n, ast.stmt))

    def nodes_at(self, line: int, column: int) -> list[ast.AST]:
        """The statements and expressions that start at a position, outermost first."""
        if line not in self._by_line:
            located = (n for n in self.walk_lines([line]) if isinstance(n, ast.stmt | ast.expr))
            self._by_line[line] = [node for node in located if node.lineno == line]
        return [node for node in self._by_line[line] if node.col_offset == column]

    def walk_naming(self, *words: str) -> list[ast.AST]:
        """As `ast.walk`, but only through the nodes whose lines have one of the words."""
        self.searched_for.update(words)
        lines = set()
        for word in words:
            line = 1
            for before in self._text.split(word)[:-1]:
                line += before.count("\n")
                lines.add(line)
        return self.walk_lines(sorted(lines))

    def walk_lines(self, lines: list[int]) -> list[ast.AST]:
        """As `ast.walk`, but only through the nodes that span one of some sorted lines."""
        nodes: list[ast.AST] = [self.tree]
        for node in nodes:
            nodes += _children_spanning(node, lines)
        return nodes

    def _index(self, node: ast.AST, line: int | None) -> None:
        """Note the parents in the functions and statements on a line, or else in all of them."""
        if node in self._indexed:
            return
        if line is not None and isinstance(node, ast.Module | ast.ClassDef):
            if not node.body or node.body[0] not in self._parents:
                self._parents.update(dict.fromkeys(children(node), node))
            for child in _children_spanning(node, [line]):
                self._index(child, line)
            return
        nodes = [node]
        if line is not None and line < (unparsed_from(node) or 0):
            nodes = _header(node)
            self._parents.update(dict.fromkeys(nodes, node))
        else:
            self._indexed.add(node)
        for outer in nodes:
            for child in children(outer):
                self._parents[child] = outer
                nodes.append(child)


def children(node: ast.AST) -> list[ast.AST]:
    """As `ast.iter_child_nodes`, and faster."""
    found = []
    for name in node._fields:
        value = getattr(node, name, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


def _header(function: ast.AST) -> list[ast.AST]:
    """A function's children, without its body."""
    parts = (getattr(function, name, None) for name in function._fields if name != "body")
    listed = (each for part in parts for each in (part if type(part) is list else [part]))
    return [each for each in listed if isinstance(each, ast.AST)]


def _children_spanning(node: ast.AST, lines: list[int]) -> list[ast.AST]:
    """The children that may have a part on one of some sorted lines, without trying each."""
    body = unparsed_from(node)
    if body and bisect.bisect_left(lines, body) == bisect.bisect(lines, _last_line(node)):
        return [child for child in _header(node) if _may_span(child, lines)]
    found: list[ast.AST] = []
    for name in node._fields if lines else ():
        value = getattr(node, name, None)
        if type(value) is not list:
            if isinstance(value, ast.AST) and _may_span(value, lines):
                found.append(value)
        elif value and isinstance(value[0], ast.stmt):
            found += _statements_spanning(value, lines)
        else:
            found += [
                item for item in value if isinstance(item, ast.AST) and _may_span(item, lines)
            ]
    return found


def _statements_spanning(body: list[ast.stmt], lines: list[int]) -> Iterator[ast.stmt]:
    """Leaps from one to the next, since a module may have thousands."""
    position = 0
    while position < len(body):
        index = bisect.bisect_left(lines, _first_line(body[position]))
        if index == len(lines):
            return
        if lines[index] <= _last_line(body[position]):
            yield body[position]
            position += 1
        else:
            position = bisect.bisect_left(body, lines[index], position, key=_last_line)


def _first_line(statement: ast.stmt) -> int:
    decorators = getattr(statement, "decorator_list", None)
    return decorators[0].lineno if decorators else statement.lineno


def _last_line(statement: ast.AST) -> int:
    return getattr(statement, "end_lineno", 0)


def _may_span(node: ast.AST, lines: list[int]) -> bool:
    """Whether a node may have a part on one of some sorted lines."""
    last = getattr(node, "end_lineno", None)
    if last is None:
        return True
    index = bisect.bisect_left(lines, node.lineno)  # type: ignore[attr-defined]
    return index < len(lines) and lines[index] <= last
