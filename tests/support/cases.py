"""The format of small test programs: many to a text file, each with what is expected of it.

    Prose above the first case is ignored. Keys set there are defaults for every case.
    #: needs = "torch"
    --- prelude
    import multiprocessing as mp          <- put at the top of every main.py

    === a title, which is the test's id
    #: findings = ["lambda main.<locals>.<lambda> fixed"]
    #: says = "words in a finding's message"
    #: settings = { unsafe_fixes = true }
    ...main.py...
    --- pkg/data.py
    ...another file...
    --- output
    ...what the rewritten program prints under every start method...
    --- output fork
    ...what it prints under that one...

The `#:` lines are TOML, and their keys are the fields of `Case`. A test is:

    @cases(Path(__file__).with_name("lambdas.txt"))
    def test_lambdas(case, tmp_path):
        case.check(tmp_path)

A test that asks something else uses `case.project(tmp_path)`, `case.files` or `case.extra`.
"""

import importlib.util
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from support.golden import as_list, tomllib
from support.programs import START_METHODS, run_program
from support.projects import make_project, rewrite

_TITLE = re.compile(r"^=== (.*)\n", re.MULTILINE)
_SECTION = re.compile(r"^--- (.*)\n", re.MULTILINE)
_KEY = re.compile(r"^#: (.*)\n", re.MULTILINE)
_CHOICE = re.compile(r"<<(.*?)\|(.*?)>>", re.DOTALL)


@dataclass(frozen=True)
class Case:
    title: str
    files: dict  # path: text
    outputs: dict  # start method: the right stdout; the program is run under these alone
    # Each is "rule symbol fixed|unsafe|left": applied, only offered, or with no fix.
    findings: list | str | None = None
    says: list | str = ()  # words that the findings' messages must contain
    writes: list | str = ()  # text that the rewritten files must contain
    unexamined: list | str | None = None  # each is "path:line"
    settings: dict = field(default_factory=dict)  # fields of `Settings`
    needs: list | str = ()  # modules without which the program cannot run
    extra: dict = field(default_factory=dict)  # for a test's own assertions

    def twin(self, side):
        """The case with the first (0) or second (1) side of each `<<this|that>>` in its files."""
        files = {path: _CHOICE.sub(rf"\{side + 1}", text) for path, text in self.files.items()}
        return replace(self, files=files)

    def project(self, folder):
        return make_project(folder, self.files, **self.settings)

    def check(self, folder):
        """Rewrite it in `folder`, and assert all that it states. Returns the `Rewritten`."""
        assert self.findings is not None or self.says or self.outputs, "it expects nothing"
        result = rewrite(folder, self.files, **self.settings)
        messages = "\n".join(finding.message for finding in result.findings)
        if self.findings is not None:
            found = sorted(map(_summary, result.findings))
            assert found == sorted(as_list(self.findings)), f"{found}\n{messages}"
        if not any(finding.fixed for finding in result.findings):
            assert not result.changes, "it is rewritten, though nothing is fixed"
        self.assert_says(messages)
        written = "\n".join(result.texts.values())
        for text in as_list(self.writes):
            assert text in written, written
        if self.unexamined is not None:
            places = [f"{place.path}:{place.line}" for place in result.unexamined]
            assert places == as_list(self.unexamined), result.unexamined
        self.assert_outputs(folder, written)
        return result

    def assert_says(self, text):
        for words in as_list(self.says):
            assert words in text, text

    def assert_outputs(self, folder, written=""):
        for method, output in self.outputs.items():
            self._skip_unless_runnable()
            run = run_program(folder, method)
            assert (run.returncode, run.stdout) == (0, output), (
                f"under {method}:\n{run.stdout}{run.stderr}\n{written}"
            )

    def _skip_unless_runnable(self):
        for module in as_list(self.needs):
            if importlib.util.find_spec(module) is None:
                pytest.skip(f"needs {module}")


def cases(*paths):
    """Parametrize a test's `case` over the cases in some files."""
    found = [case for path in paths for case in parse(Path(path).read_text("utf-8"))]
    assert found, f"no case in {paths}"
    return pytest.mark.parametrize("case", found, ids=[case.title for case in found])


def parse(text):
    head, blocks = _split(_TITLE, text)
    defaults, _, shared = _parts(head)
    prelude = shared.pop("prelude", "")
    found = []
    for title, block in blocks.items():
        keys, main, sections = _parts(block)
        files = shared | ({"main.py": main} if main else {}) | sections
        if prelude and "main.py" in files:
            files["main.py"] = f"{prelude}\n{files['main.py']}"
        everywhere = files.pop("output", None)
        outputs = {
            method: files.pop(f"output {method}", everywhere)
            for method in ("fork", "forkserver", "spawn")
        }
        outputs = {m: outputs[m] for m in START_METHODS if outputs[m] is not None}
        found.append(Case(title, files, outputs, **defaults | keys))
    return found


def _parts(block):
    """A block's keys, the text under them, and its `---` sections."""
    head, sections = _split(_SECTION, block)
    keys = tomllib.loads("\n".join(_KEY.findall(head)))
    return keys, _trim(_KEY.sub("", head)), {name: _trim(text) for name, text in sections.items()}


def _split(heading, text):
    head, *rest = heading.split(text)
    names = rest[::2]
    assert len(set(names)) == len(names), f"a heading is repeated in {names}"
    return head, dict(zip(names, rest[1::2], strict=True))


def _trim(text):
    return text.strip("\n") + "\n" if text.strip() else ""


def _summary(finding):
    state = "fixed" if finding.fixed else "unsafe" if finding.safety == "unsafe" else "left"
    return f"{finding.rule} {finding.symbol} {state}"
