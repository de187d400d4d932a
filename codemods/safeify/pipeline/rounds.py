"""Diagnose, fix, analyse again: until no fix is left."""

from __future__ import annotations

import dataclasses
import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from safeify.analysis.stack import with_deep_stack
from safeify.findings import SYNTAX_ERROR, Finding, FindingKey, Unexamined
from safeify.pipeline.history import Applied, History
from safeify.pipeline.ledger import Entry, Ledger
from safeify.pipeline.outcome import Approve, Outcome, file_change, outcome_of
from safeify.pipeline.screening import screen, would_uncover
from safeify.pipeline.selection import select
from safeify.rules import diagnose_all
from safeify.rules.context import Context, Failure
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal

if TYPE_CHECKING:
    from safeify.analysis.project import Project
    from safeify.pipeline.batch import Batch

# Rules fix a layer at a time, but a hazard that outlasts this many of its fixes is not being cured.
_MOST_FIXES_FOR_ONE_HAZARD = 6
# Fixes may wait for each other for any number of rounds. New hazards may not go on appearing.
_LAST_ROUND_FOR_NEW_HAZARDS = 50
_FILES_WORTH_COLLECTING = 300
# Their fixes change the form of what is there, and pass no new value to other code.
_SAME_VALUES = {"lambda", "local-function", "local-class", "eager-handle", "shared-handle"}
_SAME_VALUES |= {"unpicklable-state", "unpicklable-exception", "getattr-recursion"}
_BY_HAND = "make the change by hand"

Plan = dict[Fix, list[Entry]]  # fixes in the rules' order, with the hazards that each cures
# Given the project as it is in a round and its changed texts, gives the project to diagnose.
Enrich = Callable[["Project", Mapping[str, str]], "Project"]


def run(
    project: Project,
    *,
    approve: Approve | None = None,
    check_only: bool = False,
    is_excused: Callable[[Finding], bool] = lambda finding: False,
    held_back: Mapping[FindingKey, Refusal] | None = None,
    enrich: Enrich = lambda project, texts: project,
) -> Outcome:
    """Fix the project in memory. With `check_only`, fixes are planned but not tried.

    `is_excused` is asked once for each hazard; an excused one is neither reported nor rewritten.
    A hazard in `held_back` is reported with that refusal.
    """
    rounds = _Rounds(project, approve, is_excused, dict(held_back or {}), enrich)
    if check_only:
        rounds.diagnose()
    else:
        rounds.fix_all()
    outcome = outcome_of(project, rounds.ledger.entries, rounds.history)
    return dataclasses.replace(
        outcome,
        findings=[f for f in outcome.findings if f.rule != SYNTAX_ERROR or not is_excused(f)],
        unexamined=rounds.unexamined,
        failures=list(dict.fromkeys(rounds.failures)),
    )


class _Rounds:
    def __init__(
        self,
        project: Project,
        approve: Approve | None,
        is_excused: Callable[[Finding], bool],
        banned: dict[FindingKey, Refusal],
        enrich: Enrich,
    ) -> None:
        self.ledger = Ledger()
        self.history = History(self.ledger)
        self.unexamined: list[Unexamined] = []
        self.failures: list[Failure] = []
        self._original = self._project = project
        self._approve = approve
        self._is_excused = is_excused
        self._banned = banned
        self._enrich = enrich
        self._faults: list[Diagnosis] = []
        self._excused: dict[FindingKey, bool] = {}
        self._answers: dict[object, bool] = {}
        # A fix that failed a check is tried again only once one of its files has changed.
        self._rejected: dict[object, tuple[dict[str, str | None], Refusal]] = {}

    def diagnose(self) -> tuple[Context, Plan]:
        project = self._enrich(self._project, self.history.texts)
        context = Context(project)
        selection = with_deep_stack(lambda: select(project, diagnose_all(context)))
        self.failures += context.failures
        if not self.history:
            self.unexamined = _unexamined(context)
        self._faults = list(map(self.ledger.placed, selection.faults))
        posted = self.ledger.post(selection.wanted, len(self.history))
        self._ask_for_excuses()
        unwanted = selection.unwanted + [each for each, entry in posted if entry.is_excused]
        return context, self._plan([pair for pair in posted if not pair[1].is_excused], unwanted)

    def _ask_for_excuses(self) -> None:
        for entry in sorted(self.ledger.entries, key=lambda entry: entry.key):
            if entry.key not in self._excused:
                self._excused[entry.key] = self._is_excused(entry.finding(unsafe_fixes=False))
            entry.is_excused = self._excused[entry.key]

    def _plan(self, posted: list[tuple[Diagnosis, Entry]], unwanted: list[Diagnosis]) -> Plan:
        """Screen the fixes, and give each hazard what is left of its remedies."""
        banned = {
            each.remedy: refusal
            for each, entry in posted
            if isinstance(each.remedy, Fix) and (refusal := self._ban_on(entry, each.remedy))
        }
        verdicts = screen(
            self._project,
            [each for each, _ in posted],
            unwanted,
            self._faults,
            banned,
            may_apply=lambda fix: self._approve is not None or self._is_allowed(fix),
        )
        for entry in dict.fromkeys(entry for _, entry in posted):
            entry.open = [verdicts[each] if isinstance(each, Fix) else each for each in entry.open]
        plan: dict[Fix, dict[Entry, None]] = defaultdict(dict)
        for each, entry in posted:
            if isinstance(each.remedy, Fix) and isinstance(fix := verdicts[each.remedy], Fix):
                plan[fix][entry] = None
        return {fix: list(entries) for fix, entries in plan.items()}

    def _ban_on(self, entry: Entry, fix: Fix) -> Refusal | None:
        texts, refusal = self._rejected.get((entry.key, fix.summary), (None, None))
        return self._banned.get(entry.key) or (refusal if texts == self._texts_of(fix) else None)

    def _texts_of(self, fix: Fix) -> dict[str, str | None]:
        return {edit.path: self.history.texts.get(edit.path) for edit in fix.edits}

    def fix_all(self) -> None:
        latest: list[Applied] = []
        known_failures = 0
        while True:
            context, plan = self.diagnose()
            if latest and len(context.failures) > known_failures:
                # What a rule no longer reports would pass for cured.
                self._ban(_suspects(latest, context), "safeify failed on the code that it wrote")
                latest = []
            else:
                known_failures = len(context.failures)
                self._ban_endless(plan)
                latest = self._fix_some(context, plan)
                if latest:
                    continue
                self._ban_uncovering()
            # All at once, since each time costs the later rounds.
            guilty = {e for e in self.ledger.entries if e.applied and e.key in self._banned}
            if guilty:
                self.history.take_back(guilty)
                self._project = self._edited(self._original, self.history.texts)
            elif not self._is_outdated(plan):
                return

    def _is_outdated(self, plan: Plan) -> bool:
        """Whether a planned fix has since been banned or rejected, so that findings change."""
        return any(self._ban_on(entry, fix) for fix, entries in plan.items() for entry in entries)

    def _ban(self, entries: Iterable[Entry], reason: str) -> None:
        self._banned.update((entry.key, Refusal(reason, _BY_HAND)) for entry in entries)

    def _ban_endless(self, plan: Plan) -> None:
        planned = [entry for entries in plan.values() for entry in entries]
        stuck = (entry for entry in planned if len(entry.applied) >= _MOST_FIXES_FOR_ONE_HAZARD)
        self._ban(stuck, "its fix does not cure it")
        paths = {entry.first.path for entry in planned if entry.born > _LAST_ROUND_FOR_NEW_HAZARDS}
        begun = (entry for entry in self.ledger.entries if entry.applied or entry.born)
        self._ban((entry for entry in begun if entry.first.path in paths), "its fixes do not end")

    def _ban_uncovering(self) -> None:
        """Ban the applied fixes that uncover a silent fault, now that no fix is left for it."""
        for entry in self.ledger.entries:
            if entry.applied and (refusal := would_uncover(entry.first, self._faults)):
                self._banned[entry.key] = refusal

    def _fix_some(self, context: Context, plan: Plan) -> list[Applied]:
        """Apply as many fixes as go together."""
        wanted = [
            fix
            for fix, entries in plan.items()
            if (self._approve or self._is_allowed(fix))
            and not any(entry.key in self._banned for entry in entries)
        ]
        if not wanted:
            return []
        # Only now, so that a run with nothing to fix loads neither black nor LibCST.
        from safeify.pipeline.batch import Batch

        batch = Batch(context)
        for fix in wanted:
            if batch.fits(fix) and self._is_approved(batch, fix, plan[fix]):
                batch.add(fix)
        texts = batch.apply()
        self.failures += context.failures
        for fix, reason in batch.rejected.items():
            rejection = self._texts_of(fix), Refusal(reason, _BY_HAND)
            self._rejected.update(((entry.key, fix.summary), rejection) for entry in plan[fix])
        applied = [Applied(fix, batch.paths(fix), plan[fix]) for fix in batch.fixes]
        if applied:
            project = self._project
            old = {path: project.text(path) if path in project.paths else "" for path in texts}
            self.history.record(applied, old, texts)
            rules = {entry.first.rule for each in applied for entry in each.entries}
            self._project = self._edited(project, texts, rules <= _SAME_VALUES)
        return applied

    def _edited(self, project: Project, texts: Mapping[str, str], same: bool = False) -> Project:
        if not texts:
            return project
        if len(self.history) > 1 and len(project.paths) > _FILES_WORTH_COLLECTING:
            gc.collect()  # The analysis of the round before last is garbage by now.
        return with_deep_stack(lambda: project.with_texts(texts, same_values=same))

    def _is_allowed(self, fix: Fix) -> bool:
        return not fix.doubt or self._original.settings.unsafe_fixes

    def _is_approved(self, batch: Batch, fix: Fix, entries: list[Entry]) -> bool:
        if self._approve is None:
            return True
        # Consent to a safe fix does not extend to an unsafe one for the same hazard.
        questions = [(entry.key, bool(fix.doubt)) for entry in entries]
        if not any(question in self._answers for question in questions):
            texts = batch.alone(fix)
            if texts is None:
                return False
            findings = tuple(entry.finding(unsafe_fixes=True) for entry in entries)
            changes = [
                file_change(self._original, self.history.texts, path, text, findings)
                for path, text in texts.items()
            ]
            self._answers.update(dict.fromkeys(questions, self._approve(findings[0], changes)))
        return all(self._answers.get(question, True) for question in questions)


def _suspects(latest: list[Applied], context: Context) -> list[Entry]:
    """The hazards whose fixes may have crashed a rule: those in the files named, or else all."""
    messages = " ".join(failure.message for failure in context.failures)
    named = [applied for applied in latest if any(path in messages for path in applied.paths)]
    return [entry for applied in named or latest for entry in applied.entries]


def _unexamined(context: Context) -> list[Unexamined]:
    return sorted({*context.project.crossings.unexamined, *context.unexamined_places})
