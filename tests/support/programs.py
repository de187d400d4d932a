import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

START_METHODS = tuple(sorted(multiprocessing.get_all_start_methods()))

# Changes the default, as a platform would, so that the program may still choose its own.
_SITECUSTOMIZE = """\
from multiprocessing import context
context._default_context._default_context = context._concrete_contexts[{!r}]
"""


def run_program(folder, start_method=None, *, args=(), python=sys.executable, timeout=60):
    """Run main.py, with the interpreter's own default if `start_method` is None.

    Returns a CompletedProcess. If it hangs, it is killed with its workers, and the code is not 0.
    """
    # On Windows, a worker that outlives a failed program keeps its output files from being removed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if start_method is not None:
            Path(scratch, "sitecustomize.py").write_text(_SITECUSTOMIZE.format(start_method))
        environment = dict(os.environ, PYTHONPATH=scratch, PYTHONDONTWRITEBYTECODE="1")
        command = [str(python), "main.py", *args]
        # Files, not pipes: a worker that outlives the program would hold a pipe open.
        out, err = Path(scratch, "out"), Path(scratch, "err")
        with out.open("ab") as stdout, err.open("ab") as stderr:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
            _wait(process, err, timeout)
        return subprocess.CompletedProcess(
            command, process.returncode, out.read_text("utf-8"), err.read_text("utf-8", "replace")
        )


def _wait(process, err, timeout):
    """A pool whose workers die hangs for ever, so give up soon after a traceback."""
    step = 0.25
    while timeout > 0:
        try:
            process.wait(step)
            return
        except subprocess.TimeoutExpired:
            timeout -= step
            if b"Traceback (most recent call last)" in err.read_bytes():
                timeout = min(timeout, 1.5)
    if hasattr(os, "killpg"):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
