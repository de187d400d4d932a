"""Reads catalog tables, the built-in ones and the user's, into checked entries."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import re
import sys
import types
import typing
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from safeify.catalog.classes import Base, ClassDecorator, Hook
from safeify.catalog.conventions import Convention, Role
from safeify.catalog.effects import Effect, Effects
from safeify.catalog.entries import Boundary, Holder, Passthrough, SentBase
from safeify.catalog.errors import Error
from safeify.catalog.handles import Handle, Pickler
from safeify.catalog.startup import Container, Launcher, ProcessState

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ENTRY_TYPES: dict[str, type] = {
    "boundary": Boundary,
    "pickler": Pickler,
    "holder": Holder,
    "passthrough": Passthrough,
    "sent": SentBase,
    "handle": Handle,
    "launcher": Launcher,
    "state": ProcessState,
    "container": Container,
    "effect": Effect,
    "base": Base,
    "hook": Hook,
    "error": Error,
    "class_decorator": ClassDecorator,
    "convention": Convention,
}
_PART_END = re.compile(r"[.(\[]|$")


class CatalogError(ValueError):
    """An entry that does not have the catalog's form."""


class Catalog:
    """Entries by canonical name. A later table overrides an earlier one."""

    def __init__(self, tables: Iterable[Mapping[str, Any]]) -> None:
        tables = list(tables)
        self.aliases: dict[str, str] = {}
        for table in tables:
            self.aliases.update(_convert(table.get("aliases", {}), dict[str, str], "aliases"))
        self.modules: set[str] = {
            name
            for table in tables
            for name in _convert(table.get("modules", []), tuple[str, ...], "modules")
        }
        entries: dict[str, list[Any]] = {
            kind: [
                entry
                for table in tables
                for entry in _convert(table.get(kind, []), tuple[form, ...], kind)  # type: ignore[valid-type]
            ]
            for kind, form in ENTRY_TYPES.items()
        }
        self.effects = Effects(
            entry
            for table in reversed(tables)
            for entry in _convert(table.get("effect", []), tuple[Effect, ...], "effect")
        )
        self._bases: dict[str, Base] = {n: entry for entry in entries["base"] for n in entry.name}
        self.errors: list[Error] = entries["error"]
        self.words: dict[Role, frozenset[str]] = {}
        for each in entries["convention"]:
            self.words[each.role] = self.words.get(each.role, frozenset()).union(each.words)
        self.hooks: list[Hook] = entries["hook"]
        self.class_decorators: dict[str, ClassDecorator] = self._by_call(entries["class_decorator"])
        self.picklers: dict[str, Pickler] = {entry.name: entry for entry in entries["pickler"]}
        self.holders: dict[str, Holder] = self._by_call(entries["holder"])
        # By the name of an object, the methods that make it keep their arguments.
        self.in_place: dict[str, list[tuple[str, Holder]]] = {}
        for name, holder in self.holders.items():
            if holder.in_place:
                owner, _, method = name.rpartition(".")
                self.in_place.setdefault(owner, []).append((method, holder))
        self.passthroughs: dict[str, Passthrough] = self._by_call(entries["passthrough"])
        self.handles: dict[str, Handle] = self._by_call(entries["handle"])
        self.launchers: dict[str, Launcher] = self._by_call(entries["launcher"])
        self.containers: dict[str, Container] = self._by_call(entries["container"])
        self.states: dict[str, ProcessState] = {entry.name: entry for entry in entries["state"]}
        self.sent: dict[str, SentBase] = {
            self.canonical(name): entry for entry in entries["sent"] for name in entry.name
        }
        # One call can be several boundaries, each with its own conditions.
        self.boundaries: dict[str, list[Boundary]] = {}
        for boundary in entries["boundary"]:
            if boundary.pickler not in self.picklers:
                raise CatalogError(_unknown("pickler", boundary.pickler, self.picklers))
            for name in dict.fromkeys(map(self.canonical, boundary.call)):
                self.boundaries.setdefault(name, []).append(boundary)

    def maker(self, name: str, keywords: Collection[str]) -> str:
        """The name under which a call with these keywords is in `handles`, or else `name`."""
        wanted, handle = self._made_by.get(name, ((), name))
        return handle if any(keyword in keywords for keyword in wanted) else name

    @functools.cached_property
    def _made_by(self) -> dict[str, tuple[tuple[str, ...], str]]:
        return {
            self.canonical(call): (keywords, name)
            for name, entry in self.handles.items()
            for call, keywords in entry.made_by.items()
        }

    def canonical(self, name: str) -> str:
        """`name`, with each alias that it starts with replaced."""
        resolved = ""
        for part in name.replace("()", ".()").replace("[]", ".[]").split("."):
            resolved += part if part in ("()", "[]") or not resolved else "." + part
            resolved = self.aliases.get(resolved, resolved)
        return resolved

    @functools.cached_property
    def names(self) -> list[str]:
        return [*self.boundaries, *self.sent, *self.holders, *self.passthroughs, *self.handles]

    @functools.cached_property
    def prefixes(self) -> frozenset[str]:
        """Every name that the catalog knows, its call's result, and all that leads up to those."""
        conditions = [
            c for entries in self.boundaries.values() for b in entries for c in b.requires
        ]
        names = [name + "()" for name in self.names] + [*self.aliases, *self.aliases.values()]
        names += [self.canonical(name) + "()" for need in conditions for name in need.made_by]
        return frozenset(name[: end.start()] for name in names for end in _PART_END.finditer(name))

    @functools.cached_property
    def libraries(self) -> frozenset[str]:
        """The top-level names of the libraries that the built-in entries describe."""
        return frozenset(map(_library, _builtin_catalog().prefixes))

    @functools.cached_property
    def sending_closures(self) -> frozenset[str]:
        """The picklers that take closures, and the libraries that use no other."""
        used = {name: {name} for name in self.picklers}
        for name, entries in self.boundaries.items():
            used.setdefault(_library(name), set()).update(entry.pickler for entry in entries)
        able = {name for name, pickler in self.picklers.items() if pickler.closures}
        return frozenset(library for library, picklers in used.items() if picklers <= able)

    def base(self, name: str) -> Base | None:
        """The entry for a library's class: by its name, its ending, or its nearest package."""
        name = name.removesuffix("[]").removesuffix("()")
        endings = (f"*{name[start:]}" for start, letter in enumerate(name) if letter.isupper())
        packages = [name[: end + 1] for end, letter in enumerate(name) if letter == "."]
        keys = (name, *endings, *reversed(packages))
        return next((self._bases[key] for key in keys if key in self._bases), None)

    def libraries_of(self, name: str) -> set[str]:
        """The top-level names through which a canonical name can be imported."""
        return {_library(name)} | self._reexporters.get(_library(name), set())

    @functools.cached_property
    def _reexporters(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for alias, name in self.aliases.items():
            found.setdefault(_library(name), set()).add(_library(alias))
        return found

    def _by_call(self, entries: list[Any]) -> dict[str, Any]:
        return {self.canonical(name): entry for entry in entries for name in entry.call}


def _library(name: str) -> str:
    return name.partition(".")[0]


def load_catalog(user_tables: Mapping[str, Any] | None = None) -> Catalog:
    """The built-in catalog, extended by the tables of `[tool.safeify]`."""
    return Catalog([*_builtin_tables(), user_tables]) if user_tables else _builtin_catalog()


@functools.cache
def _builtin_catalog() -> Catalog:
    return Catalog(_builtin_tables())


@functools.cache
def _builtin_tables() -> list[Mapping[str, Any]]:
    files = sorted((Path(__file__).parent / "data").rglob("*.toml"))
    return [tomllib.loads(file.read_text(encoding="utf-8")) for file in files]


_field_types = functools.cache(typing.get_type_hints)


def _convert(value: Any, form: Any, where: str) -> Any:
    """`value` from TOML as the type `form`. A single item may stand for a list of one."""
    origin, parameters = typing.get_origin(form), typing.get_args(form)
    if origin is tuple:
        items = value if isinstance(value, list) else [value]
        return tuple(_convert(item, parameters[0], where) for item in items)
    if origin is dict and isinstance(value, dict):
        return {key: _convert(item, parameters[1], f"{where}.{key}") for key, item in value.items()}
    if origin is Literal:
        if value not in parameters:
            raise CatalogError(_unknown(where, str(value), parameters))
        return value
    if origin in (types.UnionType, typing.Union):
        for option in parameters:
            try:
                return _convert(value, option, where)
            except CatalogError:
                continue
    elif isinstance(form, type) and dataclasses.is_dataclass(form) and isinstance(value, dict):
        return _build(form, value, where)
    elif type(value) is form:
        return value
    raise CatalogError(f"`{where}` cannot be {value!r}")


def _build(form: type, table: dict[str, Any], where: str) -> Any:
    field_types = _field_types(form)
    values = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in field_types:
            raise CatalogError(_unknown(f"{where} key", key, field_types))
        values[name] = _convert(value, field_types[name], f"{where}.{key}")
    for field in dataclasses.fields(form):
        if field.name not in values and field.default is field.default_factory:  # both MISSING
            raise CatalogError(f"a `{where}` entry needs `{field.name}`")
    return form(**values)


def _unknown(what: str, given: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(given, known, n=1)
    hint = f"did you mean `{close[0]}`?" if close else "choose from " + ", ".join(known)
    return f"unknown {what} `{given}`; {hint}"
