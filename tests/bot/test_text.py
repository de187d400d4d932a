"""What the action writes: the body, the summary, annotations and the log."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.samples import finding, result
from safeify.bot import body, declined, runner
from safeify.bot.changed_lines import lines_of_patch
from safeify.bot.inputs import PublishInputs
from safeify.bot.markdown import prose
from safeify.findings import Finding, Step

FILES = "https://git.example.invalid/acme/trainer/blob/c0ffee"

awkward_text = st.lists(
    st.sampled_from(
        [
            *"`*_[]()<>|\\!#@&~$:.-'\" \n\r\u202e\udc80aé1",
            *["``", "@team", "#12", "GH-3", "</details>", "<!--", "-->", "\n# ", "www.a.invalid"],
        ]
    ),
    max_size=12,
).map(lambda parts: "x" + "".join(parts))


def with_text(text):
    route = (Step(text, 1, text),)
    return finding(path=text, symbol=text, problem=text, error=text, remedy=text, route=route)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(awkward_text)
def test_no_text_changes_the_structure_or_mentions_anyone(text):
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])

    def parse(text):
        both = result(with_text(text), replace(with_text(text), fixed=False))
        blocks = parser.parse(body.pull_request(both, FILES))
        tokens = [token for block in blocks for token in block.children or [block]]
        markup = [token.type for token in tokens if token.type not in ("text", "code_inline")]
        return markup, " ".join(token.content for token in tokens if token.type == "text")

    markup, plain = parse(text)
    assert markup == parse("word")[0]
    assert not re.search(r"[@#$<\u202e]|GH-\d|www\.", plain)


def test_prose_stays_readable():
    text = "`f` is in __init__ (see data/set.py), so Pool.map() can't re-use 3.14; @cache."
    assert prose(text) == (
        "`f` is in `__init__` (see `data/set.py`), so `Pool.map()` can't re-use 3.14; `@cache`."
    )


def test_the_body_gives_each_fix_and_then_what_is_left():
    left = finding(symbol="Log.file", fixed=False, fixable=False, remedy="Open it in the worker.")
    fixed, rest = body.pull_request(result(left, finding()), FILES).split("## Needs a person (1)")
    assert "Prevents: `AttributeError: Can't pickle local object" in fixed
    assert f"2. [`train.py:9`]({FILES}/train.py#L9) sent by `Pool.map`" in fixed
    assert "No tests were run" in fixed
    assert "Log.file" not in fixed
    assert "`double` in `run`: Moved to module level." in fixed
    assert "cannot find it. Open it in the worker.<br>Causes: `AttributeError" in rest


@pytest.mark.parametrize(
    ("remedy", "done"),
    [
        ("Hoist it as `_f`, and bind `x` with it.", "Hoisted it as `_f`, and bound `x` with it."),
        (
            "Open it again. Leave it out of `a, use b`.",
            "Opened it again. Left it out of `a, use b`.",
        ),
        ("Make one that workers import and use.", "Made one that workers import and use."),
        (
            "Move it. Restart the kernel.",
            "Moved it. Restart the kernel.",
        ),
    ],
)
def test_a_fix_is_told_as_done_and_an_offer_is_not(remedy, done):
    assert done in body.pull_request(result(finding(remedy=remedy)), FILES)
    assert remedy in body.summary(result(finding(remedy=remedy, fixed=False)), FILES)


def test_unsafe_fixes_stand_apart():
    findings = [
        finding(path="safe.py", safety="safe"),
        finding(path="applied.py", safety="unsafe"),
        finding(path="offered.py", safety="unsafe", fixed=False, fixable=False),
        finding(path="refused.py", fixed=False, fixable=False),
    ]
    sections = body.pull_request(result(*findings), FILES).split("\n## ")[1:]
    assert [(s.partition(" (")[0], re.findall(r"^- \[`(\w+)", s, re.M)) for s in sections] == [
        ("Fixed, but not shown to be safe", ["applied"]),
        ("Fixed", ["safe"]),
        ("Unsafe fixes, not applied", ["offered"]),
        ("Needs a person", ["refused"]),
    ]
    assert "--unsafe-fixes" in sections[2]


def test_what_was_not_examined_takes_one_line():
    unparsed = [Finding.unreadable(f"old{n}.py", 3, "Invalid syntax.") for n in range(8)]
    text = body.pull_request(result(finding(), *unparsed, unexamined=2), FILES)
    (line,) = [line for line in text.splitlines() if "old" in line and ".py" in line]
    assert line.startswith("8 files could not be parsed: [`old0.py:3`]")
    assert "and 3 more. 2 places could not be examined" in line
    assert "Needs a person" not in text and "It left" not in text


def test_the_body_owns_up_to_a_lazy_open():
    symptom = "forked workers share one handle"
    lazy = body.pull_request(result(finding(rule="eager-handle", error=symptom)), FILES)
    assert "a bad path fails" in lazy and f"Prevents: {symptom}" in lazy
    assert "a bad path fails" not in body.pull_request(result(finding()), FILES)


@pytest.mark.parametrize("count", [150, 3100])
def test_a_long_body_is_cut_between_findings(count):
    many = [finding(symbol=f"é{n}", fixed=n < count / 2) for n in range(count)]
    text = body.pull_request(result(*many), FILES)
    assert 60000 < len(text.encode()) <= body.BODY_LIMIT
    assert text.count("<details>") == text.count("</details>")
    assert declined.recorded_in(text) == declined.keys_of(many[: count // 2])
    left_out = sum(map(int, re.findall(r"(\d+) more do not fit", text)))
    assert text.count("\n- [") + left_out == count
    assert "\n- [" in text.split("## Needs a person")[1]
    assert len(body.summary(result(*many), FILES).encode()) < runner.SUMMARY_LIMIT


def test_a_second_lambda_in_a_function_is_a_new_fix():
    first, second = finding(symbol="run.<lambda>"), finding(symbol="run.<lambda>", line=20)
    assert declined.keys_of([second]) == declined.keys_of([first])
    assert declined.keys_of([first, second]) > declined.keys_of([first])


def test_the_log_holds_no_commands(capsys):
    runner.log("a.py\n  ::error::one\r::warning::two ##[error]three")
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 3
    assert not [line for line in lines if line.lstrip().startswith("::") or "##[" in line]


def test_an_annotation_is_one_line(capsys):
    runner.annotate("error", "100%\n::warning::no", file="a,b:c.py", line=3)
    expected = "::error title=safeify,file=a%2Cb%3Ac.py,line=3::100%25%0A::warning::no\n"
    assert capsys.readouterr().out == expected


def test_a_malformed_token_is_refused_and_never_shown(monkeypatch, capsys):
    monkeypatch.setenv("INPUT_TOKEN", "ghs_first\nsecond")
    with pytest.raises(runner.ActionError, match="`token` holds"):
        PublishInputs.read()
    runner.log("header ghs_first\nsecond")
    assert capsys.readouterr().out == "header ***\n"


def test_a_patch_touches_added_lines_and_the_place_of_a_deletion():
    patch = "@@ -1,3 +1,3 @@ def f():\n a\n-b\n+c\n d\n@@ -20,3 +20,2 @@\n e\n-f\n g\n\\ No newline"
    assert lines_of_patch(patch) == {2, 21}
