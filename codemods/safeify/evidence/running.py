"""Runs the user's command with the agent in every Python that it starts."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

from safeify.evidence.model import EvidenceError
from safeify.evidence.processes import stop_all, watchdog
from safeify.evidence.windows_job import job_object

Record = dict[str, Any]
Ending = Literal["exit", "timeout", "interrupt", "given-up"]
Extra = Literal[
    "unshare-offsets",  # forked workers do not share the offsets of inherited files
    "only-spawn",  # asked which start methods there are, it answers as Windows does
    "record-files",  # record what the program creates and removes
]

_POLL_SECONDS = 0.1
_STDERR = 2
# `PYTHONPATH=src python train.py` would otherwise put the agent out of reach.
_SETS_IN_SH = re.compile(r"""(?:^|&&|;)\s*(?:env\s+|export\s+)?(?:\w+=[^\s'"]*\s+)*PYTHONPATH=""")
_SETS_IN_CMD = re.compile(r'(?:^|[&(])\s*set\s+"?PYTHONPATH=', re.IGNORECASE)


@dataclass(frozen=True)
class Run:
    records: tuple[Record, ...]  # those written before the command ended or was stopped
    ending: Ending
    status: int
    met_old_python: bool
    seconds: float

    def events(self, name: str) -> list[Record]:
        return [record for record in self.records if record["event"] == name]


@dataclass(frozen=True)
class Unattended:
    """How to run a command away from the terminal, under a start method."""

    start_method: str
    stdout: IO[bytes]
    stderr: IO[bytes]
    # Asked again and again, with the new records and the seconds so far. True stops the command.
    gives_up: Callable[[list[Record], float], bool]
    extras: tuple[Extra, ...] = ()


def run_traced(
    command: str,
    *,
    timeout: float | None = None,
    stdout_taken: bool = False,
    unattended: Unattended | None = None,
) -> Run:
    with tempfile.TemporaryDirectory(prefix="safeify-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        _install_agent(folder, unattended)
        reader = _RecordReader(folder)
        with _caught_signals() as caught:
            started = time.monotonic()
            process = _start(command, folder, stdout_taken, unattended)
            with contextlib.ExitStack() as stack:
                try:
                    stack.enter_context(job_object(process.pid))
                    stack.enter_context(watchdog(process.pid, folder))
                    ending = _wait(process, timeout, caught, reader, unattended)
                    seconds = time.monotonic() - started
                    reader.read()
                finally:
                    first = caught[0] if caught else signal.SIGTERM
                    stop_all(process.pid, folder, first, process.poll)
                    process.wait()
        ending = "interrupt" if caught else ending
        met_old_python = (folder / "old-python").exists()
        return Run(tuple(reader.records), ending, process.returncode, met_old_python, seconds)


def _install_agent(folder: Path, unattended: Unattended | None) -> None:
    package = folder / "_safeify_agent"
    package.mkdir()
    for source in (Path(__file__).parent / "agent").glob("*.py"):
        starts = source.name == "startup.py"
        shutil.copyfile(source, folder / "sitecustomize.py" if starts else package / source.name)
    if unattended:
        words = (unattended.start_method, *unattended.extras)
        (folder / "start-method").write_text(" ".join(words), "ascii")


def keeping_on_path(command: str, folder: str, platform: str = sys.platform) -> str:
    """The command, with `folder` put in front wherever it sets PYTHONPATH."""
    if platform == "win32":
        return _SETS_IN_CMD.sub(lambda match: f"{match[0]}{folder};", command)
    return _SETS_IN_SH.sub(lambda match: f"{match[0]}{shlex.quote(folder)}:", command)


def _start(
    command: str, folder: Path, stdout_taken: bool, unattended: Unattended | None
) -> subprocess.Popen[bytes]:
    search_path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": search_path}
    if unattended:
        # Bytecode is checked by the second and the size, and files change faster than that.
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
    sys.stdout.flush()
    sys.stderr.flush()
    try:
        return subprocess.Popen(
            keeping_on_path(command, str(folder)),
            shell=True,
            env=environment,
            stdin=subprocess.DEVNULL if unattended else None,
            stdout=unattended.stdout if unattended else _STDERR if stdout_taken else None,
            stderr=unattended.stderr if unattended else None,
            start_new_session=True,  # so that all it starts can be found, and stopped
        )
    except (OSError, ValueError) as error:
        raise EvidenceError(f"cannot run `{command}`: {error}") from None


def _wait(
    process: subprocess.Popen[bytes],
    timeout: float | None,
    caught: list[int],
    reader: _RecordReader,
    unattended: Unattended | None,
) -> Ending:
    started = time.monotonic()
    while not caught:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
            return "exit"
        seconds = time.monotonic() - started
        if unattended and unattended.gives_up(reader.read(), seconds):
            return "given-up"
        if timeout is not None and seconds >= timeout:
            return "timeout"
    return "interrupt"


@contextlib.contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Ctrl-C ends the program, not safeify.

    A request to terminate ends both: it takes effect once the program has been stopped.
    """
    caught: list[int] = []
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number is not None and signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous[number] = signal.signal(number, lambda number, _: caught.append(number))
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    for number in caught:
        if number != signal.SIGINT:
            raise SystemExit(128 + number)


class _RecordReader:
    """Reads the agent's logs as they grow."""

    def __init__(self, folder: Path) -> None:
        self.records: list[Record] = []
        self._folder = folder
        self._offsets: dict[Path, int] = {}

    def read(self) -> list[Record]:
        """The records that are new since the last call."""
        known = len(self.records)
        for log in sorted(self._folder.glob("*.log")):
            offset = self._offsets.get(log, 0)
            if log.stat().st_size == offset:
                continue
            with log.open("rb") as file:
                file.seek(offset)
                lines, newline, _unfinished = file.read().rpartition(b"\n")
            self._offsets[log] = offset + len(lines) + len(newline)
            for line in lines.decode("ascii", "replace").splitlines():
                # A process that was killed may have written half a line.
                with contextlib.suppress(SyntaxError, ValueError, RecursionError):
                    self.records.append(ast.literal_eval(line))
        return self.records[known:]
