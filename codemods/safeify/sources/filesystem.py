"""Where the file systems of Windows and macOS differ from Linux's."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path


def ignores_case(folder: Path) -> bool:
    """Whether names in `folder` can be given in any letter case."""
    with contextlib.suppress(OSError):
        names = set(os.listdir(folder))
        for name in sorted(names):
            if name.isascii() and name.swapcase() not in names:
                return os.path.lexists(folder / name.swapcase())
    return False


def spelt_as_stored(path: Path, names_in: Callable[[Path], Collection[str]]) -> Path:
    """An absolute path, with each name as its folder lists it: `src` where `Src` was typed."""
    stored = Path(path.anchor)
    for name in path.parts[1:]:
        with contextlib.suppress(OSError):  # a folder that may be entered, but not listed
            if name not in (names := names_in(stored)):
                name = next((each for each in names if _folded(each) == _folded(name)), name)
        stored /= name
    return stored


def _folded(name: str) -> str:
    """macOS also takes `é` and an `e` with a combining accent for one letter."""
    return unicodedata.normalize("NFC", name).casefold()


def is_junction(entry: os.DirEntry[str]) -> bool:
    """Windows has a second kind of link to a folder, which `is_symlink` does not report."""
    if sys.platform == "win32":
        # OneDrive's folders are reparse points too, but lead nowhere else.
        if entry.stat(follow_symlinks=False).st_file_attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT:
            return Path(os.path.realpath(entry)) != Path(entry)
    return False
