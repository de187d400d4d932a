"""Tracing leaves the program as it was, and leaves nothing behind."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import safeify.evidence
from safeify.evidence import EvidenceError
from safeify.evidence.running import keeping_on_path

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


def test_pickling_methods_have_no_effect_on_the_program(trace, capfd):
    evidence = trace(
        """
        import multiprocessing, os

        class Store:
            calls = 0
            def __init__(self):
                self.out = open("out.txt", "w")
                self.out.write("once")
                self.parts = [lambda: 1]
            def __getstate__(self):
                print("pickling", flush=True)
                Store.calls += 1
                self.out.close()
                del self.out
                try:
                    os.remove("out.txt")
                finally:
                    return self.__dict__

        store = Store()
        multiprocessing.Process(target=id, args=(store,)).start()
        store.out.close()
        print(Store.calls, open("out.txt").read(), "__slotnames__" in vars(Store))
        """
    )
    assert capfd.readouterr() == ("0 once False\n", "")
    assert [hazard.finding.rule for hazard in evidence.hazards] == ["lambda"]


def test_large_buffers_are_not_copied(trace, capfd):
    trace(
        """
        import array, multiprocessing, resource, types

        holder = types.SimpleNamespace(samples=array.array("b", b"x") * 100_000_000)
        worker = multiprocessing.Process(target=id, args=(holder,))
        worker.start()
        worker.join()
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 170_000)
        """
    )
    assert capfd.readouterr().out == "True\n"


def test_the_environment_is_as_it_was(trace, capfd):
    trace(
        """
        import sys, sitecustomize
        print(sitecustomize.mark, [entry for entry in sys.path if "safeify-" in entry])
        """
    )
    assert capfd.readouterr() == ("the environment has its own []\n", "")


def test_a_command_may_set_pythonpath(trace, capfd):
    files = {"src/helper.py": "print('found')", "main.py": "import helper"}
    trace(files, command="A=1 PYTHONPATH=src {} main.py", stdout_taken=True)
    assert capfd.readouterr() == ("", "found\n")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("set PYTHONPATH=src&& python a.py", "set PYTHONPATH=T;src&& python a.py"),
        ('cd a & SET "pythonpath=src" & py a.py', 'cd a & SET "pythonpath=T;src" & py a.py'),
        ("python a.py --set PYTHONPATH=src", "python a.py --set PYTHONPATH=src"),
    ],
)
def test_a_line_for_cmd_exe_may_set_pythonpath(command, expected):
    assert keeping_on_path(command, "T", "win32") == expected


@pytest.mark.parametrize(
    ("command", "says"), [("no-such-command", "status 127"), ("{} -I main.py", "PYTHONPATH")]
)
def test_a_command_that_cannot_be_watched_is_an_error(trace, command, says):
    with pytest.raises(EvidenceError, match=says):
        trace("pass", command=command)


def test_a_program_that_dies_before_it_sends_is_no_clean_result(trace):
    assert trace("import missing").unresolved


ENDLESS = """
    import multiprocessing, os, signal, subprocess, time

    worker = multiprocessing.Process(target=lambda: time.sleep(60))
    worker.start()
    detached = subprocess.Popen(["sleep", "60"], start_new_session=True)
    print(os.getpid(), worker.pid, detached.pid, flush=True)
    {}
    time.sleep(60)
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("cause", ["at the time limit", "on request"])
def test_stopping_keeps_the_evidence_and_leaves_no_process(trace, capfd, monkeypatch, cause):
    monkeypatch.setattr("safeify.evidence.processes._GRACE_SECONDS", 0.5)
    if cause == "on request":
        stubborn = f"signal.signal(2, signal.SIG_IGN); os.kill({os.getpid()}, signal.SIGINT)"
        evidence = trace(ENDLESS.format(stubborn))
    else:
        evidence = trace(ENDLESS.format(""), timeout=2)
    pids = capfd.readouterr().out.split()
    assert len(pids) == 3
    assert not any(map(is_running, pids))
    assert cause in evidence.notes[0]
    assert [sighting.definition.name for sighting in evidence.sightings] == ["<lambda>"]


@pytest.mark.parametrize("name", ["python3.8", "python3.14"])
def test_the_oldest_and_newest_pythons_are_watched_in_silence(trace, capfd, name):
    found = shutil.which(name)
    if found is None or subprocess.run([found, "-c", ""], capture_output=True).returncode:
        pytest.skip(f"no {name} on PATH")
    program = """
        import contextlib, multiprocessing
        with multiprocessing.Pool(1) as pool, contextlib.suppress(Exception):
            pool.map(lambda value: value, [1])
    """
    evidence = trace(program, command=f'"{found}" -W always main.py')
    assert [hazard.finding.rule for hazard in evidence.hazards] == ["lambda"]
    assert capfd.readouterr() == ("", "")


def test_the_agent_has_the_syntax_of_python_3_8_and_does_not_import_safeify():
    for file in (Path(safeify.evidence.__file__).parent / "agent").glob("*.py"):
        tree = ast.parse(file.read_text(), feature_version=(3, 8))
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
        assert not any("safeify" in ast.unparse(node) for node in imports)
