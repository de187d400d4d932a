from pathlib import Path

from support import rewrite
from support.cases import cases


@cases(*(Path(__file__).with_name(f"{name}.txt") for name in ("handovers", "parameters", "guards")))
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
