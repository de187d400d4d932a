"""Puts new contents on disk, so that whatever happens each file is whole, old or new."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import stat
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from safeify.sources.walking import STAGED_SUFFIX


class Change(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def before(self) -> bytes | None: ...  # None if there is no such file yet
    @property
    def after(self) -> bytes | None: ...  # None to remove it


@dataclass(frozen=True)
class WriteFailure:
    """A file that could not be written, and with it the others of its fix."""

    path: str
    reason: str
    unwritten: tuple[str, ...]  # `path` too
    half_applied: tuple[str, ...] = ()  # written, and could not be put back


def write_changes(
    root: Path, changes: Sequence[Change], groups: Iterable[frozenset[str]] = ()
) -> list[WriteFailure]:
    """Write each group of files together or not at all. A failure spares the other groups."""
    failures = []
    for together in _batches(changes, groups):
        with _signals_held():
            if failure := _write_together(root, together):
                failures.append(failure)
    return failures


def _batches(changes: Sequence[Change], groups: Iterable[frozenset[str]]) -> list[list[Change]]:
    linked: dict[str, frozenset[str]] = {}
    for group in groups:
        merged = group.union(*(linked.get(path, ()) for path in group))
        linked.update(dict.fromkeys(merged, merged))
    batches: dict[frozenset[str], list[Change]] = {}
    for change in sorted(changes, key=lambda change: change.path):
        batches.setdefault(linked.get(change.path, frozenset([change.path])), []).append(change)
    return list(batches.values())


def _write_together(root: Path, changes: list[Change]) -> WriteFailure | None:
    files = {change.path: Path(os.path.realpath(root / change.path)) for change in changes}
    staged: dict[str, str] = {}
    written: list[Change] = []
    try:
        for change in changes:
            if change.after is not None:
                staged[change.path] = _stage(files[change.path], change.after)
        # Staging is the slow part, so look for other people's edits after it.
        for change in changes:
            if change.before is None:
                if os.path.lexists(root / change.path):
                    raise OSError(errno.EEXIST, "it exists already")
            elif files[change.path].read_bytes() != change.before:
                raise OSError(None, "it was edited during the run")
        # A new module comes before the files that import it, and is removed after them.
        for change in sorted(changes, key=lambda c: (c.before is not None, c.after is None)):
            if change.after is None:
                files[change.path].unlink()
            else:
                os.replace(staged[change.path], files[change.path])
                del staged[change.path]
            written.append(change)
    except OSError as error:
        stuck = tuple(c.path for c in written if not _restore(files[c.path], c.before))
        unwritten = tuple(path for path in files if path not in stuck)
        return WriteFailure(change.path, error.strerror or str(error), unwritten, stuck)
    finally:
        for name in staged.values():
            _remove(name)
    return None


def _stage(file: Path, content: bytes) -> str:
    """Write `content` beside `file`, with its mode and owner, or for a new file its folder's."""
    is_new = not file.exists()
    model = file.parent if is_new else file
    status = model.stat()
    # A rename would succeed on a read-only file, and root may write to any.
    if not status.st_mode & 0o222 or not os.access(model, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    descriptor, name = tempfile.mkstemp(STAGED_SUFFIX, f".{file.name[:50]}.", file.parent)
    try:
        with open(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        _copy_ownership(file, status, name)
        os.chmod(name, status.st_mode & 0o666 if is_new else stat.S_IMODE(status.st_mode))
    except BaseException:
        _remove(name)
        raise
    return name


def _copy_ownership(file: Path, status: os.stat_result, name: str) -> None:
    """As far as this user and this file system allow. Access lists are extended attributes."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(name, owner, group)
    if hasattr(os, "listxattr"):
        with contextlib.suppress(OSError):
            for attribute in os.listxattr(file):
                os.setxattr(name, attribute, os.getxattr(file, attribute))


def _restore(file: Path, content: bytes | None) -> bool:
    with contextlib.suppress(OSError):
        if content is None:
            file.unlink()
            return True
        name = _stage(file, content)
        try:
            os.replace(name, file)
            return True
        finally:
            _remove(name)
    return False


def _remove(name: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(name)


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """Make Ctrl-C, `kill` and a closed terminal wait until the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    numbers = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
    handlers = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in received:
            signal.raise_signal(number)
