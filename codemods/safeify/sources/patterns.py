"""Patterns in the syntax of .gitignore, for a walk that never enters an excluded folder.

Not pathspec: it disagrees with git on folders (`a/**` then `!a/keep.py`), and takes longer to
import and compile than the whole walk takes. The tests compare this module with git.
"""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

_GLOB_PART = re.compile(r"(?:^|(?<=/))\*\*+(?:/|$)|\[[!^]?\]?[^\]]*\]|\\.|.")


class _Pattern(NamedTuple):
    regex: re.Pattern[str]
    anchored: bool  # matches the path from the folder; otherwise only the last name
    excludes: bool


class Patterns:
    """Patterns relative to one folder. They are asked about absolute POSIX paths."""

    def __init__(self, folder: Path, lines: Iterable[str], ignore_case: bool = False) -> None:
        self._fold = str.lower if ignore_case else str
        self._prefix = self._fold(folder.as_posix().rstrip("/") + "/")
        self._patterns = [pattern for line in lines if (pattern := _parse(self._fold(line)))]
        # Few paths match at all, and two combined searches rule the others out.
        self._any_name = _either(p for p in self._patterns if not p.anchored)
        self._any_path = _either(p for p in self._patterns if p.anchored)

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """True if the last pattern that matches excludes the path; None if none matches."""
        path = self._fold(path)
        if not path.startswith(self._prefix):
            return None
        slash = "/" if is_folder else ""
        relative, name = path[len(self._prefix) :] + slash, path.rpartition("/")[2] + slash
        if self._any_name.fullmatch(name) or self._any_path.fullmatch(relative):
            for pattern in reversed(self._patterns):
                if pattern.regex.fullmatch(relative if pattern.anchored else name):
                    return pattern.excludes
        return None


def matches(stack: Sequence[Patterns], path: str, is_folder: bool) -> bool:
    """Whether the last of `stack` that has a say excludes the path."""
    for patterns in reversed(stack):
        if (verdict := patterns.verdict(path, is_folder)) is not None:
            return verdict
    return False


def as_typed(pattern: str, folder: Path) -> str:
    r"""An exclude pattern as people type it (`./a`, `a\b`, a full path) in .gitignore's form."""
    # Outside Windows a backslash may also escape, as it does in .gitignore.
    pattern = re.sub(r"\\" if os.name == "nt" else r"\\(?=\w|$)", "/", pattern)
    for start in (folder.as_posix().rstrip("/"), "."):
        if os.path.normcase(pattern).startswith(os.path.normcase(start + "/")):
            return pattern[len(start) :]
    return pattern


def read_patterns(folder: Path, file: Path, ignore_case: bool) -> tuple[Patterns, ...]:
    try:
        text = file.read_text("utf-8-sig", "surrogateescape") if file.is_file() else ""
    except OSError:
        return ()
    return (Patterns(folder, text.split("\n"), ignore_case),) if text else ()


def _parse(line: str) -> _Pattern | None:
    line = re.sub(r"(?<!\\) +$", "", line)
    glob = line.removeprefix("!").removesuffix("/")
    if not glob or line.startswith("#"):
        return None
    parts = _GLOB_PART.findall(re.sub(r"(?<=[^/*\\])\*+", "*", glob.removeprefix("/")))
    # The lookbehind keeps `a/*` from matching the folder `a/` itself.
    regex = "".join(map(_translate, parts)) + "(?<!/)" + ("/" if line.endswith("/") else "/?")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about sets such as [[a]
            return _Pattern(re.compile(regex), "/" in glob, not line.startswith("!"))
    except re.error:  # git skips a malformed pattern too
        return None


def _translate(part: str) -> str:
    if part.startswith("**"):
        return "(?:.+/)?" if part.endswith("/") else ".+"
    if part.startswith("["):
        return "(?!/)" + re.sub(r"^\[!", "[^", part) if len(part) > 1 else "(?!)"
    return {"*": "[^/]*", "?": "[^/]"}.get(part) or re.escape(part[-1])


def _either(patterns: Iterable[_Pattern]) -> re.Pattern[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return re.compile("|".join(pattern.regex.pattern for pattern in patterns) or "(?!)")
