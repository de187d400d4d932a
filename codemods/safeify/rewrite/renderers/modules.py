"""Renders the move of statements to another module. They keep their author's text."""

from __future__ import annotations

import ast
import itertools
import sys
from collections.abc import Sequence

from safeify.rewrite.concrete import excerpt
from safeify.rewrite.editor import FileEditor
from safeify.rewrite.edits import Import
from safeify.rewrite.edits.modules import Contents, ExtendModule, MoveOut, StartModule
from safeify.rewrite.ranges import Block, NewFile
from safeify.rewrite.renderers import renderer
from safeify.rewrite.style import indent_unit
from safeify.rewrite.text import closing_line, first_line, siblings
from safeify.semantic.nodes import DefOrClass
from safeify.sources.notebooks.script import cell_at
from safeify.sources.parsed import ParsedFile


@renderer.register
def _start(edit: StartModule, editor: FileEditor) -> None:
    contents = edit.contents
    imports = [each for each in contents.imports if isinstance(each, Import)]
    docstring = edit.code.replace("\\", "/").replace('"', "'")
    head = "\n\n".join([f'"""{docstring}"""', *_import_blocks(imports)])
    body, gap = _body(contents, editor, unit=indent_unit(contents.source))
    editor.add(NewFile(edit.path, 1, head + "\n" * (gap + 1) + body, verbatim=True, moved=True))


@renderer.register
def _extend(edit: ExtendModule, editor: FileEditor) -> None:
    file = editor.file
    body, gap = _body(edit.contents, editor, unit=indent_unit(file))
    if file.tree.body and isinstance(file.tree.body[-1], DefOrClass):
        gap = 2
    editor.add(
        Block(file.path, len(file.lines) + 1, body, verbatim=True, blank_before=gap, moved=True)
    )
    for each in edit.contents.imports:
        if isinstance(each, Import):
            editor.add(each)


@renderer.register
def _move_out(edit: MoveOut, editor: FileEditor) -> None:
    if edit.code:
        editor.insert_above(edit.statements[0], edit.code)
    for statement in edit.statements:
        editor.carry_off(statement)
        if lines := _comments_between(editor.file, statement, edit.statements):
            editor.add(Block(edit.path, lines.start, "", replaces=len(lines), carried=True))


def _comments_between(file: ParsedFile, statement: ast.stmt, moved: Sequence[ast.stmt]) -> range:
    """The lines of comments that stand apart between a statement and another that moves."""
    block = siblings(file, statement)
    above = block[: block.index(statement)][-1:]
    if not above or above[0] not in moved:
        return range(0)
    if cell_at(file.text, above[0].lineno) != cell_at(file.text, statement.lineno):
        return range(0)
    between = range(closing_line(file, above[0]) + 1, first_line(file, statement))
    written = [number for number in between if file.lines[number - 1].strip()]
    return range(written[0], written[-1] + 1) if written else range(0)


def _body(contents: Contents, editor: FileEditor, unit: str | None) -> tuple[str, int]:
    """All that follows the plain imports, and how many blank lines belong above it."""
    source = FileEditor(contents.source, editor.settings)

    def text(statement: ast.stmt) -> str:
        lines = _comments_between(contents.source, statement, contents.statements)
        comments = [contents.source.lines[number - 1].strip() for number in lines]
        code = excerpt(source, statement, contents.changes, unit=unit).strip("\n")
        return "\n".join([*comments, code])

    def gap(statement: ast.stmt) -> int:
        return 2 if isinstance(statement, DefOrClass) else int("\n" in text(statement))

    # Each part has the number of blank lines that it wants on either side.
    parts = [(text(each), 1) for each in contents.imports if isinstance(each, ast.stmt)]
    if contents.shared:
        parts.append(("\n".join([f"# {contents.note}", *contents.shared]), 1))
    parts += [(text(each), gap(each)) for each in contents.statements]
    body = parts[0][0]
    for (_, below), (code, above) in itertools.pairwise(parts):
        body += "\n" * (max(below, above) + 1) + code
    return body, max(parts[0][1], 1)


def _import_blocks(imports: list[Import]) -> list[str]:
    """Imports as isort lays them out: future, standard, other and relative ones, each sorted."""

    def section(each: Import) -> int:
        library = each.module.partition(".")[0]
        if library == "__future__":
            return 0
        return 1 if library in sys.stdlib_module_names else 2 if library else 3

    def order(each: Import) -> tuple[int, bool, str, str]:
        return section(each), bool(each.name), each.module.lower(), each.name or ""

    blocks = []
    for _, group in itertools.groupby(sorted(imports, key=order), section):
        lines: dict[str, list[str]] = {}
        for each in group:
            name = " as ".join(filter(None, [each.name or each.module, each.alias]))
            start = f"from {each.module} import " if each.name else f"import {name}"
            if each.name == "*":
                lines[start + "*"] = []
            else:
                lines.setdefault(start, []).extend([name] if each.name else [])
        blocks.append("\n".join(start + ", ".join(names) for start, names in lines.items()))
    return blocks
