"""The `per-file-ignores` setting, whose patterns are those of ruff's setting of that name."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safeify.sources.filesystem import ignores_case
from safeify.sources.patterns import as_typed

_CHOICE = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True)
class PerFileIgnore:
    folder: Path  # of the pyproject.toml
    pattern: str
    rules: frozenset[str]

    def covers(self, file: Path) -> bool:
        """Whether the pattern matches the file's name, its path, or a folder on that path."""
        names = (file.name, file.relative_to(self.folder).as_posix())
        return any(map(self._regex.match, names)) != self.pattern.startswith("!")

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        glob = as_typed(self.pattern.removeprefix("!"), self.folder).strip("/")
        globs = _expanded(glob.replace("**/", "{,*/}") + "{,/*}")
        flags = re.IGNORECASE if ignores_case(self.folder) else 0
        return re.compile("|".join(map(fnmatch.translate, globs)), flags)


def _expanded(glob: str) -> Iterator[str]:
    """The glob once for each way to fill in its `{a,b}` choices."""
    if choice := _CHOICE.search(glob):
        for option in choice[1].split(","):
            yield from _expanded(glob[: choice.start()] + option + glob[choice.end() :])
    else:
        yield glob
