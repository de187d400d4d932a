"""The text of the pull request and of the job summary."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from itertools import groupby
from textwrap import indent

from safeify.bot import declined
from safeify.bot.markdown import code, link, prose
from safeify.bot.result import Result
from safeify.bot.runner import SUMMARY_LIMIT
from safeify.bot.tense import as_done
from safeify.findings import SYNTAX_ERROR, Finding

BODY_LIMIT = 65536
WITHDRAWN = "<!-- safeify: withdrawn -->"

Section = tuple[str, Sequence[Finding]]

_MOST_NAMED = 5  # of the files that do not parse
_HEADING_ROOM = 300  # for a section's heading, the line under it, and its count of what is left out
_UNSAFE_APPLIED = "Fixed, but not shown to be safe"
_UNSAFE_LEFT = "Unsafe fixes, not applied"
_UNDER_HEADING = {
    _UNSAFE_APPLIED: "Review these first. Each says what could not be shown.",
    _UNSAFE_LEFT: "`--unsafe-fixes` in `args` applies these. `safeify -i` offers them one by one.",
}
_FOR_THE_REVIEWER = (
    (
        {"local-function", "local-class", "main-guard"},
        "Moved code is easier to review with **Hide whitespace**, or with "
        "`git show --color-moved --color-moved-ws=allow-indentation-change`.",
    ),
    (
        {"eager-handle"},
        "Where a handle is now opened on first use, a bad path fails at that use.",
    ),
)


def pull_request(result: Result, files_url: str, declined_in: Sequence[int] = ()) -> str:
    files = _count({finding.path for finding in result.fixed}, "file")
    done = f"safeify fixed {_count(result.fixed, 'problem')} with worker processes, in {files}."
    if result.created:
        modules = ", ".join(map(code, result.created))
        done += f" It added {modules}, which workers can import."
    if left := _hazards(result.remaining):
        done += f" It left {_count(left, 'other')}, listed last."
    review = []
    if result.verified:
        review.append("The workflow's `verify` command passed on this change.")
    elif not result.verdict:
        review.append("The changed files compile. No tests were run on them.")
    rules = {finding.rule for finding in result.fixed}
    review += [advice for about, advice in _FOR_THE_REVIEWER if about & rules]
    closed = ", ".join(f"#{number}" for number in declined_in)
    intro = _paragraphs(
        *_verdict(result),
        done,
        "On macOS and Windows, and on Linux from Python 3.14, a worker starts afresh and gets "
        "its inputs by pickle. A forked worker shares its parent's open files instead.",
        " ".join(review),
        closed and f"Some of these fixes were in {closed}, closed unmerged; others are new.",
        _not_examined(result, files_url),
    )
    footer = (
        "---\n\n"
        "Links show the code before this change. Later runs update this pull request, unless "
        "you push to its branch. Close it to decline these fixes, or put "
        "`# safeify: ignore[rule]` on a line to decline one.\n\n"
        + declined.record(declined.keys_of(result.fixed))
    )
    return _document(intro, _sections(result), footer, files_url, BODY_LIMIT)


def withdrawal(result: Result, files_url: str) -> str:
    intro = f"Closed by safeify, which has nothing left to fix as of {result.commit}."
    return _document(intro, _sections(result), WITHDRAWN, files_url, BODY_LIMIT)


def summary(result: Result, files_url: str, sections: Sequence[Section] | None = None) -> str:
    fixable = sum(finding.fixable for finding in result.remaining)
    intro = _paragraphs(
        f"# safeify: {_count(_hazards(result.findings), 'finding')}",
        *_verdict(result),
        f"Running `safeify` in the repository fixes {fixable}." if fixable else "",
        _not_examined(result, files_url),
    )
    return _document(intro, sections or _sections(result), "", files_url, SUMMARY_LIMIT - 1)


def _sections(result: Result) -> list[Section]:
    def graded(findings: list[Finding], unsafe: bool) -> list[Finding]:
        return [finding for finding in findings if (finding.safety == "unsafe") == unsafe]

    return [
        (_UNSAFE_APPLIED, graded(result.fixed, unsafe=True)),
        ("Fixed", graded(result.fixed, unsafe=False)),
        (_UNSAFE_LEFT, graded(result.remaining, unsafe=True)),
        ("Needs a person", graded(result.remaining, unsafe=False)),
    ]


def _hazards(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.rule != SYNTAX_ERROR]


def _verdict(result: Result) -> list[str]:
    """The paragraphs for `--verify`: its conclusion, a table of start methods, and the rest."""
    if not result.verdict:
        return []
    conclusion, *remarks = map(prose, result.verdict)
    columns = {when: runs for when, runs in result.verification.items() if runs}
    titles = list(columns) if len(columns) > 1 else ["now"]
    rows = [["start method", *titles], ["---"] * (1 + len(titles))]
    for method in result.verification["before"]:
        rows.append([method, *(runs.get(method, "not run") for runs in columns.values())])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return [f"**{conclusion}**", table, *remarks]


def _not_examined(result: Result, files_url: str) -> str:
    """One line for the files that do not parse, and the places where a search did not finish."""
    sentences = []
    if unparsed := result.unparsed:
        names = [link(files_url, finding) for finding in unparsed[:_MOST_NAMED]]
        more = len(unparsed) - len(names)
        listed = ", ".join(names) + (f" and {more} more" if more else "")
        sentences.append(f"{_count(unparsed, 'file')} could not be parsed: {listed}.")
    if result.unexamined:
        places = _count(range(result.unexamined), "place")
        sentences.append(f"{places} could not be examined; `safeify --check -v` says why.")
    return " ".join(sentences)


def _paragraphs(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))


@dataclass
class _Entry:
    brief: str
    route: str
    shown: bool = False
    with_route: bool = False


def _document(
    intro: str, sections: Sequence[Section], footer: str, files_url: str, limit: int
) -> str:
    listed = {
        title: [_entry(finding, files_url) for finding in hazards]
        for title, found in sections
        if (hazards := _hazards(found))
    }
    _fit(list(listed.values()), limit - _size(intro) - _size(footer) - _HEADING_ROOM * len(listed))
    blocks = [intro]
    for title, entries in listed.items():
        blocks += [f"## {title} ({len(entries)})", _UNDER_HEADING.get(title, "")]
        for entry in entries:
            blocks += [entry.brief] * entry.shown + [entry.route] * entry.with_route
        if hidden := sum(not entry.shown for entry in entries):
            blocks.append(f"{hidden} more do not fit here. `safeify --check` lists them all.")
        elif any(entry.route and not entry.with_route for entry in entries):
            blocks.append("Some routes do not fit here. `safeify --check` shows them all.")
    return _paragraphs(*blocks, footer)


def _fit(sections: list[list[_Entry]], room: int) -> None:
    """Findings go in before routes do, and the sections take turns."""
    longest = max(map(len, sections), default=0)
    turns = [entries[i] for i in range(longest) for entries in sections if i < len(entries)]
    for entry in turns:
        if _size(entry.brief) <= room:
            entry.shown = True
            room -= _size(entry.brief)
    for entry in turns:
        if entry.shown and _size(entry.route) <= room:
            entry.with_route = True
            room -= _size(entry.route)


def _size(block: str) -> int:
    # In bytes, which no way of counting characters exceeds; with the blank line after it.
    return len(block.encode()) + 2


def _entry(finding: Finding, files_url: str) -> _Entry:
    """One item of a list. A fix leads with what was done, since its error tells why."""
    place = link(files_url, finding)
    if finding.fixed:
        said = _subject(finding.symbol) + prose(as_done(finding.remedy))
        why = prose(finding.problem)
    else:
        said, why = prose(finding.message), ""
    if finding.error:
        said += f"<br>{'Prevents' if finding.fixed else 'Causes'}: {_error(finding.error)}"
    return _Entry(f"- {place} ({finding.rule})<br>{said}", _route(finding, why, files_url))


def _subject(symbol: str) -> str:
    owner, _, name = symbol.rpartition(".<locals>.")
    if name in ("", "<module>"):
        return ""
    subject = "A lambda" if name == "<lambda>" else code(name)
    return f"{subject} in {code(owner)}: " if owner else f"{subject}: "


def _error(text: str) -> str:
    """An error message is quoted as code; a symptom, such as wrong data, is a sentence."""
    return prose(text) if text[0].islower() else code(text)


def _route(finding: Finding, why: str, files_url: str) -> str:
    if not finding.route:
        return ""
    standing = {
        "observed": " (seen in a run)",
        "certain": "",
        "likely": " (likely: a step was matched by name, or assumed)",
    }[finding.confidence]
    lines = [f"<details><summary>Route to the worker{standing}</summary>", ""]
    lines += [why, ""] if why else []
    places = groupby(finding.route, lambda step: (step.path, step.line))
    for number, (_, group) in enumerate(places, 1):
        steps = list(group)
        notes = "; ".join(prose(step.note) for step in steps)
        lines.append(f"{number}. {link(files_url, steps[0], short=True)} {notes}")
    return indent("\n".join([*lines, "", "</details>"]), "  ")


def _count(things: Sized, noun: str) -> str:
    return f"{len(things)} {noun}{'' if len(things) == 1 else 's'}"
