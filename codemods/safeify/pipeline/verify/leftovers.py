"""Sets aside the files that a run made, so that the next run starts as it did."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path

from safeify.evidence.running import Run


class Leftovers:
    """What the runs add to one project. It stays there until `keep_apart` is called."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self.notes: list[str] = []  # tell the user why files were moved

    @property
    def are_kept_apart(self) -> bool:
        return bool(self.notes)

    def keep_apart(self, why: str) -> None:
        """Have the files of all later runs set aside."""
        self.notes.append(why)

    def has_visible(self, run: Run) -> bool:
        """Whether a run added more than hidden files, such as a tool's own `.pytest_cache`."""
        return any(not path.name.startswith(".") for path in self._added_by(run))

    def set_aside(self, run: Run, log: Path) -> bool:
        """Move what a run added next to its log. False if there is nothing."""
        paths = self._added_by(run)
        for path in paths:
            destination = log.with_suffix(".files") / path.relative_to(self._root)
            with contextlib.suppress(OSError):  # What stays only makes more of the output vary.
                destination.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, destination)
        return bool(paths)

    def _added_by(self, run: Run) -> list[Path]:
        """The outermost files and folders that a run added to the project.

        There are none if it also removed or renamed something older, which they may now stand for.
        """
        created, removed = (
            {path for path in map(_resolved, run.events(event)) if self._root in path.parents}
            for event in ("created", "removed")
        )
        if any(created.isdisjoint([path, *path.parents]) for path in removed):
            return []
        return sorted(
            each for each in created if each.exists() and created.isdisjoint(each.parents)
        )


def _resolved(record: dict[str, str]) -> Path:
    path = Path(record["path"])
    return path.parent.resolve() / path.name
