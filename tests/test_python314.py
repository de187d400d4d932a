"""Python 3.14 does not fork by default. For each rule, a program that breaks there."""

import shutil
import subprocess
import textwrap

import pytest

from safeify.findings import RULE_NAMES, SYNTAX_ERROR
from support import rewrite, run_program, write_files

IMPORTS = "import multiprocessing\nimport threading\n\n"
MAIN = """

def show(job):
    print(job())


if __name__ == "__main__":
    worker = multiprocessing.Process(target=show, args=(make(),))
    worker.start()
    worker.join()
    raise SystemExit(worker.exitcode)
"""
# Each `make` returns a job whose result is 42.
JOBS = {
    "local-function": """
        def make(half=21):
            def job():
                return 2 * half

            return job
    """,
    "lambda": """
        def make(half=21):
            return lambda: 2 * half
    """,
    "local-class": """
        def make():
            class Job:
                def __call__(self):
                    return 42

            return Job()
    """,
    "eager-handle": """
        class Job:
            def __init__(self, path):
                self.file = open(path)

            def __call__(self):
                self.file.seek(0)
                return self.file.read()

        def make():
            return Job("answer.txt")
    """,
    "shared-handle": """
        class Job:
            def __init__(self, path):
                self.path = path
                self.file = None
                self.size = len(self.read())

            def read(self):
                if self.file is None:
                    self.file = open(self.path)
                self.file.seek(0)
                return self.file.read()

            def __call__(self):
                return self.read()

        def make():
            return Job("answer.txt")
    """,
    "unpicklable-state": """
        class Job:
            def __init__(self):
                self.lock = threading.Lock()

            def __call__(self):
                with self.lock:
                    return 42

        def make():
            return Job()
    """,
    "getattr-recursion": """
        class Job:
            def __init__(self, number):
                self.number = number

            def __getattr__(self, name):
                return getattr(self.number, name)

            def __call__(self):
                return self.real

        def make():
            return Job(42)
    """,
    "unpicklable-exception": """
        class Late(Exception):
            def __init__(self, hours, days):
                super().__init__(hours + 24 * days)

            def __call__(self):
                return str(self)

        def make():
            return Late(18, 1)
    """,
}
PROGRAMS = {rule: IMPORTS + textwrap.dedent(job) + MAIN for rule, job in JOBS.items()}
PROGRAMS["main-guard"] = """
    import multiprocessing

    worker = multiprocessing.Process(target=print, args=(42,))
    worker.start()
    worker.join()
"""
PROGRAMS["worker-global"] = """
    import multiprocessing

    ANSWER = 0

    def set_answer(value):
        global ANSWER
        ANSWER = value

    def job():
        return ANSWER

    if __name__ == "__main__":
        set_answer(42)
        with multiprocessing.Pool(1) as pool:
            print(pool.apply(job))
"""


@pytest.fixture(scope="module")
def prints():
    python = shutil.which("python3.14")
    if python is None or subprocess.run([python, "-c", ""], capture_output=True).returncode:
        pytest.skip("no python3.14 on PATH")

    def output(folder, start_method=None):
        result = run_program(folder, start_method, python=python)
        return result.stdout.strip() if result.returncode == 0 else result.stderr

    return output


PACKAGE = {
    "main.py": 'import runpy\n\nrunpy.run_module("app", run_name="__main__", alter_sys=True)\n',
    "app/__init__.py": "",
    "app/__main__.py": """
        import multiprocessing

        def job():
            return 42

        if __name__ == "__main__":
            with multiprocessing.Pool(1) as pool:
                print(pool.apply(job))
    """,
}


def test_a_package_that_is_run_fails_until_it_is_rewritten(prints, tmp_path):
    write_files(tmp_path, PACKAGE)
    assert prints(tmp_path, "fork") == "42"
    assert prints(tmp_path) != "42"
    assert rewrite(tmp_path).summary == ["not-importable job fixed"]
    assert prints(tmp_path) == "42"


def test_every_rule_has_a_program():
    assert {*PROGRAMS, "not-importable", SYNTAX_ERROR} == set(RULE_NAMES)


@pytest.mark.parametrize("rule", PROGRAMS)
def test_a_program_that_worked_under_fork_fails_until_it_is_rewritten(rule, prints, tmp_path):
    write_files(tmp_path, {"main.py": PROGRAMS[rule], "answer.txt": "42"})
    assert prints(tmp_path, "fork") == "42"
    assert prints(tmp_path) != "42"
    findings = rewrite(tmp_path).findings
    assert rule in [finding.rule for finding in findings]
    assert all(finding.fixed for finding in findings)
    assert prints(tmp_path) == "42"
