"""What the runs showed, carried from the files that ran to any other version of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from safeify.analysis.model import Sighting
from safeify.analysis.project import Project
from safeify.evidence import Evidence
from safeify.evidence.finder import SourceFinder
from safeify.evidence.from_log import evidence_from_log
from safeify.evidence.from_trace import evidence_from_trace
from safeify.findings import Finding, Route
from safeify.pipeline.line_map import LineMap
from safeify.pipeline.verify.runner import Execution

Texts = Mapping[str, str]  # of the files that differ from the original
Line = tuple[str, int]


@dataclass(frozen=True)
class _Stage:
    texts: Texts
    evidence: Evidence
    sighted: Project  # those texts, with the evidence's sightings


class Observations:
    def __init__(self, original: Project) -> None:
        self._original = original
        self._finder = SourceFinder(original)
        self._stages: list[_Stage] = []

    def add(self, texts: Texts, executions: Iterable[Execution]) -> None:
        """Take the traces of some runs of these texts, and the logs of those that failed."""
        project = self._original.with_texts(texts) if texts else self._original
        parts = []
        for execution in executions:
            if execution.run.events("process"):
                parts.append(evidence_from_trace(project, execution.run))
            if execution.troubles or not execution.ended_well:
                parts.append(evidence_from_log(project, execution.errors))
        evidence = Evidence.joined(project, parts)
        sighted = project.with_sightings(evidence.sightings, only=False)
        self._stages.append(_Stage(texts, evidence, sighted))

    def enrich(self, project: Project, texts: Texts) -> Project:
        """The project, which has these texts, with every sighting that has a place in it."""
        sightings = [each for stage in self._stages for each in self._carried(stage, texts)]
        if not sightings:
            return project
        return project.with_sightings(list(dict.fromkeys(sightings)), only=False)

    def _carried(self, stage: _Stage, texts: Texts) -> Iterator[Sighting]:
        if not stage.evidence.sightings:
            return
        paths = {*stage.texts, *texts}
        changed = {p: self._text(p, texts) for p in paths if stage.texts.get(p) != texts.get(p)}
        # With the versions exchanged, it tells where each old line has gone.
        destinations = LineMap()
        for path, text in changed.items():
            destinations.record(path, text, self._text(path, stage.texts))
        moved = stage.sighted.with_texts(changed) if changed else stage.sighted
        for each in moved.sightings:  # The call at the end of a route has been followed already.
            yield replace(each, route=destinations.route(each.route[:-1]) + each.route[-1:])

    def completed(self, findings: Sequence[Finding]) -> list[Finding]:
        """The findings, with the hazards that were seen and that no rule has reported."""
        first, *later = self._stages
        found = first.evidence.completed(findings)
        for stage in later:
            origins = self._origins(stage.texts)
            hazards = tuple(
                replace(hazard, finding=_placed(hazard.finding, origins), inside=())
                for hazard in stage.evidence.hazards
                if not any(each.symbol == hazard.finding.symbol for each in found)
            )
            found += Evidence(self._original, hazards=hazards).unreported(found)
        return found

    def sites(self, texts: Texts, executions: Iterable[Execution]) -> set[Line]:
        """The original lines that were running as workers were started or given tasks."""
        frames = {
            frame
            for execution in executions
            for record in execution.run.records
            if record["event"] in ("child", "task")
            for frame in record["site"]
        }
        origins = self._origins(texts)
        located = ((self._finder.file_here(file), line) for file, line in frames)
        return {(path, origins.line(path, line)) for path, line in located if path}

    def is_exercised(self, finding: Finding, before: set[Line], after: set[Line]) -> bool:
        """Whether the rewritten program reached a fix. `before` and `after` are its `sites`."""
        if finding.confidence == "observed":
            return True
        if finding.rule == "main-guard":
            return any(path == finding.path for path, _ in after)
        if not finding.route:
            return False
        end = finding.route[-1]
        if finding.rule == "worker-global":  # Nothing was sent, so no trace could observe it.
            around = self._finder.around
            return around(end.path, end.line) in {around(*line) for line in after}
        # Had the original got as far as that call and sent it, the trace would have seen it.
        return (end.path, end.line) in after - before

    def nearest(
        self, texts: Texts, execution: Execution, findings: Iterable[Finding]
    ) -> Finding | None:
        """The finding that is nearest to a failed run's errors."""
        origins, errors = self._origins(texts), execution.errors
        located = ((self._finder.file_here(frame.file), frame.line) for frame in errors.frames)
        frames = {(path, origins.line(path, line)) for path, line in located if path}
        frames = frames or self.sites(texts, [execution])
        said = " ".join(failure.text for failure in errors.failures)

        def distance(finding: Finding) -> tuple[bool, bool, float]:
            places = [(finding.path, finding.line), *((s.path, s.line) for s in finding.route)]
            gaps = [abs(a - b) for path, a in places for other, b in frames if path == other]
            is_named = f"{finding.symbol}'" in said
            return not is_named, finding.confidence != "observed", min(gaps, default=float("inf"))

        return min((each for each in findings if each.route), key=distance, default=None)

    def _origins(self, texts: Texts) -> LineMap:
        origins = LineMap()
        for path, text in texts.items():
            origins.record(path, self._text(path, {}), text)
        return origins

    def _text(self, path: str, texts: Texts) -> str:
        if path in texts:
            return texts[path]
        return self._original.text(path) if path in self._original.paths else ""


def _placed(finding: Finding, origins: LineMap) -> Finding:
    line = origins.line(finding.path, finding.line)
    route: Route = origins.route(finding.route)
    return replace(finding, line=line, end_line=line, route=route)
