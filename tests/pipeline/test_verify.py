"""`--verify`, through the command. Every test runs a real program several times."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.cases import cases, parse
from support.projects import write_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")

CASES = Path(__file__).with_name("verify.txt")
COMMAND = f'"{sys.executable}" main.py'


def start(folder, *args, command=COMMAND):
    verify = ["--verify", command] if command else []
    argv = [sys.executable, "-m", "safeify", "--jobs=1", *verify, *args]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(argv, cwd=folder, text=True, **pipes)


def safeify(folder, *args, **options):
    process = start(folder, *args, **options)
    stdout, stderr = process.communicate(timeout=300)
    return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)


def letters(results):
    """`pff` for a pass under fork, and failures under spawn and forkserver."""
    return "".join(results[method][0] for method in ("fork", "spawn", "forkserver") if results)


@cases(CASES)
def test_verdict(case, tmp_path):
    write_files(tmp_path, case.files)
    run = safeify(tmp_path, "--format=json", *case.extra.get("args", []))
    report = json.loads(run.stdout or pytest.fail(run.stderr))
    verdict = " ".join(letters(report["verification"][when]) for when in ("before", "after"))
    assert (verdict.strip(), run.returncode) == (case.extra["verdict"], case.extra["exit"]), (
        run.stderr
    )
    case.assert_says(run.stderr)
    assert report["verified"] is ("Not verified." not in run.stderr)
    if "runs" in case.extra:
        assert len(list((tmp_path / ".safeify_cache/verify").glob("*.log"))) == case.extra["runs"]
    if case.findings is not None:
        found = [f"{f['rule']} {'fixed' if f['fixed'] else 'left'}" for f in report["findings"]]
        assert sorted(found) == sorted(case.findings), run.stderr
    if not any(finding["fixed"] for finding in report["findings"]):
        assert {path: (tmp_path / path).read_text() for path in case.files} == case.files
    case.assert_outputs(tmp_path)
    assert not (tmp_path / ".safeify_unverified").exists()


@pytest.mark.parametrize(
    ("args", "command", "says"),
    [
        (["--diff"], COMMAND, "does not go with --diff"),
        (["--trace", "true"], COMMAND, "leave out --trace"),
        ([], "no-such-command", "proves nothing"),
    ],
)
def test_wrong_usage_changes_nothing(tmp_path, args, command, says):
    write_files(tmp_path, WAITS.files)
    run = safeify(tmp_path, *args, command=command)
    assert (run.returncode, says in run.stderr) == (2, True)
    assert (tmp_path / "main.py").read_text() == WAITS.files["main.py"]


[WAITS] = parse("""
=== it waits once it has been rewritten
import multiprocessing, os, time

def main():
    def work():
        pass

    worker = multiprocessing.Process(target=work)
    worker.start()
    worker.join()
    if "\\ndef _work" in open(__file__).read() and not os.path.exists("pid"):
        with open("pid.new", "w") as file:
            file.write(str(os.getpid()))
        os.rename("pid.new", "pid")
        time.sleep(120)

if __name__ == "__main__":
    main()
""")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def interrupted(folder, number):
    """Signal safeify while the rewritten program runs, and wait until both are gone."""
    write_files(folder, WAITS.files)
    process = start(folder)
    wait_for((folder / "pid").exists)
    os.kill(process.pid, number)
    process.communicate()
    wait_for(lambda: has_ended((folder / "pid").read_text()))
    return process.returncode


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_puts_the_files_back(tmp_path, number):
    assert interrupted(tmp_path, number) == 128 + number
    assert (tmp_path / "main.py").read_text() == WAITS.files["main.py"]
    assert not (tmp_path / ".safeify_unverified").exists()


def test_after_a_kill_the_next_run_says_what_is_unverified(tmp_path):
    interrupted(tmp_path, signal.SIGKILL)
    assert "have not passed in main.py" in safeify(tmp_path, "--check", command=None).stderr
    rewritten = (tmp_path / "main.py").read_text()
    (tmp_path / "main.py").write_text(rewritten + "# mine\n")
    refused = safeify(tmp_path)
    assert (refused.returncode, "main.py changed since" in refused.stderr) == (2, True)
    (tmp_path / "main.py").write_text(rewritten)
    again = safeify(tmp_path, "--format=json")
    assert "put back the original main.py" in again.stderr
    assert letters(json.loads(again.stdout)["verification"]["before"]) == "pff"
    assert (again.returncode, (tmp_path / "main.py").read_text()) == (0, rewritten)
