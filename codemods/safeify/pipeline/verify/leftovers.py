"""Sets aside the files that a run made, so that the next run starts as it did."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path

from safeify.evidence.running import Run


def leftovers(run: Run, root: Path) -> list[Path]:
    """The outermost files and folders that a run added to the project.

    There are none if it also removed or renamed something older, which they may now stand for.
    """
    root = root.resolve()
    created, removed = (
        {path for path in map(_resolved, run.events(event)) if root in path.parents}
        for event in ("created", "removed")
    )
    if any(created.isdisjoint([path, *path.parents]) for path in removed):
        return []
    return sorted(path for path in created if path.exists() and created.isdisjoint(path.parents))


def set_aside(paths: list[Path], root: Path, folder: Path) -> None:
    for path in paths:
        destination = folder / path.relative_to(root.resolve())
        with contextlib.suppress(OSError):  # What stays only makes more of the output vary.
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, destination)


def _resolved(record: dict[str, str]) -> Path:
    path = Path(record["path"])
    return path.parent.resolve() / path.name
