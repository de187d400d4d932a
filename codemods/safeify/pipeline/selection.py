"""Which diagnoses the user wants to hear of: paths, selected rules and ignore comments."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from safeify.rewrite.text import code_line, last_line
from safeify.rules.diagnosis import Diagnosis
from safeify.sources.ignore_comments import ignore_comments
from safeify.sources.parsed import ParsedFile

if TYPE_CHECKING:
    from safeify.analysis.project import Project


@dataclass
class Selection:
    wanted: list[Diagnosis] = field(default_factory=list)
    unwanted: list[Diagnosis] = field(default_factory=list)
    # The silent faults, wanted or not. Only an ignore comment says that one is harmless.
    faults: list[Diagnosis] = field(default_factory=list)


def select(project: Project, diagnoses: Iterable[Diagnosis]) -> Selection:
    comments = cache(lambda path: ignore_comments(project.text(path)))
    selection = Selection()
    for diagnosis in diagnoses:
        path = diagnosis.path
        # A path that is not among the files is a module that a fix has created.
        is_target = path in project.workspace.targets or path not in project.workspace.files
        if not is_target and not diagnosis.hidden_by:
            continue
        ignored = comments(path) and _is_ignored(diagnosis, project.file(path), comments(path))
        if diagnosis.hidden_by and not ignored:
            selection.faults.append(diagnosis)
        is_wanted = is_target and diagnosis.rule in project.workspace.rules_for(path)
        (selection.wanted if is_wanted and not ignored else selection.unwanted).append(diagnosis)
    return selection


def _is_ignored(diagnosis: Diagnosis, file: ParsedFile, comments: dict[int, set[str]]) -> bool:
    """Whether a comment silences it: on its line, or where a formatter would move that comment."""
    lines = {diagnosis.line}
    for node in file.walk_lines([diagnosis.line]):
        if isinstance(node, ast.stmt) and code_line(file, node) <= diagnosis.line:
            body = getattr(node, "body", None)
            if body and diagnosis.line < code_line(file, body[0]):
                lines.update(range(code_line(file, node), code_line(file, body[0])))
            elif not hasattr(node, "cases") and not body and diagnosis.line <= last_line(node):
                end = min(diagnosis.end_line, last_line(node))
                lines.update((node.lineno, last_line(node)), range(diagnosis.line, end + 1))
    return any(
        line in lines and (not rules or diagnosis.rule in rules) for line, rules in comments.items()
    )
