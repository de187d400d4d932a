"""Lists the Python files of one project, leaving out what is not the project's own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from safeify.sources.configuration import Overrides, load_settings
from safeify.sources.entry_points import NOTEBOOK_SUFFIX
from safeify.sources.filesystem import ignores_case, is_junction
from safeify.sources.git import repository_of, tracked_files
from safeify.sources.patterns import Patterns, as_typed, matches, read_patterns
from safeify.sources.settings import Settings

SUFFIXES = (".py", ".pyw", NOTEBOOK_SUFFIX)
STAGED_SUFFIX = ".safeify-new"
INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages", "__pypackages__", "node_modules"})
_TOOL_FOLDERS = INSTALL_FOLDERS | {
    *(".git", ".hg", ".svn", ".bzr", ".direnv", ".eggs", ".ipynb_checkpoints", ".nox", ".pixi"),
    *(".tox", ".venv", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".safeify_cache"),
    *("__pycache__", "__MACOSX"),
}
# A folder with one of these names and an __init__.py is a package like any other.
_BUILD_FOLDERS = frozenset({"build", "_build", "dist", "buck-out", "venv"})
_SHEBANG = re.compile(rb"#![^\r\n]*\b(?:(?:i?python|pypy)[\d.]*[tw]?|uv run|pipx run)(?:\s|$)")
_NO_GIT = "git is not installed, so files that it tracks are skipped if .gitignore matches them"
_IGNORED = "ignored by git"
EXCLUDED = "excluded"


@dataclass(frozen=True)
class _Scope:
    """What is in force in a folder."""

    settings: Settings
    excludes: tuple[Patterns, ...]
    ignores: tuple[Patterns, ...]


class Walk:
    """Paths are POSIX and relative to the root; a folder's ends in a slash, the root's is empty."""

    def __init__(self, root: Path, overrides: Overrides) -> None:
        self.root = root
        self.files: dict[str, Settings] = {}
        self.links: list[str] = []
        self.skipped: dict[str, str] = {}  # why
        self.unlisted: dict[str, str] = {}  # folders that cannot be listed, and why
        self.leftovers: list[str] = []
        self.warnings: list[str] = []
        self.settings = load_settings(root, warn=self.warnings.append)
        self._ignore_case = ignores_case(root)
        self._prefix = root.as_posix().rstrip("/") + "/"
        self._repository = repository_of(root)
        self._tracked: frozenset[str] | None = None
        # People write --exclude from where they stand, or from the project's root.
        bases = dict.fromkeys((root, Path.cwd()) if overrides.exclude else ())
        self._asked_excludes = [
            p for base in bases for p in self._excludes(base, overrides.exclude)
        ]
        excludes = self._excludes(root, self.settings.exclude)
        top = _Scope(self.settings, excludes, self._outer_ignores())
        self._scopes = {"": top}

    def add_folder(self, folder: str) -> None:
        """Walk a folder that the user asked for, even one that a walk from the root skips."""
        scope = self._scope_around(folder)
        if scope is None:
            return
        if folder in self.skipped or any(folder.startswith(s) for s in self.skipped):
            scope = _Scope(scope.settings, scope.excludes, ())
        elif folder:
            return  # the walk from the root has been here
        pending = [(folder, scope, False)]
        while pending:
            pending += self._list(*pending.pop())

    def add_file(self, path: str) -> None:
        """Take a file that the user named, unless it is excluded."""
        if scope := self._scope_around(path):
            self.files.setdefault(path, scope.settings)

    def _scope_around(self, path: str) -> _Scope | None:
        scope, reached = self._scopes[""], ""
        for part in path.rstrip("/").split("/") if path else ():
            reached += part
            is_folder = reached != path
            if self._is_excluded(scope, reached, is_folder):
                self.skipped[path] = EXCLUDED
                return None
            reached += "/"
            scope = self._scopes.get(reached, scope)
        return scope

    def _list(self, folder: str, scope: _Scope, ignored: bool) -> list[tuple[str, _Scope, bool]]:
        try:
            with os.scandir(self._prefix + folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            self.unlisted[folder] = error.strerror or str(error)
            return []
        if folder and ("pyvenv.cfg" in entries or "conda-meta" in entries):
            self.skipped[folder] = "a virtual environment"
            return []
        scope = self._scopes[folder] = self._enter(folder, scope, entries)
        below = []
        for name, entry in entries.items():
            path = folder + name
            if entry.is_dir(follow_symlinks=False):
                reason = self._reason_to_skip(scope, path, True, ignored)
                if is_junction(entry):
                    reason = "a junction"
                if reason is None or (reason == _IGNORED and self._is_tracked(path + "/")):
                    below.append((path + "/", scope, reason is not None))
                if reason is not None:
                    self.skipped[path + "/"] = reason
            elif _may_be_python(name) and _is_file(entry):
                if "." not in name and not _has_python_shebang(entry):
                    continue
                reason = self._reason_to_skip(scope, path, False, ignored)
                if reason is None or (reason == _IGNORED and self._is_tracked(path)):
                    self.files[path] = scope.settings
                    if entry.is_symlink():
                        self.links.append(path)
                else:
                    self.skipped[path] = reason
            elif name.endswith(STAGED_SUFFIX):
                self.leftovers.append(path)
        for path, _, _ in below:
            self.skipped.pop(path, None)
        return below

    def _enter(self, folder: str, scope: _Scope, entries: dict[str, os.DirEntry[str]]) -> _Scope:
        settings, excludes, ignores = scope.settings, scope.excludes, scope.ignores
        here = self.root / folder
        if folder and "pyproject.toml" in entries:
            settings = load_settings(here, settings, warn=self.warnings.append)
            excludes += self._excludes(here, settings.exclude)
        if ".gitignore" in entries:
            ignores += read_patterns(here, here / ".gitignore", self._ignore_case)
        return _Scope(settings, excludes, ignores)

    def _excludes(self, folder: Path, patterns: Iterable[str]) -> tuple[Patterns, ...]:
        lines = [as_typed(pattern, folder) for pattern in patterns]
        return (Patterns(folder, lines, self._ignore_case),) if lines else ()

    def _reason_to_skip(
        self, scope: _Scope, path: str, is_folder: bool, ignored: bool
    ) -> str | None:
        if self._is_excluded(scope, path, is_folder):
            return EXCLUDED
        if is_folder:
            name = path.rpartition("/")[2]
            if name in _TOOL_FOLDERS:
                return "a tool's folder"
            if name in _BUILD_FOLDERS and not os.path.exists(f"{self._prefix}{path}/__init__.py"):
                return "a build folder"
        if ignored or (scope.ignores and matches(scope.ignores, self._prefix + path, is_folder)):
            return _IGNORED
        return None

    def _is_excluded(self, scope: _Scope, path: str, is_folder: bool) -> bool:
        stack = (*scope.excludes, *self._asked_excludes)
        return bool(stack) and matches(stack, self._prefix + path, is_folder)

    def _outer_ignores(self) -> tuple[Patterns, ...]:
        if (top := self._repository) is None:
            return ()
        found = read_patterns(top, top / ".git" / "info" / "exclude", self._ignore_case)
        for folder in (*reversed(self.root.parents), self.root):
            if folder.is_relative_to(top):
                if matches(found, folder.as_posix(), True):
                    return ()  # the project is a stranger in that repository
                if folder != self.root:
                    found += read_patterns(folder, folder / ".gitignore", self._ignore_case)
        return found

    def _is_tracked(self, path: str) -> bool:
        """git never ignores a file that it tracks, and many projects ignore `data/` too widely."""
        if self._tracked is None:
            tracked = tracked_files(self.root, self._repository) if self._repository else []
            if tracked is None:
                self.warnings.append(_NO_GIT)
            files = [file for file in tracked or () if _may_be_python(file.rpartition("/")[2])]
            folders = {f[: i + 1] for f in files for i, char in enumerate(f) if char == "/"}
            self._tracked = frozenset((*files, *folders))
        return path in self._tracked


def _may_be_python(name: str) -> bool:
    """By its name alone: a file without a suffix may be a script."""
    return (name.endswith(SUFFIXES) and not name.startswith("._")) or "." not in name


def _has_python_shebang(entry: os.DirEntry[str]) -> bool:
    try:
        with open(entry, "rb", buffering=0) as file:
            return bool(_SHEBANG.match(file.read(256)))
    except OSError:
        return False


def _is_file(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file()
    except OSError:  # a link to itself
        return False
