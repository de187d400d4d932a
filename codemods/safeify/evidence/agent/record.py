"""Writes what was seen, one Python literal to a line, in a file for each process."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    Record = dict[str, Any]
    Site = tuple[tuple[str, int], ...]

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_FIRST_DIRECTORY = os.getcwd()
_SITE_DEPTH = 24


def _log_of(pid: int) -> str:
    return os.path.join(FOLDER, f"{pid}.log")


def open_log() -> int:
    return os.open(_log_of(os.getpid()), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def has_written(pid: int, event: str) -> bool:
    start = f"{{'event': {event!a}".encode()
    try:
        with open(_log_of(pid), "rb") as log:
            return any(line.startswith(start) for line in log)
    except OSError:
        return False


def write(record: Record, log: int | None = None) -> None:
    """Append a record. No descriptor stays open: the program may count or close them."""
    try:
        descriptor = open_log() if log is None else log
        try:
            os.write(descriptor, f"{record!a}\n".encode())
        finally:
            if log is None:
                os.close(descriptor)
    except OSError:
        pass  # The trace is over, or this process has given up its rights.


def announce_process() -> None:
    try:
        with open("/proc/self/stat", "rb") as status:
            started = int(status.read().rpartition(b")")[2].split()[19])
    except (OSError, ValueError, IndexError):
        started = 0
    write({"event": "process"})
    try:  # noqa: SIM105
        open(os.path.join(FOLDER, f"{os.getpid()}-{started}.process"), "wb").close()
    except OSError:
        pass


def is_library(file: str) -> bool:
    return file.startswith((_STANDARD_LIBRARY, FOLDER, "<frozen")) or "-packages" in file


def own_frames(frame: FrameType | None) -> list[FrameType]:
    """Innermost first, without the frames that a forked worker has from its parent."""
    frames = []
    while frame is not None and frame.f_code.co_name != "_bootstrap":
        frames.append(frame)
        frame = frame.f_back
    return frames


def site_of(frame: FrameType | None) -> Site:
    """The calls that led here, innermost first, less those of the standard library."""
    calls = [(each.f_code.co_filename, each.f_lineno) for each in own_frames(frame)]
    return tuple(
        (absolute(file), line or 1)
        for file, line in calls
        if "-packages" in file or not is_library(file)
    )[:_SITE_DEPTH]


def describe_function(function: Any) -> Record:
    code = function.__code__
    # From Python 3.11, this tells apart lambdas that start on one line.
    spans: Any = getattr(code, "co_positions", tuple)()
    inside = max(((line, column) for line, _, column, end in spans if line and end), default=None)
    return {
        "file": absolute(code.co_filename),
        "line": code.co_firstlineno,
        "name": code.co_name,
        "symbol": str(getattr(code, "co_qualname", function.__qualname__)),
        "inside": inside,
    }


def describe_class(cls: type) -> Record:
    namespace = vars(cls)
    symbol = cls.__qualname__
    module = sys.modules.get(str(namespace.get("__module__")))
    file = getattr(module, "__dict__", {}).get("__file__")
    line = namespace.get("__firstlineno__")
    for member in list(namespace.values()):
        # A method knows its file even if the module was loaded by path, and is in no table.
        if type(member) is type(write) and member.__qualname__.startswith(f"{symbol}."):
            code = member.__code__
            if file is None or code.co_filename == file:
                file, line = code.co_filename, code.co_firstlineno
                break
    return {
        "file": absolute(file) if isinstance(file, str) else "",
        "line": line if isinstance(line, int) else 0,
        "name": cls.__name__,
        "symbol": symbol,
    }


def absolute(file: str) -> str:
    return file if file.startswith("<") else os.path.join(_FIRST_DIRECTORY, file)
