"""Answers do not depend on a project's size or shape, and a search that is cut short says so."""

import ast
import builtins
import random
from pathlib import Path

import pytest

from safeify import limits, pipeline
from safeify.analysis.project import load_project
from safeify.sources.settings import Settings
from safeify.sources.snapshot import Snapshot
from safeify.sources.workspace import Workspace
from support import make_project, rewrite
from support.cases import cases
from support.golden import CASES, contents

PLAIN = b"def main():\n    return lambda: 1\n\nmain()\n"
# More of these than a search enters use the names that the cases use.
LOOK_ALIKE = b"def work(item):\n    item.transform = work\n    return item.map(work).run()\n"
UNRELATED = {f"extra/m{n}.py": PLAIN if n % 100 else LOOK_ALIKE for n in range(2000)}
# A notebook is turned into a script as it is read from disk, and these tests work in memory.
SCRIPTS = [case for case in CASES if not any(case.folder.rglob("*.ipynb"))]
each_golden_case = pytest.mark.parametrize("case", SCRIPTS, ids=[case.name for case in SCRIPTS])


def sources_of(folder):
    return {path: raw for path, raw in contents(folder).items() if path.endswith(".py")}


def run(case, sources):
    """Rewrite some sources in memory. Files with the same text are parsed once."""
    paths = tuple(sorted(sources))
    workspace = Workspace(case.folder, paths, frozenset(paths), Settings(**case.settings))
    outcome = pipeline.run(load_project(workspace, Snapshot(sources, {}, ())))
    assert not outcome.failures, outcome.failures[0].traceback
    return outcome


def summary(outcome):
    return sorted(f"{f.rule} {f.symbol} {'fixed' if f.fixed else 'left'}" for f in outcome.findings)


@each_golden_case
def test_unrelated_files_change_nothing(case):
    sources = sources_of(case.folder / "before")
    outcome = run(case, sources | UNRELATED)
    assert summary(outcome) == sorted(case.findings)
    written = {change.path: change.after for change in outcome.changes}
    assert sources | written == sources_of(case.expected())


def through_plain_calls(text, calls):
    """The text, with the last positional argument at each of some lines passed to `relay0`."""
    lines = text.split("\n")
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Call) and node.lineno in calls and node.args:
            calls.discard(node.lineno)
            last = node.args[-1]
            line = lines[last.lineno - 1]
            if isinstance(last, ast.Name) and line.isascii():
                start, end = last.col_offset, last.end_col_offset
                lines[last.lineno - 1] = f"{line[:start]}relay0({last.id}){line[end:]}"
    return "\n".join(lines)


def movable_helpers(text):
    """The plain top-level functions that use no other global, and define nothing."""
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef) and not node.decorator_list:
            inner = list(ast.walk(node))[1:]
            own = {n.arg for n in inner if isinstance(n, ast.arg)} | set(dir(builtins))
            own |= {n.id for n in inner if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
            reads = {n.id for n in inner if isinstance(n, ast.Name)}
            if reads <= own and not any(isinstance(n, ast.Global) for n in inner):
                yield node


@each_golden_case
def test_more_calls_and_a_moved_helper_change_no_finding(case):
    chance = random.Random(case.name)
    sources = sources_of(case.folder / "before")
    if "main.py" not in sources:
        pytest.skip("it has no main.py")
    ends = [finding.route[-1] for finding in run(case, sources).findings if finding.route]
    text = sources["main.py"].decode()
    text = through_plain_calls(text, {step.line for step in ends if step.path == "main.py"})
    depth = chance.randint(1, 12)
    moved = "".join(f"def relay{n}(x):\n    return relay{n + 1}(x)\n" for n in range(depth))
    moved += f"def relay{depth}(x):\n    return x\n"
    lines, names = text.split("\n"), ["relay0"]
    if helpers := list(movable_helpers(text)):
        helper = chance.choice(helpers)
        moved += "\n".join(lines[helper.lineno - 1 : helper.end_lineno]) + "\n"
        del lines[helper.lineno - 1 : helper.end_lineno]
        names.append(helper.name)
    body = ast.parse("\n".join(lines)).body
    first = next(n for n in body if type(n) is not ast.Expr and "__future__" not in ast.dump(n))
    lines.insert(first.lineno - 1, f"from moved import {', '.join(names)}")
    changed = {"main.py": "\n".join(lines).encode(), "moved.py": moved.encode()}
    assert summary(run(case, sources | changed)) == sorted(case.findings)


@pytest.mark.parametrize("send", ["pickle.dumps(job)", "multiprocessing.Pool().apply(id, [job])"])
@pytest.mark.parametrize("depth", [8, 200])
def test_an_object_is_followed_down_any_number_of_calls(tmp_path, send, depth):
    source = "import multiprocessing, pickle\n"
    source += "class Job:\n    def __init__(self, step):\n        self.step = step\n"
    source += "".join(f"def f{n}(job):\n    return f{n + 1}(job)\n" for n in range(depth))
    source += f"def f{depth}(job):\n    return {send}\nf0(Job(lambda: 1))\n"
    assert len(make_project(tmp_path, source).crossings.definitions) == 1


@pytest.mark.parametrize("item", ["lambda: {}", "('name', lambda: {})"])
def test_every_function_in_a_large_table_is_found(tmp_path, item):
    table = ", ".join(f"{n}: {item.format(n)}" for n in range(401))
    source = f"import multiprocessing\nmultiprocessing.Process(target=print, args=({{{table}}},))"
    assert len(make_project(tmp_path, source).crossings.definitions) == 401


def test_a_guard_with_a_second_condition_still_hides_its_globals(tmp_path):
    source = """
        import multiprocessing, sys

        def scale(value):
            return value * factor

        if __name__ == "__main__" and sys.argv:
            factor = 2
            multiprocessing.Pool().map(scale, [1])
    """
    assert [finding.rule for finding in rewrite(tmp_path, source).findings] == ["worker-global"]


@cases(Path(__file__).with_name("unexamined.txt"))
def test_what_is_not_examined_is_listed(case, tmp_path):
    found = case.project(tmp_path).crossings.unexamined
    assert [f"{each.path}:{each.line}" for each in found] == [case.unexamined] * bool(case.says)
    case.assert_says(" ".join(each.reason for each in found))


def test_an_answer_that_left_files_out_says_so(tmp_path):
    job = "class Job:\n    def run(self, mode):\n        return mode\nJob().run('fast')\n"
    project = make_project(tmp_path, {"job.py": job})
    run_method = project.definitions("job.py")[2]
    assert not project.has_unknown_callers(run_method)
    assert not project.resolve("job.py", project.node(run_method).body[0].value).unknown

    others = {f"m{n}.py": "def go(x): x.run(1)" for n in range(limits.UNRELATED_FILES + 1)}
    project = make_project(tmp_path, others)
    resolved = project.resolve("job.py", project.node(run_method).body[0].value)
    assert "fast" in resolved.constants
    assert resolved.unknown
    assert project.has_unknown_callers(run_method)


def test_assume_spawn_lists_what_it_overrules(tmp_path):
    source = """
        import multiprocessing
        from torch.utils.data import DataLoader

        multiprocessing.get_context("fork").Process(target=print)
        DataLoader([], num_workers=0)
        DataLoader([], collate_fn=lambda rows: rows)
    """
    crossings = make_project(tmp_path, source, assume_spawn=True).crossings
    assert [(pin.line, pin.message.rpartition("; ")[2]) for pin in crossings.pins] == [
        (4, 'write "spawn", or leave it out'),
        (5, "write 2 or more"),
    ]
    assert len(crossings.definitions) == 1
    assert not make_project(tmp_path, source).crossings.pins


LOADERS = """
    from torch.utils.data import DataLoader

    class Source:
        def loader(self):
            return DataLoader(self.rows, num_workers=2)
"""


def test_each_of_many_subclasses_gives_its_own_dataset(tmp_path):
    kind = "\n    class Kind{}(Source):\n        def setup(self): self.rows = [lambda: 1]\n"
    count = limits.SUBCLASSES_AT_A_BOUNDARY
    source = LOADERS + "".join(map(kind.format, range(count)))
    assert len(make_project(tmp_path, source).crossings.definitions) == count


@pytest.mark.parametrize(("first", "listed"), [("3", []), ("None", [4])])
def test_a_cut_search_is_listed_once_unless_it_saw_data(tmp_path, first, listed):
    job = f"""
        import multiprocessing

        def start():
            multiprocessing.Process(target=print, args=(Job(),)).start()

        class Job:
            def __init__(self):
                self.size = {first}
                self.step = {first}
    """
    change = "def go(x, y):\n    x.size = y\n    x.step = y"
    others = {f"m{n}.py": change for n in range(limits.UNRELATED_FILES + 1)}
    found = make_project(tmp_path, {"job.py": job, **others}).crossings.unexamined
    assert [each.line for each in found] == listed
    assert all("inside `Job.size` and `Job.step`" in each.reason for each in found)


@pytest.mark.parametrize(
    ("send", "listed"),
    [
        ("Pool().map(abs, given)", []),
        ("Pool().map(given, [1])", [4]),
        ("Process(target=abs, args=given)", [4]),
    ],
)
def test_a_cut_search_for_the_data_of_a_task_is_not_listed(tmp_path, send, listed):
    job = f"import multiprocessing\nclass Job:\n  def run(self, given):\n    multiprocessing.{send}"
    others = {f"m{n}.py": "def go(x): x.run([1])" for n in range(limits.UNRELATED_FILES + 1)}
    found = make_project(tmp_path, {"job.py": job, **others}).crossings.unexamined
    assert [each.line for each in found] == listed


@pytest.mark.parametrize(("looks", "listed"), [(limits.SECOND_LOOKS, 0), (0, 1)])
def test_a_second_look_finishes_a_search_that_was_cut(tmp_path, monkeypatch, looks, listed):
    monkeypatch.setattr(limits, "SECOND_LOOKS", looks)
    source = "from torch.utils.data import Dataset\nclass Rows(Dataset):\n"
    source += "    def __init__(self, step): self.step = step\n"
    for n in range(150):
        source += f"def f{n}(): return g{n}()\ndef g{n}(): return h{n}()\n"
        source += f"def h{n}(): return {'None' if n else 'lambda: 1'}\nr{n} = Rows(f{n}())\n"
    crossings = make_project(tmp_path, source).crossings
    assert len(crossings.unexamined) == listed


@pytest.mark.parametrize(("kept", "listed"), [("size", 0), ("lambda: size", 1)])
def test_a_guessed_object_is_listed_only_if_it_may_hold_a_hazard(tmp_path, kept, listed):
    kinds = [f"Step{n}" for n in range(limits.CROWD + 1)]
    source = "import multiprocessing\n"
    source += "".join(f"class {k}:\n    def __init__(s, size): s.size = {kept}\n" for k in kinds)
    source += f"""
KINDS = {{{", ".join(f"{k!r}: {k}" for k in kinds)}}}
class Holder:
    def __init__(self, part): self.part = part
def build(name):
    if name:
        return Holder(KINDS[name](1))
    return None
def main(name, deep):
    if deep:
        return multiprocessing.Pool().apply(print, (Holder(Holder(build(name))),))
"""
    crossings = make_project(tmp_path, source).crossings
    assert not crossings.definitions
    assert len(crossings.unexamined) == listed


def test_many_containers_that_hold_one_another_are_searched_to_an_end(tmp_path):
    source = "import multiprocessing\nclass Job:\n    def __init__(self, x): self.x = x\n"
    source += "def pick(n):\n" + "    if n: return [ALL, n]\n" * 3 * limits.VALUES
    source += "    return [lambda: 1]\nALL = pick(input())\n"
    source += "multiprocessing.Process(args=(Job(ALL),))\n"
    crossings = make_project(tmp_path, source).crossings
    assert (len(crossings.definitions), crossings.unexamined) == (1, [])


def test_an_attribute_with_too_many_containers_is_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CONTAINERS_OF_AN_ATTRIBUTE", limits.VALUES)
    nested = "[" * 2 * limits.VALUES + "lambda: 1" + "]" * 2 * limits.VALUES
    source = f"import multiprocessing\nclass Job:\n    def __init__(self): self.x = {nested}\n"
    source += "multiprocessing.Process(args=(Job(),))\n"
    [gap] = make_project(tmp_path, source).crossings.unexamined
    assert "inside `Job.x`" in gap.reason


@pytest.mark.parametrize(("key", "held", "listed"), [("part{}", 1, 1), ("lock", 11, 0)])
def test_one_lock_under_very_many_names_is_a_lost_key(tmp_path, key, held, listed):
    count = 10
    assert count > limits.NAMES_OF_A_RESOURCE
    source = "import multiprocessing, threading\nclass Config:\n"
    source += "    def __init__(self, items): self.lock = items\n"
    source += "    def __getitem__(self, key): return self.lock[key]\n"
    for n in range(count):
        source += f"class Part{n}:\n    def __init__(self, c): self.{key.format(n)} = c['{n}']\n"
    source += "c = Config({input(): threading.Lock()})\n"
    parts = ", ".join(f"Part{n}(c)" for n in range(count))
    crossings = make_project(
        tmp_path, f"{source}multiprocessing.Process(args=(c, {parts}))"
    ).crossings
    assert sum(len(cls.holdings) for cls in crossings.classes) == held
    assert len(crossings.unexamined) == listed


@pytest.mark.parametrize(("table", "listed"), [("{'size': 1}", 0), ("dict(input())", 1)])
def test_a_setting_that_may_be_changed_far_away_is_listed(tmp_path, table, listed):
    source = f"""
        import multiprocessing
        SETTINGS = {table}
        class Table:
            def __init__(self, cells): self.cells = cells
            def clear(self): self.cells[0] = 0
        def work(): return SETTINGS["size"]
        def main():
            Table(SETTINGS["size"]).clear()
            multiprocessing.Process(target=work).start()
    """
    outcome = pipeline.run(make_project(tmp_path, source), check_only=True)
    assert (len(outcome.findings), len(outcome.unexamined)) == (0, listed)


def test_a_placeholder_for_the_number_of_workers_is_listed(tmp_path):
    text = "from torch.utils.data import DataLoader\nlist(DataLoader([1], num_workers=...))\n"
    outcome = pipeline.run(make_project(tmp_path, {"main.py": text}), check_only=True)
    assert not outcome.findings
    assert [each.line for each in outcome.unexamined if "`...`" in each.reason] == [2]
