"""Catalog entries for the words by which libraries' conventions show in code that uses them."""

from __future__ import annotations

import functools
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Role = Literal[
    "array-type",  # a class whose instances are mere numbers
    "array-attribute",  # is read from arrays so often that it is no clue to an object's class
    "record-base",  # gives a class a constructor from its annotated fields
    "field-maker",  # declares such a field, with its default
    "constructor",  # a method that sets an object up
    "item-adder",  # a method that keeps its last argument in its object
    "container-ending",  # ends the name, in lower case, of a base class that keeps items
    "data-parser",  # a module whose functions return plain dicts and lists
    "config-builder",  # a function that makes what its config names
    "memory-buffer",  # a class whose instances act as files, and are mere memory
    "model-base",  # a base class that gives no items, so a loader cannot read it
    "plain-decorator",  # leaves the arguments of its function as they are given
    "python-2-module",  # a module of the standard library that Python 3 lacks
    "optional-module",  # one of the standard library that some platforms, builds or versions lack
    "shape-taker",  # a method whose positional arguments are an array's new shape
    "cluster-library",  # a package whose workers may be on other machines
    "set-up-otherwise",  # a library whose set-up a worker does not miss when a guard hides it
    "type-key",  # the key under which a config names a class
]


@dataclass(frozen=True)
class Convention:
    role: Role
    words: tuple[str, ...]
    source: str = ""


def is_named_like_class(name: str) -> bool:
    """Whether a variable or an attribute is named as `cls`, `class_` and `model_class` are."""
    return name.rstrip("_").rpartition("_")[2] in ("cls", "class", "klass")


@functools.cache
def built_in(role: Role) -> frozenset[str]:
    """The words of safeify's own entries. A file's facts are cached, so they read no others."""
    text = (Path(__file__).parent / "data" / "conventions.toml").read_text(encoding="utf-8")
    entries = tomllib.loads(text)["convention"]
    return frozenset(word for entry in entries if entry["role"] == role for word in entry["words"])
