"""Reads the comments that silence a line: `safeify: ignore[RULE, ...]`."""

from __future__ import annotations

import contextlib
import io
import re
import tokenize
from collections.abc import Iterator

from safeify.findings import RULE_NAMES, Notice
from safeify.sources.reading import UnreadableSource, decode
from safeify.sources.usage import unknown

_IGNORE = re.compile(r"#\s*safeify:\s*ignore\b(?:\s*\[([^\]]*)\])?")


def ignore_comments(text: str) -> dict[int, set[str]]:
    """The rules that each line's comment names; an empty set stands for all rules."""
    found: dict[int, set[str]] = {}
    if "safeify:" in text:
        with contextlib.suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens(io.StringIO(text).readline):
                if token.type == tokenize.COMMENT and (match := _IGNORE.search(token.string)):
                    found[token.start[0]] = set((match[1] or "").replace(",", " ").split())
    return found


def misspelt_rules(path: str, raw: bytes) -> Iterator[Notice]:
    """A warning for each name in a file's ignore comments that is no rule's."""
    if b"safeify:" in raw:
        with contextlib.suppress(UnreadableSource):
            for line, rules in ignore_comments(decode(raw)).items():
                for rule in sorted(rules.difference(RULE_NAMES)):
                    mistake = unknown("rule", rule, RULE_NAMES)
                    yield Notice(path, line, f"this ignore comment names the {mistake}")
