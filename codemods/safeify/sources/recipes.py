"""What a project says of itself outside `pyproject.toml`, in the commands that it gives."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

_MOST_CHARACTERS = 200_000
_HOOKS = ".pre-commit-config.yaml"
_TASKS = ("Makefile", "makefile", "justfile", "tox.ini", _HOOKS)
_WORKFLOWS = (".github/workflows/*.yml", ".github/workflows/*.yaml", ".gitlab-ci.yml")
_LENGTH = re.compile(r"""(?<![\w-])(?:-l|--line-length)[\s=,"'-]*([1-9]\d{1,2})\b""")
_BLACK = re.compile(
    r"(?<![\w=.-])(?<!profile )black[ \t][^\n;&|]*"  # a command
    # A hook or an Action, with the lines of its own options.
    r"""|^([ \t]*)- +(?:id: +["']?black(?:-jupyter)?(?![\w-])|uses: +psf/black\b).*"""
    r"(?:\n\1[ \t]+.*)*",
    re.MULTILINE,
)
_REQUIRES = r"""python_requires\s*=\s*["']?\s*(?:>=|~=|==)\s*(\d)\.(\d+)"""
_PIN = r"\bpython ?==? ?(\d)\.(\d+)"
_PYTHONS = {
    "setup.py": _REQUIRES,
    "setup.cfg": _REQUIRES,
    ".python-version": r"(?m)^(\d)\.(\d+)",
    "environment.yml": _PIN,
    "environment.yaml": _PIN,
    "README.md": rf"conda create .*{_PIN}",
    "README.rst": rf"conda create .*{_PIN}",
}


def black_line_length(folder: Path) -> int | None:
    """The length that black is given by a task runner, a pre-commit hook or a CI job."""
    workflows = (file for pattern in _WORKFLOWS for file in sorted(folder.glob(pattern)))
    for file in (*(folder / name for name in _TASKS), *workflows):
        for command in _BLACK.finditer(_commands(file)):
            if found := _LENGTH.search(command[0]):
                return int(found[1])
    return None


def installed_pythons(folder: Path) -> Iterator[tuple[int, int]]:
    """The versions that its set-up files allow at least, or that its instructions install."""
    for name, pattern in _PYTHONS.items():
        for major, minor in re.findall(pattern, _commands(folder / name)):
            yield int(major), int(minor)


def _commands(file: Path) -> str:
    """A file's text, with no comments and with continued lines joined. Empty if unreadable."""
    if not os.path.isfile(file):
        return ""
    try:
        with file.open(encoding="utf-8", errors="replace") as stream:
            text = stream.read(_MOST_CHARACTERS)
    except OSError:
        return ""
    return re.sub(r"(?m)(?:^|(?<=\s))#.*", "", text).replace("\\\n", " ")
