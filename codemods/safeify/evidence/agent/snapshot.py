"""A short-lived fork of the program, in which its pickling methods can run without effect.

A `__getstate__` may print, count, delete an attribute or close a file. In the snapshot it has its
own memory, its descriptors lead nowhere, and it may not write files or start programs.
"""

from __future__ import annotations

import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import Any
else:
    import _signal as signal

# A lock that another thread held at the fork is never released in the snapshot.
_STALL_SECONDS = 10
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_FORBIDDEN_EVENTS = (
    *("os.chmod", "os.chown", "os.exec", "os.fork", "os.kill", "os.link", "os.mkdir"),
    *("os.posix_spawn", "os.remove", "os.rename", "os.rmdir", "os.symlink", "os.system"),
    *("os.truncate", "os.utime", "socket.bind", "socket.connect", "socket.send"),
    *("sqlite3.connect", "subprocess.Popen"),
)

active = False


class NoForkWarning:
    """Silences one module's forks, which warn from Python 3.12 if there are threads."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._filters = getattr(sys.modules.get("warnings"), "filters", [])
        self._filter = ("ignore", None, DeprecationWarning, self, 0)

    def match(self, module: str) -> bool:
        """Stands for the filter's pattern, since `re` may not be imported here."""
        return module == self._module

    def __enter__(self) -> None:
        self._filters.insert(0, self._filter)

    def __exit__(self, *_: object) -> None:
        if self._filter in self._filters:
            self._filters.remove(self._filter)


def run(work: Callable[[], None]) -> bool:
    """Waits for `work` in a snapshot. False if there can be none, or it did not finish."""
    global active
    if sys.platform == "win32":
        return False
    try:
        with NoForkWarning(__name__):
            pid = os.fork()
    except (OSError, RuntimeError):
        return False
    if pid == 0:
        status = 1
        try:
            active = True
            gc.disable()
            sys.settrace(None)
            sys.setprofile(None)
            for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
            heartbeat()
            work()
            status = 0
        finally:
            os._exit(status)
    try:
        return os.waitpid(pid, 0)[1] == 0
    except ChildProcessError:  # The program reaps all its children.
        return True


def heartbeat() -> None:
    if active and sys.platform != "win32":
        signal.alarm(_STALL_SECONDS)


def cut_off(keep: int) -> None:
    """Parts the snapshot from all that it shares with the program, but one descriptor."""
    null = os.open(os.devnull, os.O_RDWR)
    folder = "/proc/self/fd" if os.path.isdir("/proc/self/fd") else "/dev/fd"
    for descriptor in map(int, os.listdir(folder)):
        if descriptor not in (keep, null):
            os.dup2(null, descriptor)
    sys.dont_write_bytecode = True
    sys.addaudithook(_forbid_effects)


def _forbid_effects(event: str, arguments: tuple[Any, ...]) -> None:
    if event.startswith(_FORBIDDEN_EVENTS) or (event == "open" and arguments[2] & _WRITING):
        raise PermissionError(f"{event} is not allowed in a snapshot")
