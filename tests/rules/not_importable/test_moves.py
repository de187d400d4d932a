"""Definitions move out of notebooks and `__main__.py`, and the programs then run."""

from dataclasses import replace
from pathlib import Path

from mypy import api

from support import rewrite
from support.cases import cases
from support.notebooks import notebook


@cases(Path(__file__).with_name("notebooks.txt"))
def test_notebooks(case, tmp_path):
    [path] = [path for path in case.files if path.endswith(".ipynb")]
    saved = notebook(*case.files[path].split("# %%\n"))
    result = replace(case, files=case.files | {path: saved}).check(tmp_path)
    for code in case.extra.get("stays", ()):
        assert code in result.texts[path]
    if modules := case.extra.get("modules"):
        assert sorted(file.name for file in tmp_path.glob("s*.py")) == modules
    assert not rewrite(tmp_path).changes


@cases(Path(__file__).with_name("main_modules.txt"))
def test_main_modules(case, tmp_path):
    case.check(tmp_path)
    assert not rewrite(tmp_path).changes


TYPED = """
import argparse
from multiprocessing import Pool
from pathlib import Path


def name(index: int) -> str:
    return names[index]


def size(index: int) -> int:
    return len(name(index) + folder.name) * int(options.factor)


if __name__ == "__main__":
    options = argparse.ArgumentParser().parse_args()
    folder: Path = Path.cwd()
    names = [str(n) for n in range(3)]
    with Pool(2) as pool:
        print(pool.map(size, [1]))
"""


def test_a_strictly_typed_package_stays_so(tmp_path):
    result = rewrite(tmp_path, {"app/__init__.py": "", "app/__main__.py": TYPED})
    assert result.changes and all(finding.fixed for finding in result.findings)
    cache = f"--cache-dir={tmp_path / 'cache'}"
    report, _, status = api.run(["--strict", "--config-file=", cache, str(tmp_path / "app")])
    assert status == 0, report + "".join(result.texts.values())
