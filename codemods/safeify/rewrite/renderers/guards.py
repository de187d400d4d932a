"""Renders the edits that put statements under a main guard, or take them out of one."""

from __future__ import annotations

import ast
import itertools

from safeify.rewrite.checks import Rejected
from safeify.rewrite.concrete import excerpt
from safeify.rewrite.editor import FileEditor
from safeify.rewrite.edits.startup import Guard, MoveAboveGuard
from safeify.rewrite.indentation import reindent
from safeify.rewrite.ranges import Block
from safeify.rewrite.renderers import renderer
from safeify.rewrite.style import indent_unit
from safeify.rewrite.text import closing_line, first_line, last_line
from safeify.sources.parsed import ParsedFile

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@renderer.register
def _guard(edit: Guard, editor: FileEditor) -> None:
    file, into = editor.file, edit.into
    runs = _runs(file, set(edit.statements))
    stays = not into and not edit.below
    spans = [
        # A banner stays with its own code, below whatever sinks into the guard.
        (first_line(file, run[0]) if stays and len(runs) == 1 else _heading_line(file, run[0]), run)
        for run in runs
    ]
    ranges = [(first, closing_line(file, run[-1])) for first, run in spans]
    pieces = ["\n".join(file.lines[first - 1 : last]) for first, last in ranges]
    for first, last in ranges[:-1] if stays else ranges:
        above = itertools.takewhile(
            lambda line: not line.strip(), reversed(file.lines[: first - 1])
        )
        blanks = len(list(above)) if into and into.lineno == last + 1 else 0
        editor.add(Block(file.path, first, "", replaces=last - first + 1, blank_before=blanks))
    unit = file.indent(into.body[0]) if into else indent_unit(file)
    code = reindent("\n\n".join(pieces), "", unit, docstrings=False)
    if into and into.lineno < runs[0][0].lineno:
        line = closing_line(file, into) + 1
        editor.add(Block(file.path, line, code, verbatim=True, blank_before=1))
    elif into:
        is_apart = int(not file.lines[ranges[-1][1]].strip())
        line = last_line(into.test) + 1
        editor.add(Block(file.path, line, code, verbatim=True, blank_after=is_apart))
    else:
        first, last = ranges[-1]
        line = closing_line(file, edit.below) + 1 if edit.below else first
        earlier = [node for node in file.tree.body if node.lineno < line]
        guarded = set(edit.statements)
        previous = next((node for node in reversed(earlier) if node not in guarded), None)
        editor.add(
            Block(
                file.path,
                line,
                f"if __name__ == {editor.literal('__main__')}:\n{code}",
                replaces=0 if edit.below else last - first + 1,
                verbatim=True,
                blank_before=2 if isinstance(previous, _DEFINITIONS) else 1,
                blank_after=1,
            )
        )


def _runs(file: ParsedFile, statements: set[ast.stmt]) -> list[list[ast.stmt]]:
    """The statements, in groups of neighbours."""
    for left, right in itertools.pairwise(file.tree.body):
        if last_line(left) == right.lineno and (left in statements) != (right in statements):
            raise Rejected(f"only a part of line {right.lineno} can go under a guard")
    groups = itertools.groupby(file.tree.body, key=statements.__contains__)
    return [list(run) for is_guarded, run in groups if is_guarded]


def _heading_line(file: ParsedFile, node: ast.stmt) -> int:
    """Where the comments above a top-level statement start, also across blank lines."""
    first, index = first_line(file, node), file.tree.body.index(node)
    above = closing_line(file, file.tree.body[index - 1]) if index else first
    comments = (n for n in range(above + 1, first) if file.lines[n - 1].startswith("#"))
    return next(comments, first)


@renderer.register
def _move_above(edit: MoveAboveGuard, editor: FileEditor) -> None:
    statements = sorted(edit.statements, key=lambda node: node.lineno)
    imports = [
        node
        for node in statements
        if edit.imports_below and isinstance(node, ast.Import | ast.ImportFrom)
    ]
    if edit.imports_below and imports:
        code = "\n".join(excerpt(editor, node) for node in imports)
        editor.insert_below(edit.imports_below, code, verbatim=True)
    others = [node for node in statements if node not in imports]
    for is_definition, run in itertools.groupby(others, lambda n: isinstance(n, _DEFINITIONS)):
        code = ("\n\n\n" if is_definition else "\n").join(excerpt(editor, node) for node in run)
        blanks = 2 if is_definition else 1
        editor.insert_above(
            edit.guard, code, blank_before=blanks, blank_after=blanks, verbatim=True
        )
    for node in statements:
        editor.delete(node, with_comments=True)
