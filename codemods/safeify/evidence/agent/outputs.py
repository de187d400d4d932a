"""For `--verify`: records the files and folders that the program creates or removes."""

from __future__ import annotations

import os
import sys

from . import record, snapshot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_EVENTS = frozenset(
    ("open", "os.mkdir", "os.rename", "os.remove", "shutil.rmtree", "sqlite3.connect")
)
_NO_DESCRIPTOR = (None, -1)


def watch() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or snapshot.active:
        return
    if event == "open":
        if arguments[2] & os.O_CREAT:
            _note("created", arguments[0])
    elif event == "sqlite3.connect":
        _note("created", arguments[0])
    elif event == "shutil.rmtree":
        _note("removed", arguments[0])
    elif arguments[-1] in _NO_DESCRIPTOR:  # With one, the path counts from an unknown folder.
        _note("created" if event == "os.mkdir" else "removed", arguments[0])
        if event == "os.rename":
            _note("created", arguments[1])


def _note(change: str, name: Any) -> None:
    try:
        path = os.path.abspath(os.fsdecode(name))
    except (TypeError, OSError):
        return  # It is a descriptor, or the working directory is gone.
    if not path.startswith(record.FOLDER) and os.path.lexists(path) == (change == "removed"):
        record.write({"event": change, "path": path})
