"""Breaks the lines that an edit made too long, and touches no other statement."""

from __future__ import annotations

import ast

import libcst as cst

from safeify.rewrite.aligning import aligned, logical_lines
from safeify.rewrite.formatting import format_snippet
from safeify.rewrite.indentation import reindent
from safeify.rewrite.layout import Layout
from safeify.rewrite.text import (
    STRING_BREAK,
    last_line,
    leading_space,
    masked,
    shares_line,
    strings_and_comments,
    width,
)
from safeify.sources.parsed import ParsedFile

_FEW_LINES = 6


def wrap_lines(file: ParsedFile, too_long: set[str], layout: Layout) -> str:
    """The file's text, with each line that reads as one of `too_long` broken."""
    lines = list(file.lines)
    statements: dict[int, ast.stmt] = {}
    calls: dict[int, list[ast.Call]] = {}
    numbers = {number for number, line in enumerate(lines, start=1) if line in too_long}
    pending: list[ast.AST] = [file.tree]
    for node in pending:  # Outer nodes come first.
        if isinstance(node, ast.stmt):
            statements.setdefault(node.lineno, node)
        elif isinstance(node, ast.Call):
            for number in {part.lineno for part in _arguments(node)} & numbers:
                calls.setdefault(number, []).append(node)
        if not isinstance(node, ast.JoinedStr):
            pending += ast.iter_child_nodes(node)
    rewrapped: set[ast.stmt] = set()
    relaid: dict[tuple[int, int], str] = {}  # by its first and last line
    for number in numbers:
        here = calls.get(number, [])
        if text := _wrap_statement(file, statements.get(number), layout):
            lines[number - 1] = text
            continue
        broken = _break_between_arguments(file, number, here, layout)
        if layout.is_aligned and (found := _align(file, number, broken, layout)):
            first, last, text = found
            relaid[first, last] = text
            continue
        text = broken or _explode(file, number, here, layout)
        text = text or _hang_arguments(file, number, here, layout)
        if here and _is_short(file, statement := file.statement(here[0])):
            # A call that hangs from a filled first line would be out of line with what follows.
            is_askew = number == statement.lineno and not broken
            if is_askew or not text or _hangs(file, statement):
                rewrapped.add(statement)
        lines[number - 1] = text or lines[number - 1]
    for statement in rewrapped:
        indent = file.indent(statement)
        code = reindent(indent + file.source(statement), indent, "")
        relaid[statement.lineno, last_line(statement)] = format_snippet(code, indent, layout)
    for first, last in sorted(relaid, reverse=True):
        if not any(a <= first and last <= b for a, b in relaid.keys() - {(first, last)}):
            lines[first - 1 : last] = [relaid[first, last]]
    return "\n".join(lines)


def _align(
    file: ParsedFile, number: int, broken: str | None, layout: Layout
) -> tuple[int, int, str] | None:
    """The fewest lines that take in a long one, and their new text."""
    line, origin = file.lines[number - 1], file.offset(number)
    if broken:
        return number, number, broken
    start, end = next(span for span in logical_lines(file.text) if span[1] > origin)
    first, last = (file.text.count("\n", 0, each) + 1 for each in (start, end))
    mask = masked(file.text)
    own = mask[origin : origin + len(line)]
    is_whole = STRING_BREAK not in mask[max(origin - 1, 0) : origin + len(line) + 1]
    opens_nothing = sum(map(own.count, "([{")) <= sum(map(own.count, ")]}"))
    is_hanging = file.lines[last - 1].lstrip().startswith((")", "]", "}"))
    alone = aligned(line, layout) if is_whole else None
    is_few = last - first < _FEW_LINES and not is_hanging
    if is_few and not (alone and opens_nothing) and (text := aligned(file.text[start:end], layout)):
        return first, last, text
    return (number, number, alone) if alone else None


def _is_short(file: ParsedFile, statement: ast.stmt) -> bool:
    """Whether it is a few lines of plain code, which may be laid out anew."""
    lines = file.lines[statement.lineno - 1 : last_line(statement)]
    if hasattr(statement, "body") or shares_line(file, statement) or len(lines) > _FEW_LINES:
        return False
    tokens = strings_and_comments("\n".join(lines))
    return not any(token.is_comment or token.start[0] != token.end[0] for token in tokens)


def _hangs(file: ParsedFile, statement: ast.stmt) -> bool:
    """Whether it is laid out as black does it, with its last bracket on a line of its own."""
    return file.lines[last_line(statement) - 1].lstrip().startswith((")", "]", "}"))


def _arguments(call: ast.Call) -> list[ast.expr | ast.keyword]:
    written: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    return sorted(written, key=lambda node: (node.lineno, node.col_offset))


def _wrap_statement(file: ParsedFile, statement: ast.stmt | None, layout: Layout) -> str | None:
    if statement is None or shares_line(file, statement):
        return None
    line = file.lines[statement.lineno - 1]
    indent = leading_space(line)
    if last_line(statement) == statement.lineno:
        return format_snippet(line.strip(), indent, layout)
    if line.endswith(":") and hasattr(statement, "body") and not line.lstrip().startswith("elif"):
        header = format_snippet(f"{line.strip()}\n    pass", indent, layout)
        return header.rpartition("\n")[0]
    return None


def _break_between_arguments(
    file: ParsedFile, number: int, calls: list[ast.Call], layout: Layout
) -> str | None:
    """In a call that fills several lines, start one more, in line with the others."""
    line, origin = file.lines[number - 1], file.offset(number)
    for call in calls:
        arguments = _arguments(call)
        later = next((node for node in arguments if node.lineno > call.lineno), None)
        if later is None:
            continue
        indent = file.indent(later)
        here = [node for node in arguments if node.lineno == number]
        for argument in reversed(here[1:]):
            cut = file.start(argument) - origin
            head, tail = line[:cut].rstrip(), indent + line[cut:]
            if head.endswith(",") and max(width(head), width(tail)) <= layout.limit:
                return f"{head}\n{tail}"
    return None


def _hang_arguments(
    file: ParsedFile, number: int, calls: list[ast.Call], layout: Layout
) -> str | None:
    """Put the arguments of the line's outermost whole call on lines of their own."""
    call = next((node for node in calls if node.lineno == last_line(node)), None)
    if call is None:
        return None
    line, origin = file.lines[number - 1], file.offset(number)
    indent, unit = leading_space(line), layout.unit
    node = cst.ensure_type(cst.parse_expression(file.source(call)), cst.Call)
    module = cst.Module(())
    arguments = "".join(map(module.code_for_node, node.args))
    hanging = indent + unit + arguments
    if width(hanging) > layout.limit:
        exploded = format_snippet(f"_({arguments})", indent, layout)
        hanging = "\n".join(exploded.split("\n")[1:-1]) or hanging
    head, tail = line[: file.start(call) - origin], line[file.end(call) - origin :]
    return f"{head}{module.code_for_node(node.func)}(\n{hanging}\n{indent}){tail}"


def _explode(file: ParsedFile, number: int, calls: list[ast.Call], layout: Layout) -> str | None:
    """Give each argument on a line of whole arguments its own, and break those that are long."""
    line = file.lines[number - 1]
    indent, unit = leading_space(line), layout.unit
    for call in calls:
        here = [node for node in _arguments(call) if node.lineno == number]
        text = file.text[file.start(here[0]) : file.end(here[-1])]
        if text == line.strip().removesuffix(",") and indent.endswith(unit):
            exploded = format_snippet(f"_({text},)", indent.removesuffix(unit), layout)
            inside = "\n".join(exploded.split("\n")[1:-1])
            return inside if line.rstrip().endswith(",") else inside.removesuffix(",")
    return None
