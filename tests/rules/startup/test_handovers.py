from pathlib import Path

from safeify import limits
from support import rewrite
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
