"""Turns edits into range edits. Every module of this package is loaded for its renderers."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from functools import cache, singledispatch

import libcst as cst

from safeify.rewrite.checks import Rejected
from safeify.rewrite.editor import FileEditor
from safeify.rewrite.edits import CreateModule, Edit
from safeify.rewrite.ranges import RangeEdit
from safeify.rewrite.text import too_large
from safeify.sources.parsed import ParsedFile
from safeify.sources.settings import Settings


@singledispatch
def renderer(edit: Edit, editor: FileEditor) -> None:
    """Carry out one edit. Add a kind with `@renderer.register`, on a function annotated so."""
    if not isinstance(edit, RangeEdit):
        raise TypeError(f"no renderer is registered for {type(edit).__name__}")
    editor.add(edit)


def render(
    edits: Iterable[Edit], file_of: Callable[[str], ParsedFile], settings: Settings | None = None
) -> tuple[RangeEdit, ...]:
    """The range edits that make up one fix. Raises `Rejected` if it cannot be written."""
    _load_renderers()
    editors: dict[str, FileEditor] = {}
    try:
        for edit in dict.fromkeys(edits):
            if edit.path not in editors:
                is_new = isinstance(edit, CreateModule)
                file = ParsedFile(edit.path, "") if is_new else file_of(edit.path)
                if reason := too_large(file.text):
                    raise Rejected(reason)
                editors[edit.path] = FileEditor(file, settings)
            renderer(edit, editors[edit.path])
        return tuple(edit for editor in editors.values() for edit in editor.edits)
    except cst.ParserSyntaxError as error:
        raise Rejected(f"LibCST cannot parse the code to be changed ({error.message})") from None


@cache
def _load_renderers() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
