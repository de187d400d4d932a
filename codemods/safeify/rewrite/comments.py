"""What some comments say, where that decides if they move with their code."""

from __future__ import annotations

import ast
import re

from safeify.rewrite.text import comments_in, first_line
from safeify.sources.parsed import ParsedFile

_REDEFINITION = re.compile(r"#\s*(?i:noqa)(:\s*F811)?")
_LAUNCH = re.compile(
    r"#\W*(we |now )?(create|launch|start|spawn|fork)\b.*\b(sub)?(process|worker|pool)", re.I
)


def excuse_for_redefining(file: ParsedFile, definition: ast.stmt) -> str:
    """The `noqa` on a header that lets it bind a name again. Empty if it has none."""
    line = file.lines[definition.lineno - 1]
    comment = next(iter(comments_in(line)), "")
    is_on_header = line.removesuffix(comment).rstrip().endswith(":")
    return comment if is_on_header and _REDEFINITION.fullmatch(comment) else ""


def heads_a_launch(file: ParsedFile, statement: ast.stmt) -> bool:
    """Whether the comment above a statement is about starting a worker."""
    return bool(_LAUNCH.match(file.lines[first_line(file, statement) - 1].strip()))
