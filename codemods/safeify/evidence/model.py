"""What a log or a traced run showed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from safeify.analysis.model import Crossings, Definition, Sighting
from safeify.analysis.project import Project
from safeify.analysis.routes.sightings import Companion
from safeify.findings import Finding, Notice, Route, Step
from safeify.sources.ignore_comments import ignore_comments

ATTRIBUTE_RULES = ("eager-handle", "shared-handle", "unpicklable-state")


class EvidenceError(Exception):
    """The command cannot be run or watched. The message is for the user."""


@dataclass(frozen=True)
class ObservedHazard:
    """Something that was seen to go wrong, with the report to make if no rule takes it up."""

    finding: Finding
    # A finding of one of these rules, inside one of these definitions, is about the same thing.
    rules: tuple[str, ...]
    inside: tuple[Definition, ...] = ()
    attribute: str | None = None


@dataclass(frozen=True)
class Confirmation:
    """Marks a rule's finding as observed, where no sighting can. It is no finding by itself."""

    rules: tuple[str, ...]
    step: Step  # in the finding's file
    symbol: str | None = None  # without one, the finding is on the step's line

    def confirms(self, finding: Finding) -> bool:
        if finding.rule not in self.rules or finding.path != self.step.path:
            return False
        return finding.symbol == self.symbol if self.symbol else finding.line == self.step.line


@dataclass(frozen=True)
class Lead:
    """A failure that some finding must account for, or else the run is no all-clear."""

    advice: str  # what to tell the user if none does
    rules: tuple[str, ...] = ()  # any finding of these does, as does any that is observed
    path: str = ""
    line: int = 0
    symbol: str | None = None  # if set, only a finding for it does, in that file

    def is_explained_by(self, finding: Finding) -> bool:
        if self.symbol is not None:
            is_there = finding.symbol == self.symbol and self.path in ("", finding.path)
            return is_there and finding.rule in self.rules
        return finding.confidence == "observed" or finding.rule in self.rules


@dataclass(frozen=True)
class Evidence:
    project: Project = field(repr=False, compare=False)
    sightings: tuple[Sighting, ...] = ()
    hazards: tuple[ObservedHazard, ...] = ()
    confirmations: tuple[Confirmation, ...] = ()
    notes: tuple[str, ...] = ()  # each a line, with its details on further lines
    leads: tuple[Lead, ...] = ()
    unresolved: bool = False  # it shows a failure that has no place in the project

    @classmethod
    def joined(cls, project: Project, parts: Sequence[Evidence]) -> Evidence:
        return cls(
            project,
            sightings=tuple(dict.fromkeys(each for part in parts for each in part.sightings)),
            hazards=tuple(each for part in parts for each in part.hazards),
            confirmations=tuple(each for part in parts for each in part.confirmations),
            notes=tuple(each for part in parts for each in part.notes),
            leads=tuple(each for part in parts for each in part.leads),
            unresolved=any(part.unresolved for part in parts),
        )

    def unexplained(self, findings: Sequence[Finding]) -> list[Notice]:
        """A warning for each failure that was seen, and that no finding accounts for."""
        left = (lead for lead in self.leads if not any(map(lead.is_explained_by, findings)))
        return [Notice(lead.path, lead.line, lead.advice) for lead in dict.fromkeys(left)]

    def completed(self, findings: Sequence[Finding]) -> list[Finding]:
        """The rules' findings with their confidence adjusted, and those that no rule made."""
        return [*map(self._weighed, findings), *self.unreported(findings)]

    def _weighed(self, finding: Finding) -> Finding:
        for confirmation in self.confirmations:
            if confirmation.confirms(finding):
                first = replace(confirmation.step, line=finding.line)
                return replace(finding, confidence="observed", route=(first, *finding.route))
        # A handle inside a wrapper of the project's own is fixed where the wrapper is held.
        if finding.rule in ATTRIBUTE_RULES and (finding.path, finding.line) in self._holding_lines:
            return replace(finding, confidence="observed")
        if finding.confidence == "certain" and finding.route[-1:] in self._assumed_ends:
            return replace(finding, confidence="likely")
        return finding

    @cached_property
    def _holding_lines(self) -> set[tuple[str, int]]:
        routes = (sighting.route[:-1] for sighting in self.sightings if sighting.attribute)
        return {(step.path, step.line) for route in routes for step in route}

    @cached_property
    def _assumed_ends(self) -> set[Route]:
        """The ends of the routes that only a companion takes. The search thinks them certain."""
        crossings = self.project.crossings if self._companion_ends else Crossings()
        routes = [each.passage for each in crossings.classes]
        routes += [each.passage for each in crossings.definitions]
        certain = {each.route[-1:] for each in routes if each.confidence == "certain"}
        return self._companion_ends - certain

    @cached_property
    def _companion_ends(self) -> set[Route]:
        return {each.route[-1:] for each in self.sightings if type(each) is Companion}

    def unreported(self, findings: Sequence[Finding]) -> list[Finding]:
        """Findings for the hazards that were seen, and that no rule has reported."""
        left = (
            hazard.finding
            for hazard in self.hazards
            if self._is_wanted(hazard) and not self._is_reported(hazard, findings)
        )
        return list(dict.fromkeys(left))

    def _is_wanted(self, hazard: ObservedHazard) -> bool:
        finding = hazard.finding
        if finding.path not in self.project.workspace.targets:
            return False
        return finding.rule in self.project.workspace.rules_for(finding.path) and not any(
            finding.line <= line <= finding.end_line and (not rules or rules & set(hazard.rules))
            for line, rules in ignore_comments(self.project.text(finding.path)).items()
        )

    def _is_reported(self, hazard: ObservedHazard, findings: Sequence[Finding]) -> bool:
        own = hazard.finding
        related = [finding for finding in findings if finding.rule in hazard.rules]
        if any(
            (finding.path, finding.line) == (own.path, own.line) or own.route[0] in finding.route
            for finding in related
        ):
            return True
        if not hazard.inside:
            # It is placed where it is sent, so look for a route that ends there.
            return any(
                (step.path, step.line) == (own.path, own.line)
                for finding in related
                for step in finding.route[-1:]
            )
        near = [
            finding
            for finding in related
            for each in hazard.inside
            if finding.path == each.place.path
            and finding.line <= each.end_line
            and finding.end_line >= each.place.line
        ]
        # A moved offset does not prove that the child read the file, so there the rule decides.
        if hazard.attribute is None or not (near or own.rule == "shared-handle"):
            return bool(near)
        # One finding may cure several attributes, but only those that the analysis knows of.
        return any(
            holding.attribute == hazard.attribute
            for sent in self.project.with_sightings(self.sightings, only=True).crossings.classes
            if sent.definition in hazard.inside
            for holding in sent.holdings
        )
