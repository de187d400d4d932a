"""The answer to a search."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from safeify import limits

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Found(Generic[T]):
    """What a search found, and whether that is all there is.

    `complete` is false if the search met a limit, or code that is neither read nor in the catalog.
    """

    items: tuple[T, ...] = ()
    complete: bool = True
    met_limit: bool = False  # given by the searches that can be incomplete for either reason

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def is_surely_empty(self) -> bool:
        """Whether it is shown that there is nothing. Finding nothing does not show that."""
        return self.complete and not self.items


def nearest(paths: Sequence[str], most: int) -> Found[str]:
    """The files to search, of some that are ordered nearest first.

    With more than `most` the answer is incomplete whatever is found, so only a few are searched.
    """
    if len(paths) <= most:
        return Found(tuple(paths))
    return Found(tuple(paths[: limits.FILES_AMONG_TOO_MANY]), complete=False, met_limit=True)
