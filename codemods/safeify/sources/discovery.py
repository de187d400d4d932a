"""Turns the paths that the user gave into projects to analyse."""

from __future__ import annotations

import functools
import os
import stat
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from safeify.sources.configuration import Overrides
from safeify.sources.entry_points import is_unimportable
from safeify.sources.filesystem import spelt_as_stored
from safeify.sources.imported import imported_files, worker_modules
from safeify.sources.settings import Settings
from safeify.sources.usage import UsageProblem
from safeify.sources.walking import INSTALL_FOLDERS, Walk
from safeify.sources.workspace import Workspace

_ROOT_MARKERS = ("pyproject.toml", "setup.py", ".git")


def find_workspaces(
    paths: Iterable[str | Path], overrides: Overrides | None = None
) -> list[Workspace]:
    """One workspace for each project, in a fixed order. No file is a target of two.

    The packages of a monorepo are analysed together. Where their settings differ, each set of
    settings gets a workspace with all the files, and only its own as targets.
    """
    overrides = overrides or Overrides()
    names_in = functools.cache(lambda folder: frozenset(os.listdir(folder)))
    given = sorted({spelt_as_stored(_existing(path), names_in) for path in paths})
    return [
        workspace
        for root, members in _by_root(given).items()
        for workspace in _workspaces(root, members, overrides)
    ]


def _existing(path: str | Path) -> Path:
    try:
        mode = os.stat(path).st_mode
    except OSError as error:
        raise UsageProblem(f"{path}: {error.strerror}") from None
    if not stat.S_ISDIR(mode) and not stat.S_ISREG(mode):
        raise UsageProblem(f"{path}: not a file or a folder")
    return Path(os.path.realpath(path))


def _marked_root(path: Path) -> Path | None:
    for folder in (path, *path.parents):
        if folder.name in INSTALL_FOLDERS:
            break  # an installed library is no part of the project that holds the environment
        markers = [name for name in _ROOT_MARKERS if os.path.exists(folder / name)]
        # Inside a package, setup.py is a module like any other.
        if markers and not (markers == ["setup.py"] and _is_package(folder.parent)):
            return folder
    return None


def _is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _root(path: Path) -> Path:
    if marked := _marked_root(path):
        return marked
    if path.is_dir():
        return path
    folder = path.parent
    while _is_package(folder) and _is_package(folder.parent) and folder != folder.parent:
        folder = folder.parent
    return folder.parent if _is_package(folder) else folder


def _by_root(given: list[Path]) -> dict[Path, list[Path]]:
    roots = {path: _root(path) for path in given}
    outermost_first = sorted(set(roots.values()))
    groups: dict[Path, list[Path]] = {}
    for path, root in roots.items():
        outer = next(other for other in outermost_first if root.is_relative_to(other))
        groups.setdefault(outer, []).append(path)
    return dict(sorted(groups.items()))


def _workspaces(root: Path, given: list[Path], overrides: Overrides) -> list[Workspace]:
    walk = Walk(root, overrides)
    named = [path for path in given if not path.is_dir()]
    # A fix in a notebook goes on in the module that an earlier fix made for it.
    named += [each for path in named if is_unimportable(path.name) for each in worker_modules(path)]
    folders = tuple(_relative(path, root, "/") for path in given if path.is_dir())
    if _marked_root(root) or "" in folders:
        walk.add_folder("")
    else:
        for file in imported_files(root, named):
            walk.add_file(_relative(file, root))
        walk.skipped.update(dict.fromkeys(folders, ""))
    for folder in filter(None, folders):
        walk.add_folder(folder)
    files = {_relative(path, root) for path in named}
    for path in files:
        walk.add_file(path)

    def is_asked(path: str) -> bool:
        return path in files or path.startswith(folders)

    read_only = _drop_links(walk)
    targets = sorted(path for path in walk.files if is_asked(path) and path not in read_only)
    whole = Workspace(
        root,
        tuple(sorted(walk.files)),
        frozenset(),
        overrides.apply(walk.settings),
        skipped=tuple(
            (path, why)
            for path, why in sorted(walk.skipped.items())
            if why and is_asked(path) and (path in read_only or path not in walk.files)
        ),
        unlisted=tuple(item for item in sorted(walk.unlisted.items()) if is_asked(item[0])),
        leftovers=tuple(sorted(walk.leftovers)),
        warnings=tuple(walk.warnings),
        ignored={path: rules for path in targets if (rules := _ignored_rules(walk, path))},
    )
    return [
        replace(whole, targets=frozenset(paths), settings=overrides.apply(settings))
        for settings, paths in _by_settings(walk, targets)
    ] or [whole]


def _ignored_rules(walk: Walk, path: str) -> frozenset[str]:
    entries = walk.files[path].per_file_ignores
    return frozenset(rule for e in entries if e.covers(walk.root / path) for rule in e.rules)


def _relative(path: Path, root: Path, end: str = "") -> str:
    return "" if path == root else path.relative_to(root).as_posix() + end


def _drop_links(walk: Walk) -> set[str]:
    """Forget links to files that are listed anyway. The other links are read, never written."""
    kept = set()
    for link in set(walk.links):
        real = Path(os.path.realpath(walk.root / link))
        if real.is_relative_to(walk.root) and _relative(real, walk.root) in walk.files:
            del walk.files[link]
        else:
            kept.add(link)
            walk.skipped[link] = "a link out of the project, which is read but never written"
    return kept


def _by_settings(walk: Walk, targets: list[str]) -> list[tuple[Settings, list[str]]]:
    by_identity: dict[int, list[str]] = {}
    for path in targets:
        by_identity.setdefault(id(walk.files[path]), []).append(path)
    # Code for the oldest Python runs on all, so that difference is not worth another analysis.
    oldest = min((walk.files[p[0]].oldest_python for p in by_identity.values()), default=(3, 6))
    stated = any(s.states_python and s.oldest_python == oldest for s in walk.files.values())
    groups: dict[str, tuple[Settings, list[str]]] = {}
    for paths in by_identity.values():
        settings = replace(
            walk.files[paths[0]],
            exclude=(),
            per_file_ignores=(),
            oldest_python=oldest,
            states_python=stated,
        )
        groups.setdefault(repr(settings), (settings, []))[1].extend(paths)
    return list(groups.values())
