from dataclasses import replace

import pytest

from safeify import pipeline
from safeify.evidence import gather
from support import load, make_project, run_program

TWO_JOBS = {
    f"{name}.py": f"""
        import multiprocessing
        import threading

        class {name.title()}:
            def __init__(self):
                self.guard = threading.Lock()
                self.order = sorted([1, 2], key=lambda value: -value)
                self.step = lambda value: value + 1

            def work(self, value):
                with self.guard:
                    return self.step(value)

        def run_{name}():
            with multiprocessing.Pool() as pool:
                return pool.map({name.title()}().work, [1])
    """
    for name in ("first", "second")
}
TOKENIZER_ERROR = "AttributeError: Can't pickle local object 'Tok.load.<locals>.split'"
LOCK_ERROR = "TypeError: cannot pickle '_thread.lock' object"


def frame(file, line, function):
    return f'  File "{file}", line {line}, in {function}\n'


def outcome_of(project, **source):
    evidence = gather(project, **source)
    outcome = pipeline.run(project.with_sightings(evidence.sightings, only=False))
    return replace(outcome, findings=evidence.completed(outcome.findings))


def places(outcome):
    return [(finding.path, finding.rule, finding.confidence) for finding in outcome.findings]


@pytest.mark.parametrize(
    "log",
    [
        "AttributeError: Can't pickle local object 'Second.__init__.<locals>.<lambda>'",
        "AttributeError: Can't pickle local object 'Second.**init**..'",
        frame("D:\\jobs\\second.py", 16, "run_second") + LOCK_ERROR,
        frame("/home/me/jobs/second.py", 99, "run_second") + LOCK_ERROR,
        frame("/env/lib/python3.9/site-packages/second.py", 16, "run_second") + LOCK_ERROR,
        LOCK_ERROR + "\nwhen serializing second.Second object",
    ],
)
def test_the_logs_hazard_is_observed_and_the_rest_is_fixed_as_in_a_plain_run(tmp_path, log):
    outcome = outcome_of(make_project(tmp_path, TWO_JOBS), error_log=log)
    assert [finding.fixed for finding in outcome.findings] == [True] * 4
    assert [f.path for f in outcome.findings if f.confidence == "observed"] == ["second.py"]
    assert b"key=lambda value: -value" in outcome.changes[0].after


@pytest.mark.parametrize(
    ("log", "says"),
    [
        ("", "no Python error"),
        ("ZeroDivisionError: division by zero", "not one of pickling"),
        (
            frame("first.py", 6, "__init__") + "RecursionError: maximum recursion depth exceeded",
            "not",
        ),
        ("EOFError: Ran out of input", "after-effect"),
        (TOKENIZER_ERROR, "names nothing in this project"),
        (frame("/env/site-packages/tok/a.py", 3, "load") + TOKENIZER_ERROR, "dependency `tok`"),
        ("PicklingError: Can't pickle <x>: attribute lookup f on tok.a failed", "import tok as"),
        ("TypeError: cannot pickle 'SwigPyObject' object", "fits nothing"),
        ("Cell In[3], line 2\nAttributeError: Can't get local object 'f.<locals>.g'", "notebook"),
        ("Cell In[3], line 2\n" + LOCK_ERROR, "notebook"),
        (frame("/env/site-packages/other/first.py", 16, "run_first") + LOCK_ERROR, "`other`"),
        (frame("/elsewhere/third.py", 16, "run") + LOCK_ERROR, "none of its frames"),
        (
            "AttributeError: Can't get attribute 'First' on <module '__main__' (built-in)>",
            "a main module that workers cannot import",
        ),
        (
            frame("second.py", 16, "run_second")
            + frame("/env/site-packages/torch/utils/data/_utils/worker.py", 9, "_worker_loop")
            + frame("second.py", 11, "work")
            + "RuntimeError: Cannot re-initialize CUDA in forked subprocess. To use CUDA",
            "is raised from second.py:11. A forked worker cannot use CUDA",
        ),
    ],
)
def test_a_cause_that_no_fix_mends_is_explained(tmp_path, log, says):
    evidence = gather(make_project(tmp_path, TWO_JOBS), error_log=log)
    assert (evidence.unresolved, evidence.sightings) == (True, ())
    notes = " ".join(evidence.notes)
    assert says in notes
    assert ("dependency" in notes) == ("--diff --from-error" in notes)


def test_a_dependency_is_known_by_the_projects_import(tmp_path):
    project = make_project(tmp_path, "from tok.models import Tok")
    assert "dependency `tok`" in gather(project, error_log=TOKENIZER_ERROR).notes[0]


def test_a_log_in_the_windows_code_page_keeps_its_names(tmp_path):
    project = make_project(tmp_path, {"jobs.py": TWO_JOBS["first.py"].replace("First", "Première")})
    log = "AttributeError: Can't pickle local object 'Première.__init__.<locals>.<lambda>'"
    assert "points to `Première." in gather(project, error_log=log.encode("cp1252")).notes[0]


@pytest.mark.parametrize(
    ("opening", "error"),
    [
        ("h5py.File(path, 'r')", "OSError: Can't read data (wrong B-tree signature)"),
        ("zipfile.ZipFile(path)", "zipfile.BadZipFile: Bad CRC-32 for file 'a'"),
    ],
)
def test_damaged_data_leads_to_the_handles_of_its_library(tmp_path, opening, error):
    program = f"""
        import h5py, multiprocessing, zipfile

        class Store:
            def __init__(self, path):
                self.data = {opening}
                self.index = open(path + ".idx")

        def main():
            multiprocessing.Process(target=print, args=(Store("a"),)).start()
    """
    from_two_workers = f"{error}\n{error} in another place"
    evidence = gather(make_project(tmp_path, program), error_log=from_two_workers)
    assert len(evidence.notes) == 1
    assert [sighting.attribute for sighting in evidence.sightings] == ["data"]


def test_the_bootstrapping_error_needs_no_frames(tmp_path):
    program = """
        import multiprocessing
        def main():
            multiprocessing.Process(target=print).start()
        main()
    """
    project = make_project(tmp_path, program)
    log = "current process has finished its bootstrapping phase."
    evidence, outcome = gather(project, error_log=log), outcome_of(project, error_log=log)
    assert [(f.rule, f.fixed) for f in outcome.findings] == [("main-guard", True)]
    assert (evidence.unresolved, evidence.unexplained(outcome.findings)) == (False, [])
    assert evidence.unexplained([])


def test_a_type_is_matched_with_the_one_class_that_could_hold_it(tmp_path, dynamic):
    evidence = gather(make_project(tmp_path, dynamic), error_log=LOCK_ERROR)
    assert [(s.definition.name, s.attribute) for s in evidence.sightings] == [("Scaler", "lock")]


def test_a_type_that_several_unsent_classes_hold_is_not_guessed_at(tmp_path, dynamic):
    files = {**dynamic, "extras/other.py": dynamic["extras/scaling.py"].replace("Scaler", "Other")}
    evidence = gather(make_project(tmp_path, files), error_log=LOCK_ERROR)
    assert evidence.sightings == ()
    assert all(word in evidence.notes[0] for word in ("Scaler", "Other", "--trace"))


FAILING = {
    "worker-global": """
        import multiprocessing
        def work(value):
            return value * FACTOR
        def main():
            global FACTOR
            FACTOR = len(__file__)
            with multiprocessing.Pool(1) as pool:
                pool.map(work, [1])
        if __name__ == "__main__":
            main()
    """,
    "main-guard": """
        import multiprocessing
        worker = multiprocessing.Process(target=print)
        worker.start()
        worker.join()
    """,
    "getattr-recursion": """
        import multiprocessing
        class Proxy:
            def __init__(self, inner):
                self.inner = inner
            def __getattr__(self, name):
                return getattr(self.inner, name)
        if __name__ == "__main__":
            worker = multiprocessing.Process(target=print, args=(Proxy(1),))
            worker.start()
            worker.join()
    """,
    "unpicklable-exception": """
        from concurrent.futures import ProcessPoolExecutor
        class Late(Exception):
            def __init__(self, job, days):
                super().__init__(f"{job}: {days}")
        def check():
            raise Late("a", 2)
        if __name__ == "__main__":
            ProcessPoolExecutor(1).submit(check).result()
    """,
    "local-class": """
        import collections, multiprocessing
        def make():
            return collections.namedtuple("Point", "x")(1)
        if __name__ == "__main__":
            multiprocessing.Process(target=print, args=(make(),)).start()
    """,
}


@pytest.mark.parametrize("rule", FAILING)
def test_a_real_failure_leads_to_its_rule(tmp_path, rule):
    make_project(tmp_path, FAILING[rule])
    outcome = outcome_of(load(tmp_path), error_log=run_program(tmp_path, "spawn").stderr)
    assert places(outcome) == [("main.py", rule, "observed")]


def test_an_instance_that_is_not_sent_is_left_alone(tmp_path):
    program = """
        import multiprocessing, threading

        class Job:
            def __init__(self, step):
                self.step = step
                self.guard = threading.Lock()

        def main():
            here = Job(lambda: 1)
            multiprocessing.Process(target=print, args=(Job(len),)).start()
    """
    outcome = outcome_of(make_project(tmp_path, program), error_log=LOCK_ERROR)
    assert places(outcome) == [("main.py", "unpicklable-state", "observed")]


@pytest.mark.parametrize(
    ("error", "attributes"),
    [
        ("cannot pickle '_io.TextIOWrapper' object", {"index", "labels"}),
        ("cannot pickle '_io.BufferedReader' object", {"records"}),
        ("cannot pickle 'TextIOWrapper' instances\nwhen serializing dict item 'index'", {"index"}),
    ],
)
def test_files_are_told_apart_by_mode_and_by_key(tmp_path, error, attributes):
    program = """
        import multiprocessing

        class Store:
            def __init__(self):
                self.records = open("a.bin", "rb")
                self.index = open("a.idx")
                self.labels = open("a.txt", mode="r")

        def main():
            multiprocessing.Process(target=print, args=(Store(),)).start()
    """
    evidence = gather(make_project(tmp_path, program), error_log=f"TypeError: {error}")
    assert {sighting.attribute for sighting in evidence.sightings} == attributes


def test_a_frame_in_a_copy_that_another_package_bundles_is_the_projects(tmp_path):
    files = {f"shop/jobs/{name}": text for name, text in TWO_JOBS.items()}
    files |= {"shop/__init__.py": "", "shop/jobs/__init__.py": ""}
    log = frame("/env/site-packages/mall/_shop/jobs/second.py", 16, "run_second") + LOCK_ERROR
    evidence = gather(make_project(tmp_path, files), error_log=log)
    assert [sighting.definition.name for sighting in evidence.sightings] == ["Second"]


def test_python_3_14_tells_which_attribute_holds_a_type_that_is_not_in_the_catalog(tmp_path):
    notes = ("dict item 'socket'", "dict item 'order'", "first.First state", "first.First object")
    log = "TypeError: cannot pickle 'Vendor' object" + "".join(
        f"\nwhen serializing {note}" for note in notes
    )
    evidence = gather(make_project(tmp_path, TWO_JOBS), error_log=log)
    assert (evidence.sightings, evidence.unresolved) == ((), True)
    assert "`First.order` (first.py:7)" in evidence.notes[0]


def test_damaged_hdf5_data_gets_the_process_check_that_an_old_library_needs(tmp_path):
    program = """
        import h5py, multiprocessing

        class Store:
            def __init__(self, path):
                self.data = h5py.File(path, "r")

            def read(self):
                return self.data["rows"][0]

        def main():
            multiprocessing.Process(target=Store("a").read).start()
    """
    project = make_project(tmp_path, program)
    outcome = outcome_of(project, error_log="OSError: Can't read data (wrong B-tree signature)")
    assert "once in each process" in outcome.findings[0].message
