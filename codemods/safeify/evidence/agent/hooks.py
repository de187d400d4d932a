"""Wraps the calls through which objects leave a process, as their modules are imported."""

from __future__ import annotations

import sys

from . import descriptors, health, modules, objects, outputs, record, snapshot, start_method
from .examine import Message, examine, examine_failed
from .walk import is_refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from .objects import Child
    from .record import Site

    Reader = Callable[..., Message | None]

_REMEMBERED_JOBS = 1024
_job_sites: dict[int, Site] = {}
_default_method: list[str] = []  # what `set_start_method` chose
_named_methods: set[str] = set()  # what `get_context` was asked for
_starting: dict[int, descriptors.Watched] = {}  # by the process object's id
_boundaries_crossed: set[str] = set()


def install() -> None:
    record.announce_process()
    _guarded(start_method.buffer_lines)
    if "record-files" in start_method.extras:
        outputs.watch()
    sys.meta_path.insert(0, _Finder())
    for name, patch in _PATCHES.items():
        if name in sys.modules:
            _guarded(patch, sys.modules[name])


class _Finder:
    """Finds nothing itself, but patches some modules once they have run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _PATCHES:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if spec is None or getattr(spec.loader, "name", None) != name:
            return spec  # Its loader serves other modules too.
        loader = spec.loader

        def execute(module: Any) -> None:
            del loader.exec_module
            loader.exec_module(module)
            _guarded(_PATCHES[name], module)

        loader.exec_module = execute
        return spec


def _guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function of the tracer's. Its errors are recorded, and never reach the program."""
    try:
        return function(*arguments)
    except Exception as error:
        record.write({"event": "fault", "error": f"{type(error).__name__}: {error}"})
        return None


def _wrap(cls: type, name: str, read: Reader, after: Callable[[Any], None] | None = None) -> None:
    """Calls `read` with the caller's frame and the arguments, and examines what it returns."""
    from functools import wraps

    original = vars(cls)[name]

    def look(frame: FrameType, arguments: Any, keywords: Any) -> Message | None:
        try:
            message = read(frame, *arguments, **keywords)
        except TypeError:
            return None  # The call is wrong, and the original will say so.
        if message is not None:
            _look_at(message)
        return message

    @wraps(original)
    def watched(*arguments: Any, **keywords: Any) -> Any:
        if snapshot.active:
            return original(*arguments, **keywords)
        message = _guarded(look, sys._getframe(1), arguments, keywords)
        try:
            return original(*arguments, **keywords)
        except Exception as error:
            if message is not None and is_refusal(error):
                _guarded(examine_failed, message)
            if error.__traceback__ is not None:  # Leaves this frame out, from Python 3.11.
                error.__traceback__ = error.__traceback__.tb_next
            raise
        finally:
            if after is not None:
                _guarded(after, arguments[0])

    setattr(cls, name, watched)


def _look_at(message: Message) -> None:
    if message.boundary not in _boundaries_crossed:
        _boundaries_crossed.add(message.boundary)
        record.write({"event": "crossing"})
    if descriptors.inherited:
        descriptors.report_moved()
    examine(message)
    if message.process is not None:
        kept = modules.open_files(message.files) if message.pinned in (None, "fork") else []
        _starting[id(message.process)] = descriptors.offsets(message.files + kept)


def _takes_closures(carrier: Any) -> bool:
    return any("loky" in str(base.__module__) for base in type(carrier).__mro__)


def _named_arguments(function: Any, arguments: Any, keywords: Any) -> list[Child]:
    """Each argument, under the name of the parameter that takes it."""
    bound = type(function) is objects.METHOD
    function = function.__func__ if bound else function
    names: tuple[str, ...] = ()
    if type(function) is objects.FUNCTION:
        names = function.__code__.co_varnames[bound : function.__code__.co_argcount]
    positional = [
        (names[index] if index < len(names) else f"args[{index}]", value)
        for index, value in enumerate(objects.contents(arguments))
    ]
    return positional + (list(keywords.items()) if type(keywords) is dict else [])


def _read_start(frame: FrameType, process: Any) -> Message:
    state = objects.attributes(process)
    target = state.get("_target")
    arguments = _named_arguments(target, state.get("_args"), state.get("_kwargs"))
    # Pools use the default method's own process class, so the class alone proves no choice.
    method = objects.lookup(type(process), "_start_method")
    if method is None:
        pinned = _default_method[0] if _default_method else None
    else:
        pinned = method if method in _named_methods or method.startswith("loky") else None
    roots = [("target", target), *arguments, ("process", process)]
    by_value = _takes_closures(process)
    return Message("start", roots, frame, process=process, pinned=pinned, by_value=by_value)


def _after_start(process: Any) -> None:
    _starting.pop(id(process), None)
    popen = objects.attributes(process).get("_popen")
    if popen is not None:
        site, method = record.site_of(sys._getframe()), getattr(popen, "method", "")
        record.write({"event": "child", "pid": popen.pid, "site": site, "method": method})


def _read_bootstrap(frame: FrameType, process: Any, *_: Any, **__: Any) -> None:
    record.announce_process()
    start_method.unshare_offsets()
    descriptors.inherited[:] = _starting.get(id(process), ())


def _read_send(frame: FrameType, carrier: Any, obj: Any, *_: Any, **__: Any) -> Message | None:
    """Takes what pools wrap around their tasks and results off, so that paths are short."""
    health.note_result()
    caller = frame.f_code.co_name
    module = frame.f_globals.get("__name__", "")
    if module == "multiprocessing.pool" and type(obj) is tuple:
        if caller == "_handle_tasks":
            return _pool_task(frame, obj)
        if caller == "worker":
            return Message("result", [("result", _unwrapped(obj[2][1]))], frame)
    wrapper = type(obj).__name__
    if wrapper == "_CallItem":
        return None  # seen as it was submitted
    if wrapper == "_ResultItem":
        roots = [("result", obj.result), ("result", _unwrapped(obj.exception))]
        return Message("result", roots, frame, by_value=_takes_closures(carrier))
    return Message("message", [("message", obj)], frame, by_value=_takes_closures(carrier))


def _unwrapped(result: Any) -> Any:
    return result.exc if type(result).__name__.endswith("ExceptionWithTraceback") else result


def _pool_task(frame: FrameType, task: Any) -> Message:
    job, _, function, arguments, keywords = task
    pool = sys.modules["multiprocessing.pool"]
    if function is pool.mapstar or function is pool.starmapstar:
        function, chunk = arguments[0]
        roots = [("items", chunk)]
    else:
        roots = _named_arguments(function, arguments, keywords)
    return Message("task", [("func", function), *roots], frame, site=_job_sites.get(job))


def _after_new_job(result: Any) -> None:
    _job_sites[result._job] = record.site_of(sys._getframe())
    health.note_task(_job_sites[result._job])
    _job_sites.pop(result._job - _REMEMBERED_JOBS, None)


def _read_submit(frame: FrameType, executor: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Message:
    health.note_task(record.site_of(frame))
    if objects.sort_of(type(fn)) == objects.PARTIAL:
        chunked = getattr(sys.modules.get("concurrent.futures.process"), "_process_chunk", None)
        if fn.func is chunked:
            return Message("task", [("fn", fn.args[0]), ("items", args[0])], frame)
    roots = [("fn", fn), *_named_arguments(fn, args, kwargs)]
    return Message("task", roots, frame, by_value=_takes_closures(executor))


def _read_get_context(frame: FrameType, context: Any, method: Any = None) -> None:
    callers = [each.f_code.co_name for each in record.own_frames(frame)[:6]]
    # A child repeats its parent's method in `prepare`, whether or not the parent chose it.
    if type(method) is not str or "prepare" in callers:
        return
    if "set_start_method" in callers:
        _default_method[:] = [method]
    _named_methods.add(method)


def _ignore(*_: Any, **__: Any) -> None:
    return None


def _patch_context(module: Any) -> None:
    _wrap(module.BaseContext, "get_context", _read_get_context)
    start_method.set_default(module)


def _patch_fork(module: Any) -> None:
    start_method.silence_fork_warning(module)
    health.watch_exits(module)  # Spawn inherits from it.


def _patch_process(module: Any) -> None:
    health.watch_process(module)
    _wrap(module.BaseProcess, "start", _read_start, _after_start)
    _wrap(module.BaseProcess, "_bootstrap", _read_bootstrap, lambda _: descriptors.report_moved())


def _patch_queues(module: Any) -> None:
    health.watch_queues(module)
    for cls in (module.Queue, module.JoinableQueue, module.SimpleQueue):
        _wrap(cls, "put", _read_send)


def _patch_pool(module: Any) -> None:
    health.watch_pool(module)
    for cls in (module.ApplyResult, module.IMapIterator):
        _wrap(cls, "__init__", _ignore, _after_new_job)


def _patch_executor(module: Any) -> None:
    _wrap(module.ProcessPoolExecutor, "submit", _read_submit)


_PATCHES: dict[str, Callable[[Any], None]] = {
    "multiprocessing.context": _patch_context,
    "multiprocessing.spawn": health.watch_spawn,
    "multiprocessing.popen_fork": _patch_fork,
    "multiprocessing.popen_forkserver": health.watch_exits,
    "multiprocessing.popen_spawn_win32": health.watch_exits,
    "multiprocessing.process": _patch_process,
    "multiprocessing.connection": lambda m: _wrap(m._ConnectionBase, "send", _read_send),
    "multiprocessing.queues": _patch_queues,
    "multiprocessing.pool": _patch_pool,
    "concurrent.futures.process": _patch_executor,
    "joblib.externals.loky.process_executor": _patch_executor,
    "loky.process_executor": _patch_executor,
}
