"""A helper class or function that fixes in several files may need."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from safeify.rewrite.edits import Edit
from safeify.rewrite.edits.functions import CopyFunction


@dataclass(frozen=True)
class DefineHelper(Edit):
    """Make `name` mean what `code` defines, from the top-level statement `above` on.

    It is written in the file, once, unless `rules.helpers` finds that other files of the package
    need the same: then it goes in the package's `module`, and each imports it.
    """

    name: str
    code: str
    above: ast.stmt
    module: str  # such as `_partials`
    # The author's own function, if it is one. Then `code` only tells which are the same.
    function: CopyFunction | None = None
