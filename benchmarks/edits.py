"""Edits copies of projects at random, and checks that the cache never changes a result.

Each edit deletes, repeats or moves one statement, brings one from another function, or copies one
into a new function. Where the cache answers, the same check is run without it, on two processes.
"""

from __future__ import annotations

import argparse
import ast
import random
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from safeify.report.edited_results import load_after_edits
from safeify.report.result_cache import setting_key
from safeify.sources.cache import FOLDER
from safeify.sources.discovery import find_workspaces
from safeify.sources.snapshot import take_snapshot

CHECK = [sys.executable, "-m", "safeify", "--check", "--format=json", "."]
_NEW_FUNCTIONS = 0.1  # of the edits


def statements(text: str) -> list[ast.stmt]:
    """Those in functions that start their line, and that define nothing."""
    lines = text.split("\n")
    functions = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef))
    inside = dict.fromkeys(node for function in functions for node in ast.walk(function))
    return [
        node
        for node in inside
        if isinstance(node, ast.stmt) and not hasattr(node, "decorator_list")
        if lines[node.lineno - 1][: node.col_offset].isspace()
    ]


def edited(text: str, chance: random.Random) -> str | None:
    """The text with one statement changed. None if that leaves no valid Python."""
    try:
        candidates = statements(text)
        if not candidates:
            return None
        lines, here = text.split("\n"), chance.choice(candidates)
        source = chance.choice([here, chance.choice(candidates), None])
        code = "\n".join(lines[source.lineno - 1 : source.end_lineno]) if source else "pass"
        new = textwrap.indent(textwrap.dedent(code), lines[here.lineno - 1][: here.col_offset])
        replaces = source is None or (source is not here and chance.random() < 0.5)
        if chance.random() < _NEW_FUNCTIONS:
            lines += ["def added(self):", textwrap.indent(textwrap.dedent(code), "    "), ""]
        else:
            lines[here.lineno - 1 : here.end_lineno if replaces else here.lineno - 1] = [new]
        ast.parse(result := "\n".join(lines))
    except SyntaxError:
        return None
    return result if result != text else None


def is_kept(tree: Path) -> bool:
    """Whether the cache has the result for a tree as it is now, by what the last run read."""
    (workspace,) = find_workspaces([tree])
    snapshot = take_snapshot(workspace)
    workspace = snapshot.narrowed(workspace)
    setting = setting_key(workspace, snapshot, True, [])
    return load_after_edits(workspace, setting, snapshot) is not None


def check(tree: Path, *options: str) -> bytes:
    return subprocess.run([*CHECK, *options], cwd=tree, capture_output=True).stdout


def try_edits(tree: Path, count: int, batch: int) -> tuple[int, int]:
    """How many of some edits left the result in the cache, and how many comparisons failed."""
    chance, files = random.Random(0), sorted(tree.rglob("*.py"))
    check(tree)
    tried = kept = wrong = 0
    originals: dict[Path, bytes] = {}
    while tried < count:
        file = chance.choice(files)
        old = file.read_bytes()
        if not (new := edited(old.decode(errors="replace"), chance)):
            continue
        tried += 1
        file.write_text(new, encoding="utf-8")
        if is_kept(tree):
            kept += 1
            originals.setdefault(file, old)
        else:
            file.write_bytes(old)
        if len(originals) == batch or (originals and tried == count):
            if check(tree) != check(tree, "--no-cache", "--jobs=2"):
                wrong += 1
                print("another result after edits to", *originals, flush=True)
            while originals:
                Path.write_bytes(*originals.popitem())
    return kept, wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--edits", type=int, default=100)
    parser.add_argument("--batch", type=int, default=10, help="edited files for each comparison")
    options = parser.parse_args()
    failed = False
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as work:
            tree = Path(work, folder.resolve().name)
            shutil.copytree(folder, tree, ignore=shutil.ignore_patterns(".git", FOLDER))
            (tree / "setup.py").touch()
            kept, wrong = try_edits(tree, options.edits, options.batch)
        print(
            f"{folder.name}: kept after {kept} of {options.edits} edits, {wrong} wrong", flush=True
        )
        failed |= bool(wrong)
    sys.exit(failed)


if __name__ == "__main__":
    main()
