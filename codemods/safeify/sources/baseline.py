"""The baseline file: findings that a project has accepted for now. See docs/baseline.md."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from safeify.findings import SYNTAX_ERROR, Finding
from safeify.sources import cache
from safeify.sources.configuration import shown
from safeify.sources.reading import UnreadableSource, decode
from safeify.sources.usage import UsageProblem
from safeify.sources.workspace import Workspace

_VERSION = 1
_FIRST_LINE = re.compile(r"# safeify baseline, version (\d+)\s*")
_HEADER = (
    f"# safeify baseline, version {_VERSION}\n"
    "# Accepted findings: path, rule, symbol, line hash. `safeify --update-baseline` rewrites it.\n"
)
_CONFLICT_MARKS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")
_NEEDS_ESCAPE = re.compile(r"[\s%#\x00-\x1f\udc80-\udcff]")


class Entry(NamedTuple):
    path: str  # POSIX, from the baseline's folder
    rule: str
    symbol: str
    line_hash: str


def read_baseline(file: Path, *, to_update: bool = False) -> list[Entry]:
    """A baseline that is about to be updated may be missing or empty, or have merge conflicts."""
    try:
        lines = file.read_text("utf-8-sig").splitlines()
    except FileNotFoundError:
        if to_update:
            return []
        raise UsageProblem(f"{shown(file)}: no such baseline; --update-baseline makes it") from None
    except OSError as error:
        raise UsageProblem(f"{shown(file)}: {error.strerror}") from None
    except UnicodeError:
        raise UsageProblem(f"{shown(file)}: a baseline must be saved as UTF-8") from None
    if lines:
        _check_version(file, lines)
    entries = []
    for number, line in enumerate(lines, 1):
        fields = line.split()
        if line.startswith(_CONFLICT_MARKS):
            if not to_update:
                problem = "an unresolved merge conflict; --update-baseline settles it"
                raise UsageProblem(f"{shown(file)}:{number}: {problem}")
        elif fields and not fields[0].startswith("#"):
            if len(fields) != len(Entry._fields):
                problem = "expected a path, a rule, a symbol and a hash"
                raise UsageProblem(f"{shown(file)}:{number}: {problem}")
            entries.append(Entry(*(unquote(field, errors="surrogateescape") for field in fields)))
    return entries


def _check_version(file: Path, lines: list[str]) -> None:
    first = next((match for line in lines if (match := _FIRST_LINE.fullmatch(line))), None)
    if first is None:
        raise UsageProblem(f"{shown(file)}: not a baseline, since it lacks safeify's version line")
    if int(first[1]) != _VERSION:
        raise UsageProblem(f"{shown(file)}: a baseline of version {first[1]} needs a newer safeify")


def write_baseline(file: Path, entries: Iterable[Entry]) -> None:
    def spelt(field: str) -> str:
        return _NEEDS_ESCAPE.sub(lambda match: quote(match[0], errors="surrogateescape"), field)

    lines = sorted(" ".join(map(spelt, entry)) + "\n" for entry in entries)
    staged = file.with_name(f".{file.name}.{os.getpid()}.tmp")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        staged.write_bytes((_HEADER + "".join(lines)).encode())
        os.replace(staged, file)
    except OSError as error:
        raise UsageProblem(f"{shown(file)} was not written: {error.strerror}") from None
    finally:
        if os.path.exists(staged):
            staged.unlink()


def entry_path(baseline: Path, file: Path) -> str:
    try:
        return Path(os.path.relpath(file, baseline.parent)).as_posix()
    except ValueError:
        raise UsageProblem(f"{shown(baseline)} must be on the project's drive") from None


class Baseline:
    """Matches the findings of one workspace to a baseline's entries, each entry at most once."""

    def __init__(
        self, file: Path, entries: Iterable[Entry], root: Path, sources: Mapping[str, bytes]
    ) -> None:
        self.matched: list[Entry] = []
        self._file, self._root, self._sources = file, root, sources
        self._unmatched: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        self._texts: dict[str, tuple[list[str], set[str]]] = {}
        for entry in entries:
            self._unmatched[entry.path, entry.rule].append(entry)

    def entry_for(self, finding: Finding) -> Entry:
        hashes, _ = self._hashes_and_words(finding.path)
        return Entry(
            entry_path(self._file, self._root / finding.path),
            finding.rule,
            finding.symbol or "-",
            hashes[min(finding.line, len(hashes)) - 1],
        )

    def take(self, finding: Finding) -> bool:
        """Whether an entry stands for the finding, though its line has moved since.

        Its line may also have been edited, or its symbol renamed. That is believed only if the
        old one is gone from the file, so that a new finding never takes the place of an old one.
        """
        found = self.entry_for(finding)
        hashes, words = self._hashes_and_words(finding.path)
        entries = self._unmatched[found.path, found.rule]
        edited = (e for e in entries if e.symbol == found.symbol and e.line_hash not in hashes)
        renamed = (
            entry
            for entry in entries
            if entry.line_hash == found.line_hash
            and not words.issuperset(name for name in entry.symbol.split(".") if name[:1] != "<")
        )
        entry = found if found in entries else next(edited, None) or next(renamed, None)
        if entry:
            entries.remove(entry)
            self.matched.append(entry)
        return entry is not None

    def _hashes_and_words(self, path: str) -> tuple[list[str], set[str]]:
        if path not in self._texts:
            try:
                text = decode(self._sources.get(path, b""))
            except UnreadableSource:
                text = ""
            hashes = [cache.digest("".join(line.split()).encode())[:8] for line in text.split("\n")]
            self._texts[path] = hashes, set(re.findall(r"\w+", text))
        return self._texts[path]


def checked_entries(
    file: Path, entries: Iterable[Entry], runs: Iterable[Workspace], unread: Iterable[Path]
) -> list[Entry]:
    """The entries that some runs would have found again, if their findings were still there."""
    rules = {
        entry_path(file, workspace.root / path): workspace.settings.rules
        for workspace in runs
        for path in workspace.targets
    }
    rules.update((entry_path(file, path), (SYNTAX_ERROR,)) for path in unread)
    return [
        entry
        for entry in entries
        if entry.rule in rules.get(entry.path, ()) or not os.path.exists(file.parent / entry.path)
    ]
