"""`mode: check`: annotations, the job summary and the verdict. It only reads from GitHub."""

from __future__ import annotations

from typing import Literal

from safeify.bot import body, runner
from safeify.bot.api import Api, ApiError
from safeify.bot.changed_lines import ChangedLines, changed_lines
from safeify.bot.checkout import Checkout
from safeify.bot.markdown import label
from safeify.bot.remote import Origin
from safeify.bot.result import Result
from safeify.findings import Finding


def report_check(result: Result, token: str) -> int:
    """Returns the step's exit code."""
    checkout = Checkout(result.top)
    origin = Origin.of(checkout)
    changed = _changed_lines(result, checkout, origin, token)
    level: Literal["error", "warning"] = "error" if result.failed else "warning"
    here, elsewhere = [], []
    for finding in result.findings:
        place = (finding.path, finding.line) if changed is None else _touch(finding, changed)
        if place:
            here.append(finding)
            title = f"safeify ({finding.rule})"
            runner.annotate(level, _text(finding), title=title, file=place[0], line=place[1])
        else:
            # GitHub shows ten annotations of a step, so these must not use them up.
            elsewhere.append(finding)
            runner.log(f"{label(finding)}: {finding.rule}: {finding.message}")

    sections = [
        ("Findings" if changed is None else "On lines that this pull request changes", here),
        ("Elsewhere in the project", elsewhere),
    ]
    runner.write_summary(body.summary(result, origin.files_at(result.commit), sections))
    if elsewhere:
        runner.annotate(
            level, f"Findings outside the changed lines: {len(elsewhere)}. See the job summary."
        )
    if "failed" in result.verification.get("before", {}).values():
        runner.annotate(level, "\n".join(result.verdict))
    return int(result.failed)


def _changed_lines(
    result: Result, checkout: Checkout, origin: Origin, token: str
) -> ChangedLines | None:
    """None if there is no pull request, or no way to tell what it changes."""
    pull = runner.event().get("pull_request")
    if not pull or not result.findings:
        return None
    paths = {step.path for finding in result.findings for step in finding.route}
    paths |= {finding.path for finding in result.findings}
    try:
        return changed_lines(Api(origin.repository, token), pull["number"], checkout, paths)
    except ApiError as error:
        runner.annotate("notice", f"Annotating all findings: the changes cannot be read. {error}")
        return None


def _touch(finding: Finding, changed: ChangedLines) -> tuple[str, int] | None:
    """The first changed line of the hazard, or else of its route: a new boundary is a cause too."""
    places = [(finding.path, line) for line in range(finding.line, finding.end_line + 1)]
    places += [(step.path, step.line) for step in finding.route]
    for path, line in places:
        if line in changed.get(path, ()):
            return path, changed[path][line]
    return None


def _text(finding: Finding) -> str:
    route = [f"  {label(step)}: {step.note}" for step in finding.route]
    cell = f"Cell {finding.cell}: " if finding.cell else ""
    return "\n".join(filter(None, [cell + finding.message, finding.error, *route]))
