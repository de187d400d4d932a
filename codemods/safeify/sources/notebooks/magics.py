"""Turns a cell's IPython syntax into Python with the same lines, and back.

A magic or a shell line becomes a call with its text. A magic that only times a statement, such
as `%time pool.map(...)`, becomes that statement with the magic in a comment.
"""

from __future__ import annotations

import ast
import enum
import re
import tokenize
import warnings
from dataclasses import dataclass

_MAGIC_CALL = "get_ipython().run_cell("
_TIMERS = "time|timeit|prun|memit"
_TARGETS = r"[\w.,()\[\]*'\" ]+=\s*"
_MAGIC = re.compile(rf"(?:{_TARGETS}(?=[%!])|(?=[%!?]|[\w.*]+\?\??\s*$))")
_MAY_HAVE_MAGIC = re.compile(r"(?m)(?:^|=)\s*[%!?]|\?\s*$")
_TIMER = re.compile(rf"%(?:{_TIMERS})\s+(?:-[nrplsTDi]\s*\S+\s+|-[\w-]+\s+)*")
_TIMED = re.compile(r"(?m)^([ \t]*)(.*)  # <(assigned )?magic (%.*)>$")
# IPython takes these without their `%` in a cell of one line.
_AUTOMAGIC = re.compile(
    r"(?:cat|cd|conda|cp|env|load_ext|ls|mamba|matplotlib|mkdir|mv|pip|rm|run|time|timeit|uv)"
    r" +[^=(\s].*\s*\Z"
)
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w*)(.*)\n?")
_RUN_AS_PYTHON = (*_TIMERS.split("|"), "capture")


class Effect(enum.Enum):
    """What a magic or a shell line may do to the code around it."""

    NONE = enum.auto()
    CHANGES_DIRECTORY = enum.auto()
    BINDS_NAMES = enum.auto()
    UNKNOWN = enum.auto()  # It may install a package, or set a variable of the environment.


_EFFECTS = {
    **dict.fromkeys(("autoreload", "config", "load_ext", "ls", "matplotlib", "pwd"), Effect.NONE),
    **dict.fromkeys(("cd", "popd", "pushd"), Effect.CHANGES_DIRECTORY),
    **dict.fromkeys(("load", "pylab", "run", "store"), Effect.BINDS_NAMES),
}


@dataclass(frozen=True)
class CellCode:
    """A cell's source in parts: `head + indent + code + tail`, with magics masked in `code`."""

    head: str  # whole lines: blank ones, and cell magics such as `%%time`
    indent: str  # of the first line, which IPython strips from every line
    code: str
    tail: str  # white space
    masks: tuple[tuple[str, str], ...]  # each call that stands for a magic, and that magic
    written_file: str | None = None  # by `%%writefile`

    def source_with(self, code: str) -> str:
        """The cell's source, if its code were this."""
        for mask, magic in self.masks:
            code = code.replace(mask, magic)
        lines = _TIMED.sub(_with_timer, code).split("\n")
        return self.head + "\n".join(line and self.indent + line for line in lines) + self.tail


def read_cell(source: str) -> CellCode:
    """The code is empty for a cell that is not Python, such as one that starts with `%%bash`."""
    start = 0
    while magic := _CELL_MAGIC.match(source, start):
        if magic[1] not in _RUN_AS_PYTHON:
            is_writer = magic[1] in ("writefile", "file") and magic[2].strip()
            name = magic[2].split()[-1].strip("'\"") if is_writer else None
            return CellCode(source, "", "", "", (), name)
        start = magic.end()
    body = source[start:].rstrip()
    first = len(body) - len(body.lstrip())
    line_start = body.rfind("\n", 0, first) + 1
    indent = body[line_start:first]
    code = "\n".join(line.removeprefix(indent) for line in body[line_start:].split("\n"))
    masks: dict[str, str] = {}
    if _AUTOMAGIC.match(code):
        code = _masked([f"%{code}"], masks)  # It needs the `%` if the cell gains a line.
    elif _MAY_HAVE_MAGIC.search(code):
        code = "\n".join(_as_python(code.split("\n"), masks))
    head, tail = source[: start + line_start], source[start + len(body) :]
    return CellCode(head, indent, code, tail, tuple(masks.items()))


def has_magic(code: str) -> bool:
    """Whether some lines of a notebook's script would not be Python outside IPython."""
    return _MAGIC_CALL in code or bool(_TIMED.search(code))


def magic_effect(call: ast.Call) -> Effect | None:
    """None unless the call stands for a magic or a shell line."""
    match call:
        case ast.Call(
            ast.Attribute(ast.Call(ast.Name("get_ipython")), "run_cell"), [ast.Constant(str(text))]
        ):
            return _EFFECTS.get(text.removeprefix("%").partition(" ")[0], Effect.UNKNOWN)
    return None


def is_form_field(line: str) -> bool:
    """Whether Colab shows the assignment on a line as a field of a form."""
    return "@param" in line.partition("#")[2]


def _as_python(lines: list[str], masks: dict[str, str]) -> list[str]:
    python = []
    index = 0
    while index < len(lines):
        end = index + 1
        statement = lines[index].lstrip()
        if match := _MAGIC.match(statement):
            while lines[end - 1].endswith("\\") and end < len(lines):
                end += 1
            indent = lines[index].removesuffix(statement)
            magic = [statement[match.end() :], *lines[index + 1 : end]]
            python.append(indent + (_timed(match[0], magic) or match[0] + _masked(magic, masks)))
        else:
            end = index + _statement_length(lines[index:])
            python += lines[index:end]
        index = end
    return python


def _statement_length(lines: list[str]) -> int:
    """How many lines the first logical line takes. Within it, a `%` or `!` is no magic."""
    feed = (line.lstrip() + "\n" for line in lines)
    try:
        if lines[0].strip()[:1] not in ("", "#"):
            tokens = tokenize.generate_tokens(lambda: next(feed, ""))
            return next((t.start[0] for t in tokens if t.type == tokenize.NEWLINE), len(lines))
    except (tokenize.TokenError, SyntaxError):
        pass  # the parser reports it
    return 1


def _masked(magic: list[str], masks: dict[str, str]) -> str:
    mask = _MAGIC_CALL + "\n".join(map(repr, magic)) + ")"
    masks[mask] = "\n".join(magic)
    return mask


def _timed(targets: str, magic: list[str]) -> str | None:
    timer = _TIMER.match(magic[0])
    if timer is None or len(magic) > 1:
        return None
    statement = targets + magic[0][timer.end() :]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if not ast.parse(statement).body:
                return None
    except (SyntaxError, ValueError):
        return None
    return f"{statement}  # <{'assigned ' if targets else ''}magic {timer[0]}>"


def _with_timer(line: re.Match[str]) -> str:
    indent, statement, is_assigned, timer = line.groups()
    targets = re.match(_TARGETS, statement) if is_assigned else None
    start = targets.end() if targets else 0
    return indent + statement[:start] + timer + statement[start:]
