"""action.yml and the workflows in the docs."""

import re
import shutil
import subprocess

import pytest
import yaml

from bot.fake_github import git
from bot.workflow import ACTION, ROOT, write

MANUAL = ROOT / "docs/action.md"


def examples():
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    blocks = re.findall(r"^```yaml\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return [block for block in blocks if "jobs" in yaml.safe_load(block)]


def test_inputs_reach_scripts_only_through_the_environment():
    steps = ACTION["runs"]["steps"]
    assert not [step for step in steps if "${{" in step.get("run", "")]
    assert [step["id"] for step in steps if "inputs.token" in str(step)] == ["publish"]
    assert set(re.findall(r"inputs\.([\w-]+)", str(steps))) == ACTION["inputs"].keys()


def test_the_manual_lists_every_input_and_output():
    rows = re.findall(r"^\| `([\w-]+)` \|", MANUAL.read_text(encoding="utf-8"), re.MULTILINE)
    assert rows == [*ACTION["inputs"], *ACTION["outputs"]]


def test_each_example_has_the_permissions_that_it_needs():
    for example in examples():
        granted = yaml.safe_load(example)["permissions"]
        assert "upload-sarif" not in example or granted["actions"] == "read"
        assert "labels:" not in example or granted["issues"] == "write"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_actionlint_accepts_every_example(tmp_path):
    assert len(examples()) >= 3
    git(tmp_path, "init")
    shutil.copy(ROOT / "action.yml", tmp_path)
    for number, example in enumerate(examples()):
        # As a local action, its inputs and outputs are checked too.
        local = re.sub(r"uses: \S+/safeify@\S+", "uses: ./", example)
        assert local != example
        write(tmp_path / ".github/workflows", {f"{number}.yml": example, f"{number}l.yml": local})
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
