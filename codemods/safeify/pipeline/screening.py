"""Which diagnoses the user wants to hear of, and which of their fixes may be applied."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections import defaultdict
from typing import TYPE_CHECKING

from safeify.analysis.model import Passage
from safeify.rewrite.text import code_line, last_line, strings_and_comments
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal
from safeify.sources.parsed import ParsedFile

if TYPE_CHECKING:
    from safeify.analysis.project import Project

_IGNORE = re.compile(r"#\s*safeify:\s*ignore\b(?:\s*\[([^\]]*)\])?")


# These cure a fault that is silent or comes last, so they uncover nothing.
_NEVER_WITHHELD = ("shared-handle", "unpicklable-exception")


def screen(project: Project, diagnoses: list[Diagnosis]) -> tuple[list[Diagnosis], list[Diagnosis]]:
    """Those to report, and the silent faults, reported or not, that no fix may uncover."""
    comments: dict[str, dict[int, set[str]]] = {}
    wanted: list[Diagnosis] = []
    faults: list[Diagnosis] = []
    silenced: dict[Fix, Diagnosis] = {}
    for diagnosis in diagnoses:
        path = diagnosis.path
        is_target = path in project.workspace.targets
        if not is_target and not diagnosis.hidden_by:
            continue
        if path not in comments:
            comments[path] = _ignore_comments(project.file(path))
        ignored = comments[path] and _is_ignored(diagnosis, project.file(path), comments[path])
        if diagnosis.hidden_by and not ignored:
            faults.append(diagnosis)
        if is_target and diagnosis.rule in project.settings.rules and not ignored:
            wanted.append(diagnosis)
        elif isinstance(diagnosis.remedy, Fix):
            silenced.setdefault(diagnosis.remedy, diagnosis)

    graded = _graded(project, wanted)
    withheld = {d.remedy: refusal for d in wanted if (refusal := would_uncover(d, faults))}
    screened = []
    for diagnosis in wanted:
        fix = diagnosis.remedy
        if isinstance(fix, Fix):
            refusal = _objection(project, fix, silenced.get(fix)) or withheld.get(fix)
            diagnosis = dataclasses.replace(diagnosis, remedy=refusal or graded[fix])
        screened.append(diagnosis)
    return screened, faults


def would_uncover(diagnosis: Diagnosis, faults: list[Diagnosis]) -> Refusal | None:
    """Why not to fix it, if its loud failure is all that stands before a silent wrong answer."""
    if diagnosis.rule in _NEVER_WITHHELD:
        return None
    route = diagnosis.passage.route
    for fault in faults:
        # A guard lets the whole of a script run, and not only one of its boundaries.
        whole = diagnosis.rule == "main-guard"
        if any(
            step.path == span.path
            and (span.first <= step.line <= span.last or (whole and span.path == diagnosis.path))
            for span in fault.hidden_by
            for step in (route if whole else route[-1:])
        ):
            return Refusal(
                f"the workers would then start, and silently use the wrong `{fault.symbol}`",
                f"mend the {fault.rule} fault at {fault.path}:{fault.line}, and run again",
            )
    return None


def _graded(project: Project, diagnoses: list[Diagnosis]) -> dict[Fix, Fix]:
    """Map each fix to itself, or to an unsafe copy if none of its routes justifies it."""
    doubts: dict[Fix, list[str | None]] = defaultdict(list)
    for diagnosis in diagnoses:
        if isinstance(fix := diagnosis.remedy, Fix):
            doubts[fix].append(_route_doubt(project, diagnosis.passage, fix))
    return {
        fix: dataclasses.replace(fix, doubt=found[0]) if all(found) and not fix.doubt else fix
        for fix, found in doubts.items()
    }


def _route_doubt(project: Project, passage: Passage, fix: Fix) -> str | None:
    if passage.speculative:
        return "its route rests on a guess among many classes"
    tests = [step.path for step in passage.route if project.is_test(step.path)]
    changes_library = not all(project.is_test(edit.path) for edit in fix.edits)
    if tests and changes_library and passage.confidence != "observed":
        return f"it changes library code, and only a test ({tests[-1]}) is seen to need it"
    return None


def _objection(project: Project, fix: Fix, silenced: Diagnosis | None) -> Refusal | None:
    if outside := sorted({edit.path for edit in fix.edits} - project.workspace.targets):
        return Refusal(
            f"the fix must also change {', '.join(outside)}, which this run leaves out",
            "run safeify on these files together",
        )
    if silenced is not None:
        return Refusal(
            f"the same fix would change `{silenced.symbol}`, where {silenced.rule} is ignored",
            "fix both or ignore both",
        )
    return None


def _ignore_comments(file: ParsedFile) -> dict[int, set[str]]:
    """The rules that each line's comment names; none stands for all."""
    if "safeify:" not in file.text:
        return {}
    return {
        token.start[0]: set((match[1] or "").replace(",", " ").split())
        for token in strings_and_comments(file.text)
        if token.is_comment and (match := _IGNORE.search(token.text))
    }


def _is_ignored(diagnosis: Diagnosis, file: ParsedFile, comments: dict[int, set[str]]) -> bool:
    """Formatters move a comment to the end of a statement or header, so it counts there too."""
    lines = {diagnosis.line}
    for node in ast.walk(file.tree):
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
