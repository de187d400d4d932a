"""Ends every process that a traced command started, and no other.

It is also run as a script, to do so if safeify is killed. So it imports nothing from safeify.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

_GRACE_SECONDS = 3.0
_POLL_SECONDS = 0.02


class _Status(NamedTuple):
    parent: int
    session: int
    started: int  # in clock ticks; with the id, it names one process for good


@contextlib.contextmanager
def watchdog(leader: int, folder: Path) -> Iterator[None]:
    """Keep a process that stops the command, and removes its folder, if this one dies."""
    command = [sys.executable, "-I", "-S", __file__, str(leader), str(folder)]
    nowhere = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, start_new_session=True
    ) as process:
        try:
            yield
        finally:
            process.kill()


def stop_all(leader: int, folder: Path, first: int, reap: Callable[[], int | None]) -> None:
    """Send the signal `first`, and kill what is still there after a grace period.

    `folder` is the agent's. `reap` gives the leader's exit status, if it has ended.
    """
    if sys.platform == "win32":
        if reap() is None:
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(leader)], capture_output=True)
        return
    # Each traced Python leaves a file with its id and start time, also in a session of its own.
    names = (file.stem.partition("-") for file in folder.glob("*.process"))
    known = {int(pid): int(started) for pid, _, started in names}
    for number in (first, signal.SIGKILL):
        deadline = time.monotonic() + _GRACE_SECONDS
        signalled: set[int] = set()
        while time.monotonic() < deadline:
            reap()
            if not (left := _remaining(leader, known)):
                return
            for pid in left - signalled:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, number)
            signalled |= left
            time.sleep(_POLL_SECONDS)


def _remaining(leader: int, known: dict[int, int]) -> set[int]:
    """What to pass to `kill`. Adds to `known`, since a child is hard to find once orphaned."""
    table = _process_table()
    if not table:
        try:
            os.kill(-leader, 0)
        except (ProcessLookupError, PermissionError):
            return set()
        return {-leader}  # the whole group
    found = {
        pid
        for pid, status in table.items()
        if status.session == leader or known.get(pid) == status.started
    }
    while children := {pid for pid, status in table.items() if status.parent in found} - found:
        found |= children
    known.update({pid: table[pid].started for pid in found})
    return found


def _process_table() -> dict[int, _Status]:
    """The running processes on Linux; empty elsewhere."""
    table = {}
    for file in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError, IndexError):
            fields = (file / "stat").read_bytes().rpartition(b")")[2].split()
            if fields[0] != b"Z":
                table[int(file.name)] = _Status(int(fields[1]), int(fields[3]), int(fields[19]))
    return table


if __name__ == "__main__":
    sys.stdin.read()  # It returns when safeify, which holds the other end, is gone.
    stop_all(int(sys.argv[1]), Path(sys.argv[2]), signal.SIGTERM, reap=lambda: None)
    shutil.rmtree(sys.argv[2], ignore_errors=True)
