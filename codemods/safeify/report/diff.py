"""Unified diffs: exact bytes for `git apply`, and colour for people."""

from __future__ import annotations

import difflib
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from safeify.report.console import Console
from safeify.sources.git import repository_of
from safeify.sources.reading import decode, notebook_of

_NEEDS_QUOTES = re.compile(rb'[\x00-\x1f\x7f"\\]')
_LINE_STYLES = {"+": "added", "-": "removed", "@": "place"}


def patch_path(root: Path, path: str) -> str:
    """The name under which `git apply`, run in the working directory, finds a file.

    In a repository, git counts from its top. No name can lead out of the folder where git runs,
    so a file elsewhere is named from its own repository or project.
    """
    file, here = root / path, Path(os.path.realpath(os.getcwd()))
    bases = (repository_of(here) or here, repository_of(root) or root)
    return next(file.relative_to(base) for base in bases if file.is_relative_to(base)).as_posix()


def patch(path: str, before: bytes | None, after: bytes) -> bytes:
    """One file's part of a patch. `before` is None for a new file."""
    old, new = (_quoted(side + os.fsencode(path)) for side in (b"a/", b"b/"))
    tab = b"\t" if " " in path else b""
    # Only a line feed ends a line for git.
    lines = difflib.diff_bytes(
        difflib.unified_diff,
        io.BytesIO(before or b"").readlines(),
        io.BytesIO(after).readlines(),
        b"/dev/null" if before is None else old + tab,
        new + tab,
    )
    mode = b"new file mode 100644\n" if before is None else b""
    return b"diff --git %s %s\n%s" % (old, new, mode) + b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in lines
    )


def print_diff(
    path: str, before: bytes | None, after: bytes, console: Console, *, mark_indents: bool = True
) -> None:
    """A diff for people. A notebook's shows the code of each cell that changes, and no JSON."""
    old, new = notebook_of(before or b""), notebook_of(after)
    if old and new:
        parts = [
            (f"{path}:cell {n}", code, new.sources.get(n, "")) for n, code in old.sources.items()
        ]
    else:
        parts = [(path, decode(before or b""), decode(after))]
    for name, old_text, new_text in parts:
        if old_text != new_text:
            console.line(("--- /dev/null" if before is None else f"--- a/{name}", "strong"))
            console.line((f"+++ b/{name}", "strong"))
            for line in _hunks(old_text, new_text, mark_indents):
                print_diff_line(line, console)


def print_diff_line(line: str, console: Console) -> None:
    console.line((line, _LINE_STYLES[line[0]]) if line[0] in _LINE_STYLES else line)


def _hunks(before: str, after: str, mark_indents: bool) -> Iterator[str]:
    """Without `mark_indents`, a line that is only indented counts as unchanged."""
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    keys = [lines if mark_indents else [line.lstrip() for line in lines] for lines in (old, new)]
    for group in difflib.SequenceMatcher(None, keys[0], keys[1]).get_grouped_opcodes():
        (_, start, _, new_start, _), (_, _, end, _, new_end) = group[0], group[-1]
        yield f"@@ -{_range(start, end)} +{_range(new_start, new_end)} @@"
        for tag, start, end, new_start, new_end in group:
            if tag != "equal":
                yield from (f"-{line}" for line in old[start:end])
            yield from (f"{' ' if tag == 'equal' else '+'}{s}" for s in new[new_start:new_end])


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _quoted(name: bytes) -> bytes:
    if not _NEEDS_QUOTES.search(name):
        return name
    return b'"%s"' % _NEEDS_QUOTES.sub(lambda match: b"\\%03o" % match[0][0], name)
