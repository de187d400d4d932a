"""The examples of --explain are what safeify really does. UPDATE_GOLDEN=1 rewrites them."""

import os
from pathlib import Path

import pytest

from safeify.findings import RULE_NAMES
from safeify.report import explain
from support import run_program

EXPLANATIONS = explain.load_explanations()
WITH_EXAMPLES = [rule for rule in RULE_NAMES if rule != "syntax-error"]


def store(rule, after):
    file = Path(explain.__file__).with_name("explanations.toml")
    text = file.read_text("utf-8")
    start = text.index("\nafter = '''", text.index(f"\n[{rule}]\n")) + len("\nafter = '''")
    file.write_text(f"{text[:start]}\n{after}{text[text.index(chr(39) * 3, start) :]}", "utf-8")


@pytest.mark.parametrize("rule", RULE_NAMES)
def test_every_rule_is_explained(safeify, rule):
    ran = safeify("--explain", rule)
    assert ran.code == 0
    assert ran.out.startswith(f"{rule}: {EXPLANATIONS[rule].title[:40]}")
    assert ("\n+ " in ran.out) == (rule in WITH_EXAMPLES)


@pytest.mark.parametrize("rule", WITH_EXAMPLES)
def test_the_example_is_true(project, safeify, rule):
    example = EXPLANATIONS[rule]
    root = project({example.path: example.before})
    if package := example.path.rpartition("/")[0]:
        start = f"import runpy\nrunpy.run_module({package!r}, None, '__main__', alter_sys=True)\n"
        project({"main.py": start, f"{package}/__init__.py": ""})
    said = run_program(root, "spawn").stderr
    assert example.error.replace("_io.", "") in said.replace("_io.", "")  # 3.14 omits the module

    findings = safeify("--format=json").findings
    assert (rule, not example.by_hand) in [(f["rule"], f["fixed"]) for f in findings]
    if example.by_hand:
        project(example.after)
    elif os.environ.get("UPDATE_GOLDEN"):
        store(rule, (root / example.path).read_text())
    else:
        assert (root / example.path).read_text() == example.after
        assert not example.module or (root / example.module).read_text() == example.module_text
    assert safeify("--check").code == 0
    assert run_program(root, "spawn").returncode == 0
