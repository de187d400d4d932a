"""A mapping that notes what it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

EVERY = "*"  # among the keys that were asked for, once all of them have been listed


class Watched(Mapping[str, T]):
    """Its values are made from those of another mapping, each on first use."""

    def __init__(self, source: Mapping[str, Any], make: Callable[[Any], T]) -> None:
        self._source = source
        self._make = make
        self._made: dict[str, T] = {}
        self.asked: set[Any] = set()

    def __contains__(self, key: object) -> bool:
        self.asked.add(key)
        return key in self._source

    def __getitem__(self, key: str) -> T:
        if key not in self._made:
            self.asked.add(key)
            self._made[key] = self._make(self._source[key])
        return self._made[key]

    def get(self, key: str, default: Any = None) -> Any:
        if key in self._made:
            return self._made[key]
        self.asked.add(key)
        return self[key] if key in self._source else default

    def __iter__(self) -> Iterator[str]:
        self.asked.add(EVERY)
        return iter(self._source)

    def __len__(self) -> int:
        self.asked.add(EVERY)
        return len(self._source)
