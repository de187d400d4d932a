"""Carries out the edits to one file, in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from safeify.rewrite.checks import Rejected, check, newly_unused_imports
from safeify.rewrite.formatting import keep_formatted, layout_to_write
from safeify.rewrite.imports import add_import, remove_imports
from safeify.rewrite.layout import Layout
from safeify.rewrite.overlap import span
from safeify.rewrite.ranges import Block, Edit, Import, Replace
from safeify.rewrite.splicing import OverlappingEdits, splice
from safeify.rewrite.wrapping import wrap_lines
from safeify.sources.parsed import ParsedFile
from safeify.sources.reading import UnreadableSource
from safeify.sources.settings import Settings


def apply_edits(
    original: ParsedFile,
    edits: Iterable[Edit],
    settings: Settings | None = None,
    is_exported: Callable[[str], bool] = lambda name: False,
) -> str:
    """The checked text. Raises `Rejected`.

    `is_exported` tells which of the module's names other files use, so that their imports stay.
    """
    layout = layout_to_write(original, settings or Settings())
    edits = list(dict.fromkeys(edits))
    takes_moved_code = any(isinstance(edit, Block) and edit.moved for edit in edits)
    try:
        file = _edit(original, edits, layout)
        for wanted in sorted((edit for edit in edits if isinstance(edit, Import)), key=repr):
            if (edit := add_import(file, wanted)) is not None:
                file = _edit(file, [edit], layout)
        unused = {
            (line, name)
            for line, name in newly_unused_imports(original, file)
            if file.lines[line - 1][:1].isspace() or not is_exported(name)
        }
        if unused:
            file = _edit(file, remove_imports(file, unused), layout)
        if (
            layout.may_be_black
            and not takes_moved_code
            and (text := keep_formatted(original, file, layout.limit)) != file.text
        ):
            file = ParsedFile(file.path, text)
    except UnreadableSource as error:
        raise Rejected(f"the result would not compile ({error.message})") from None
    except OverlappingEdits as error:
        raise Rejected(f"it would change line {error} in two ways") from None
    carried = [span(original, edit) for edit in edits if isinstance(edit, Block) and edit.carried]
    gone = [original.text[start:end] for start, end in carried]
    gone += (comment for e in edits if isinstance(e, Block | Replace) for comment in e.spent)
    check(original, file, gone, takes_moved_code)
    return file.text


def _edit(file: ParsedFile, edits: Iterable[Edit], layout: Layout) -> ParsedFile:
    spliced = splice(file, (e for e in edits if isinstance(e, Replace | Block)), layout)
    file = ParsedFile(file.path, spliced.text)
    if spliced.too_long:
        file = ParsedFile(file.path, wrap_lines(file, spliced.too_long, layout))
    return file
