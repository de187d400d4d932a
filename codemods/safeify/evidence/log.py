"""Reads the errors and frames in a log, in whatever state it was pasted."""

from __future__ import annotations

import codecs
import html
import re
import sys
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from safeify.catalog.errors import Error
from safeify.catalog.loading import Catalog, load_catalog

Kind = Literal[
    "definition",  # names a function or class that pickle cannot find
    "type",  # names the type of an object that pickle refuses
    "getattr",
    "exception",
    "private-method",
    "main-guard",
    "global",  # names a variable that a worker lacks
    "no-fork",  # the program asks for fork where there is none
    "shared-handle",  # data that was damaged as forked workers read through one handle
    "forked-state",  # a library does not work in a forked process
    "echo",  # what one process prints because another has failed
    "other",
]


@dataclass(frozen=True)
class Frame:
    file: str  # with forward slashes
    line: int
    function: str


@dataclass(frozen=True)
class LoggedError:
    kind: Kind
    text: str  # the error's own line
    name: str = ""
    module: str = ""
    frames: tuple[Frame, ...] = ()  # those since the error before it, outermost first
    holders: tuple[str, ...] = ()  # the classes that Python 3.14 names, innermost first
    keys: tuple[str, ...] = ()  # and the attributes and dictionary keys
    entry: Error | None = None  # the catalog's, for a library's error
    # False if it has other causes too, and nothing shows that pickle or a worker was running.
    is_plausible: bool = True

    @property
    def is_about_workers(self) -> bool:
        return self.kind not in ("echo", "other") and self.is_plausible


@dataclass(frozen=True)
class Log:
    failures: tuple[LoggedError, ...]
    frames: tuple[Frame, ...]
    from_notebook: bool  # it has a notebook's or a prompt's frames


# A web page swallows anything that looks like a tag, and Markdown turns `__x__` into `**x**`.
_SYMBOL = r"(?P<name>[\w.<>*]*)"
_QUOTE = r"""['"`]?"""  # People retype these.
_MODULE = r"(?P<module>[\w.*]+)"
_TYPE = r"(?P<name>[\w.]+)"
_REPR = rf"(?:<function {_SYMBOL} ?at 0x\w+>|<class '(?P<cls>[\w.<>*]+)'>|<[^:]*>)?"
_WORDINGS: tuple[tuple[Kind, str], ...] = (
    ("definition", rf"Can't (?:pickle|get) local (?:object|attribute) '{_SYMBOL}'"),
    ("definition", rf"Can't (?:pickle|get) local object {_QUOTE}(?=\w+\.){_SYMBOL}"),
    ("definition", rf"Can't pickle local object {_REPR}"),
    ("definition", rf"Can't pickle .*?: attribute lookup {_SYMBOL} ?on {_MODULE} failed"),
    (
        "definition",
        rf"Can't pickle {_REPR} ?: it's not (?:found|the same object) as (?P<dotted>[\w.<>*]+)",
    ),
    ("definition", rf"Can't pickle {_REPR} ?: (?:import of module|No module named) '{_MODULE}'"),
    ("definition", rf"Can't get attribute '{_SYMBOL}' on(?: <module '{_MODULE}')?"),
    ("definition", rf"module '(?P<module>__(?:mp_)?main__)' has no attribute '{_SYMBOL}'"),
    ("type", rf"[Cc]an(?:not|'t) (?:pickle|serialize) {_QUOTE}{_TYPE}{_QUOTE} (?:object|instance)"),
    ("type", rf"{_TYPE} objects should only be shared between processes through inheritance"),
    ("type", r"(?P<name>pool) objects cannot be passed between processes"),
    ("type", r"(?P<name>ctypes) objects containing pointers cannot be pickled"),
    ("type", rf"{_TYPE} objects? (?:cannot be|is not|are not) pickle?(?:d|able)"),
    ("type", r"Pickling an (?P<name>AuthenticationString) object is disallowed"),
    ("type", r"(?:no default \W*reduce\W* due to non-trivial|cannot be converted .* for pickling)"),
    ("getattr", r"RecursionError: maximum recursion depth exceeded"),
    ("getattr", r"KeyError: '[_*]*(?:[gs]etstate|getnewargs(?:_ex)?)[_*]*'"),
    (
        "exception",
        r"TypeError: \(?['\"]?(?:(?P<name>[\w.<>]+)\.)?[_*]*init[_*]*\(\) (?:miss|takes)",
    ),
    ("private-method", r"'(?P<module>\w+)' object has no attribute '(?P<name>__\w*[^\W_]_?)'"),
    ("main-guard", r"An attempt has been made to start a new|finished its bootstrapping phase"),
    ("main-guard", r"RuntimeError: (?P<name>context) has already been set"),
    ("global", rf"NameError: (?:global )?name {_QUOTE}(?P<name>\w+){_QUOTE} is not defined"),
    ("no-fork", rf"cannot find context for {_QUOTE}(?P<name>fork(?:server)?)"),
    ("echo", r"EOFError: Ran out of input|pickle data was truncated|BrokenPipeError"),
    ("echo", r"BrokenProcessPool"),
    ("other", r"\b\w+(?:Error|Exception): \S"),
)
_Pattern = tuple[Kind, re.Pattern[str], Error | None]
# These errors have other causes too, so they count only where pickle or a worker was running.
_NEEDS_CONTEXT = ("getattr", "exception", "private-method", "global", "shared-handle")
_CONTEXT = re.compile(
    r"/multiprocessing/|/concurrent/futures/|pickle|/loky/|/utils/data/|^<string>"
)
_FRAMES = [
    re.compile(pattern)
    for pattern in (
        r'File "(?P<file>[^"]*)", line (?P<line>\d+)(?:, in (?P<function>[\w<>*]*))?',
        r"File (?P<file>.+?\.py):(?P<line>\d+)(?:, in (?P<function>[\w.<>]+))?",  # IPython
        r"(?<!\S)(?P<file>\S+\.py):(?P<line>\d+):? in (?P<function>[\w<>]+)",  # pytest, rich
        r"(?<!\S)(?P<file>\S+\.py) in (?P<function>[\w<>]+)\(",  # IPython 7
        r"(?<!\S)(?P<file>\S+\.py):(?P<line>\d+):(?: \w*(?:Error|Exception))? *$",  # pytest
    )
]
_HOLDER = re.compile(r"when serializing (\S+) object")
_KEY = re.compile(r"when serializing \S+ item '(\w+)'")
_NOTEBOOK = re.compile(
    r"(?:Cell|Input) In ?\[|<i?python-input-|ipykernel_\d+|\.ipynb\b|\"<stdin>\""
)
_LINK = re.compile(r"\[([^\]\n]*)\]\((?:file|https?|vscode[\w-]*):[^)\n]*\)")
_SPACED_NAME = re.compile(r"(?<=\.) (?=<(?:locals|lambda)>)|(?<=<locals>\.) | (?=\.<locals>)")
_ERROR_START = re.compile(r"[\w.]*(?:Error|Exception|BadZipFile|\.error)\b.*")
_SOURCE_LINE = re.compile(r"\braise [\w.]+\(|\bpytest\.raises\(|\bassertRaises")
_UNFINISHED = re.compile(r"[Cc]an(?:'t|not) (?:pickle|get|serialize)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u00a0", "''\"\" ")
_LONGEST_LINE = 4000
_BOOTSTRAPPING = (
    "RuntimeError: An attempt has been made to start a new process before the current process "
    "has finished its bootstrapping phase."
)


def read_log(pasted: str | bytes, catalog: Catalog | None = None) -> Log:
    patterns = _patterns(catalog or load_catalog())
    text = _clean(pasted)
    lines = [_shortened(line) for line in text.splitlines()]
    failures: list[LoggedError] = []
    frames: list[Frame] = []
    first_frame = 0
    for index, line in enumerate(lines):
        found = [match for pattern in _FRAMES if (match := pattern.search(line))][:1]
        if found and found[0].re is _FRAMES[0]:
            found = list(_FRAMES[0].finditer(line))  # A paste may have lost its line breaks.
        frames += map(_frame, found)
        if error := _match_error(patterns, line, lines[index + 1 : index + 2]):
            kind, match, entry = error
            own = tuple(frames[first_frame:])
            failures.append(replace(_failure(kind, match, own, _notes(lines, index)), entry=entry))
            if kind not in ("echo", "other"):  # Those may be another worker's, cutting in.
                first_frame = len(frames)
    if not any(_CONTEXT.search(frame.file) for frame in frames):
        failures = [replace(each, is_plausible=_stands_alone(each, frames)) for each in failures]
    return Log(tuple(failures), tuple(frames), bool(_NOTEBOOK.search(text)))


def _patterns(catalog: Catalog) -> list[_Pattern]:
    libraries: list[_Pattern] = [
        (entry.cause, re.compile(re.escape(text)), entry)
        for entry in catalog.errors
        for text in entry.text
    ]
    return libraries + [(kind, re.compile(wording), None) for kind, wording in _WORDINGS]


def _stands_alone(failure: LoggedError, frames: list[Frame]) -> bool:
    """Whether it counts without a frame of pickle's or of a worker's."""
    if failure.kind in ("global", "shared-handle"):
        return not frames  # People often paste the last line alone.
    return failure.kind not in _NEEDS_CONTEXT or "state" in failure.text


def decode_output(raw: bytes) -> str:
    """A program's saved output. PowerShell's `>` writes UTF-16, and cmd.exe's the ANSI page."""
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16", "replace")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("mbcs" if sys.platform == "win32" else "cp1252", "replace")


def _clean(pasted: str | bytes) -> str:
    if isinstance(pasted, bytes):
        pasted = decode_output(pasted)
    text = html.unescape(_COLOUR.sub("", pasted)).translate(_PLAIN_MARKS)
    # An editor makes links of paths, and a translator puts spaces after dots.
    text = _SPACED_NAME.sub("", _LINK.sub(r"\1", text))
    lines = []
    for line in text.splitlines():
        if 'File \\"' in line:  # a traceback inside a JSON string
            line = re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], line)
        lines.append(re.sub(r"\\+'", "'", line))  # an error inside the repr of another
    return "\n".join(lines)


def _shortened(line: str) -> str:
    """The two ends of a long line: a pool quotes a whole result, and gives the reason last."""
    half = _LONGEST_LINE // 2
    return line if len(line) <= _LONGEST_LINE else f"{line[:half]} {line[-half:]}"


def _match_error(
    patterns: list[_Pattern], line: str, following: list[str]
) -> tuple[Kind, re.Match[str], Error | None] | None:
    if _SOURCE_LINE.search(line):
        return None
    # A terminal may have wrapped the message, between two words or inside one.
    readings = [line]
    if following and _UNFINISHED.search(line):
        readings += [f"{line.rstrip()} {following[0].strip()}", line + following[0]]
    for kind, pattern, entry in patterns:
        for reading in readings:
            if match := pattern.search(reading):
                return kind, match, entry
    return None


def _failure(
    kind: Kind, match: re.Match[str], frames: tuple[Frame, ...], notes: str
) -> LoggedError:
    parts = {key: value for key, value in match.groupdict().items() if value}
    name, module = parts.get("name", ""), parts.get("module", "")
    dotted = parts.get("dotted") or parts.get("cls")
    if dotted and name and dotted.endswith(f".{name}"):
        module = dotted.removesuffix(f".{name}")
    elif dotted:
        name, module = dotted, "?"  # Only the project can tell where the module's name ends.
    start = _ERROR_START.search(match.string)
    text = start[0] if start and start.start() <= match.start() else match.string[match.start() :]
    if kind == "main-guard" and not name:
        text = _BOOTSTRAPPING  # Python spreads it over several lines.
    holders, keys = tuple(_HOLDER.findall(notes)), tuple(_KEY.findall(notes))
    return LoggedError(kind, text.strip(), name, module, frames, holders, keys)


def _notes(lines: list[str], index: int) -> str:
    following = filter(str.strip, lines[index + 1 : index + 200])
    return "\n".join(takewhile(lambda line: "when serializing" in line, following))


def _frame(match: re.Match[str]) -> Frame:
    parts = match.groupdict()
    file = re.sub(r"\\+", "/", parts["file"])
    return Frame(
        file, int(parts.get("line") or 0), (parts.get("function") or "").rpartition(".")[2]
    )
