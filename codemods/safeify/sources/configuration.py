"""Makes `Settings` from a project's files and the command line."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safeify.findings import RULE_NAMES, SYNTAX_ERROR
from safeify.sources.per_file_ignores import PerFileIgnore
from safeify.sources.recipes import black_line_length, installed_pythons
from safeify.sources.settings import Settings
from safeify.sources.usage import UsageProblem, unknown

_KEY_TYPES: dict[str, type] = {
    "select": list,
    "ignore": list,
    "exclude": list,
    "per-file-ignores": dict,
    "baseline": str,
    "assume-spawn": bool,
    "everywhere": bool,
    "unsafe-fixes": bool,
    "keep-first-open": bool,
    "line-length": int,
}
_ENTRY_TABLES = (
    *("boundary", "pickler", "holder", "passthrough", "sent", "handle", "launcher", "state"),
    *("container", "effect", "base", "hook", "class_decorator", "error", "convention"),
)
CATALOG_TABLES = (*_ENTRY_TABLES, "aliases", "modules")
KEYS = (*_KEY_TYPES, *CATALOG_TABLES)
_TYPE_NAMES = {
    list: "a list of strings",
    bool: "true or false",
    int: "a positive integer",
    str: "a path",
    dict: "a table of patterns, each with a list of rules",
}
_LOWER_BOUND = re.compile(r"(?:^|[,|]|>=?|~=?|==|\^)\s*(\d+)(?:\.(\d+))?")


@dataclass(frozen=True)
class Overrides:
    """From the command line. `select` replaces the project's choice; the others add to it."""

    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    assume_spawn: bool = False
    everywhere: bool = False
    unsafe_fixes: bool | None = None  # None leaves it to the project
    baseline: str | None = None

    def apply(self, settings: Settings) -> Settings:
        return replace(
            settings,
            rules=_rules(settings.rules, self.select or None, self.ignore),
            assume_spawn=settings.assume_spawn or self.assume_spawn,
            everywhere=settings.everywhere or self.everywhere,
            unsafe_fixes=settings.unsafe_fixes if self.unsafe_fixes is None else self.unsafe_fixes,
            baseline=Path(os.path.realpath(self.baseline)) if self.baseline else settings.baseline,
        )


def load_settings(
    folder: Path,
    inherited: Settings | None = None,
    *,
    warn: Callable[[str], None] = lambda text: None,
) -> Settings:
    """The settings of the project in `folder`, laid over those of the project around it."""
    settings = inherited or Settings()
    file = folder / "pyproject.toml"
    document = _read_toml(file, must_parse=inherited is None)
    for name in _near_misses(document):
        warn(f"{shown(file)}: [{name}] is not read; did you mean [tool.safeify]?")
    table = _lookup(document, "tool", "safeify") or {}
    try:
        _check(table)
        rules = _rules(settings.rules, table.get("select"), table.get("ignore", ()))
        per_file = tuple(_per_file_ignores(folder, table.get("per-file-ignores", {})))
    except UsageProblem as problem:
        raise UsageProblem(f"{shown(file)}: [tool.safeify]: {problem}") from None
    baseline = table.get("baseline")
    line_length = _line_length(folder, document)
    python = _oldest_python(document) or _old_python_in_use(folder)
    return Settings(
        rules=rules,
        exclude=tuple(table.get("exclude", ())),
        per_file_ignores=settings.per_file_ignores + per_file,
        baseline=Path(os.path.realpath(folder / baseline)) if baseline else settings.baseline,
        assume_spawn=table.get("assume-spawn", settings.assume_spawn),
        everywhere=table.get("everywhere", settings.everywhere),
        unsafe_fixes=table.get("unsafe-fixes", settings.unsafe_fixes),
        keep_first_open=table.get("keep-first-open", settings.keep_first_open),
        line_length=line_length or settings.line_length,
        states_line_length=bool(line_length) or settings.states_line_length,
        oldest_python=python or settings.oldest_python,
        is_packaged="build-system" in document
        or bool(_lookup(document, "project", "scripts"))
        or (folder / "setup.py").exists()
        or any(folder.glob("*.dist-info"))
        or settings.is_packaged,
        states_python=bool(python) or settings.states_python,
        catalog=_merged_catalog(settings.catalog, table),
    )


def shown(path: Path) -> str:
    """A path as the user would type it from the working directory."""
    try:
        return os.path.relpath(path).replace(os.sep, "/")
    except ValueError:  # on another drive
        return path.as_posix()


def shortest_name(path: Path) -> str:
    """The shorter of its relative and its absolute name."""
    return min(shown(path), path.as_posix(), key=len)


def check_rule(name: str) -> str:
    if name not in RULE_NAMES:
        raise UsageProblem(unknown("rule", name, RULE_NAMES))
    return name


def _rules(
    current: tuple[str, ...], select: Iterable[str] | None, ignore: Iterable[str]
) -> tuple[str, ...]:
    # A file that cannot be read hides findings of every rule, so only `ignore` silences it.
    chosen = set(current) if select is None else {*map(check_rule, select), SYNTAX_ERROR}
    chosen -= set(map(check_rule, ignore))
    return tuple(name for name in RULE_NAMES if name in chosen)


def _per_file_ignores(folder: Path, table: dict[str, list[str]]) -> Iterator[PerFileIgnore]:
    for pattern, names in table.items():
        rules = RULE_NAMES if "ALL" in names else map(check_rule, names)
        yield PerFileIgnore(folder, pattern, frozenset(rules))


def _near_misses(document: dict[str, Any]) -> Iterator[str]:
    """The names of the tables that look like [tool.safeify], and are not it."""
    import difflib

    names = [*document]
    for outer, table in document.items():
        if isinstance(table, dict):
            names += (f"{outer}.{name}" for name in table if outer.lower() in ("tool", "tools"))
    for name in names:
        likeness = difflib.SequenceMatcher(None, "safeify", name.rpartition(".")[2].lower())
        if name != "tool.safeify" and likeness.ratio() > 0.8:  # [tool.safety] is another tool's
            yield name


def _check(table: Any) -> None:
    if not isinstance(table, dict):
        raise UsageProblem("must be a table")
    for key, value in table.items():
        if key not in KEYS:
            raise UsageProblem(unknown("key", key, KEYS))
        if key in _KEY_TYPES and not _has_type(value, _KEY_TYPES[key]):
            raise UsageProblem(f"`{key}` must be {_TYPE_NAMES[_KEY_TYPES[key]]}, not {value!r}")


def _has_type(value: Any, wanted: type) -> bool:
    if type(value) is not wanted:
        return False
    if isinstance(value, list):
        return all(isinstance(item, str) for item in value)
    if isinstance(value, dict):
        return all(_has_type(item, list) for item in value.values())
    return isinstance(value, bool) or not isinstance(value, int) or value > 0


def _merged_catalog(inherited: Mapping[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    merged = dict(inherited)
    for name in CATALOG_TABLES:
        if name in table:
            old, new = merged.get(name), table[name]
            if isinstance(old, list) and isinstance(new, list):
                new = old + new
            elif name == "aliases" and isinstance(old, dict) and isinstance(new, dict):
                new = old | new
            merged[name] = new
    return merged


def _line_length(folder: Path, document: dict[str, Any]) -> int | None:
    # Where black formats, ruff's number is only what its linter lets pass.
    uses_black = _lookup(document, "tool", "black") is not None
    uses_black &= _lookup(document, "tool", "ruff", "format") is None
    candidates = (
        _lookup(document, "tool", "safeify", "line-length"),
        black_line_length(folder),  # An option overrides black's table.
        _lookup(document, "tool", "black", "line-length"),
        _lookup(document, "tool", "black", "line_length"),
        Settings().line_length if uses_black else None,
        _read_toml(folder / ".ruff.toml").get("line-length"),
        _read_toml(folder / "ruff.toml").get("line-length"),
        _lookup(document, "tool", "ruff", "line-length"),
    )
    # black takes its number in quotes too.
    return next((int(n) for n in map(str, candidates) if re.fullmatch(r"[1-9]\d{0,5}", n)), None)


def _oldest_python(document: dict[str, Any]) -> tuple[int, int] | None:
    required = _lookup(document, "project", "requires-python") or _lookup(
        document, "tool", "poetry", "dependencies", "python"
    )
    if not isinstance(required, str):
        return None
    bounds = [(int(major), int(minor or 0)) for major, minor in _LOWER_BOUND.findall(required)]
    return max(min(bounds), Settings.oldest_python) if bounds else None


def _old_python_in_use(folder: Path) -> tuple[int, int] | None:
    """A recipe can show that the oldest version is in use, but not that no older one is."""
    oldest = Settings.oldest_python
    return oldest if any(version <= oldest for version in installed_pythons(folder)) else None


def _lookup(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _read_toml(file: Path, *, must_parse: bool = False) -> dict[str, Any]:
    """A broken file stops the run only if it may hold our settings: templates have such files."""
    if not os.path.isfile(file):
        return {}
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    raw = b""
    try:
        raw = file.read_bytes()
        return tomllib.loads(raw.decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        if must_parse or b"tool.safeify" in raw:
            reason = error.strerror if isinstance(error, OSError) else error
            raise UsageProblem(f"{shown(file)}: cannot be read: {reason}") from None
        return {}
