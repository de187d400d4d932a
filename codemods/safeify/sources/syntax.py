"""Says why a file does not parse, where the parser's own words would mislead."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable

_GENERIC = r"^\s*(?:(?:async\s+)?def|class|type)\s+\w+\s*\["
# What the failing line looks like when the syntax is newer than the parser, newest first.
_NEWER_SYNTAX = (
    ((3, 14), "a template string", r"""(?<![\w"'\\%])(?i:t|rt|tr)["']"""),
    ((3, 13), "a type parameter's default", _GENERIC + r"(?:[^\[\]]|\[[^\[\]]*\])*="),
    ((3, 12), "a type parameter", _GENERIC),
    ((3, 12), "a `type` statement", r"^\s*type\s+\w+\s*="),
    ((3, 11), "`except*`", r"^\s*except\s*\*"),
    ((3, 11), "a starred type", r"\*\w+\s*:\s*\*\w|\w\[(?:[^\[\]()]*,)?\s*\*\w"),
)
_BARE_EXCEPT_LIST = r"^\s*except\s+[\w.]+(?:\s*,\s*[\w.]+)+\s*:"
_PYTHON_2 = (
    r"(?:^|:)\s*(?:print|exec)\s+[^\s(=]|^\s*raise\s+[\w.]+\s*,|^\s*except\s*\(.*\)\s*,"
    r"|\b\d+L\b|\bur[\"']|<>"
)
_TEMPLATE = r"\{\{.*\}\}|\{%|<%|\$\{|@[A-Z_]+@"
_F_STRING = r"""\b(?i:f|rf|fr)["'].*\{"""


def explain_syntax_error(error: SyntaxError, text: str) -> str:
    lines = text.split("\n")
    line = lines[min(error.lineno or 1, len(lines)) - 1][:500]
    running = sys.version_info[:2]
    if error.msg.startswith("too many"):
        return f"it is nested too deeply ({error.msg})"
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return "it has an unresolved merge conflict"
    if running < (3, 14) and re.search(_BARE_EXCEPT_LIST, line):
        return "`except A, B:` is Python 2, or " + _needs((3, 14))
    if error.msg.startswith(("Missing parentheses in call to", "leading zeros")):
        return f"it looks like Python 2 ({re.split('[.;]', error.msg)[0]})"
    for version, feature, pattern in _NEWER_SYNTAX:
        if running < version and re.search(pattern, line):
            return f"{feature} {_needs(version)}"
    if running < (3, 12) and (error.msg.startswith("f-string") or re.search(_F_STRING, line)):
        return f"{error.msg}; if this f-string is right, it {_needs((3, 12))}"
    if re.search(r"[(,]\s*async\s*=", line):
        return "`async` is a keyword since Python 3.7; in PyTorch, write `non_blocking=` instead"
    if re.search(_TEMPLATE, line):
        return f"it looks like a template ({error.msg})"
    if re.search(_PYTHON_2, line):
        return f"it looks like Python 2 ({error.msg})"
    return error.msg


def python_needed(reasons: Iterable[str]) -> str | None:
    """The newest Python that some of these explanations call for."""
    needed = (minor for text in reasons for minor in re.findall(r"needs Python 3\.(\d+) or", text))
    newest = max(map(int, needed), default=None)
    return f"3.{newest}" if newest else None


def _needs(version: tuple[int, int]) -> str:
    needed, running = ("{}.{}".format(*v[:2]) for v in (version, sys.version_info))
    return f"needs Python {needed} or later; run safeify under a Python newer than {running}"
