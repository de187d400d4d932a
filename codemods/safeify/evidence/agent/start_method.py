"""For `--verify`: makes a start method the platform's default, and keeps runs comparable."""

from __future__ import annotations

import os
import stat
import sys

from . import record, snapshot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A file, since a program may clear the environment of its children.
try:
    with open(os.path.join(record.FOLDER, "start-method"), encoding="ascii") as _file:
        _wanted, *extras = _file.read().split()
except OSError:
    _wanted, extras = "", []


def set_default(module: Any) -> None:
    """Make the wanted method the default. The program can still choose another."""
    if _wanted:
        default = module._default_context
        default._default_context = module._concrete_contexts[_wanted]
        default._actual_context = None  # The environment's `sitecustomize` may have set it.
    if "only-spawn" in extras:
        listed = module.DefaultContext.get_all_start_methods

        def get_all_start_methods(context: Any) -> Any:
            # A library that checks a pinned method against the list would refuse it.
            is_library = record.is_library(sys._getframe(1).f_code.co_filename)
            return listed(context) if is_library else ["spawn"]

        module.DefaultContext.get_all_start_methods = get_all_start_methods


def buffer_lines() -> None:
    """Flush stdout by lines, so that a stopped process loses none, and two do not mix theirs."""
    reconfigure = getattr(sys.stdout, "reconfigure", None)
    if _wanted and reconfigure is not None:
        reconfigure(line_buffering=True, write_through=False)


def silence_fork_warning(module: Any) -> None:
    """Hide Python's warning about fork and threads, which pytest prints under fork alone."""
    launch = module.Popen._launch

    def _launch(popen: Any, process: Any) -> Any:
        with snapshot.NoForkWarning(module.__name__):
            return launch(popen, process)

    if _wanted:
        module.Popen._launch = _launch


def unshare_offsets() -> None:
    """If asked, give a forked worker its own offset in each inherited file. Linux only."""
    if "unshare-offsets" not in extras or sys.platform != "linux":
        return
    import fcntl

    for number in map(int, os.listdir("/proc/self/fd")):
        try:
            is_read_only = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
            if is_read_only and stat.S_ISREG(os.fstat(number).st_mode):
                own = os.open(f"/proc/self/fd/{number}", os.O_RDONLY)
                os.lseek(own, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, number, os.get_inheritable(number))
                os.close(own)
        except OSError:
            continue  # The listing's own descriptor is closed by now.
