import json
import os
import shutil
import subprocess
from dataclasses import dataclass

import pytest
from click.testing import CliRunner

from safeify.cli import main
from support import write_files


@dataclass
class Ran:
    code: int
    raw: bytes  # of stdout
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)

    @property
    def findings(self):
        return self.json["findings"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files into the working directory, which is a project's root, and returns it."""
    root = tmp_path / "project"
    write_files(root, {"setup.py": ""})
    monkeypatch.chdir(root)

    def write(files=None):
        write_files(root, files or {})
        return root

    return write


@pytest.fixture
def safeify():
    """Runs the command in this process."""

    def run(*args, typed=None):
        result = CliRunner().invoke(main, ["--jobs=1", *map(str, args)], input=typed)
        assert "this is a bug in safeify" not in result.stderr or run.may_crash, result.stderr
        return Ran(result.exit_code, result.stdout_bytes, result.stderr)

    run.may_crash = False
    return run


@pytest.fixture
def git():
    if not shutil.which("git"):
        pytest.skip("needs git")

    def run(*args, typed=None):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        environment = dict(os.environ, GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
        done = subprocess.run(
            ["git", *identity, *args], input=typed, capture_output=True, env=environment
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
