"""A file that passes `mypy --strict` still does once its classes have pickling methods."""

import subprocess
import sys
from pathlib import Path

from support.cases import parse


def test_typed_classes_stay_typed(tmp_path):
    rewritten = []
    for number, case in enumerate(parse(Path(__file__).with_name("typed.txt").read_text())):
        folder = tmp_path / str(number)
        folder.mkdir()
        result = case.check(folder)
        assert all(finding.fixed for finding in result.findings), case.title
        rewritten.append(tmp_path / f"typed_{number}.py")
        rewritten[-1].write_text(result.texts["main.py"])
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", *map(str, rewritten)]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
