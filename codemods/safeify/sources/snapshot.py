"""All that a run reads from a project, read once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from safeify.sources import cache
from safeify.sources.configs import Target, find_targets
from safeify.sources.reading import NotebookBytes, UnreadableSource, read
from safeify.sources.workspace import Workspace


@dataclass(frozen=True)
class Snapshot:
    sources: dict[str, bytes]
    unreadable: dict[str, UnreadableSource]
    config_targets: tuple[Target, ...]

    @cached_property
    def digests(self) -> dict[str, str]:
        return {path: cache.digest(_code(raw)) for path, raw in self.sources.items()}

    def narrowed(self, workspace: Workspace) -> Workspace:
        """The workspace without the notebooks that turned out to be in another language."""
        foreign = workspace.targets - self.sources.keys() - self.unreadable.keys()
        skipped = [(path, "a notebook in another language") for path in sorted(foreign)]
        return replace(
            workspace, targets=workspace.targets - foreign, skipped=(*workspace.skipped, *skipped)
        )


def _code(raw: bytes) -> bytes:
    """A notebook's script, so that new outputs cost no new analysis."""
    return raw.notebook.script.encode() if isinstance(raw, NotebookBytes) else raw


def take_snapshot(workspace: Workspace) -> Snapshot:
    sources: dict[str, bytes] = {}
    unreadable: dict[str, UnreadableSource] = {}
    for path in workspace.files:
        try:
            raw = read(workspace.root / path)
            if not isinstance(raw, NotebookBytes) or raw.notebook.is_python:
                sources[path] = raw
        except UnreadableSource as error:
            unreadable[path] = error
    builds_by_name = any(
        b"instantiate" in code or b"LightningCLI" in code for code in map(_code, sources.values())
    )
    return Snapshot(sources, unreadable, find_targets(workspace.root) if builds_by_name else ())
