"""Changes one expression or one header with LibCST, which keeps its layout and comments."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import libcst as cst

from safeify.rewrite.editor import FileEditor
from safeify.rewrite.edits import Edit, Import
from safeify.rewrite.edits.code import Code, Excerpt, Suite
from safeify.rewrite.indentation import reindent
from safeify.rewrite.renderers import renderer
from safeify.rewrite.splicing import splice
from safeify.rewrite.style import FOUR_SPACES
from safeify.rewrite.text import (
    closing_line,
    code_line,
    first_line,
    shares_line,
    starts_line,
    without_outer_comments,
)
from safeify.semantic.nodes import Def

# Takes the LibCST node that matches the `ast` node, and returns the one to put in its place.
Change = Callable[[Any], cst.CSTNode]
_Item = TypeVar("_Item", bound=cst.CSTNode)

_SPACE = cst.SimpleWhitespace(" ")
_NO_SPACE = cst.SimpleWhitespace("")
TIGHT_EQUALS = cst.AssignEqual(_NO_SPACE, _NO_SPACE)


def code_of(node: cst.CSTNode) -> str:
    return cst.Module(()).code_for_node(node)


def parse_expression(code: str) -> cst.BaseExpression:
    """Parse an expression that may run over lines because of the brackets around it."""
    node = cst.parse_expression(f"({code})")
    return node.with_changes(lpar=node.lpar[1:], rpar=node.rpar[:-1])


def transform(editor: FileEditor, node: ast.expr | Def | ast.ClassDef, change: Change) -> None:
    """Change an expression, or the header of a definition. Changes to one node add up."""
    file = editor.file
    start = file.start(node)
    if isinstance(node, ast.expr):
        editor.transform_range(
            start, file.end(node), lambda text: code_of(change(parse_expression(text)))
        )
        return
    first = node.body[0]
    stop = file.start(first)
    if starts_line(file, first):
        stop = file.offset(code_line(file, first)) + len(file.indent(first))
    stub = f"{file.text[start:stop]}pass\n"
    module = cst.parse_module(stub)
    definition: Any = module.body[0]
    body = module.code_for_node(definition.body)

    def change_header(header: str) -> str:
        return code_of(change(cst.parse_statement(f"{header} pass\n"))).removesuffix(" pass\n")

    editor.transform_range(start, start + len(stub) - len(body), change_header)


def excerpt(
    editor: FileEditor,
    node: ast.stmt | ast.expr,
    edits: Iterable[Edit] = (),
    *,
    unit: str | None = None,
    docstrings: bool = True,
    comments: bool = True,
) -> str:
    """The author's text of a node, with some edits made in this copy of it only.

    A statement comes from column 0, with its comments; `unit` and `docstrings` are `reindent`'s.
    The imports that the edits need are added to the file.
    """
    file = editor.file
    draft = FileEditor(file, editor.settings)
    for edit in dict.fromkeys(edits):
        renderer(edit, draft)
    ranges = []
    for made in draft.edits:
        if isinstance(made, Import):
            editor.add(made)
        else:
            ranges.append(made)
    if isinstance(node, ast.expr) or shares_line(file, node):
        return splice(file, ranges, editor.layout, (file.start(node), file.end(node))).text
    lines = file.offset(first_line(file, node)), file.offset(closing_line(file, node) + 1)
    text = splice(file, ranges, editor.layout, lines).text
    if not comments:
        text = without_outer_comments(text)
    return reindent(text, file.indent(node), "", unit=unit, docstrings=docstrings)


def text_of(code: Code, editor: FileEditor, at: ast.AST) -> str:
    """New code as it is written at a node, from column 0."""
    if isinstance(code, str):
        return editor.expand(code, at)
    if isinstance(code, Suite):
        return suite(editor.expand(code.header, at), [text_of(c, editor, at) for c in code.body])
    if not isinstance(code, Excerpt):
        return "".join(text_of(part, editor, at) for part in code)
    text = excerpt(editor, code.node, code.edits, unit=FOUR_SPACES, comments=code.comments)
    is_loose = isinstance(code.node, ast.expr) and not isinstance(code.node, ast.Call)
    return f"({text})" if is_loose and "\n" in text else text


def suite(header: str, statements: list[str]) -> str:
    return "\n".join([f"{header}:", reindent("\n".join(statements), "", FOUR_SPACES)])


def inserted(
    items: Sequence[_Item], index: int, new: _Item, opening: cst.CSTNode = _NO_SPACE
) -> list[_Item]:
    """A list of arguments, parameters or elements with one more, laid out like the others.

    `opening` is the whitespace after the opening bracket.
    """
    if not items:
        return [new]
    index = min(index, len(items))
    gaps = [_gap(item) for item in items[:-1]] or [opening]
    one_a_line = all(isinstance(gap, cst.ParenthesizedWhitespace) for gap in gaps) and (
        len(items) > 1 or _has_comma(items[0])
    )
    gap = _uncommented(gaps[0]) if one_a_line else _SPACE
    if index < len(items):
        return [*items[:index], _followed_by(new, gap, comma=True), *items[index:]]
    last, tail = items[-1], _gap(items[-1])
    if isinstance(gap, cst.ParenthesizedWhitespace) and isinstance(tail, type(gap)):
        gap = gap.with_changes(first_line=tail.first_line)  # A comment stays on its line.
        tail = tail.with_changes(first_line=cst.TrailingWhitespace())
    # The comma of `(a,)` was there only to make a tuple.
    ends_in_comma = _has_comma(last) and (len(items) > 1 or one_a_line)
    new = _followed_by(new, tail, comma=ends_in_comma)
    return [*items[:-1], _followed_by(last, gap, comma=True), new]


def without(items: Sequence[_Item], index: int) -> list[_Item]:
    """A list of arguments, parameters or elements with one fewer."""
    kept = [*items[:index], *items[index + 1 :]]
    if kept and index == len(kept):
        gap, tail = _gap(kept[-1]), _gap(items[index])
        if isinstance(gap, cst.ParenthesizedWhitespace) and gap.first_line.comment:
            tail = gap.with_changes(last_line=getattr(tail, "last_line", gap.last_line))
        kept[-1] = _followed_by(kept[-1], tail, comma=_has_comma(items[index]))
    return kept


def _has_comma(item: Any) -> bool:
    return isinstance(item.comma, cst.Comma)


def _gap(item: Any) -> Any:
    """The whitespace between an item and what follows it."""
    if _has_comma(item):
        return item.comma.whitespace_after
    return getattr(item, _own_gap(item) or "", _NO_SPACE)


def _own_gap(item: cst.CSTNode) -> str | None:
    if isinstance(item, cst.Param):
        return "whitespace_after_param"
    return "whitespace_after_arg" if isinstance(item, cst.Arg) else None


def _followed_by(item: _Item, gap: Any, *, comma: bool) -> _Item:
    changes: dict[str, Any] = {
        "comma": cst.Comma(whitespace_after=gap) if comma else cst.MaybeSentinel.DEFAULT
    }
    if field := _own_gap(item):
        changes[field] = _NO_SPACE if comma else gap
    return item.with_changes(**changes)


def _uncommented(gap: cst.CSTNode) -> cst.CSTNode:
    return gap.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
