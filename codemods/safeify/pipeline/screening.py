"""The policy of grades: which fixes are safe, which unsafe, and which must not be applied."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from safeify.analysis.model import Passage
from safeify.rewrite.edits import CreateModule
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal

if TYPE_CHECKING:
    from safeify.analysis.project import Project

# These cure a fault that is silent or comes last, so they uncover nothing.
_NEVER_WITHHELD = ("shared-handle", "unpicklable-exception")


def screen(
    project: Project,
    wanted: Sequence[Diagnosis],
    unwanted: Iterable[Diagnosis],
    faults: Sequence[Diagnosis],
    banned: Mapping[Fix, Refusal],
    may_apply: Callable[[Fix], bool],
) -> dict[Fix, Fix | Refusal]:
    """What becomes of each wanted fix: itself, an unsafe copy, or the reason to leave it.

    `faults` are the silent ones. Each that this run will not mend withholds the fixes that would
    uncover it.
    """
    diagnoses: dict[Fix, list[Diagnosis]] = defaultdict(list)
    for diagnosis in wanted:
        if isinstance(diagnosis.remedy, Fix):
            diagnoses[diagnosis.remedy].append(diagnosis)
    silenced = {diagnosis.remedy: diagnosis for diagnosis in unwanted}
    verdicts = {
        fix: banned.get(fix)
        or _objection(project, fix, silenced.get(fix))
        or _graded(project, fix, cured)
        for fix, cured in diagnoses.items()
    }
    to_apply: set[Fix | Refusal] = {
        fix for fix, verdict in verdicts.items() if isinstance(verdict, Fix) and may_apply(verdict)
    }
    lasting = [fault for fault in faults if fault.remedy not in to_apply]
    for fix, cured in diagnoses.items():
        refusal = next(filter(None, (would_uncover(each, lasting) for each in cured)), None)
        if refusal and isinstance(verdicts[fix], Fix):
            verdicts[fix] = refusal
    return verdicts


def would_uncover(diagnosis: Diagnosis, faults: Iterable[Diagnosis]) -> Refusal | None:
    """Why not to fix it, if its loud failure is all that stands before a silent wrong answer."""
    if diagnosis.rule in _NEVER_WITHHELD or diagnosis.hidden_by:
        return None
    route = diagnosis.passage.route
    # A guard lets the whole of a script run, and not only one of its boundaries.
    whole = diagnosis.rule == "main-guard"
    for fault in faults:
        if any(
            step.path == span.path
            and (span.first <= step.line <= span.last or (whole and span.path == diagnosis.path))
            for span in fault.hidden_by
            for step in (route if whole else route[-1:])
        ):
            return _uncovering(fault)
    return None


def _uncovering(fault: Diagnosis) -> Refusal:
    """Says why the fault stays too, since it may show only once the withheld fix is made."""
    reason = f"the workers would then start, and silently use the wrong `{fault.symbol}`"
    advice = f"mend the {fault.rule} fault at {fault.path}:{fault.line}, and run again"
    if isinstance(fault.remedy, Refusal) and fault.remedy.reason:
        reason += f", which has no fix: {fault.remedy.reason}"
    elif isinstance(fault.remedy, Fix) and fault.remedy.doubt:
        reason += f", whose fix is unsafe: {fault.remedy.doubt}"
        advice += ", or apply both fixes with --unsafe-fixes"
    return Refusal(reason, advice)


def _graded(project: Project, fix: Fix, cured: Iterable[Diagnosis]) -> Fix:
    """The fix, or an unsafe copy if none of its routes justifies it."""
    doubts = [_route_doubt(project, diagnosis.passage, fix) for diagnosis in cured]
    return dataclasses.replace(fix, doubt=doubts[0]) if all(doubts) and not fix.doubt else fix


def _route_doubt(project: Project, passage: Passage, fix: Fix) -> str | None:
    if passage.speculative:
        return "its route rests on a guess among many classes"
    changes_library = not all(project.is_test(edit.path) for edit in fix.edits)
    if passage.from_test and changes_library and passage.confidence != "observed":
        return f"it changes library code, and only a test ({passage.route[-1].path}) needs it"
    return None


def _objection(project: Project, fix: Fix, silenced: Diagnosis | None) -> Refusal | None:
    """Why the fix would reach beyond what the user asked for."""
    workspace = project.workspace
    changed = {edit.path for edit in fix.edits if not isinstance(edit, CreateModule)}
    # A path that is not among the files is a module that a fix creates.
    if outside := sorted(path for path in changed - workspace.targets if path in workspace.files):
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
