"""Finds the files that a script imports, before there is an analysis to ask."""

from __future__ import annotations

import ast
import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from safeify.sources.entry_points import WORKER_MODULE_MARK
from safeify.sources.reading import UnreadableSource, decode, parse, read


def imported_files(root: Path, scripts: Iterable[Path]) -> set[Path]:
    """`scripts`, and all under `root` that they import, directly or not."""
    found = set(scripts)
    search_path = {root, *(script.parent for script in found)}
    pending = list(found)
    while pending:
        for file in _imports(pending.pop(), search_path):
            if file not in found and file.is_relative_to(root) and os.path.isfile(file):
                found.add(file)
                pending.append(file)
    return found


def worker_modules(file: Path) -> Iterator[Path]:
    """The modules beside a notebook or a `__main__.py` that hold definitions moved out of it."""
    for module in set(_imports(file, {file.parent, file.parent.parent})):
        with contextlib.suppress(UnreadableSource):
            if module.parent == file.parent and WORKER_MODULE_MARK.encode() in read(module)[:200]:
                yield module


def _imports(file: Path, search_path: set[Path]) -> Iterator[Path]:
    try:
        tree = parse(decode(read(file)))
    except UnreadableSource:
        return  # the analysis reports it
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            bases, names = search_path, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            bases = set(file.parents[node.level - 1 : node.level]) if node.level else search_path
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for base in bases:
            for name in names:
                yield from _files_along(base, name)


def _files_along(folder: Path, dotted: str) -> Iterator[Path]:
    for part in dotted.split("."):
        if part:
            yield folder / f"{part}.py"
        folder /= part
        yield folder / "__init__.py"
