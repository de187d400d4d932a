"""`--explain`: what a rule finds, with an example that the tests run."""

from __future__ import annotations

import difflib
import sys
from dataclasses import dataclass
from pathlib import Path

from safeify.report.console import Console
from safeify.report.diff import print_diff_line
from safeify.sources.configuration import check_rule

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


@dataclass(frozen=True)
class Explanation:
    title: str
    problem: str
    remedy: str
    error: str = ""  # what `before` fails with under spawn
    before: str = ""  # a whole program
    after: str = ""
    path: str = "main.py"  # of that program
    module: str = ""  # a new file that the fix adds beside it, and its text
    module_text: str = ""
    by_hand: bool = False  # safeify reports `before`; `after` is what a person writes


def load_explanations() -> dict[str, Explanation]:
    text = Path(__file__).with_name("explanations.toml").read_text(encoding="utf-8")
    return {name: Explanation(**table) for name, table in tomllib.loads(text).items()}


def print_explanation(rule: str, console: Console) -> None:
    explanation = load_explanations()[check_rule(rule)]
    console.width = console.width or 100
    console.paragraph((f"{rule}:", "strong"), " ", text=explanation.title)
    for text in (explanation.problem, explanation.remedy):
        console.line()
        console.paragraph(text=text)
    if not explanation.before:
        return
    console.line()
    if explanation.error:
        console.paragraph(("The example fails with:", "strong"), " ", text=explanation.error)
    author = "a fix by hand" if explanation.by_hand else "safeify"
    console.line((f"Before (-) and after (+) {author}:", "strong"))
    console.line()
    old, new = explanation.before.splitlines(), explanation.after.splitlines()
    for line in list(difflib.unified_diff(old, new, n=len(old), lineterm=""))[3:]:
        print_diff_line(f"{line[0]} {line[1:]}".rstrip() or " ", console)
    if explanation.module:
        console.line()
        console.line((f"That was {explanation.path}. The new {explanation.module}:", "strong"))
        console.line()
        for line in explanation.module_text.splitlines():
            print_diff_line(f"+ {line}".rstrip(), console)
