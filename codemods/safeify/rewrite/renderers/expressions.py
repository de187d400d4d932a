"""Renders the edits inside a statement: expressions, names, arguments and parameters."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import Any

import libcst as cst

from safeify.rewrite import edits
from safeify.rewrite.checks import Rejected
from safeify.rewrite.concrete import TIGHT_EQUALS, inserted, parse_expression, transform
from safeify.rewrite.editor import FileEditor
from safeify.rewrite.renderers import renderer
from safeify.rewrite.style import requote
from safeify.sources.parsed import ParsedFile

# Lets a lambda be assigned to a name, and so is idle once the lambda is gone.
_LAMBDA_NOQA = re.compile(r" +(# *noqa: *E731)$", re.MULTILINE)


def _code(editor: FileEditor, code: str, at: ast.AST) -> str:
    return requote(editor.expand(code, at), editor.file)


def _expression(editor: FileEditor, code: str, at: ast.AST) -> cst.BaseExpression:
    return parse_expression(_code(editor, code, at))


@renderer.register
def _replace(edit: edits.ReplaceExpression, editor: FileEditor) -> None:
    file, node = editor.file, edit.node
    code, start, end = _code(editor, edit.code, node), file.start(node), file.end(node)
    if isinstance(node, ast.Lambda) and "\n" not in code and _has_own_brackets(file, node):
        start, end = start - 1, end + 1
    if isinstance(node, ast.Lambda) and (noqa := _LAMBDA_NOQA.match(file.text, end)):
        editor.replace_range(start, noqa.end(), code, spent=(noqa[1],))
    else:
        editor.replace_range(start, end, code)


def _has_own_brackets(file: ParsedFile, node: ast.Lambda) -> bool:
    """Whether it is in brackets that only a lambda needs."""
    start, end, parent = file.start(node), file.end(node), file.parent(node)
    before, after = file.text[max(start - 2, 0) : start], file.text[end : end + 2]
    is_argument = isinstance(parent, ast.Call) and node in parent.args
    is_apart = not (before[:1].isalnum() or after[1:].isalnum())
    return before[1:] == "(" and after[:1] == ")" and is_apart and not is_argument


@renderer.register
def _rename(edit: edits.Rename, editor: FileEditor) -> None:
    file, node = editor.file, edit.node
    old = getattr(node, "id", None) or getattr(node, "attr", "")
    if not file.source(node).endswith(old):  # Before 3.12, in an f-string of several lines.
        raise Rejected(f"`{old}` cannot be found in the f-string on line {node.lineno}")
    if isinstance(node, ast.Name):
        editor.replace(node, edit.name)
    elif isinstance(node, ast.Attribute):
        editor.replace_range(file.end(node) - len(node.attr), file.end(node), edit.name)
    elif isinstance(node, ast.arg | ast.keyword):
        editor.replace_range(file.start(node), file.start(node) + len(node.arg or ""), edit.name)
    else:
        transform(editor, node, lambda header: header.with_changes(name=cst.Name(edit.name)))


@renderer.register
def _add_argument(edit: edits.AddArgument, editor: FileEditor) -> None:
    new = cst.Arg(_expression(editor, edit.code, edit.call))
    if edit.keyword:
        new = new.with_changes(keyword=cst.Name(edit.keyword), equal=TIGHT_EQUALS)

    def change(call: cst.Call) -> cst.Call:
        if edit.position is not None:
            index = edit.position
        elif edit.keyword:
            index = len(call.args) - sum(arg.star == "**" for arg in call.args[-1:])
        else:
            index = sum(not arg.keyword and arg.star != "**" for arg in call.args)
        return with_argument(call, index, new)

    transform(editor, edit.call, change)


def with_argument(call: cst.Call, index: int, new: cst.Arg) -> cst.Call:
    arguments = list(call.args)
    if arguments and isinstance(only := arguments[0].value, cst.GeneratorExp) and not only.lpar:
        bracketed = only.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        arguments[0] = arguments[0].with_changes(value=bracketed)
    return call.with_changes(args=inserted(arguments, index, new, call.whitespace_before_args))


@renderer.register
def _add_element(edit: edits.AddElement, editor: FileEditor) -> None:
    value = _expression(editor, edit.code, edit.display)
    new: cst.CSTNode = cst.Element(value)
    if edit.key is not None:
        new = cst.DictElement(_expression(editor, edit.key, edit.display), value)

    def change(display: Any) -> Any:
        bracket = getattr(display, "lbracket", None) or getattr(display, "lbrace", None)
        opening = [bracket] if bracket else display.lpar[-1:]
        index = len(display.elements) if edit.position is None else edit.position
        gaps = [bracket.whitespace_after for bracket in opening]
        elements = inserted(display.elements, index, new, *gaps)
        if isinstance(display, cst.Tuple) and len(display.elements) == 1:
            last: Any = elements[-1]
            if not any(isinstance(gap, cst.ParenthesizedWhitespace) for gap in gaps):
                elements[-1] = last.with_changes(comma=cst.MaybeSentinel.DEFAULT)
        return display.with_changes(elements=elements)

    transform(editor, edit.display, change)


@renderer.register
def _add_parameter(edit: edits.AddParameter, editor: FileEditor) -> None:
    new = cst.Param(cst.Name(edit.name))
    if edit.annotation:
        annotation = parse_expression(editor.annotation(edit.annotation, edit.function))
        new = new.with_changes(annotation=cst.Annotation(annotation))
    if edit.default:
        new = new.with_changes(default=_expression(editor, edit.default, edit.function))
        new = new if edit.annotation else new.with_changes(equal=TIGHT_EQUALS)
    transform(
        editor,
        edit.function,
        lambda function: with_parameter(function, new, edit.position, edit.keyword_only),
    )


def with_parameter(
    function: Any, new: cst.Param, position: int | None, keyword_only: bool = False
) -> Any:
    """A `FunctionDef` or `Lambda` with one more parameter."""
    old = function.params
    if keyword_only:
        field, index = "kwonly_params", len(_flat(old)) - bool(old.star_kwarg)
    elif position is not None and position < len(old.posonly_params):
        field, index = "posonly_params", position
    else:
        index = len(old.posonly_params) + len(old.params) if position is None else position
        field, index = "params", index + bool(old.posonly_params)
    return _with_item(function, field, index, new)


def with_slash(function: Any, count: int) -> Any:
    """The function with its first `count` parameters positional-only, if none is yet."""
    old = function.params
    if old.posonly_params:
        return function
    return _with_item(function, "posonly_ind", count, cst.ParamSlash(), moving=count)


def _with_item(function: Any, field: str, index: int, new: Any, moving: int = 0) -> Any:
    flat = _flat(function.params)
    fields = ["posonly_params"] * moving + [name for name, _ in flat[moving:]]
    fields.insert(index, field)
    opening = getattr(function, "whitespace_before_params", cst.SimpleWhitespace(""))
    return _with_items(function, fields, inserted([item for _, item in flat], index, new, opening))


def map_parameters(function: Any, change: Callable[[cst.Param], cst.Param]) -> Any:
    flat = _flat(function.params)
    items = [change(item) if isinstance(item, cst.Param) else item for _, item in flat]
    return _with_items(function, [field for field, _ in flat], items)


_FIELDS = ("posonly_params", "posonly_ind", "params", "star_arg", "kwonly_params", "star_kwarg")


def _flat(parameters: cst.Parameters) -> list[tuple[str, Any]]:
    """Each parameter, `/` and `*` in the order written, with the field that holds it."""
    flat = []
    for field in _FIELDS:
        held = getattr(parameters, field)
        items = held if field.endswith("params") else [held]
        flat += [(field, item) for item in items if isinstance(item, cst.CSTNode)]
    return flat


def _with_items(function: Any, fields: list[str], items: list[Any]) -> Any:
    parts: dict[str, Any] = {}
    for field, item in zip(fields, items, strict=True):
        parts[field] = [*parts.get(field, ()), item] if field.endswith("params") else item
    changes: dict[str, Any] = {"params": cst.Parameters(**parts)}
    if isinstance(function, cst.Lambda):
        changes["whitespace_after_lambda"] = cst.MaybeSentinel.DEFAULT
    return function.with_changes(**changes)
