"""The pipeline, driven by a toy rule: each string "bad-..." is a hazard."""

import ast
import subprocess
import sys

import pytest

from safeify import pipeline
from safeify.analysis.model import Passage
from safeify.findings import Step, Unexamined
from safeify.rewrite.edits import Block, CreateModule, Replace
from safeify.rewrite.writing import write_changes
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Span
from support import make_project, rewrite

REPLACEMENTS = {
    "bad-syntax": "(",
    "bad-silent-broken": "(",
    "bad-then-module": "'bad-module'",
    "bad-then-silent-mended": "'bad-silent-mended'",
    "bad-forever": "'bad-forever' + ''",
    "bad-layer": "'bad-layer-2'",
    "bad-then-crash": "'bad-crash'",
    "bad-then-silent": "'bad-silent'",
}


def toy_rule(context):
    found = []
    for path in context.project.paths:
        for node in ast.walk(context.project.file(path).tree):
            if isinstance(node, ast.Constant) and str(node.value).startswith("bad-"):
                with context.isolated(path):
                    found.append(toy_diagnosis(context, path, node))
    return found


def toy_diagnosis(context, path, node):
    word, line = node.value, node.lineno
    assert word != "bad-crash"
    file = context.project.file(path)
    edits = (Replace(path, file.start(node), file.end(node), REPLACEMENTS.get(word, "'good'")),)
    if word.startswith("bad-claim"):
        edits += (Block(path, 1, f"# {word[4:]}"),)
    if word == "bad-elsewhere":
        edits += (Block("other.py", 1, "# touched"),)
    if word.startswith("bad-module"):
        edits += (CreateModule("made.py", f"VALUE = {word.endswith('other')}"),)
    if word == "bad-move":
        edits = (Block(path, line, "", replaces=2), CreateModule("made.py", "x = 'bad-doubt'"))
    if word == "bad-unfinished":
        context.unexamined(path, line, "the search ended")
    doubt = "it may matter" if word == "bad-doubt" else None
    remedy = Fix("Mend it.", edits, frozenset({"claim"} if "claim" in word else ()), doubt)
    sender = "tests/test_it.py" if word == "bad-tested" else path
    route = (Step(sender, line, "sent"),)
    passage = Passage(route, speculative=word == "bad-guess", from_test=word == "bad-tested")
    if word.startswith("bad-silent"):
        remedy = Refusal("it is silent", "mend it") if word == "bad-silent" else remedy
        spans = (Span(path, 1, 99),)
        return Diagnosis(
            "worker-global", path, line, line, word, "Bad.", "", passage, remedy, spans
        )
    return Diagnosis("lambda", path, line, line, word, "Bad.", "", passage, remedy)


@pytest.fixture(autouse=True)
def only_the_toy_rule(monkeypatch):
    monkeypatch.setattr("safeify.pipeline.rounds.diagnose_all", toy_rule)


def lines(*words):
    return "".join(f"x = '{word}'\n" for word in words)


def test_fixes_with_one_claim_take_turns_and_are_placed_in_the_original(tmp_path):
    result = rewrite(tmp_path, lines("bad-claim-a", "bad-claim-b", "bad-guess"))
    assert result.texts["main.py"] == "# claim-b\n# claim-a\n" + lines("good", "good", "bad-guess")
    placed = [(found.line, found.route[0].line, found.fixed) for found in result.findings]
    assert placed == [(1, 1, True), (2, 2, True), (3, 3, False)]
    assert list(result.changes[0].findings) == result.findings[:2]


def test_a_hazard_fixed_in_layers_is_one_finding(tmp_path):
    result = rewrite(tmp_path, lines("bad-layer"))
    assert result.summary == ["lambda bad-layer fixed"]
    assert result.texts["main.py"] == lines("good")


@pytest.mark.parametrize(
    ("word", "reason"),
    [("bad-syntax", "would not compile"), ("bad-forever", "not cure"), ("bad-guess", "a guess")],
)
def test_a_bad_fix_is_refused_and_the_others_go_on(word, reason, tmp_path):
    result = rewrite(tmp_path, lines(word, "bad-plain"))
    assert result.texts["main.py"] == lines(word, "good")
    assert result.summary == [f"lambda {word} left", "lambda bad-plain fixed"]
    assert reason in result.findings[0].message
    assert not result.findings[0].fixable


@pytest.mark.parametrize(
    ("word", "doubt"),
    [("bad-doubt", "it may matter"), ("bad-guess", "a guess"), ("bad-tested", "only a test")],
)
def test_an_unsafe_fix_is_applied_only_on_request(word, doubt, tmp_path):
    def grades(**request):
        result = rewrite(tmp_path, lines(word, "bad-plain"), **request)
        assert doubt in result.findings[0].message
        return [(found.safety, found.fixable, found.fixed) for found in result.findings]

    assert grades() == [("unsafe", False, False), ("safe", True, True)]
    applied = [("unsafe", True, True), ("safe", True, True)]
    assert grades(unsafe_fixes=True) == grades(approve=lambda *_: True) == applied


def test_a_route_from_a_test_justifies_a_change_to_that_test(tmp_path):
    result = rewrite(tmp_path, {"tests/test_it.py": lines("bad-tested")})
    assert result.summary == ["lambda bad-tested fixed"]


def test_unexamined_places_are_given_in_the_original_text(tmp_path):
    result = rewrite(tmp_path, lines("bad-claim", "bad-unfinished"))
    assert result.unexamined == [Unexamined("main.py", 2, "the search ended")]


def test_a_crash_on_one_hazard_is_recorded_and_the_others_go_on(tmp_path):
    outcome = pipeline.run(make_project(tmp_path, lines("bad-crash", "bad-plain")))
    assert [change.after.decode() for change in outcome.changes] == [lines("bad-crash", "good")]
    assert len(outcome.failures) == 1


def test_a_fix_whose_result_crashes_a_rule_is_taken_back(tmp_path):
    outcome = pipeline.run(make_project(tmp_path, lines("bad-then-crash")))
    assert not outcome.changes
    assert outcome.failures
    assert not outcome.findings[0].fixed


@pytest.mark.parametrize("words", [("bad-plain", "bad-silent"), ("bad-then-silent",)])
def test_a_fix_that_would_uncover_a_silent_fault_is_withheld(words, tmp_path):
    result = rewrite(tmp_path, lines(*words), rules=("lambda",))
    assert not result.changes
    assert "silently use the wrong `bad-silent`" in result.findings[0].message


@pytest.mark.parametrize("words", [("bad-plain", "bad-silent-mended"), ("bad-then-silent-mended",)])
def test_a_silent_fault_that_the_run_mends_withholds_nothing(words, tmp_path):
    checked = pipeline.run(make_project(tmp_path, lines(*words)), check_only=True)
    assert all(finding.fixable for finding in checked.findings)
    assert rewrite(tmp_path).texts["main.py"] == lines("good") * len(words)


def test_a_fix_is_taken_back_if_the_silent_fault_is_not_mended_after_all(tmp_path):
    result = rewrite(tmp_path, lines("bad-plain", "bad-silent-broken"))
    assert not result.changes
    assert "silently use the wrong" in result.findings[0].message
    source = lines("bad-plain", "bad-silent-mended")
    assert not rewrite(tmp_path, source, approve=lambda f, _: f.rule == "lambda").changes


def test_taking_back_a_fix_keeps_the_work_on_other_files(tmp_path, monkeypatch):
    seen = []

    def watched_rule(context):
        seen.append(context.project.text("other.py"))
        return toy_rule(context)

    monkeypatch.setattr("safeify.pipeline.rounds.diagnose_all", watched_rule)
    files = {"main.py": lines("bad-forever", "bad-layer"), "other.py": lines("bad-plain")}
    result = rewrite(tmp_path, files)
    assert result.texts == {"main.py": lines("bad-forever", "good"), "other.py": lines("good")}
    assert [finding.fixed for finding in result.findings] == [False, True, True]
    assert seen.count(files["other.py"]) == 1


def test_fixes_may_wait_for_each_other_for_many_rounds(tmp_path):
    result = rewrite(tmp_path, lines(*(f"bad-claim-{number}" for number in range(55))))
    assert [(f.line, f.fixed) for f in result.findings] == [(n, True) for n in range(1, 56)]


def test_an_excused_hazard_is_neither_reported_nor_rewritten(tmp_path):
    asked = []

    def is_excused(finding):
        asked.append(finding.line)
        return finding.symbol == "bad-old"

    project = make_project(tmp_path, lines("bad-claim", "bad-old"))
    outcome = pipeline.run(project, is_excused=is_excused)
    assert outcome.texts["main.py"] == "# claim\n" + lines("good", "bad-old")
    assert ([finding.symbol for finding in outcome.findings], asked) == (["bad-claim"], [1, 2])


def test_fixes_share_the_module_that_they_create(tmp_path):
    source = lines("bad-module", "bad-then-module", "bad-module-other")
    result = rewrite(tmp_path, source)
    assert (result.changes[0].path, result.changes[0].before) == ("made.py", None)
    assert result.texts["made.py"] == "VALUE = False\n"
    assert result.texts["main.py"] == lines("good", "good", "bad-module-other")
    assert result.groups == [{"made.py", "main.py"}]


def test_a_hazard_that_moves_to_a_new_module_does_not_pass_for_cured(tmp_path):
    result = rewrite(tmp_path, "y = 1\n" + lines("bad-move", "bad-doubt"))
    assert "bad-doubt" in result.texts["made.py"]
    placed = [(found.path, found.line, found.fixed) for found in result.findings]
    assert placed == [("main.py", 2, True), ("main.py", 3, False)]


def test_a_fix_never_overwrites_a_file(tmp_path):
    project = make_project(tmp_path, lines("bad-module"))
    outcome = pipeline.run(project)
    (tmp_path / "made.py").write_text("mine = 1\n")
    assert "made.py, which exists already" in pipeline.run(project).findings[0].message
    [failure] = write_changes(tmp_path, outcome.changes, outcome.groups)
    assert failure.unwritten == ("made.py", "main.py")
    (tmp_path / "made.py").unlink()
    assert not write_changes(tmp_path, outcome.changes, outcome.groups)
    assert (tmp_path / "made.py").read_text() == "VALUE = False\n"


def test_an_ignored_silent_fault_withholds_nothing(tmp_path):
    result = rewrite(tmp_path, lines("bad-plain") + "x = 'bad-silent'  # safeify: ignore\n")
    assert result.summary == ["lambda bad-plain fixed"]


def test_ignore_comments_name_rules_and_may_end_the_statement(tmp_path):
    source = (
        "a = 'bad-a'  # safeify: ignore[local-class, lambda]\n"
        "b = 'bad-b'  # safeify: ignore[local-class]\n"
        "c = 'bad-c', '# safeify: ignore'\n"
        "d = [\n    'bad-d',\n]  # noqa  # safeify: ignore\n"
    )
    assert rewrite(tmp_path, source).summary == ["lambda bad-b fixed", "lambda bad-c fixed"]


def test_only_selected_rules_and_targets_are_reported(tmp_path):
    files = {"main.py": lines("bad-elsewhere"), "other.py": lines("bad-plain")}
    assert rewrite(tmp_path, files, rules=("main-guard",)).findings == []
    result = rewrite(tmp_path, files, targets=["main.py"])
    assert result.summary == ["lambda bad-elsewhere left"]
    assert "other.py" in result.findings[0].message
    assert not result.changes


def test_the_files_of_one_fix_are_one_group(tmp_path):
    files = {"main.py": lines("bad-elsewhere"), "other.py": "y = 1\n", "z.py": lines("bad-plain")}
    assert rewrite(tmp_path, files).groups == [{"main.py", "other.py"}, {"z.py"}]


def test_each_fix_is_offered_once_with_its_own_change(tmp_path):
    offered = []

    def approve(finding, changes):
        offered.append(changes[0].after.decode())
        return finding.symbol != "bad-a"

    result = rewrite(tmp_path, lines("bad-a", "bad-layer"), approve=approve)
    assert offered == [lines("good", "bad-layer"), lines("bad-a", "bad-layer-2")]
    assert result.texts["main.py"] == lines("bad-a", "good")
    assert [(f.fixable, f.fixed) for f in result.findings] == [(True, False), (True, True)]


def test_an_unreadable_file_is_a_finding_and_the_others_go_on(tmp_path, monkeypatch):
    monkeypatch.undo()
    result = rewrite(tmp_path, {"main.py": "x = 1\n", "old.py": "x = 1\nprint 'a'\n"})
    assert [(f.rule, f.path, f.line) for f in result.findings] == [("syntax-error", "old.py", 2)]


def test_a_check_loads_no_formatter(tmp_path):
    make_project(tmp_path, "import multiprocessing\nmultiprocessing.Pool().map(lambda x: x, [1])\n")
    program = (
        "import runpy, sys\nsys.argv[1:] = ['--check', '--no-cache']\n"
        "try:\n    runpy.run_module('safeify', run_name='__main__')\n"
        "except SystemExit as stop:\n"
        "    print(stop.code, sorted({'black', 'libcst'} & set(sys.modules)))\n"
    )
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert result.stdout.decode().splitlines()[-1] == "1 []"
