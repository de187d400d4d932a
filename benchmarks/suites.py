"""Runs projects' own tests before and after `safeify --everywhere`, and compares them test by test.

`--everywhere` forces far more rewrites than a user would see, in the tests as well. By default
the sdists and an environment for them come from PyPI, once, and are kept in the output folder.
That folder also gets each project's diff, and the output of each run.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import venv
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

TIMEOUT = 900

# A test's name and its place among its parameters. (Their ids may hold a lambda's old name.)
Outcomes = dict[tuple[str, int], str]


@dataclass(frozen=True)
class Suite:
    requirement: str
    arguments: str
    needs: tuple[str, ...] = ()


SUITES = {
    "boltons": Suite("boltons==26.2.0", "-p no:asyncio tests -k 'not netstring'"),
    "cachetools": Suite("cachetools==8.0.5", "-p no:asyncio tests"),
    "click": Suite("click==8.5.1", "-p no:asyncio tests"),
    "decorator": Suite("decorator==5.3.2", "-p no:asyncio tests/test.py"),
    "diskcache": Suite(
        "diskcache==5.6.3",
        "-p no:asyncio tests --ignore tests/test_djangocache.py --ignore tests/test_doctest.py",
    ),
    "funcy": Suite("funcy==2.1", "-p no:asyncio tests", ("whatever",)),
    "jinja2": Suite("jinja2==3.1.6", "-p no:asyncio tests", ("trio",)),
    "parsy": Suite("parsy==2.2", "-p no:asyncio tests"),
    "schema": Suite("schema==0.7.8", "-p no:asyncio test_schema.py"),
    "sqlite-utils": Suite("sqlite-utils==4.4", "-p no:asyncio tests", ("hypothesis", "cogapp")),
    "tenacity": Suite("tenacity==9.2.1", "-p no:asyncio tests", ("tornado", "typeguard")),
    "toolz": Suite("toolz==1.2.0", "-p no:asyncio toolz"),
    "voluptuous": Suite("voluptuous==0.16.0", "-p no:asyncio voluptuous/tests/tests.py"),
    "zict": Suite(
        "zict==3.0.0", "zict", ("lmdb", "pytest-asyncio", "pytest-repeat", "pytest-timeout")
    ),
}


class RunFailed(Exception):
    pass


def prepare_environment(folder: Path) -> Path:
    """Each project is installed too, for its dependencies and metadata. The copy shadows it."""
    python, finished = folder / "bin/python", folder / "installed"
    if not finished.exists():
        venv.create(folder, clear=True, with_pip=True, symlinks=True)
        wanted = [name for suite in SUITES.values() for name in (suite.requirement, *suite.needs)]
        subprocess.run([python, "-m", "pip", "install", "--quiet", "pytest", *wanted], check=True)
        finished.touch()
    return python


def prepare_source(name: str, source: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
        subprocess.run([*pip, "--no-binary", name, SUITES[name].requirement], check=True)
        with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as sdist:
            sdist.extractall(Path(folder, "unpacked"), filter="data")
        (top,) = Path(folder, "unpacked").iterdir()
        shutil.copytree(top, source)


def run_tests(name: str, tree: Path, python: Path, log: Path) -> Outcomes:
    with tempfile.TemporaryDirectory() as folder:
        # A fresh copy each time, so that no run sees what another left behind.
        copy, report = Path(folder, name).resolve(), Path(folder, "report.xml")
        shutil.copytree(tree, copy)
        packages = copy / "src" if (copy / "src").is_dir() else copy
        env = {**os.environ, "PYTHONPATH": str(packages), "PYTHONHASHSEED": "0"}
        module = name.replace("-", "_")
        where = [str(python), "-c", f"import {module}; print({module}.__file__)"]
        imported = subprocess.run(where, cwd=copy, env=env, capture_output=True, text=True)
        if not imported.stdout.startswith(str(copy)):
            raise RunFailed(f"the copy is not what imports: {imported.stdout}{imported.stderr}")
        pytest = [str(python), "-m", "pytest", "-q", "--tb=short", f"--junitxml={report}"]
        pytest += shlex.split(SUITES[name].arguments)
        with log.open("wb") as output:
            subprocess.run(pytest, cwd=copy, env=env, stdout=output, stderr=output, timeout=TIMEOUT)
        if not report.exists():
            raise RunFailed(f"pytest wrote no report; see {log}")
        return read_outcomes(report)


def read_outcomes(report: Path) -> Outcomes:
    outcomes: Outcomes = {}
    seen: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase"):
        test = f"{case.get('classname')}::{case.get('name', '').partition('[')[0]}"
        seen[test] += 1
        kinds = [kind for kind in ("error", "failure", "skipped") if case.find(kind) is not None]
        outcomes[test, seen[test]] = kinds[0] if kinds else "passed"
    return outcomes


def differences(before: Outcomes, after: Outcomes) -> set[tuple[str, int]]:
    return {test for test in before.keys() | after.keys() if before.get(test) != after.get(test)}


def rewrite(copy: Path, log: Path) -> int:
    """Returns the number of findings fixed."""
    command = [sys.executable, "-I", "-m", "safeify", "--everywhere", "--no-cache"]
    command += ["--jobs", "1", "--format", "json", "."]
    done = subprocess.run(command, cwd=copy, capture_output=True, timeout=TIMEOUT)
    log.write_bytes(done.stderr)
    if done.returncode not in (0, 1) or not done.stdout:
        raise RunFailed(f"safeify crashed with exit code {done.returncode}; see {log}")
    return sum(finding["fixed"] for finding in json.loads(done.stdout)["findings"])


def compare(name: str, source: Path, python: Path, out: Path) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        rewritten = Path(folder, "b")
        shutil.copytree(source, Path(folder, "a"))
        shutil.copytree(source, rewritten)
        fixed = rewrite(rewritten, out / f"{name}.safeify.log")
        command = ["git", "diff", "--no-index", "--no-prefix", "--no-color", "a", "b"]
        diff = subprocess.run(command, cwd=folder, capture_output=True).stdout
        (out / f"{name}.diff").write_bytes(diff)

        before = run_tests(name, source, python, out / f"{name}.before.log")
        passed = sum(outcome == "passed" for outcome in before.values())
        if not passed:
            raise RunFailed(f"no test passes before the rewrite; see {out / name}.before.log")
        after = run_tests(name, rewritten, python, out / f"{name}.after.log")
        changed, flaky = differences(before, after), set()
        if changed:
            # A test that disagrees with itself says nothing about the rewrite.
            for tree, first, label in ((source, before, "before"), (rewritten, after, "after")):
                again = run_tests(name, tree, python, out / f"{name}.{label}-again.log")
                flaky |= differences(first, again) & changed

    print(
        f"{name}: {fixed} findings fixed; {len(before)} tests, of which {passed} passed before; "
        f"{len(changed - flaky)} differ",
        flush=True,
    )
    for test in sorted(changed):
        change = f"{before.get(test, 'absent')} -> {after.get(test, 'absent')}"
        print(f"    {'flaky' if test in flaky else 'FAILED'}: {test[0]} #{test[1]}: {change}")
    return changed == flaky


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--out", type=Path, default=Path("build/suites"))
    parser.add_argument("--sources", type=Path, help="a folder of unpacked sdists, by NAME")
    parser.add_argument("--python", type=Path, help="a Python that has what the suites need")
    options = parser.parse_args()
    if unknown := sorted(set(options.names) - SUITES.keys()):
        parser.error(f"no suite is named {', '.join(unknown)}")
    out = options.out.absolute()
    out.mkdir(parents=True, exist_ok=True)
    python = options.python.absolute() if options.python else prepare_environment(out / "venv")

    verdicts = []
    for name in options.names or SUITES:
        source = (options.sources or out / "sources") / name
        try:
            if not source.exists():
                prepare_source(name, source)
            verdicts.append(compare(name, source, python, out))
        except (RunFailed, subprocess.SubprocessError) as error:
            print(f"{name}: FAILED: {error}", flush=True)
            verdicts.append(False)
    print(f"{sum(verdicts)} of {len(verdicts)} suites give the same results. Details are in {out}.")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
