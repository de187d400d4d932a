"""Catalog entries for the errors that libraries raise in or about workers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Error:
    text: tuple[str, ...]  # words of the message, as they are printed
    cause: Literal[
        "type",  # an object refuses to be pickled
        "shared-handle",  # forked workers read through one handle, and get damaged data
        "forked-state",  # the library does not work in a forked process
        "echo",  # another process has failed
    ]
    library: tuple[str, ...] = ()  # for `shared-handle`, the modules whose handles can give it
    advice: str = ""  # for `forked-state`, sentences that say why, and what to do
    source: str = ""
