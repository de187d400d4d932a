"""`--verify` and `--trace` on any platform, with the start methods and the shell that it has."""

import json
import multiprocessing
import sys
import time

import pytest
from click.testing import CliRunner

from safeify.cli import main
from support import samples, write_files

RUN = f'"{sys.executable}" main.py'


@pytest.fixture
def safeify(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(main, ["--jobs=1", "--format=json", *args])


def test_a_program_passes_under_every_start_method_that_there_is(tmp_path, safeify):
    write_files(tmp_path, samples.FIXABLE)
    result = safeify("--verify", RUN)
    methods = multiprocessing.get_all_start_methods()
    assert json.loads(result.stdout)["verification"] == {
        "before": dict.fromkeys(methods, "failed"),
        "after": dict.fromkeys(methods, "passed"),
    }
    assert result.exit_code == 0


def test_the_shells_own_way_to_set_pythonpath_keeps_the_tracer(tmp_path, safeify):
    write_files(tmp_path, {"src/helper.py": "", "main.py": f"import helper\n{samples.FIXABLE}"})
    setting = "set PYTHONPATH=src&&" if sys.platform == "win32" else "PYTHONPATH=src"
    [finding] = json.loads(safeify("--trace", f"{setting} {RUN}").stdout)["findings"]
    assert finding["confidence"] == "observed"


def test_a_process_that_outlives_the_command_is_stopped(tmp_path, safeify):
    program = """
        import os, subprocess, sys, time
        if sys.argv[1:]:
            with open("beats", "ab", buffering=0) as beats:
                for _ in range(6000):
                    beats.write(b".")
                    time.sleep(0.01)
        else:
            subprocess.Popen([sys.executable, __file__, "beat"], start_new_session=True)
            while not os.path.exists("beats"):
                time.sleep(0.01)
    """
    write_files(tmp_path, program)
    safeify("--trace", RUN)
    beats = (tmp_path / "beats").read_bytes()
    time.sleep(0.5)
    assert (tmp_path / "beats").read_bytes() == beats
