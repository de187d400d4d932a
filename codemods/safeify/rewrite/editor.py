"""What renderers change a file with. It collects range edits, and changes no text itself."""

from __future__ import annotations

import ast
import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable

from safeify.rewrite import names
from safeify.rewrite.annotations import (
    needs_quotes,
    oldest_python,
    postpones_annotations,
    with_typing_names,
)
from safeify.rewrite.edits import REFERENCE_MARK
from safeify.rewrite.formatting import layout_to_write
from safeify.rewrite.indentation import reindent
from safeify.rewrite.layout import Layout
from safeify.rewrite.ranges import Block, Import, RangeEdit, Replace
from safeify.rewrite.style import indent_unit, quote_mark
from safeify.rewrite.text import (
    closing_line,
    code_line,
    comments_in,
    first_line,
    follows_definition,
    last_line,
    shares_line,
    siblings,
    starts_definition,
    starts_line,
)
from safeify.semantic.nodes import DefOrClass
from safeify.sources.parsed import Located, ParsedFile
from safeify.sources.settings import Settings


class FileEditor:
    """Code is written from column 0 with four-space indents, unless it is `verbatim`."""

    def __init__(self, file: ParsedFile, settings: Settings | None = None) -> None:
        self.file = file
        self.settings = settings or Settings()
        self.spent: set[str] = set()  # comments that go with the lines which they are in
        self._edits: list[RangeEdit] = []
        self._deleted: dict[ast.stmt, RangeEdit] = {}
        self._refilled: set[ast.stmt] = set()  # the first statements of blocks that gain code
        self._overwriting: set[Block] = set()
        self._transforms: dict[tuple[int, int], list[Callable[[str], str]]] = {}

    @property
    def layout(self) -> Layout:
        return layout_to_write(self.file, self.settings)

    @property
    def edits(self) -> tuple[RangeEdit, ...]:
        edits = list(dict.fromkeys(self._edits))
        for statement, edit in self._deleted.items():
            block = siblings(self.file, statement)
            emptied = all(other in self._deleted for other in block)
            last = statement is block[-1] and block is not self.file.tree.body
            if emptied and last and block[0] not in self._refilled and isinstance(edit, Block):
                edits.insert(edits.index(edit), Block(edit.path, edit.line, "pass", edit.indent))
        return tuple(self._keeping_comments(self._transformed(edits)))

    def add(self, edit: RangeEdit) -> None:
        self._edits.append(edit)

    def transform_range(self, start: int, end: int, change: Callable[[str], str]) -> None:
        """Pass a range's text through `change`, after the replacements that fall inside it."""
        self._transforms.setdefault((start, end), []).append(change)

    def expand(self, code: str, at: ast.AST) -> str:
        """The code with each `ref(...)` in it spelt as this file does at a node."""
        parts = code.split(REFERENCE_MARK)
        parts[1::2] = [self.reference(dotted, at=at) for dotted in parts[1::2]]
        return "".join(parts)

    def annotation(self, code: str, at: ast.AST, *, forward: bool = False) -> str:
        """A type as it must be written at a node: expanded, and quoted if it could not be run.

        `forward` says that it names something that is not defined by then.
        """
        code = self.expand(code, at)
        if postpones_annotations(self.file):
            return code
        oldest = oldest_python(self.file, self.settings.oldest_python)
        if needs_quotes(code, oldest):
            code = with_typing_names(code, self.file)
        if not forward and not needs_quotes(code, oldest):
            return code
        return repr(code) if {"'", '"'} & set(code) else self.literal(code)

    def replace(self, node: Located, text: str) -> None:
        self.replace_range(self.file.start(node), self.file.end(node), text)

    def replace_range(self, start: int, end: int, text: str, spent: tuple[str, ...] = ()) -> None:
        self._edits.append(Replace(self.file.path, start, end, text, spent))

    def insert_above(
        self,
        statement: ast.stmt,
        code: str,
        *,
        blank_before: int = 0,
        blank_after: int = 0,
        verbatim: bool = False,
        below_comments: bool = False,
    ) -> None:
        """Above its decorators and, by default, the comments attached to it, at its indent."""
        if starts_line(self.file, statement):
            line = (code_line if below_comments else first_line)(self.file, statement)
            if code and follows_definition(self.file, statement):
                blank_before = max(blank_before, 2)
            self._insert(statement, line, code, blank_before, blank_after, verbatim)
        else:
            indent = self._unfold(statement)
            start = self.file.start(statement)
            self.replace_range(start, start, f"{_inline(code, indent, verbatim)}\n{indent}")

    def insert_below(
        self,
        statement: ast.stmt,
        code: str,
        *,
        blank_before: int = 0,
        blank_after: int = 0,
        verbatim: bool = False,
    ) -> None:
        if shares_line(self.file, statement):
            indent = self._unfold(statement)
            end = self.file.end(statement)
            gap = "\n" * (1 + blank_before)
            self.replace_range(end, end, f"{gap}{indent}{_inline(code, indent, verbatim)}")
        else:
            line = closing_line(self.file, statement) + 1
            self._insert(statement, line, code, blank_before, blank_after, verbatim)

    def replace_statement(
        self, statement: ast.stmt, code: str, *, verbatim: bool = False, with_comments: bool = False
    ) -> None:
        """Comments in its lines stay, unless one of this editor's edits has them already.

        `with_comments` takes in those attached above it, and those that end its block.
        """
        if shares_line(self.file, statement):
            self.replace(statement, _inline(code, self._unfold(statement), verbatim) or "pass")
            return
        first, last = code_line(self.file, statement), last_line(statement)
        if with_comments:
            first, last = first_line(self.file, statement), closing_line(self.file, statement)
        indent = self.file.indent(statement)
        block = Block(self.file.path, first, code, indent, last - first + 1, verbatim)
        if isinstance(statement, DefOrClass):
            block = dataclasses.replace(block, ends_definition=not starts_definition(code))
        self._edits.append(block)
        self._overwriting.add(block)

    def delete(self, statement: ast.stmt, *, with_comments: bool = False) -> None:
        """Leaves `pass` if the block empties. Comments fare as in `replace_statement`."""
        self.replace_statement(statement, "", with_comments=with_comments)
        self._deleted[statement] = self._edits[-1]

    def carry_off(self, statement: ast.stmt) -> None:
        """Delete a statement with its comments, which the fix writes to another file."""
        self.delete(statement, with_comments=True)
        if isinstance(block := self._edits[-1], Block):
            self._edits[-1] = self._deleted[statement] = dataclasses.replace(block, carried=True)

    def set_apart(self, statement: ast.stmt, blanks: int) -> None:
        """Leave at least so many blank lines between a statement and those beside it."""
        self.insert_above(statement, "", blank_before=blanks)
        self.insert_below(statement, "", blank_after=blanks)

    def reference(self, dotted: str, *, at: ast.AST) -> str:
        """How this file spells a library's name at a node. Adds the import if there is none."""
        spelling, needed = names.spell(self.file, dotted, at)
        if needed is not None:
            self._edits.append(needed)
        return spelling

    def literal(self, word: str) -> str:
        """A plain word as a string in the file's quotes, for text that is put in verbatim."""
        mark = quote_mark(self.file)
        return f"{mark}{word}{mark}"

    def _insert(
        self, beside: ast.stmt, line: int, code: str, before: int, after: int, verbatim: bool
    ) -> None:
        indent = self.file.indent(beside)
        self._edits.append(Block(self.file.path, line, code, indent, 0, verbatim, before, after))
        self._refilled.add(siblings(self.file, beside)[0])

    def _unfold(self, statement: ast.stmt) -> str:
        """Give each statement of `if a: b; c` a line of its own, and return their indent."""
        file = self.file
        block = siblings(file, statement)
        indent = file.indent(block[0])
        if not starts_line(file, block[0]):
            indent = file.indent(file.statement(file.parent(statement) or statement))
            indent += indent_unit(file)
            start = file.start(block[0])
            self.replace_range(len(file.text[:start].rstrip(" \t\\\n")), start, f"\n{indent}")
        for left, right in itertools.pairwise(block):
            nearby = left.lineno <= last_line(statement) and statement.lineno <= last_line(right)
            if not starts_line(file, right) and (nearby or not starts_line(file, block[0])):
                self.replace_range(file.end(left), file.start(right), f"\n{indent}")
        return indent

    def _transformed(self, edits: list[RangeEdit]) -> list[RangeEdit]:
        for start, end in sorted(self._transforms, key=lambda span: span[1] - span[0]):
            inner = [
                edit
                for edit in edits
                if isinstance(edit, Replace)
                and start <= edit.start <= edit.end <= end
                and start < edit.end
                and edit.start < end
            ]
            text = self.file.text[start:end]
            for edit in sorted(inner, key=lambda edit: (edit.start, edit.end))[::-1]:
                text = text[: edit.start - start] + edit.text + text[edit.end - start :]
            for change in self._transforms[start, end]:
                text = change(text)
            edits = [edit for edit in edits if edit not in inner]
            edits.append(Replace(self.file.path, start, end, text))
        return edits

    def _keeping_comments(self, edits: list[RangeEdit]) -> list[RangeEdit]:
        written: Counter[str] = Counter()
        for edit in edits:
            if not isinstance(edit, Import):
                written.update(comments_in(edit.code if isinstance(edit, Block) else edit.text))
        kept: list[RangeEdit] = []
        for edit in edits:
            if isinstance(edit, Block) and edit in self._overwriting:
                old = self.file.lines[edit.line - 1 : edit.line - 1 + edit.replaces]
                comments = Counter(comments_in("\n".join(old)))
                lost = list((comments - written).elements())
                written -= comments
                spent = tuple(comment for comment in lost if comment in self.spent)
                lost = [comment for comment in lost if comment not in spent]
                edit = _with_comments(dataclasses.replace(edit, spent=spent), lost, len(old) == 1)
            kept.append(edit)
        return kept


def _with_comments(block: Block, comments: list[str], trailing: bool) -> Block:
    if not comments:
        return block
    code = block.code.strip("\n")
    if trailing and code and "\n" not in code and "#" not in code:
        return dataclasses.replace(block, code=f"{code}  {comments[0]}")
    indent = block.indent if block.verbatim else ""
    above = "".join(f"{indent}{comment}\n" for comment in comments)
    return dataclasses.replace(block, code=above + code)


def _inline(code: str, indent: str, verbatim: bool) -> str:
    """Code for a place that is indented already."""
    return (code if verbatim else reindent(code, "", indent)).strip()
