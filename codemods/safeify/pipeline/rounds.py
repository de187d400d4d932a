"""Diagnose, fix, analyse again: until no fix is left."""

from __future__ import annotations

import gc
from collections import defaultdict
from typing import TYPE_CHECKING

from safeify.analysis.stack import with_deep_stack
from safeify.findings import SYNTAX_ERROR, Finding, Notice, Unexamined
from safeify.pipeline.ledger import Entry, Ledger
from safeify.pipeline.outcome import Approve, FileChange, Outcome
from safeify.pipeline.screening import screen, would_uncover
from safeify.rules import diagnose_all
from safeify.rules.context import Context, Failure
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal
from safeify.sources.reading import encode

if TYPE_CHECKING:
    from safeify.analysis.project import Project
    from safeify.pipeline.batch import Batch

# Rules fix a layer at a time, but a hazard that outlasts this many of its fixes is not being cured.
_MOST_FIXES_FOR_ONE_HAZARD = 6
_MOST_ROUNDS = 50
_FILES_WORTH_COLLECTING = 300
_FORKED = "workers are pinned to fork, which Windows lacks; --assume-spawn fixes what it hides"
_BY_HAND = "make the change by hand"


def run(project: Project, *, approve: Approve | None = None, check_only: bool = False) -> Outcome:
    """Nothing is written. With `check_only`, fixes are planned but not tried."""
    attempt = _Attempt(project, approve, None)
    if check_only:
        attempt.diagnose()
    else:
        while not attempt.fix_all():
            attempt = _Attempt(project, approve, attempt)
    return attempt.outcome()


class _Attempt:
    """A run from the original text. One whose fixes do harm is thrown away, and begun again."""

    def __init__(self, project: Project, approve: Approve | None, earlier: _Attempt | None) -> None:
        self.original = self.project = project
        self.approve = approve
        self.ledger = Ledger()
        self.texts: dict[str, str] = {}
        self.faults: list[Diagnosis] = []
        self.unexamined: list[Unexamined] = []
        self.unsafe_fixes = project.settings.unsafe_fixes
        self.applied: list[tuple[list[str], list[Entry]]] = []
        self.failures: list[Failure] = earlier.failures if earlier else []
        self.banned: dict[object, Refusal] = earlier.banned if earlier else {}
        self.answers: dict[object, bool] = earlier.answers if earlier else {}

    def diagnose(self) -> tuple[Context, dict[Fix, list[Entry]]]:
        context = Context(self.project)
        diagnoses, faults = with_deep_stack(lambda: screen(self.project, diagnose_all(context)))
        self.faults = [self.ledger.placed(fault) for fault in faults]
        fixes = self.ledger.post(diagnoses)
        if self.project is self.original:
            self.unexamined = _unexamined(context)
        self.failures += context.failures
        for entry in self.ledger.entries:
            entry.refusal = self.banned.get(entry.key)
        return context, fixes

    def fix_all(self) -> bool:
        """False if it must be begun again, without the fixes that it has banned."""
        latest: list[Entry] = []
        known_failures = 0
        for number in range(_MOST_ROUNDS):
            context, fixes = self.diagnose()
            if number and len(context.failures) > known_failures:
                # What a rule no longer reports would pass for cured.
                return self._ban(latest, "safeify failed on the code that the fix wrote")
            known_failures = len(context.failures)
            if uncovering := {
                entry.key: refusal
                for entry in self.ledger.entries
                if entry.applied and (refusal := would_uncover(entry.first, self.faults))
            }:
                self.banned.update(uncovering.items())
                return False
            stuck = [
                entry
                for entry in self.ledger.entries
                if entry.open and len(entry.applied) >= _MOST_FIXES_FOR_ONE_HAZARD
            ]
            if stuck:
                return self._ban(stuck, "its fix does not cure it")
            latest = self._fix_some(context, fixes)
            if not latest:
                return True
        ancestors = [entry for _, entries in self.applied for entry in entries]
        paths = {entry.first.path for entry in latest}
        return self._ban([e for e in ancestors if e.first.path in paths], "its fixes do not end")

    def _ban(self, entries: list[Entry], reason: str) -> bool:
        self.banned.update((entry.key, Refusal(reason, _BY_HAND)) for entry in entries)
        return False

    def _fix_some(self, context: Context, fixes: dict[Fix, list[Entry]]) -> list[Entry]:
        """Apply as many fixes as go together. Returns their hazards."""
        if not fixes:
            return []
        # Only now, so that a run with nothing to fix loads neither black nor LibCST.
        from safeify.pipeline.batch import Batch, paths_of

        while True:
            batch = Batch(context)
            for fix, entries in fixes.items():
                allowed = not any(entry.refusal for entry in entries) and batch.fits(fix)
                if allowed and self._is_approved(batch, fix, entries):
                    batch.add(fix)
            texts = batch.apply()
            for fix, reason in batch.rejected.items():
                for entry in fixes[fix]:
                    entry.refusal = Refusal(reason, _BY_HAND)
            if texts or not batch.rejected:
                break
        self.failures += context.failures

        for fix in batch.fixes:
            self.applied.append((paths_of(fix), fixes[fix]))
            for entry in fixes[fix]:
                entry.applied.append(fix)
        if not texts:
            return []
        for path, text in texts.items():
            self.ledger.origins.record(path, self.project.file(path).text, text)
        self.texts.update(texts)
        self.project = with_deep_stack(lambda: self.project.with_texts(texts))
        if len(self.project.paths) > _FILES_WORTH_COLLECTING:
            gc.collect()  # The analysis of the round before last is garbage by now.
        return [entry for fix in batch.fixes for entry in fixes[fix]]

    def _is_approved(self, batch: Batch, fix: Fix, entries: list[Entry]) -> bool:
        if self.approve is None:
            return self.unsafe_fixes or not fix.doubt
        # Consent to a safe fix does not extend to an unsafe one for the same hazard.
        questions = [(entry.key, fix.doubt) for entry in entries]
        if not any(question in self.answers for question in questions):
            texts = batch.alone(fix)
            if texts is None:
                return False
            findings = tuple(entry.finding(unsafe_fixes=True) for entry in entries)
            changes = [
                FileChange(path, self._bytes(path), self._bytes(path, text), findings)
                for path, text in texts.items()
            ]
            answer = self.approve(findings[0], changes)
            self.answers.update((question, answer) for question in questions)
        return all(self.answers.get(question, True) for question in questions)

    def _bytes(self, path: str, text: str | None = None) -> bytes:
        raw = self.original.raw(path)
        text = self.texts.get(path) if text is None else text
        return raw if text is None else encode(text, raw)

    def outcome(self) -> Outcome:
        findings = {entry: entry.finding(self.unsafe_fixes) for entry in self.ledger.entries}
        causes: dict[str, list[Finding]] = defaultdict(list)
        groups: list[frozenset[str]] = []
        for paths, entries in self.applied:
            for path in paths:
                causes[path].extend(findings[entry] for entry in entries)
            joined = [group for group in groups if not group.isdisjoint(paths)]
            groups = [group for group in groups if group not in joined]
            groups.append(frozenset(paths).union(*joined))
        changes = [
            FileChange(path, self.original.raw(path), self._bytes(path), _sorted(causes[path]))
            for path in sorted(self.texts)
        ]
        return Outcome(
            findings=list(_sorted([*findings.values(), *_syntax_errors(self.original)])),
            changes=changes,
            groups=sorted(groups, key=min),
            notices=_notices(self.original),
            unexamined=self.unexamined,
            failures=list(dict.fromkeys(self.failures)),
        )


def _sorted(findings: list[Finding]) -> tuple[Finding, ...]:
    def order(finding: Finding) -> tuple[str, int, str, str, str]:
        return finding.path, finding.line, finding.rule, finding.symbol, finding.message

    return tuple(sorted(dict.fromkeys(findings), key=order))


def _syntax_errors(project: Project) -> list[Finding]:
    if SYNTAX_ERROR not in project.settings.rules:
        return []
    return [
        Finding.unreadable(
            path,
            error.line,
            f"This file cannot be read as Python: {error.message.rstrip('.')}.",
            "It is left out of the analysis. Repair it, or exclude it.",
        )
        for path, error in project.unreadable.items()
        if path in project.workspace.targets
    ]


def _notices(project: Project) -> list[Notice]:
    crossings = project.crossings
    forked = [place for place in crossings.forked if place.path in project.workspace.targets]
    return [Notice(place.path, place.line, _FORKED) for place in forked[:1]]


def _unexamined(context: Context) -> list[Unexamined]:
    places = context.project.crossings.unexamined
    return sorted({*places, *context.unexamined_places})
