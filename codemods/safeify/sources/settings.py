"""The settings of one run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safeify.findings import RULE_NAMES
from safeify.sources.per_file_ignores import PerFileIgnore


@dataclass(frozen=True)
class Settings:
    rules: tuple[str, ...] = RULE_NAMES
    exclude: tuple[str, ...] = ()
    per_file_ignores: tuple[PerFileIgnore, ...] = ()
    baseline: Path | None = None  # absolute
    assume_spawn: bool = False
    everywhere: bool = False
    unsafe_fixes: bool = False
    keep_first_open: bool = False
    line_length: int = 88
    states_line_length: bool = False  # otherwise each file shows its own
    oldest_python: tuple[int, int] = (3, 6)
    states_python: bool = False  # the project names that version; otherwise it is assumed
    is_packaged: bool = False  # it has a build system or is installed, so others may import it
    # The user's own entries, in the form of the files in catalog/data.
    catalog: Mapping[str, Any] = field(default_factory=dict)
