"""An edge of the call graph."""

from __future__ import annotations

from typing import Literal, NamedTuple

from safeify.analysis.model import Definition, Place
from safeify.findings import Step


class Edge(NamedTuple):
    """One place where a function, class body or module runs a function."""

    # An `implicit` call is made by syntax, as of a property or `__getitem__`. A `callback` is
    # handed to other code, or defined and not called by name.
    kind: Literal["call", "implicit", "callback"]
    caller: Definition
    place: Place  # only its line counts, unless it has an `end`
    callee: Definition
    guessed: bool = False  # the callee was matched by its name alone
    receiver: Definition | None = None  # the class, where the call makes an instance

    @property
    def step(self) -> Step:
        return Step(self.place.path, self.place.line, f"`{self.callee.name}` is called here")
