"""Times safeify on real projects, beside a bare `ast.parse` and ruff, and on generated files.

A project is a folder, or the name of an installed package or of one on PyPI; its `.py` files are
copied first. Each figure is the best of several runs. POSIX only.
"""

from __future__ import annotations

import argparse
import compileall
import contextlib
import importlib.util
import os
import platform
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import generated
from edits import edited, is_kept, statements

import safeify
from safeify.sources.cache import FOLDER

RUFF = [sys.executable, "-m", "ruff", "check", "--no-cache"]
SAFEIFY = [sys.executable, "-m", "safeify"]
CHECK = [*SAFEIFY, "--check", "-q", "."]
BARE_PARSE = """
import ast, concurrent.futures, os, pathlib, warnings
warnings.simplefilter("ignore")
def parse(path):
    try:
        ast.parse(path.read_bytes())
    except SyntaxError:
        pass
if __name__ == "__main__":
    with concurrent.futures.ProcessPoolExecutor() as pool:
        list(pool.map(parse, pathlib.Path().rglob("*.py"), chunksize=16))
"""

Edit = Callable[[str, random.Random], str | None]


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: int  # of the largest single process


def timed(command: list[str], folder: Path) -> Timing:
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise SystemExit(f"{' '.join(command[:4])} exited with {process.returncode}")
    megabytes = usage.ru_maxrss // (1024**2 if sys.platform == "darwin" else 1024)
    return Timing(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes)


def copy_sources(project: str, into: Path) -> list[Path]:
    spec = None if Path(project).is_dir() else importlib.util.find_spec(project.partition("=")[0])
    with tempfile.TemporaryDirectory() as download:
        source = Path(spec.origin).parent if spec and spec.origin else Path(project)
        if not source.is_dir():
            pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", download]
            subprocess.run([*pip, "--only-binary=:all:", project], check=True)
            zipfile.ZipFile(next(Path(download).glob("*.whl"))).extractall(download)
            source = Path(download)
        for file in source.rglob("*.py"):
            target = into / file.relative_to(source.parent if spec else source)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
    (into / "setup.py").touch()
    return sorted(into.rglob("*.py"))


def with_an_assignment(text: str, chance: random.Random) -> str | None:
    """The text with a constant assigned to a new variable, in one of its functions."""
    if not (candidates := statements(text)):
        return None
    lines, place = text.split("\n"), chance.choice(candidates)
    indent = lines[place.lineno - 1][: place.col_offset]
    if lines[place.lineno - 1].startswith("elif", place.col_offset):
        return None
    lines.insert(place.lineno - 1, f"{indent}edited = {chance.random()}")
    return "\n".join(lines)


def after_edits(tree: Path, files: list[Path], count: int, edit: Edit) -> list[Timing]:
    """The checks that keep their result after one of some seeded edits, each to another file."""
    chance, timings = random.Random(0), []
    for file in chance.sample(files, len(files)):
        old = file.read_bytes()
        with contextlib.suppress(SyntaxError):
            if count and (new := edit(old.decode(), chance)):
                count -= 1
                file.write_text(new, encoding="utf-8")
                timings += [timed(CHECK, tree)] if is_kept(tree) else []
                file.write_bytes(old)
    return timings


def best(command: list[str], folder: Path, repeats: int, cold: bool = True) -> Timing:
    timings = []
    for _ in range(repeats):
        if cold:
            shutil.rmtree(folder / FOLDER, ignore_errors=True)
        timings.append(timed(command, folder))
    return Timing(*map(min, zip(*timings, strict=True)))


def heading(title: str) -> None:
    print(f"\n{title}\n\n| run | seconds | CPU seconds | MB |\n| --- | ---: | ---: | ---: |")


def row(label: str, timing: Timing) -> None:
    print("| {} | {:.2f} | {:.2f} | {} |".format(label, *timing), flush=True)


def project_tree(project: str, work: Path) -> tuple[Path, list[Path]]:
    tree = Path(tempfile.mkdtemp(dir=work))
    files = copy_sources(project, tree)
    lines = sum(file.read_bytes().count(b"\n") for file in files)
    heading(f"{project}: {len(files):,} files, {lines:,} lines")
    return tree, files


def measure_checks(project: str, work: Path, repeats: int, edits: int) -> None:
    tree, files = project_tree(project, work)
    (work / "bare.py").write_text(BARE_PARSE)
    row("bare `ast.parse`", best([sys.executable, str(work / "bare.py")], tree, repeats))
    row("`ruff check --no-cache`", best(RUFF, tree, repeats))
    row("`--diff`, cold", best([*SAFEIFY, "--diff", "."], tree, repeats))
    row("`--check`, cold", best(CHECK, tree, repeats))
    row("`--check`, nothing changed", best(CHECK, tree, repeats, cold=False))
    kinds = {"an assignment added": with_an_assignment, "a statement changed": edited}
    for label, edit in kinds.items():
        if kept := after_edits(tree, files, edits, edit):
            median = Timing(*map(statistics.median_low, zip(*kept, strict=True)))
            row(f"`--check`, {label}: the {len(kept)} of {edits} that keep the result", median)
    # Any other edit costs the same, so one stands for them all.
    with max(files, key=lambda file: file.stat().st_size).open("a") as file:
        file.write("\nimport edited\n")
    row("`--check`, any other edit", timed(CHECK, tree))


def measure_everywhere(project: str, work: Path, repeats: int) -> None:
    tree, _ = project_tree(project, work)
    for flag in ("--check", "--diff"):
        row(f"`--everywhere {flag}`", best([*SAFEIFY, "--everywhere", flag, "."], tree, repeats))


def measure_scaling(work: Path, repeats: int) -> None:
    heading("`--diff` of one generated file")
    programs = {
        f"{count:,} {name}": make(count)
        for name, (make, least) in generated.SCALED.items()
        for count in (least, 10 * least)
    }
    programs["9 MB of data, and a closure"] = generated.data_file(9)
    tree = Path(tempfile.mkdtemp(dir=work))
    for label, text in programs.items():
        (tree / "main.py").write_text(text)
        row(label, best([*SAFEIFY, "--diff", "."], tree, repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", default=["monai", "torch"])
    parser.add_argument("--everywhere", nargs="*", default=["scrapy==2.11.2"], metavar="PROJECT")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--edits", type=int, default=20)
    options = parser.parse_args()
    compileall.compile_dir(Path(safeify.__file__).parent, quiet=1)  # as an install would
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        print(f"`--help`: {best([*SAFEIFY, '--help'], work, 9).seconds:.2f} s")
        measure_scaling(work, options.repeats)
        for project in options.everywhere:
            measure_everywhere(project, work, options.repeats)
        for project in options.projects:
            measure_checks(project, work, options.repeats, options.edits)


if __name__ == "__main__":
    main()
