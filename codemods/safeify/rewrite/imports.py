"""Adds imports where the file's author would have, and removes those that a fix left unused."""

from __future__ import annotations

import ast
import contextlib

from safeify.rewrite import import_lists
from safeify.rewrite.checks import KEPT_UNUSED
from safeify.rewrite.editor import FileEditor
from safeify.rewrite.ranges import Block, Import, RangeEdit, Replace
from safeify.rewrite.text import (
    code_line,
    first_line,
    is_docstring,
    last_line,
    shares_line,
    starts_line,
)
from safeify.semantic.nodes import AnyImport, DefOrClass, bound_name, is_standard
from safeify.sources.parsed import ParsedFile


def add_import(file: ParsedFile, wanted: Import) -> Replace | Block | None:
    """The edit that adds an import, unless the file has it or does not use it."""
    name = wanted.alias or wanted.name or wanted.module.partition(".")[0]
    body = file.tree.body
    first_use = next((index for index, node in enumerate(body) if _mentions(node, name)), None)
    if first_use is None:
        return None
    earlier = body[:first_use]
    if any(_provides(statement, wanted) for statement in earlier):
        return None

    standard = is_standard(wanted.module)
    start = _preamble(body)
    if not standard:
        # What is not in the standard library may be found only once the path is set.
        changes = (index + 1 for index, node in enumerate(earlier) if _edits_path(file, node))
        start = max(start, *changes, 0)
    block = _import_block(file, earlier[start:], standard)

    for statement in block:
        if wanted.name and _joinable(statement, wanted.module):
            return import_lists.with_name(file, statement, wanted)
    return _new_line(file, wanted, block, body[min(start, first_use)])


def remove_imports(file: ParsedFile, unused: set[tuple[int, str]]) -> tuple[RangeEdit, ...]:
    """`unused` holds the line of each import statement with a name that it binds."""
    editor = FileEditor(file)
    for statement in ast.walk(file.tree):
        if not isinstance(statement, AnyImport):
            continue
        keep = [(statement.lineno, bound_name(alias)) not in unused for alias in statement.names]
        if not all(keep) and getattr(file.parent(statement), "handlers", None):
            keep_import(editor, statement)  # It tells whether the package is installed.
        elif not any(keep):
            editor.delete(statement)
        elif not all(keep):
            edit = import_lists.with_only(file, statement, keep)
            editor.replace_range(edit.start, edit.end, edit.text)
    return editor.edits


def keep_import(editor: FileEditor, statement: ast.stmt) -> None:
    end = editor.file.offset(statement.lineno) + len(editor.file.lines[statement.lineno - 1])
    editor.replace_range(end, end, f"  {KEPT_UNUSED}")


def _module_of(statement: AnyImport) -> str:
    if isinstance(statement, ast.Import):
        return statement.names[0].name
    return "." * statement.level + (statement.module or "")


def _mentions(statement: ast.stmt, name: str) -> bool:
    """Whether code names something, if only in a quoted annotation."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and node.id == name:
            return True
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            with contextlib.suppress(SyntaxError):
                if _mentions(ast.Expr(ast.parse(annotation.value, mode="eval").body), name):
                    return True
    return False


def _provides(statement: ast.stmt, wanted: Import) -> bool:
    if wanted.name is None:
        matches = isinstance(statement, ast.Import)
    else:
        matches = isinstance(statement, ast.ImportFrom) and _module_of(statement) == wanted.module
    return matches and any(
        (alias.name, alias.asname) == (wanted.name or wanted.module, wanted.alias)
        for alias in getattr(statement, "names", [])
    )


def _joinable(statement: AnyImport, module: str) -> bool:
    from_module = isinstance(statement, ast.ImportFrom) and _module_of(statement) == module
    return from_module and statement.names[0].name != "*"


def _edits_path(file: ParsedFile, statement: ast.stmt) -> bool:
    runs_now = not isinstance(statement, ast.FunctionDef | ast.ClassDef | AnyImport)
    return runs_now and any(word in file.source(statement) for word in ("sys.path", "addsitedir"))


def _preamble(body: list[ast.stmt]) -> int:
    """How many statements must stay first: the docstring and `__future__` imports."""
    count = int(is_docstring(body[0]))
    for statement in body[count:]:
        if not isinstance(statement, ast.ImportFrom) or statement.module != "__future__":
            break
        count += 1
    return count


def _import_block(file: ParsedFile, body: list[ast.stmt], standard: bool) -> list[AnyImport]:
    """The first unbroken run of imports that has one of the same origin, or else the first."""
    runs: list[list[AnyImport]] = [[]]
    for statement in body:
        if isinstance(statement, DefOrClass):
            break
        if isinstance(statement, AnyImport) and not shares_line(file, statement):
            runs[-1].append(statement)
        elif runs[-1]:
            runs.append([])
    alike = (run for run in runs if any(is_standard(_module_of(s)) == standard for s in run))
    return next(alike, runs[0])


def _new_line(file: ParsedFile, wanted: Import, block: list[AnyImport], first: ast.stmt) -> Block:
    code = f"import {wanted.name or wanted.module}"
    if wanted.name:
        code = f"from {wanted.module} {code}"
    if wanted.alias:
        code += f" as {wanted.alias}"

    def at(line: int, before: int = 0, after: int = 0) -> Block:
        return Block(file.path, line, code, verbatim=True, blank_before=before, blank_after=after)

    def above(statement: ast.stmt) -> int:
        opens = statement is block[0]  # and so a comment above it may head all the imports
        return statement.lineno if opens else first_line(file, statement)

    standard = is_standard(wanted.module)
    if not block:
        if not starts_line(file, first):
            return at(last_line(first) + 1)
        gap = 2 if isinstance(first, DefOrClass) else 1
        index = file.tree.body.index(first)
        if index:
            line = last_line(file.tree.body[index - 1]) + 1
            return at(line, before=1, after=gap)
        line = first_line(file, first)
        opening_comment = line == code_line(file, first) and line > 1 and file.lines[line - 2]
        return at(line, before=int(bool(opening_comment)), after=gap)

    peers = [s for s in block if is_standard(_module_of(s)) == standard]
    if not peers:
        return at(above(block[0]), after=1) if standard else at(last_line(block[-1]) + 1, before=1)
    package = wanted.module.partition(".")[0]
    if not standard:
        relatives = [s for s in peers if _module_of(s).partition(".")[0] == package]
        if not package and not relatives:
            return at(last_line(peers[-1]) + 1)
        peers = relatives or peers
    # Most files put `import a` before `from b import c`; some sort both by the module.
    order = [_module_of(statement).lower() for statement in peers]
    forms = [isinstance(statement, ast.ImportFrom) for statement in peers]
    if forms == sorted(forms) or order != sorted(order):
        same_form = [s for s in peers if isinstance(s, ast.ImportFrom) == bool(wanted.name)]
        if not same_form:
            return at(last_line(peers[-1]) + 1 if wanted.name else above(peers[0]))
        peers = same_form
    for index, statement in enumerate(peers):
        if _module_of(statement).lower() > wanted.module.lower():
            return at(last_line(peers[index - 1]) + 1 if index else above(statement))
    return at(last_line(peers[-1]) + 1)
