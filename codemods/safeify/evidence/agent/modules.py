"""Finds open files that a forked child inherits through the program's modules and classes."""

from __future__ import annotations

import os
import sys

from . import descriptors, objects, record, shape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from io import FileIO
    from typing import Any

_reported: set[Any] = set()


def open_files(sent: list[FileIO]) -> list[FileIO]:
    """The open files in globals that are not also sent. Records the global that holds each."""
    if not _has_other_files(sent):
        return []
    kept = list(_globals())
    found = [file for file in shape.summarise([each[2] for each in kept])[1] if file not in sent]
    unnamed = set(filter(None, map(descriptors.identity, found))) - _reported
    _reported.update(unnamed)
    for source, name, value in kept if unnamed else ():
        for identity in unnamed.intersection(
            map(descriptors.identity, shape.summarise([value])[1])
        ):
            record.write({"event": "global", "file": source, "name": name, "descriptor": identity})
    return found


def _has_other_files(sent: list[FileIO]) -> bool:
    """Whether any other file is open. Most programs have none, and are spared the search."""
    known = {identity[0] for identity in map(descriptors.identity, sent) if identity}
    if not os.path.isdir("/dev/fd"):
        return False
    numbers = set(map(int, os.listdir("/dev/fd"))) - known - {0, 1, 2}
    return any(os.path.isfile(f"/dev/fd/{number}") for number in numbers)


def _globals() -> Iterator[tuple[str, str, Any]]:
    """The file, name and value of each variable of the program's own modules and classes."""
    for module in list(sys.modules.values()):
        namespace = vars(module).copy() if type(module) is objects.MODULE else {}
        file = namespace.get("__file__")
        if type(file) is not str or record.is_library(file):
            continue
        file = record.absolute(file)
        for name, value in namespace.items():
            if issubclass(type(value), type):
                for member, held in vars(value).copy().items():
                    yield file, f"{name}.{member}", held
            elif name != "__builtins__":
                yield file, name, value
