"""Scores safeify against a table of bugs that real projects had.

The table is tab-separated, with the columns `repo`, `buggy_commit`, `path`, `first_line`,
`last_line` and `symbol`. A row whose `boundary_in_repo` is `no` is run with `--everywhere`, and
an optional `flags` column adds others. The tree of `owner/name` at a commit is the folder
`name-<first 7 digits>`; it is copied, never changed.

A site is found when a finding overlaps its lines, under any rule. It is fixed when, besides,
every rewritten file compiles and a second run finds nothing there.
"""

from __future__ import annotations

import argparse
import csv
import difflib
import json
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Finding = dict[str, Any]
LAUNCH = "import sys; del sys.path[0]; import runpy; runpy.run_module('safeify', {}, '__main__')"


@dataclass(frozen=True)
class Site:
    tree: str
    path: str
    lines: tuple[int, int]
    symbol: str
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Score:
    site: Site
    result: str  # fixed, found, missed, or error
    details: tuple[str, ...] = ()


class RunFailed(Exception):
    """safeify crashed, ran out of time, or wrote a file that does not compile."""


def read_sites(table: Path) -> Iterator[Site]:
    with table.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            flags = (row.get("flags") or "").split()
            if row.get("boundary_in_repo") == "no":
                flags.append("--everywhere")
            yield Site(
                tree=f"{row['repo'].split('/')[-1]}-{row['buggy_commit'][:7]}",
                path=row["path"],
                lines=(int(row["first_line"]), int(row["last_line"])),
                symbol=row["symbol"],
                flags=tuple(flags),
            )


def run_safeify(folder: Path, arguments: list[str], timeout: float) -> list[Finding]:
    # Not `-m`: that would let the tree's own modules shadow the standard library.
    command = [sys.executable, "-c", LAUNCH]
    try:
        done = subprocess.run(
            [*command, *arguments, "--format", "json", "."],
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
            check=False,
        )
        findings: list[Finding] = json.loads(done.stdout)["findings"]
    except subprocess.TimeoutExpired:
        raise RunFailed(f"no answer in {timeout:g} s") from None
    except json.JSONDecodeError:
        raise RunFailed(done.stderr.strip()[-1000:]) from None
    if done.returncode not in (0, 1):
        raise RunFailed(done.stderr.strip()[-1000:])
    return findings


def overlapping(findings: list[Finding], path: str, lines: tuple[int, int]) -> list[Finding]:
    first, last = lines
    return [
        finding
        for finding in findings
        if finding["path"] == path and finding["line"] <= last and first <= finding["end_line"]
    ]


def moved(lines: tuple[int, int], before: bytes, after: bytes) -> tuple[int, int]:
    """The lines of `after` that stand where `lines` stood in `before`."""
    matcher = difflib.SequenceMatcher(None, before.splitlines(), after.splitlines(), autojunk=False)
    first, last = lines
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        shift = new_start - old_start
        if old_start < lines[0] <= old_end:
            first = lines[0] + shift if tag == "equal" else new_start + 1
        if old_start < lines[1] <= old_end:
            last = lines[1] + shift if tag == "equal" else new_end
    return first, last


def check_rewrites_compile(original: Path, rewritten: Path) -> None:
    for file in sorted(rewritten.rglob("*.py")):
        name = file.relative_to(rewritten)
        source = file.read_bytes()
        if not (original / name).exists() or source != (original / name).read_bytes():
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    compile(source, str(name), "exec", dont_inherit=True)
            except SyntaxError as error:
                raise RunFailed(f"the rewrite does not compile: {error}") from None


def score_tree(original: Path, copy: Path, sites: list[Site], timeout: float) -> list[Score]:
    """Scores sites that share a tree and flags."""
    shutil.copytree(original, copy, ignore=shutil.ignore_patterns(".git", ".safeify_cache"))
    (copy / ".git").mkdir()  # marks the project's root
    flags = list(sites[0].flags)
    first_run = run_safeify(copy, ["--check", *flags], timeout)
    found = {site: overlapping(first_run, site.path, site.lines) for site in sites}
    if not any(found.values()):
        return [Score(site, "missed") for site in sites]
    try:
        run_safeify(copy, flags, timeout)
        check_rewrites_compile(original, copy)
        second_run = run_safeify(copy, ["--check", *flags], timeout)
    except RunFailed as failure:
        return [
            Score(site, "found" if found[site] else "missed", (str(failure),)) for site in sites
        ]

    scores = []
    for site in sites:
        before, after = (original / site.path).read_bytes(), (copy / site.path).read_bytes()
        left = overlapping(second_run, site.path, moved(site.lines, before, after))
        result = "missed" if not found[site] else "found" if left else "fixed"
        details = [
            f"{finding['rule']} {finding['symbol']}: {finding['message']}"
            for finding in left or found[site]
        ]
        scores.append(Score(site, result, tuple(details)))
    return scores


def score_all(sites: list[Site], trees: Path, copies: Path, timeout: float) -> Iterator[Score]:
    groups: dict[tuple[str, ...], list[Site]] = {}
    for site in sites:
        groups.setdefault((site.tree, *site.flags), []).append(site)
    for key, group in groups.items():
        try:
            yield from score_tree(trees / key[0], copies / "".join(key), group, timeout)
        except (RunFailed, OSError) as failure:
            yield from (Score(site, "error", (str(failure),)) for site in group)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", type=Path)
    parser.add_argument("trees", type=Path, help="the folder that holds the trees")
    parser.add_argument(
        "-k",
        dest="words",
        action="append",
        metavar="WORD",
        help="only rows with this in their tree, path or symbol; may be repeated",
    )
    parser.add_argument("--keep", type=Path, help="leave the rewritten copies in this new folder")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each run")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each site's findings")
    options = parser.parse_args()

    sites = [
        site
        for site in read_sites(options.table)
        if any(word in f"{site.tree} {site.path} {site.symbol}" for word in options.words or [""])
    ]
    if not sites:
        parser.error("no row is selected")
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        copies = options.keep or Path(scratch)
        for score in score_all(sites, options.trees, copies, options.timeout):
            results.append(score.result)
            print(f"{score.result:6}  {score.site.tree}  {score.site.symbol}", flush=True)
            if options.verbose or score.result == "error":
                for detail in score.details:
                    print(f"          {detail}", flush=True)
    fixed = results.count("fixed")
    for label, count in (("found", fixed + results.count("found")), ("fixed", fixed)):
        print(f"{label} {count} of {len(sites)} ({count / len(sites):.0%})")


if __name__ == "__main__":
    main()
