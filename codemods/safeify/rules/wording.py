"""Helpers for the sentences that rules write."""

from __future__ import annotations


def listed(names: list[str]) -> str:
    """Names for a sentence: "`a`, `b` and `c`"."""
    *first, last = (f"`{name}`" for name in names)
    return f"{', '.join(first)} and {last}" if first else last
