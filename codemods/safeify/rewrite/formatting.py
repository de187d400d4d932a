"""The one adapter to black. It formats new code, and what changed in code that was formatted."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import black
from black.mode import TargetVersion

from safeify.rewrite.aligning import aligned, flattened, logical_lines
from safeify.rewrite.indentation import reindent
from safeify.rewrite.layout import Layout, layout_of, wider_limits
from safeify.rewrite.style import FOUR_SPACES, indent_unit, quote_mark
from safeify.rewrite.text import closing_line, code_line, is_docstring, starts_line, width
from safeify.semantic.nodes import DefOrClass
from safeify.sources.parsed import ParsedFile
from safeify.sources.settings import Settings

# Left to guess the versions from a snippet, black would leave out the comma after `**kwargs`.
_VERSIONS = {version for version in TargetVersion if version.value >= 6}
_IMPORT = "import _"


@lru_cache(maxsize=256)
def _black(
    code: str, depth: int, line_length: int, double_quotes: bool = False, *, guesses: bool = False
) -> str | None:
    """Format statements that are indented by `depth` levels. None if black cannot."""
    versions = set() if guesses else _VERSIONS
    mode = black.Mode(versions, line_length, string_normalization=double_quotes)
    opening = "".join(f"{FOUR_SPACES * level}class _:\n" for level in range(depth))
    try:
        formatted = black.format_str(f"{opening}{code}\n", mode=mode)
    except Exception:  # Black has no one class for the code that it cannot take.
        return None
    return formatted.split("class _:\n", depth)[-1].strip("\n")


def layout_to_write(file: ParsedFile, settings: Settings) -> Layout:
    """The file's layout. One that black leaves alone only at a greater length has that length."""
    text = file.text.strip("\n")

    def is_left_alone(limit: int) -> bool:
        return _black(text, 0, limit, guesses=True) == text

    limit = next(filter(is_left_alone, wider_limits(file, settings)), None)
    if limit and not is_left_alone(settings.line_length):
        return Layout(limit, FOUR_SPACES, is_aligned=False, may_be_black=True)
    return layout_of(file, settings)


def format_snippet(code: str, indent: str, layout: Layout) -> str:
    """Wrap code that is written from column 0, and shift it to `indent`, as a file would."""
    code = given = code.strip("\n")
    if indent:
        # In a block, black leaves one blank line around a `def`, not two.
        nested = reindent(code, "", FOUR_SPACES)
        code = _black(nested, 1, layout.limit - width(indent) + len(FOUR_SPACES)) or nested
    else:
        code = _black(code, 0, layout.limit) or code
    old = FOUR_SPACES if indent else ""
    code = reindent(code, old, indent, unit=None if layout.unit == FOUR_SPACES else layout.unit)
    return _realigned(code, given, layout) if layout.is_aligned else code


def _realigned(code: str, given: str, layout: Layout) -> str:
    """The lines that black broke, aligned instead. Those that were `given` in its style stay."""
    written = (given[start:end].strip() for start, end in logical_lines(given))
    hanging = {flattened(each) for each in written if each.rpartition("\n")[2].strip()[:1] in ")]}"}
    for start, end in reversed(list(logical_lines(code))):
        line = code[start:end]
        if "\n" in line and flattened(line.strip()) not in hanging:
            code = code[:start] + (aligned(line, layout) or line) + code[end:]
    return code


class _Part(NamedTuple):
    """A statement of the module, or of a class that both versions of the file have."""

    statement: ast.stmt
    key: str  # the same in both versions if it is unchanged
    last: int


class _Stretch(NamedTuple):
    """Changed lines, between short stand-ins for their neighbours, which set the blank lines."""

    start: int  # the index of the first line
    stop: int
    depth: int
    above: str
    below: str


def keep_formatted(before: ParsedFile, after: ParsedFile, line_length: int) -> str:
    """The new text, with its changed stretches formatted if those that they replace were.

    Nothing else is given to black, so the cost follows the change and not the file.
    """
    if indent_unit(before) != FOUR_SPACES:
        return after.text
    double_quotes = quote_mark(before) == '"'

    def formatted(file: ParsedFile, stretch: _Stretch, guesses: bool) -> list[str] | None:
        indent = FOUR_SPACES * stretch.depth
        above = [indent + line for line in stretch.above.splitlines()]
        below = [indent + line for line in stretch.below.splitlines()]
        code = "\n".join([*above, *file.lines[stretch.start : stretch.stop], *below])
        result = _black(code, stretch.depth, line_length, double_quotes, guesses=guesses)
        lines = result.split("\n") if result else []
        return None if result is None else lines[len(above) : len(lines) - len(below)]

    def was_formatted(stretch: _Stretch, guesses: bool) -> bool:
        lines = before.lines[stretch.start : stretch.stop]
        # `ruff format` allows two blank lines below imports, and black only one.
        is_loose = stretch.above == _IMPORT and lines[:2] == ["", ""]
        return formatted(before, stretch, guesses) in (lines, lines[is_loose:])

    shared = _classes(before).keys() & _classes(after).keys()
    old, new = _blocks(before, shared), _blocks(after, shared)
    replaced = list(_changed(before, old, new))
    fitting = (way for way in (False, True) if all(was_formatted(s, way) for s in replaced))
    if (guesses := next(fitting, None)) is None:
        return after.text
    lines = list(after.lines)
    for stretch in sorted(_changed(after, new, old), reverse=True):
        if (result := formatted(after, stretch, guesses)) is not None:
            lines[stretch.start : stretch.stop] = result
    return "\n".join(lines)


def _classes(file: ParsedFile) -> dict[str, ast.ClassDef]:
    classes = (node for node in file.tree.body if isinstance(node, ast.ClassDef))
    return {node.name: node for node in classes if starts_line(file, node.body[0])}


def _blocks(file: ParsedFile, shared: set[str]) -> dict[str, list[_Part]]:
    opened = {node: name for name, node in _classes(file).items() if name in shared}

    def part(node: ast.stmt) -> _Part:
        last = closing_line(file, node)
        if isinstance(node, ast.ClassDef) and node in opened:
            return _Part(node, node.name, last)
        return _Part(node, "\n".join(file.lines[code_line(file, node) - 1 : last]), last)

    bodies = {"": file.tree.body} | {name: node.body for node, name in opened.items()}
    return {name: [part(node) for node in body] for name, body in bodies.items()}


def _changed(
    file: ParsedFile, blocks: dict[str, list[_Part]], others: dict[str, list[_Part]]
) -> Iterator[_Stretch]:
    """The runs of parts that the other version lacks, and the gaps where it has more."""
    for name, parts in blocks.items():
        keys = [part.key for part in others[name]]
        known, pairs = set(keys), set(itertools.pairwise(keys))
        kept = [index for index, part in enumerate(parts) if part.key in known]
        for left, right in itertools.pairwise([-1, *kept, len(parts)]):
            above = parts[left] if left >= 0 else None
            below = parts[right] if right < len(parts) else None
            if right - left == 1 and (not above or not below or (above.key, below.key) in pairs):
                continue
            start = above.last if above else code_line(file, parts[0].statement) - 1
            stop = code_line(file, below.statement) - 1 if below else parts[-1].last
            if start <= stop:
                yield _Stretch(start, stop, int(bool(name)), _stand_in(above), _stand_in(below))


def _stand_in(part: _Part | None) -> str:
    node = part.statement if part else None
    if isinstance(node, DefOrClass):
        return "def _():\n    pass"
    if isinstance(node, ast.Import | ast.ImportFrom):
        return _IMPORT
    return "" if node is None else '"""_"""' if is_docstring(node) else "_"
