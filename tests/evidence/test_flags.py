"""Both flags, through the command."""

import json

import pytest
from click.testing import CliRunner

from safeify.cli import main
from support import START_METHODS, run_program, write_files

HIDDEN_MAP = 'getattr(vars(multiprocessing)["looP"[::-1]](1), "pam"[::-1])'


@pytest.fixture
def safeify(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *args, typed=None: CliRunner().invoke(main, ["--jobs=1", *args], input=typed)


def found(result):
    findings = json.loads(result.stdout)["findings"]
    return {(each["rule"], each["confidence"], each["fixed"]) for each in findings}


def test_a_log_fixes_a_route_that_reading_misses(tmp_path, safeify, dynamic):
    write_files(tmp_path, dynamic)
    assert safeify("--check").exit_code == 0
    log = run_program(tmp_path).stderr
    result = safeify("--from-error", "-", "--format=json", typed=log)
    # A log shows only the first hazard.
    assert found(result) == {("lambda", "observed", True), ("unpicklable-state", "likely", True)}
    assert "\n  points to `Scaler.__init__.<locals>.<lambda>`" in result.stderr
    assert run_program(tmp_path, START_METHODS[-1]).stdout == "[3, 6]\n"

    again = safeify("--from-error", "-", typed=log)
    assert (again.exit_code, "fixed already" in again.stderr) == (0, True)


def test_a_trace_fixes_a_route_that_reading_misses(tmp_path, safeify, python, dynamic):
    write_files(tmp_path, dynamic)
    trace = ("--trace", f"{python} main.py")
    preview = safeify(*trace, "--diff")
    assert (preview.exit_code, "+    def __getstate__" in preview.stdout) == (1, True)
    assert found(safeify(*trace, "--format=json")) == {
        ("lambda", "observed", True),
        ("unpicklable-state", "observed", True),
    }
    assert run_program(tmp_path, START_METHODS[-1]).stdout == "[3, 6]\n"
    assert safeify(*trace, "--check").exit_code == 0


def test_an_error_from_elsewhere_is_told_even_when_quiet(tmp_path, safeify, dynamic):
    write_files(tmp_path, dynamic)
    result = safeify("--from-error", "-", "-q", typed="ZeroDivisionError: division by zero")
    assert (result.exit_code, "not one of pickling" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("flag", "send"),
    [
        ("--trace", "multiprocessing.Pool(1).map"),
        ("--trace", HIDDEN_MAP),
        ("--from-error", HIDDEN_MAP),
    ],
)
def test_a_decorated_task_is_one_hazard(tmp_path, safeify, python, flag, send):
    program = f"""
        import multiprocessing

        def logged(function):
            def wrapper(value):
                return function(value)
            return wrapper

        @logged
        def double(value):
            return 2 * value

        if __name__ == "__main__":
            print({send}(double, [1]))
    """
    write_files(tmp_path, program)
    log = run_program(tmp_path).stderr if flag == "--from-error" else None
    result = safeify(flag, "-" if log else f"{python} main.py", "--format=json", typed=log)
    assert found(result) == {("local-function", "observed", True)}
    assert run_program(tmp_path).stdout == "[2]\n"


SPAWNING = """
    import multiprocessing, threading

    if __name__ == "__main__":
        {}
        context = multiprocessing.get_context("spawn")
        worker = context.Process(target={})
        worker.start()
        worker.join()
"""


@pytest.mark.parametrize("flag", ["--from-error", "--trace"])
@pytest.mark.parametrize(
    ("setup", "sent", "expected"),
    [
        ("def work(): ...", "work", ("main-guard", "observed", True)),
        ("lock = threading.Lock()", "id, args=(lock,)", ("unpicklable-state", "observed", False)),
    ],
)
def test_a_hazard_that_no_class_holds(tmp_path, safeify, python, flag, setup, sent, expected):
    write_files(tmp_path, SPAWNING.format(setup, sent))
    if flag == "--trace":
        result = safeify(flag, f"{python} main.py", "--format=json")
    else:
        result = safeify(flag, "-", "--format=json", typed=run_program(tmp_path).stderr)
    assert found(result) == {expected}
    assert len(json.loads(result.stdout)["findings"]) == 1


def test_a_log_that_leads_to_no_finding_is_not_passed_over_in_silence(tmp_path, safeify):
    write_files(tmp_path, "def work(): ...")
    log = "AttributeError: Can't get attribute 'work' on <module 'main' from 'main.py'>"
    result = safeify("--from-error", "-", typed=log)
    assert "no rule objects" in result.stderr
    assert result.exit_code == 1


@pytest.mark.parametrize("start", ["def main():", "if __name__ == '__main__':"])
def test_what_travels_with_a_hoisted_function_does_not_pass_for_cured(tmp_path, safeify, start):
    program = f"""
        import multiprocessing, threading
        {start}
            lock = threading.Lock()
            multiprocessing.Process(target=print, args=(lambda: 1, lock)).start()
    """
    write_files(tmp_path, program)
    name = "main.<locals>.<lambda>" if "def" in start else "<lambda>"
    log = f"Can't pickle <function {name} at 0x1>: it's not found as __main__.{name}"
    result = safeify("--from-error", "-", "--format=json", typed=log)
    assert found(result) == {("lambda", "observed", True), ("unpicklable-state", "certain", False)}


@pytest.mark.parametrize(
    ("flag", "sent"),
    [
        ("--from-error", "lambda value: value * SCALE, [1]"),
        ("--trace", "lambda value: value * SCALE, [1]"),
        ("--trace", "scaled, [lambda: 1]"),
    ],
)
def test_no_fix_lets_workers_read_the_wrong_global(tmp_path, safeify, python, flag, sent):
    program = f"""
        import importlib
        SCALE = 1
        def scaled(make):
            return make() * SCALE
        def main():
            global SCALE
            SCALE = 10
            pools = importlib.import_module("gnissecorpitlum"[::-1])
            pool = getattr(pools, "looP"[::-1])(1)
            getattr(pool, "pam"[::-1])({sent})
        if __name__ == "__main__":
            main()
    """
    write_files(tmp_path, program)
    log = run_program(tmp_path).stderr if flag == "--from-error" else None
    result = safeify(flag, "-" if log else f"{python} main.py", "--format=json", typed=log)
    assert found(result) == {("lambda", "observed", False), ("worker-global", "likely", False)}


def test_a_global_that_an_initializer_sets_holds_back_no_fix(tmp_path, safeify, python):
    program = """
        import importlib
        SCALE = 1
        def configure(scale):
            global SCALE
            SCALE = scale
        def main():
            configure(10)
            pools = importlib.import_module("gnissecorpitlum"[::-1])
            pool = getattr(pools, "looP"[::-1])(1, configure, (10,))
            getattr(pool, "pam"[::-1])(lambda value: value * SCALE, [1])
        if __name__ == "__main__":
            main()
    """
    write_files(tmp_path, program)
    result = safeify("--trace", f"{python} main.py", "--format=json")
    assert found(result) == {("lambda", "observed", True)}


def test_a_log_from_a_platform_without_fork_shows_what_the_pin_hides(tmp_path, safeify):
    program = """
        import multiprocessing
        def main():
            multiprocessing.get_context("fork").Process(target=lambda: 1).start()
    """
    write_files(tmp_path, program)
    log = "ValueError: cannot find context for 'fork'"
    result = safeify("--from-error", "-", "--format=json", typed=log)
    assert (("lambda", "certain", True) in found(result), result.exit_code) == (True, 0)


def test_a_cache_that_took_a_methods_name_is_not_taken_for_the_method(tmp_path, safeify):
    program = """
        import functools, multiprocessing
        class Geocoder:
            def __init__(self):
                self.locate = functools.lru_cache(8)(self.locate)
            def locate(self, name):
                return name
        def main():
            multiprocessing.Process(target=print, args=(Geocoder(),)).start()
    """
    write_files(tmp_path, program)
    log = (
        "_pickle.PicklingError: Can't pickle <functools._lru_cache_wrapper object at 0x7fd8>: "
        "it's not the same object as __main__.Geocoder.locate"
    )
    result = safeify("--from-error", "-", "--format=json", typed=log)
    assert (found(result), result.exit_code) == ({("unpicklable-state", "observed", True)}, 0)


def test_a_pin_that_no_rule_finds_is_named_and_is_no_all_clear(tmp_path, safeify):
    write_files(tmp_path, "import multiprocessing, sys\nmultiprocessing.get_context(sys.argv[1])\n")
    log = """File "main.py", line 2, in <module>\nValueError: cannot find context for 'fork'"""
    result = safeify("--from-error", "-", typed=log)
    assert (result.exit_code, "asking for fork at main.py:2" in result.stderr) == (1, True)


def test_a_trace_of_a_program_that_dies_starting_its_workers_is_no_all_clear(
    tmp_path, safeify, python
):
    program = """
        import concurrent.futures, multiprocessing, sys
        if __name__ != "__main__":
            sys.exit("this script cannot be imported")
        else:
            context = multiprocessing.get_context("spawn")
            concurrent.futures.ProcessPoolExecutor(1, context).submit(abs, 1).result()
    """
    write_files(tmp_path, program)
    result = safeify("--check", "--trace", f"{python} main.py")
    assert result.exit_code == 1
    assert "no hazard" not in result.stderr
    assert "No problems" not in result.stderr


def test_nor_is_that_of_a_program_that_outlives_its_only_worker(tmp_path, safeify, python):
    program = """
        import multiprocessing, os
        if __name__ == "__main__":
            worker = multiprocessing.get_context("spawn").Process(target=os._exit, args=(3,))
            worker.start()
            worker.join()
    """
    write_files(tmp_path, program)
    result = safeify("--check", "--trace", f"{python} main.py")
    assert (result.exit_code, "before any worker gave a result" in result.stderr) == (1, True)


def test_a_notebooks_traceback_leads_to_its_cell(tmp_path, safeify):
    code = (
        "import multiprocessing\ndef work(x):\n    return x\nmultiprocessing.Pool().map(work, [1])"
    )
    cell = {"cell_type": "code", "source": code, "metadata": {}, "outputs": []}
    write_files(tmp_path, {"a.ipynb": json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4})})
    log = "AttributeError: Can't get attribute 'work' on <module '__main__' (built-in)>"
    assert "points to `work` (a.ipynb" in safeify("--check", "--from-error", "-", typed=log).stderr
