"""Counts and lists in English."""

from __future__ import annotations

from collections.abc import Iterable

_MOST_NAMED = 3


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(words: Iterable[str], *, briefly: bool = False) -> str:
    """`a, b and c`, or briefly for a long list `a, b, c and 9 more`."""
    shown = list(words)
    if briefly and len(shown) > _MOST_NAMED + 1:
        shown[_MOST_NAMED:] = [f"{len(shown) - _MOST_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def listed_names(names: Iterable[str], *, briefly: bool = False) -> str:
    """The same for names from the code, each in backticks."""
    return listed((f"`{name}`" for name in names), briefly=briefly)
