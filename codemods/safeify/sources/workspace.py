"""One project on disk: the files to analyse, and those that may be written."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from safeify.sources.settings import Settings


@dataclass(frozen=True)
class Workspace:
    root: Path
    files: tuple[str, ...]  # sorted; POSIX paths relative to the root
    targets: frozenset[str]  # the files that the user asked about
    settings: Settings
    # What the search for files met, as (path, why), to tell the user.
    skipped: tuple[tuple[str, str], ...] = ()
    unlisted: tuple[tuple[str, str], ...] = ()  # folders that could not be listed
    leftovers: tuple[str, ...] = ()  # staged files of a run that was killed as it wrote
    warnings: tuple[str, ...] = ()
    # The rules that `per-file-ignores` turns off, for the targets that have any.
    ignored: Mapping[str, frozenset[str]] = field(default_factory=dict)

    def rules_for(self, path: str) -> frozenset[str]:
        """The rules whose findings are wanted in a file."""
        return frozenset(self.settings.rules).difference(self.ignored.get(path, ()))
