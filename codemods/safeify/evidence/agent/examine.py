"""Decides whether a message needs a close look, and takes it."""

from __future__ import annotations

import os

from . import objects, record, shape, snapshot, walk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from io import FileIO
    from types import FrameType
    from typing import Any

    from .objects import Child
    from .record import Record, Site

_known_shapes: dict[Any, set[Any]] = {}


class Message:
    """Values on their way to another process."""

    def __init__(
        self,
        boundary: str,
        roots: list[Child],
        frame: FrameType,
        *,
        site: Site | None = None,
        process: Any = None,
        pinned: str | None = None,
        by_value: bool = False,
    ) -> None:
        self.boundary = boundary
        self.roots = roots
        self.frame = frame
        self.site = site  # if it was handed over earlier, in another thread
        self.process = process  # the one that is starting
        self.pinned = pinned  # the start method, if the program asked for it by name
        self.by_value = by_value  # the pickler takes closures
        self.files: list[FileIO] = []


def examine(message: Message) -> None:
    found, message.files = shape.summarise([value for _, value in message.roots])
    if not found:
        return
    if message.process is not None:
        found.add(record.site_of(message.frame))  # Each place that starts workers gets a look.
    known = _known_shapes.setdefault((message.boundary, message.pinned, message.by_value), set())
    if found <= known:
        return
    known |= found
    if not snapshot.run(lambda: _examine_in_snapshot(message)):
        record.write({"event": "no-snapshot"})
        _walk(message, None, inherited=True, pickled=True, run_code=False)


def examine_failed(message: Message) -> None:
    """Examine a message whose send has raised, perhaps over what the summary passed by."""
    known = _known_shapes.setdefault("failed", set())
    site = message.site or record.site_of(message.frame)
    if site not in known:
        known.add(site)
        if not snapshot.run(lambda: _examine_in_snapshot(message)):
            # Pickle has itself begun to call these objects' methods, and given up half-way.
            _walk(message, None, inherited=False, pickled=True, run_code=True)


def _examine_in_snapshot(message: Message) -> None:
    log = record.open_log()
    message.roots = _named_by_caller(message)
    _walk(message, log, inherited=True, pickled=False, run_code=False)
    snapshot.cut_off(keep=log)
    _walk(message, log, inherited=False, pickled=True, run_code=True)


def _walk(
    message: Message, log: int | None, *, inherited: bool, pickled: bool, run_code: bool
) -> None:
    forks = message.process is not None and message.pinned in (None, "fork")
    context = {
        "event": "seen",
        "pid": os.getppid() if snapshot.active else os.getpid(),
        "boundary": message.boundary,
        "site": message.site or record.site_of(message.frame),
        "forks": forks,
        "by_value": message.by_value,
        "fork_only": message.pinned == "fork",
    }

    def report(seen: Record) -> None:
        record.write({**context, **seen}, log)

    if inherited and forks:
        walk.InheritedWalk(report, snapshot.heartbeat).follow(message.roots)
    if pickled:
        walk.PickledWalk(
            report,
            snapshot.heartbeat,
            process=message.process,
            by_value=message.by_value,
            run_code=run_code,
        ).follow(message.roots)


def _named_by_caller(message: Message) -> list[Child]:
    """The roots, as the program's own code spells them: `loader.dataset`, not `dataset`.

    Only for a snapshot: reading a frame's variables keeps them alive.
    """
    frames = record.own_frames(message.frame)
    caller = next((each for each in frames if not record.is_library(each.f_code.co_filename)), None)
    if caller is None:
        return message.roots
    variables = [item for item in caller.f_locals.items() if not item[0].startswith("__")]
    # What libraries are working on for the caller, such as the loader that it iterates over.
    in_use = {id(each.f_locals.get("self")) for each in frames[: frames.index(caller)]}
    in_use.discard(id(message.process))
    names: dict[int, str] = {}
    for name, value in variables:
        if id(value) in in_use and type(value) not in objects.ATOMS:
            for attribute, held in objects.attributes(value).items():
                if not str(attribute).startswith("_"):
                    names.setdefault(id(held), f"{name}.{attribute}")
    for name, value in variables:
        names.setdefault(id(value), name)
    # The variable that holds a method's receiver is a shorter way in than `__self__`.
    receivers = [value.__self__ for _, value in message.roots if type(value) is objects.METHOD]
    named = [(names[id(value)], value) for value in receivers if id(value) in names]
    return named + [(names.get(id(value), label), value) for label, value in message.roots]
