"""Counts and lists in English."""

from __future__ import annotations

from collections.abc import Sequence

_MOST_NAMED = 3


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], *, in_full: bool = False) -> str:
    """`a, b and c`, or for a long list `a, b, c and 9 more`."""
    if len(names) > _MOST_NAMED + 1 and not in_full:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
