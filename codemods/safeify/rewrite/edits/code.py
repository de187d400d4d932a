"""New code that quotes the author's own."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from safeify.rewrite.edits import Edit


@dataclass(frozen=True)
class Excerpt:
    """The author's text of a node, with some edits made in the copy only."""

    node: ast.stmt | ast.expr
    edits: tuple[Edit, ...] = ()
    comments: bool = True  # those above and beside a statement come too


@dataclass(frozen=True)
class Suite:
    """A compound statement. `header` has no colon."""

    header: str
    body: tuple[Code, ...]


Code: TypeAlias = "str | Excerpt | Suite | tuple[Code, ...]"  # The parts of a tuple are joined.


def joined(parts: Sequence[Code], separator: str = "\n") -> Code:
    return tuple(each for part in parts for each in (separator, part))[1:]
