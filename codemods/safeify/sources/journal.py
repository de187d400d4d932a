"""The record of the fixes that `--verify` has on disk, for the run after a kill."""

from __future__ import annotations

import json
import os
import shutil
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO

from safeify.sources.cache import digest
from safeify.sources.usage import UsageProblem

FOLDER = ".safeify_unverified"


@dataclass
class _File:
    existed: bool
    written: list[str] = field(default_factory=list)  # the digests of what was put there


class Journal:
    """A folder with a copy of each original. It is removed when the run ends in any other way."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = root / FOLDER
        self._lock: IO[bytes] | None = None
        self._files = self._read()
        self.is_open = False  # this run has acquired it

    def _read(self) -> dict[str, _File]:
        try:
            stored = json.loads((self._folder / "files.json").read_bytes())
            files = {path: _File(**about) for path, about in stored.items()}
        except (OSError, ValueError, TypeError, AttributeError):
            return {}
        root = self._root.resolve()
        return {p: file for p, file in files.items() if (root / p).resolve().is_relative_to(root)}

    def acquire(self) -> None:
        """Make the folder, and refuse to share it with a run that is still going."""
        self._folder.mkdir(exist_ok=True)
        (self._folder / ".gitignore").write_bytes(b"*\n")
        if sys.platform != "win32" and self._lock is None:
            import fcntl

            lock = (self._folder / "lock").open("wb")
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.close()
                raise UsageProblem("another --verify is running on this project") from None
            self._lock = lock
        self.is_open = True

    def note(self, path: str, original: bytes | None, content: bytes) -> None:
        """Call it before the content is written."""
        self.acquire()
        if path not in self._files and original is not None:
            self._copy_of(path).parent.mkdir(parents=True, exist_ok=True)
            self._copy_of(path).write_bytes(original)
        self._files.setdefault(path, _File(original is not None)).written.append(digest(content))
        staged = self._folder / "files.json.new"
        staged.write_text(json.dumps({p: asdict(file) for p, file in self._files.items()}), "ascii")
        os.replace(staged, self._folder / "files.json")

    def unverified(self) -> dict[str, tuple[bytes, bytes | None]]:
        """The content and the original of each file that is still as `--verify` wrote it."""
        return {
            path: (content, self._original(path))
            for path, file in self._files.items()
            if (content := self._content(path)) is not None and digest(content) in file.written
        }

    def edited(self) -> list[str]:
        """The files that someone has changed since, and that may hold unverified fixes."""
        others = self._files.keys() - self.unverified()
        return sorted(path for path in others if self._content(path) != self._original(path))

    def describe(self) -> str | None:
        """The state in which a killed run left the project, if it left anything."""
        unverified, edited = sorted(self.unverified()), self.edited()
        if not unverified and not edited:
            return None
        state = "a --verify run did not finish."
        if unverified:
            state += f" It left fixes that have not passed in {', '.join(unverified)};"
            state += " the next --verify puts the originals back and starts again."
        if edited:
            state += f" {', '.join(edited)} changed since, and may hold fixes that have not passed."
        return f"{state} The originals are in {FOLDER}; delete it to keep the files as they are."

    def close(self) -> None:
        self._files = {}
        shutil.rmtree(self._folder, ignore_errors=True)
        self.release()

    def release(self) -> None:
        self.is_open = False
        if self._lock is not None:
            self._lock.close()
            self._lock = None

    def _copy_of(self, path: str) -> Path:
        return self._folder / f"{path}.orig"

    def _original(self, path: str) -> bytes | None:
        return self._copy_of(path).read_bytes() if self._files[path].existed else None

    def _content(self, path: str) -> bytes | None:
        file = self._root / path
        return file.read_bytes() if file.is_file() else None
