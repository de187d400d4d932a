"""Runs the pipeline again and again for `--verify`, asking the user each question once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from safeify.analysis.project import Project
from safeify.findings import Finding, FindingKey
from safeify.pipeline import rounds
from safeify.pipeline.outcome import Approve, FileChange, Outcome
from safeify.pipeline.verify.observations import Observations
from safeify.rules.diagnosis import Refusal

_ON_TRIAL = Refusal("it is left out of a trial", "")


class Fixer:
    def __init__(
        self, project: Project, approve: Approve | None, is_excused: Callable[[Finding], bool]
    ) -> None:
        self.observations = Observations(project)
        self.taken_back: dict[FindingKey, Refusal] = {}
        self._project = project
        self._approve = approve
        self._is_excused = is_excused
        self._answers: dict[object, bool] = {}

    def fix(self, without: Iterable[Finding] = (), *, check_only: bool = False) -> Outcome:
        """Fix the original, with all that the runs have shown, but for some findings."""
        return rounds.run(
            self._project,
            approve=self._approved if self._approve else None,
            check_only=check_only,
            is_excused=self._excused,
            held_back={finding.key: _ON_TRIAL for finding in without} | self.taken_back,
            enrich=self.observations.enrich,
        )

    def completed(self, outcome: Outcome) -> Outcome:
        """The outcome, with what the runs showed beyond the rules' findings."""
        findings = self.observations.completed(outcome.findings)
        return replace(outcome, findings=[each for each in findings if not self._excused(each)])

    def _approved(self, finding: Finding, changes: list[FileChange]) -> bool:
        question = finding.key, finding.safety
        if question not in self._answers and self._approve:
            self._answers[question] = self._approve(finding, changes)
        return self._answers[question]

    def _excused(self, finding: Finding) -> bool:
        if finding.key not in self._answers:
            self._answers[finding.key] = self._is_excused(finding)
        return self._answers[finding.key]
