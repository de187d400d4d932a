"""The verdict of `--verify`: a small table, and a few lines on what needs the reader."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from safeify.findings import Finding
from safeify.report.console import Console, Piece
from safeify.report.locating import Locator, place_name
from safeify.sources.configuration import shortest_name
from safeify.wording import count, listed

if TYPE_CHECKING:
    from safeify.pipeline.verify import RunResult, Verdict

_MOST_NAMED = 3  # without -v
_COLUMN = 12
_LONGEST_LINE = 200
_WORDS = {"differs": "wrong output", "stopped": "passed, stopped"}


def print_verdict(verdict: Verdict, locator: Locator, console: Console, *, verbose: bool) -> None:
    console.line()
    for row in _table(verdict):
        console.line(*row)
    console.line()
    here = os.path.join(os.getcwd(), "")
    for methods, result in _failures(verdict):
        console.paragraph((f"Under {methods}:", "error"), " ", text=result.error, indent=2)
        for line in result.excerpt:
            console.line(("  | ", "frame"), (line.replace(here, "")[:_LONGEST_LINE], "faint"))
        for detail in _details(result, locator):
            console.paragraph("  ", text=detail)
        console.line()
    for sentence in _remarks(verdict, locator, verbose):
        console.paragraph(text=sentence, indent=0)
    headline, advice = _conclusion(verdict)
    style = "good" if verdict.is_verified else "warning" if verdict.passed else "error"
    console.paragraph((headline, style), " ", text=advice, indent=0)


def verdict_sentences(verdict: Verdict, locator: Locator) -> list[str]:
    """The verdict without its table, for a pull request: the conclusion first."""
    failures = (
        " ".join([f"Under {methods}: {result.error.rstrip('.')}.", *_nearest(result, locator)])
        for methods, result in _failures(verdict)
    )
    return [" ".join(_conclusion(verdict)), *failures, *_remarks(verdict, locator, verbose=False)]


def _table(verdict: Verdict) -> Iterator[list[Piece]]:
    columns = (
        {"before": verdict.before, "after": verdict.after}
        if verdict.after
        else {"now": verdict.before}
    )
    width = max(len(_word(result)) for result in verdict.before.values()) + 3
    titles = "".join(title.ljust(width) for title in columns).rstrip()
    yield [("  " + "".ljust(_COLUMN) + titles, "faint")]
    for method in verdict.before:
        results = [column[method] for column in columns.values()]
        words = [_word(result).ljust(width) for result in results[:-1]] + [_word(results[-1])]
        styles = ["added" if result.passed else "removed" for result in results]
        yield ["  " + method.ljust(_COLUMN), *zip(words, styles, strict=True)]


def _word(result: RunResult) -> str:
    return _WORDS.get(result.state, "passed" if result.passed else "failed")


def _failures(verdict: Verdict) -> list[tuple[str, RunResult]]:
    """Each failure that is left, once, with the start methods that share it."""
    methods: dict[str, list[str]] = {}
    for method, result in verdict.final.items():
        if not result.passed:
            methods.setdefault(result.error, []).append(method)
    return [(listed(names), verdict.final[names[0]]) for names in methods.values()]


def _details(result: RunResult, locator: Locator) -> list[str]:
    return [*_nearest(result, locator), f"All that it printed is in {shortest_name(result.log)}"]


def _nearest(result: RunResult, locator: Locator) -> list[str]:
    finding = result.nearest
    if finding is None:
        return []
    is_on_offer = finding.safety == "unsafe" and not finding.fixable
    advice = " --unsafe-fixes tries its fix." if is_on_offer else ""
    return [f"The nearest finding is {finding.rule}, for {_named(finding, locator)}.{advice}"]


def _remarks(verdict: Verdict, locator: Locator, verbose: bool) -> Iterator[str]:
    def names(findings: Sequence[Finding]) -> str:
        ranked = sorted(findings, key=lambda each: each.safety != "unsafe")
        named = [_named(each, locator) for each in ranked[: None if verbose else _MOST_NAMED]]
        more = len(findings) - len(named)
        return listed([*named, f"{more} more"] if more else named)

    for each in verdict.taken_back:
        cause = f"With it, under {each.start_method}, {each.cause.rstrip('.')}."
        yield f"Took back the fix for {_named(each.finding, locator)}. {cause}"
    if verdict.exercised:
        fixes = count(len(verdict.exercised), "fix", "fixes")
        yield f"The run exercised {fixes}: {names(verdict.exercised)}."
    if verdict.unexercised:
        fixes = count(len(verdict.unexercised), "fix", "fixes")
        yield f"The run was not seen to reach {fixes}: {names(verdict.unexercised)}."
    yield from verdict.notes
    if verdict.unix_methods and (verdict.is_verified or not verdict.passed):
        yield f"The program {_pins(verdict)}."
    if any(result.state == "stopped" for result in verdict.final.values()):
        yield "It was stopped at the time limit, after its workers had started and given results."


def _conclusion(verdict: Verdict) -> tuple[str, str]:
    command = f"`{verdict.command}`"
    failed = {method: result for method, result in verdict.final.items() if not result.passed}
    if verdict.is_verified:
        return "Verified.", f"{command} passes under {listed(list(verdict.final))}."
    if not failed and verdict.unix_methods:
        advice = "To test spawn, remove the pin, or let --assume-spawn rewrite it."
        return "Not verified.", f"{command} passes, but it {_pins(verdict)}. {advice}"
    if not failed:
        return "Not verified.", (
            f"{command} passes, but it started no worker that safeify could see, which proves "
            "nothing about workers. Give a command that starts some."
        )
    if all(result.state == "unrelated" for result in failed.values()):
        advice = "fails for a reason that has nothing to do with workers, which proves nothing"
        return "Not verified.", f"{command} {advice} either way. Mend that, and run again."
    still = "still " if verdict.after else ""
    return "Not verified.", f"{command} {still}fails under {listed(list(failed))}."


def _pins(verdict: Verdict) -> str:
    return f"asks by name for {listed(verdict.unix_methods)}, which Windows lacks"


def _named(finding: Finding, locator: Locator) -> str:
    place = place_name(locator.finding(finding))
    place += ", unsafe" if finding.fixed and finding.safety == "unsafe" else ""
    name = "the start-up code" if finding.symbol == "<module>" else f"`{finding.symbol}`"
    return f"{name} ({place})"
