"""What every rewritten file must pass before it may be written."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from pyflakes import checker, messages

from safeify.rewrite.text import comments_in
from safeify.sources.entry_points import is_notebook
from safeify.sources.parsed import ParsedFile
from safeify.sources.reading import parse

KEPT_UNUSED = "# noqa: F401"


class Rejected(Exception):
    """A fix that must not be applied. The argument is a clause that says why."""


def check(
    before: ParsedFile,
    after: ParsedFile,
    carried: Iterable[str] = (),
    takes_moved_code: bool = False,
) -> None:
    """`carried` is the code that has gone to another file with its comments, or is meant to go.

    Code that comes from another file brings its own warnings, but must find all its names.
    """
    if (error := _compile_error(after.text)) and error != _compile_error(before.text):
        raise Rejected(f"the result would not compile ({error})")
    elsewhere = Counter(comment for code in carried for comment in comments_in(code))
    if lost := _comments(before) - _comments(after) - elsewhere:
        raise Rejected(f"the comment `{next(iter(lost))}` would be lost")
    gained = _gained(before, after)
    if takes_moved_code:
        gained = [message for message in gained if isinstance(message, messages.UndefinedName)]
    if gained:
        first = gained[0]
        raise Rejected(f"pyflakes would report: {first.message % first.message_args}")


def newly_unused_imports(before: ParsedFile, after: ParsedFile) -> set[tuple[int, str]]:
    """The line of each import that only the old text used, with the name that it binds."""
    unused = set()
    for message in _gained(before, after):
        if isinstance(message, messages.UnusedImport):
            imported, _, alias = message.message_args[0].partition(" as ")
            parts = imported.split(".")
            is_from = after.lines[message.lineno - 1].lstrip().startswith("from ")
            unused.add((message.lineno, alias or parts[-1 if is_from else 0]))
    return unused


def _compile_error(text: str) -> str | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, "<rewritten>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error.msg
    return None


def _comments(file: ParsedFile) -> Counter[str]:
    return Counter(comments_in(file.text))


@lru_cache(maxsize=16)
def _pyflakes(path: str, text: str) -> list[Any]:
    # A tree of its own, since pyflakes writes on the nodes.
    found = checker.Checker(parse(text), filename=path).messages
    return sorted(found, key=lambda message: (message.lineno, message.col))


def _gained(before: ParsedFile, after: ParsedFile) -> list[Any]:
    def key(message: Any) -> tuple[object, ...]:
        arguments = message.message_args
        words = arguments if isinstance(arguments, tuple) else (arguments,)
        return type(message), *(word for word in words if isinstance(word, str))

    known = Counter(key(message) for message in _pyflakes(before.path, before.text))
    gained = []
    for message in _pyflakes(after.path, after.text):
        is_unused = isinstance(message, messages.UnusedImport)
        # In a notebook, magics and people use names that no code does.
        if is_notebook(after.path) and (
            is_unused or type(message) is messages.RedefinedWhileUnused
        ):
            continue
        if is_unused and after.lines[message.lineno - 1].endswith(KEPT_UNUSED):
            continue
        if known[key(message)] <= 0:
            gained.append(message)
        # One more use of a name that may come from `import *` is nothing new.
        elif not isinstance(message, messages.ImportStarUsage):
            known[key(message)] -= 1
    return gained
