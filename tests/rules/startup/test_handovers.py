from pathlib import Path

from safeify import limits, pipeline
from support import make_project, rewrite
from support.cases import cases

FILES = ("handovers", "parameters", "guards", "remaking", "reruns", "losses")


@cases(*(Path(__file__).with_name(f"{name}.txt") for name in FILES))
def test_program(case, tmp_path):
    result = case.check(tmp_path)
    if all(finding.fixed for finding in result.findings):
        assert rewrite(tmp_path).findings == []


def test_an_executor_is_refused_where_the_project_needs_python_3_6(tmp_path):
    source = """
        from concurrent.futures import ProcessPoolExecutor
        def task(_):
            return X
        if __name__ == "__main__":
            X = input()
            ProcessPoolExecutor().submit(task, 1)
    """
    (stated,) = rewrite(tmp_path, source, states_python=True).findings
    assert "needs Python 3.7" in stated.message
    assert rewrite(tmp_path, source).summary == ["worker-global X fixed"]


def test_python_3_6_allows_values_as_arguments(tmp_path):
    source = """
        from concurrent.futures import ProcessPoolExecutor
        def task(n):
            return n * size
        if __name__ == "__main__":
            size = int(input())
            ProcessPoolExecutor().submit(task, 1)
    """
    result = rewrite(tmp_path, source, states_python=True)
    assert "submit(task, size, 1)" in result.texts["main.py"]


def test_an_interval_tree_is_not_handed_over(tmp_path):
    source = """
        from multiprocessing import Pool
        from deeptoolsintervals import Enrichment
        def task(n):
            return regions.findOverlaps("1", [(0, n)])
        if __name__ == "__main__":
            regions = Enrichment(["a.bed"])
            Pool().map(task, [1])
    """
    (finding,) = rewrite(tmp_path, source).findings
    assert "`pyGTFtree` object" in finding.message and not finding.fixed


def test_a_hand_over_is_unsafe_once_too_many_searches_were_cut(tmp_path, monkeypatch):
    source = """
        import warnings
        from multiprocessing import Pool
        def task(text):
            warnings.warn(text)
        if __name__ == "__main__":
            warnings.simplefilter("error")
            Pool().map(task, ["a"])
    """
    monkeypatch.setattr(limits, "CUT_SEARCHES_OF_A_LAUNCH", 0)
    (finding,) = rewrite(tmp_path, source).findings
    assert finding.safety == "unsafe" and not finding.fixed


def reasons(tmp_path, source):
    outcome = pipeline.run(make_project(tmp_path, source), check_only=True)
    return " ".join(each.reason for each in outcome.unexamined)


def test_a_cut_search_for_the_scripts_above_a_pool_is_listed(tmp_path, monkeypatch):
    source = """
        from multiprocessing import Pool
        def task(n):
            return n
        def run():
            Pool().map(task, [1])
        def main():
            run()
        if __name__ == "__main__":
            main()
    """
    assert not reasons(tmp_path, source)
    monkeypatch.setattr(limits, "FUNCTIONS_ABOVE", 1)
    assert "all the scripts" in reasons(tmp_path, source)


def test_a_cut_search_for_the_writes_to_a_view_is_listed(tmp_path, monkeypatch):
    source = """
        import multiprocessing as mp, numpy as np
        def task(grid):
            a = grid; b = a; c = b; d = c; e = d
            print(e[0])
        def main():
            grid = np.frombuffer(mp.RawArray("d", 4))
            mp.Process(target=task, args=(grid,)).start()
    """
    assert not reasons(tmp_path, source)
    monkeypatch.setattr(limits, "STEPS_OF_A_VALUE", 4)
    assert "view of shared memory" in reasons(tmp_path, source)
