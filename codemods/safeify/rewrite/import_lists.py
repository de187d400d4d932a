"""Changes an import's list of names, keeping its brackets, commas and comments."""

from __future__ import annotations

from collections.abc import Callable

import libcst as cst

from safeify.rewrite.ranges import Import, Replace
from safeify.semantic.nodes import AnyImport
from safeify.sources.parsed import ParsedFile

_Names = list[cst.ImportAlias]


def with_name(file: ParsedFile, statement: AnyImport, wanted: Import) -> Replace:
    return _with_names(file, statement, lambda names: _joined(names, wanted))


def with_only(file: ParsedFile, statement: AnyImport, keep: list[bool]) -> Replace:
    return _with_names(file, statement, _only(keep))


def _with_names(
    file: ParsedFile, statement: AnyImport, change: Callable[[_Names], _Names]
) -> Replace:
    module = cst.parse_module(file.source(statement))
    node = cst.ensure_type(module.body[0], cst.SimpleStatementLine).body[0]
    assert isinstance(node, cst.Import | cst.ImportFrom)
    assert not isinstance(node.names, cst.ImportStar)
    text = module.code_for_node(node.with_changes(names=change(list(node.names))))
    return Replace(file.path, file.start(statement), file.end(statement), text)


def _only(keep: list[bool]) -> Callable[[_Names], _Names]:
    def change(names: _Names) -> _Names:
        kept = [name for name, stays in zip(names, keep, strict=True) if stays]
        return [*kept[:-1], kept[-1].with_changes(comma=names[-1].comma)]

    return change


def _joined(names: _Names, wanted: Import) -> _Names:
    name = wanted.name or ""
    new = cst.ImportAlias(
        cst.Name(name), cst.AsName(cst.Name(wanted.alias)) if wanted.alias else None
    )
    separator = names[0].comma if len(names) > 1 else cst.MaybeSentinel.DEFAULT
    if isinstance(separator, cst.Comma):
        space = separator.whitespace_after
        if isinstance(space, cst.ParenthesizedWhitespace):
            bare = space.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
            separator = separator.with_changes(whitespace_after=bare)
    index = sum(_name_order(other.evaluated_name) < _name_order(name) for other in names)
    if index < len(names):
        return [*names[:index], new.with_changes(comma=separator), *names[index:]]
    last = names[-1]
    return [*names[:-1], last.with_changes(comma=separator), new.with_changes(comma=last.comma)]


def _name_order(name: str) -> tuple[bool, bool, str]:
    """Constants, then classes, then functions, as isort has them."""
    return not name.isupper(), not name[0].isupper(), name.lower()
