"""Puts a set of fixes on disk for a run of the command, and the originals back."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from safeify.pipeline.outcome import FileChange
from safeify.rewrite.writing import write_changes
from safeify.sources.journal import FOLDER, Journal
from safeify.sources.usage import UsageProblem


@dataclass(frozen=True)
class _Swap:
    path: str
    before: bytes | None
    after: bytes | None


class Worktree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._journal = Journal(root)
        self._changes: dict[str, FileChange] = {}  # those on disk

    def check_out(self, changes: Sequence[FileChange]) -> None:
        """Make the files the originals with just these changes, all together or not at all."""
        wanted = {change.path: change for change in changes}
        swaps = []
        for path, change in (self._changes | wanted).items():
            now = self._changes[path].after if path in self._changes else change.before
            then = change.after if path in wanted else change.before
            if now != then:
                swaps.append(_Swap(path, now, then))
                if path in wanted:
                    self._journal.note(path, change.before, change.after)
        for failure in write_changes(self.root, swaps, [frozenset(each.path for each in swaps)]):
            raise UsageProblem(f"--verify cannot write {failure.path}: {failure.reason}")
        self._changes = wanted

    @contextlib.contextmanager
    def on_trial(self) -> Iterator[None]:
        """Keep what is checked out when the block ends. If it raises, put the originals back."""
        with _termination_as_exit():
            try:
                yield
            except BaseException:
                _put_back(self.root, self._journal)
                raise
            if self._journal.is_open:
                self._journal.close()


def recover(root: Path) -> list[str]:
    """Put back the files that a killed run left with unverified fixes. Returns their paths."""
    if not (root / FOLDER).is_dir():
        return []
    journal = Journal(root)
    journal.acquire()
    if edited := journal.edited():
        journal.release()
        raise UsageProblem(
            f"a --verify run did not finish, and {', '.join(edited)} changed since. "
            f"Compare with the originals in {FOLDER}, and then delete that folder."
        )
    return _put_back(root, journal)


def _put_back(root: Path, journal: Journal) -> list[str]:
    """Restore each file that nobody else has changed. The journal stays while any is left."""
    if not journal.is_open:
        return []
    swaps = [_Swap(path, *contents) for path, contents in sorted(journal.unverified().items())]
    write_changes(root, swaps)
    if state := journal.describe():
        journal.release()
        raise UsageProblem(state)
    journal.close()
    return [swap.path for swap in swaps]


@contextlib.contextmanager
def _termination_as_exit() -> Iterator[None]:
    """Make `kill` and a closed terminal unwind the stack, as Ctrl-C does."""

    def leave(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    with contextlib.ExitStack() as stack:
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            is_main = threading.current_thread() is threading.main_thread()
            if number and is_main and signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, leave))
        yield
