"""The small programs in this folder's text files."""

from pathlib import Path

from safeify import limits
from support import rewrite, run_program
from support.cases import cases


@cases(*sorted(Path(__file__).parent.glob("*.txt")))
def test_case(case, tmp_path):
    case.check(tmp_path)


def test_a_read_of_the_name_is_seen_in_a_project_of_any_size(tmp_path):
    files = {f"other/empty{number}.py": "" for number in range(200)}
    files["report.py"] = "def title(job):\n    return job.fn.__name__\n"
    files["main.py"] = """
        import multiprocessing
        import report

        class Job:
            def __init__(self, k):
                def scale(x):
                    return x * k
                self.fn = scale

        if __name__ == "__main__":
            job = Job(2)
            print(report.title(job), multiprocessing.Pool(1).map(job.fn, [1]))
    """
    rewrite(tmp_path, files)
    assert run_program(tmp_path, "spawn").stdout == "scale [2]\n"


def test_a_huge_file_is_refused_before_it_is_parsed_again(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CHARACTERS_TO_REWRITE", 50)
    program = (
        "import multiprocessing\ndef main():\n    multiprocessing.Pool().map(lambda x: -x, [1])\n"
    )
    (finding,) = rewrite(tmp_path, program).findings
    assert not finding.fixed and "too much memory" in finding.message
