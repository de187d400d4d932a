"""Records how workers fare: their results, and the errors that a program can outlive."""

from __future__ import annotations

import sys
import time

from . import record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .record import Site

_SECONDS_BETWEEN_RESULTS = 1.0
_next_result = float("inf")  # Only a worker gives results.
_sites: set[Site] = set()
_STOPPED = (-2, -9, -15)  # the statuses for SIGINT, SIGKILL and SIGTERM
_settled: set[int] = set()  # the workers that were told to stop, or whose end is recorded


def note_result() -> None:
    global _next_result
    if time.monotonic() >= _next_result:
        _next_result = time.monotonic() + _SECONDS_BETWEEN_RESULTS
        record.write({"event": "result"})


def note_task(site: Site) -> None:
    if site not in _sites:
        _sites.add(site)
        record.write({"event": "task", "site": site})


def _note_trouble(stage: str, error: BaseException) -> None:
    import traceback

    lines = traceback.format_exception(type(error), error, error.__traceback__)
    last = traceback.format_exception_only(type(error), error)[0]
    summary = " ".join(last.split())
    record.write({"event": "trouble", "stage": stage, "error": summary, "text": "".join(lines)})


def _noting_errors(function: Callable[..., Any], stage: str) -> Callable[..., Any]:
    def watched(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except BaseException as error:
            if error.__traceback__ is not None:  # Leaves this frame out, from Python 3.11.
                error.__traceback__ = error.__traceback__.tb_next
            _note_trouble(stage, error)
            raise

    watched.__name__ = function.__name__  # A thread takes its name from it.
    return watched


def watch_spawn(module: Any) -> None:
    """Record the errors of a fresh worker as it imports the main module and unpickles."""
    module._main = _noting_errors(module._main, "start")


def watch_process(module: Any) -> None:
    bootstrap, send_sigterm = module.BaseProcess._bootstrap, module.BaseProcess.terminate

    def _bootstrap(process: Any, *arguments: Any, **keywords: Any) -> Any:
        global _next_result
        _next_result = 0.0
        record.write({"event": "running"})
        _watch_printed_errors()
        status = bootstrap(process, *arguments, **keywords)
        if status == 0 and "PoolWorker" not in process.name:
            note_result()  # It has done its work, though it may have sent nothing.
        return status

    def terminate(process: Any) -> None:
        _settled.add(getattr(process._popen, "pid", 0))  # Its handler may exit with any status.
        send_sigterm(process)

    module.BaseProcess._bootstrap = _bootstrap
    module.BaseProcess.terminate = terminate


def watch_exits(module: Any) -> None:
    """Record a worker that ends badly with no exception: by `sys.exit(1)`, or in a crash."""
    name = "wait" if sys.platform == "win32" else "poll"  # The other one calls this.
    ask = getattr(module.Popen, name)

    def watched(popen: Any, *arguments: Any, **keywords: Any) -> Any:
        status = ask(popen, *arguments, **keywords)
        if status and status not in _STOPPED and popen.pid not in _settled:
            _settled.add(popen.pid)
            # Some libraries crash as Python shuts down, when the work is done.
            is_done = status < 0 and record.has_written(popen.pid, "result")
            if not is_done and not record.has_written(popen.pid, "trouble"):
                stage = "run" if record.has_written(popen.pid, "running") else "start"
                error = f"exit status {status}"
                record.write({"event": "trouble", "stage": stage, "error": error, "text": ""})
        return status

    setattr(module.Popen, name, watched)


def _watch_printed_errors() -> None:
    """Record a worker's last exception, which `_bootstrap` catches and only prints."""
    import traceback

    print_exc = traceback.print_exc

    def watched(*arguments: Any, **keywords: Any) -> None:
        error = sys.exc_info()[1]
        if error is not None and sys._getframe(1).f_code.co_name == "_bootstrap":
            _note_trouble("run", error)
        print_exc(*arguments, **keywords)

    traceback.print_exc = watched


def watch_queues(module: Any) -> None:
    """Record each message that a queue's thread drops because it cannot pickle it."""
    on_error = module.Queue._on_queue_feeder_error

    def watched(error: BaseException, message: Any) -> None:
        _note_trouble("send", error)
        on_error(error, message)

    module.Queue._on_queue_feeder_error = staticmethod(watched)


def watch_pool(module: Any) -> None:
    """Record the workers that a pool replaces, and a result that kills its reading thread."""
    pool = module.Pool
    join_exited = pool._join_exited_workers

    def watched(workers: list[Any]) -> Any:
        before = list(workers)
        cleaned = join_exited(workers)
        for worker in before if cleaned else ():
            if worker not in workers and hasattr(worker, "_popen"):  # It is not a thread.
                record.write({"event": "replaced", "status": worker.exitcode, "of": len(before)})
        return cleaned

    pool._join_exited_workers = staticmethod(watched)
    pool._handle_results = staticmethod(_noting_errors(pool._handle_results, "receive"))
