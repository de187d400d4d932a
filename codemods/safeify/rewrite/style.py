"""A file's own habits, which new code follows."""

from __future__ import annotations

import ast
from collections import Counter
from functools import lru_cache

from safeify.rewrite.text import starts_line, strings_and_comments
from safeify.sources.parsed import ParsedFile

FOUR_SPACES = "    "


@lru_cache(maxsize=64)
def indent_unit(file: ParsedFile) -> str:
    """What the file most often adds for one level of indentation."""
    units: Counter[str] = Counter()
    pending = list(file.tree.body)
    while pending:
        statement = pending.pop()
        body: list[ast.stmt] = getattr(statement, "body", [])
        if body and starts_line(file, body[0]):
            units[file.indent(body[0]).removeprefix(file.indent(statement))] += 1
            pending.extend(body)
    return units.most_common(1)[0][0] if units else FOUR_SPACES


@lru_cache(maxsize=64)
def _strings(file: ParsedFile) -> Counter[str]:
    return Counter(token.text for token in strings_and_comments(file.text) if not token.is_comment)


@lru_cache(maxsize=64)
def quote_mark(file: ParsedFile) -> str:
    """The mark that the file prefers, where it had the choice."""
    marks: Counter[str] = Counter()
    for string, count in _strings(file).items():
        text = string.lstrip("rRbBuUfF")
        if text and not {"'", '"'} & set(text[1:-1]):
            marks[text[0]] += count
    return "'" if marks["'"] > marks['"'] else '"'


def requote(code: str, file: ParsedFile) -> str:
    """Give new strings the file's quotes. Those copied from the file stay as they are."""
    if not {"'", '"'} & set(code):
        return code
    mark = quote_mark(file)
    lines = code.split("\n")
    for token in strings_and_comments(code):
        text, inner = token.text, token.text[1:-1]
        plain = text[:1] in ("'", '"') and not {"'", '"', "\\"} & set(inner)
        if plain and text not in _strings(file):
            (line, start), end = token.start, token.end[1]
            lines[line - 1] = f"{lines[line - 1][:start]}{mark}{inner}{mark}{lines[line - 1][end:]}"
    return "\n".join(lines)
