"""Edits that move top-level statements to another module."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from safeify.rewrite.edits import CreateModule, Edit, Import
from safeify.sources.parsed import ParsedFile


@dataclass(frozen=True)
class Contents:
    """What a module takes over from the file `source`, whose nodes these are."""

    source: ParsedFile
    imports: tuple[Import | ast.stmt, ...]  # a statement is copied, and stays in `source` too
    shared: tuple[str, ...]  # lines that bind the globals which `source` sets, under `note`
    note: str
    statements: tuple[ast.stmt, ...]
    changes: tuple[Edit, ...] = ()  # made in the copy of its one statement


@dataclass(frozen=True)
class StartModule(CreateModule):
    """Create a module for moved code. `code` is the text of its docstring."""

    contents: Contents


@dataclass(frozen=True)
class ExtendModule(Edit):
    """Add moved code at the end of a module, and its imports to those that are there."""

    contents: Contents


@dataclass(frozen=True)
class MoveOut(Edit):
    """Remove adjacent statements with their comments, and put `code`, if any, in their place."""

    statements: tuple[ast.stmt, ...]
    code: str
