"""Renders the moves of functions and classes to module level."""

from __future__ import annotations

import ast
import re
from typing import Any

import libcst as cst

from safeify.rewrite.comments import excuse_for_redefining, heads_a_launch
from safeify.rewrite.concrete import TIGHT_EQUALS, code_of, excerpt, parse_expression, transform
from safeify.rewrite.editor import FileEditor
from safeify.rewrite.edits.functions import (
    Annotation,
    AppendFunction,
    CopyFunction,
    CopyIntoFactory,
    CopyStatement,
    DeclareClass,
    DropDefault,
    KeepImport,
    NameResult,
    Parameter,
    ShareFunction,
)
from safeify.rewrite.formatting import format_snippet
from safeify.rewrite.imports import keep_import
from safeify.rewrite.indentation import reindent
from safeify.rewrite.layout import Layout
from safeify.rewrite.ranges import NewFile
from safeify.rewrite.renderers import renderer
from safeify.rewrite.renderers.expressions import map_parameters, with_parameter, with_slash
from safeify.rewrite.style import indent_unit
from safeify.rewrite.text import comments_in, first_line, last_line, starts_definition, width

_BLANK = cst.EmptyLine(indent=False)
_NAME_COMMENT = "# Other code may read the name that it had before it moved here."


@renderer.register
def _copy_function(edit: CopyFunction, editor: FileEditor) -> None:
    file, node = editor.file, edit.function
    statement, code = file.statement(node), _function_code(edit, editor)
    editor.spent.update(filter(None, [_spent(edit, editor)]))
    if edit.below is not None:
        code = reindent(code, "", file.indent(edit.below), docstrings=not edit.exact_docstring)
        editor.insert_below(edit.below, code, blank_before=1, blank_after=1, verbatim=True)
        return
    if edit.above is not None:
        editor.insert_above(edit.above, code, blank_before=2, blank_after=2, verbatim=True)
        if edit.old_name:
            naming = f'{_NAME_COMMENT}\n{edit.name}.__name__ = "{edit.old_name}"'
            editor.insert_above(edit.above, naming, blank_before=2, blank_after=2)
        return
    indent = file.indent(statement)
    editor.replace_statement(
        statement, reindent(code, "", indent), verbatim=True, with_comments=True
    )
    editor.set_apart(statement, 1 if indent else 2)


@renderer.register
def _share_function(edit: ShareFunction, editor: FileEditor) -> None:
    code = _function_code(edit.function, FileEditor(edit.source, editor.settings))
    editor.add(NewFile(edit.path, 1, f"{edit.code}\n\n\n{code}", verbatim=True, moved=True))


@renderer.register
def _append_function(edit: AppendFunction, editor: FileEditor) -> None:
    file = editor.file
    code = _function_code(edit.function, FileEditor(edit.source, editor.settings))
    code = reindent(code, "", "", unit=indent_unit(file))
    editor.insert_below(file.tree.body[-1], code, blank_before=2, verbatim=True)


def _function_code(edit: CopyFunction, editor: FileEditor) -> str:
    """The new definition, from column 0."""
    if isinstance(edit.function, ast.Lambda):
        return _from_lambda(edit, edit.function, editor)
    return _from_def(edit, editor)


def _spent(edit: CopyFunction, editor: FileEditor) -> str:
    """The comment on its header that no longer applies."""
    if edit.was_redefinition and isinstance(edit.function, ast.stmt):
        return excuse_for_redefining(editor.file, edit.function)
    return ""


def _room(edit: CopyFunction, editor: FileEditor) -> Layout:
    """The file's layout, less the indent that a method will get."""
    layout, indent = editor.layout, editor.file.indent(edit.below) if edit.below else ""
    return layout._replace(limit=layout.limit - width(indent))


def _from_def(edit: CopyFunction, editor: FileEditor) -> str:
    code = excerpt(editor, edit.function, edit.changes, docstrings=not edit.exact_docstring)
    if spent := _spent(edit, editor):
        code = re.sub(rf":\s*{re.escape(spent)}$", ":", code, count=1, flags=re.MULTILINE)
    module = cst.parse_module(code + "\n")
    if heads_a_launch(editor.file, editor.file.statement(edit.function)):  # That stays behind.
        module = module.with_changes(header=())
    old = cst.ensure_type(module.body[0], cst.FunctionDef)
    function = _with_preamble(edit, _with_signature(edit, old, editor), editor)
    header = _header(function)
    room = _room(edit, editor)
    if "\n" in header or width(header) > max(room.limit, width(_header(old)) * (not edit.leading)):
        stub = format_snippet(f"{header} pass", "", room)
        wrapped: Any = cst.parse_statement(stub)
        function = wrapped.with_changes(
            body=function.body,
            decorators=function.decorators,
            lines_after_decorators=function.lines_after_decorators,
        )
    return module.with_changes(body=[function]).code


def _header(function: cst.FunctionDef) -> str:
    bare = function.with_changes(
        body=cst.SimpleStatementSuite([cst.Pass()]), decorators=(), lines_after_decorators=()
    )
    return code_of(bare).removesuffix(" pass\n")


def _from_lambda(edit: CopyFunction, node: ast.Lambda, editor: FileEditor) -> str:
    file = editor.file
    indent = file.indent(node)
    text = reindent(f"{indent}({excerpt(editor, node, edit.changes)})", indent, "")
    source = cst.ensure_type(parse_expression(text[1:-1]), cst.Lambda)
    value = source.body
    if not value.lpar and "\n" in code_of(value) + code_of(source.colon):
        opening = cst.LeftParen(source.colon.whitespace_after)
        value = value.with_changes(lpar=[opening], rpar=[cst.RightParen()])
    last = cst.Expr(value) if edit.drops_result else cst.Return(value)
    body = cst.IndentedBlock([cst.SimpleStatementLine([last])])
    function = cst.FunctionDef(cst.Name(edit.name), source.params, body)
    code = code_of(_with_preamble(edit, _with_signature(edit, function, editor), editor))
    formatted = format_snippet(code, "", _room(edit, editor))
    if comments_in(formatted) == comments_in(code):  # Black may run two comments together.
        code = formatted
    if (statement := edit.comments_of) is None:
        return code
    above = file.lines[first_line(file, statement) - 1 : statement.lineno - 1]
    beside = comments_in(file.text[file.end(statement) : file.offset(last_line(statement) + 1)])
    return "\n".join([*(line.strip() for line in above), *beside, code])


def _with_signature(edit: CopyFunction, function: Any, editor: FileEditor) -> cst.FunctionDef:
    defaults, annotations = dict(edit.defaults), dict(edit.annotations)
    at = edit.above or edit.function

    def change(parameter: cst.Param) -> cst.Param:
        name, changes = parameter.name.value, dict[str, Any]()
        if name in annotations:
            changes["annotation"] = _annotation(annotations[name], editor, at)
        if name in defaults:
            code = defaults[name]
            changes["default"] = parse_expression(code) if code else None
        if changes:
            is_spaced = changes.get("annotation", parameter.annotation)
            has_default = changes.get("default", parameter.default)
            is_tight = has_default and not is_spaced
            changes["equal"] = TIGHT_EQUALS if is_tight else cst.MaybeSentinel.DEFAULT
        return parameter.with_changes(**changes)

    function = map_parameters(function, change).with_changes(name=cst.Name(edit.name))
    if "return" in annotations:
        function = function.with_changes(returns=_annotation(annotations["return"], editor, at))
    for parameter in reversed(edit.leading):
        function = with_parameter(function, _parameter(parameter, editor, at), 0)
    if edit.positional_only:
        function = with_slash(function, len(edit.leading))
    return cst.ensure_type(function, cst.FunctionDef)


def _annotation(wanted: Annotation | None, editor: FileEditor, at: ast.AST) -> Any:
    if wanted is None:
        return None
    return cst.Annotation(
        parse_expression(editor.annotation(wanted.code, at, forward=wanted.forward))
    )


def _parameter(wanted: Parameter, editor: FileEditor, at: ast.AST) -> cst.Param:
    return cst.Param(cst.Name(wanted.name), _annotation(wanted.annotation, editor, at), star="")


def _with_preamble(
    edit: CopyFunction, function: cst.FunctionDef, editor: FileEditor
) -> cst.FunctionDef:
    preamble = (f'"""{edit.docstring}"""', *edit.preamble) if edit.docstring else edit.preamble
    if not preamble:
        return function
    unit = indent_unit(editor.file)
    parts = (
        reindent(part, "", "", unit=unit) if isinstance(part, str) else excerpt(editor, part)
        for part in preamble
    )
    parsed = cst.parse_module("\n".join(["pass", *parts]) + "\n")
    block = function.body
    if isinstance(block, cst.SimpleStatementSuite):
        alone = (small.with_changes(semicolon=cst.MaybeSentinel.DEFAULT) for small in block.body)
        lines = [cst.SimpleStatementLine([small]) for small in alone]
        block = cst.IndentedBlock(lines, header=block.trailing_whitespace)
    body: list[Any] = list(block.body)
    start = int(function.with_changes(body=block).get_docstring() is not None)
    ends_in_import = isinstance(preamble[-1], ast.stmt) or "import " in preamble[-1]
    if ends_in_import and body[start:] and all(line.comment for line in body[start].leading_lines):
        body[start] = body[start].with_changes(leading_lines=[_BLANK, *body[start].leading_lines])
    body[start:start] = parsed.body[1:]
    return function.with_changes(body=block.with_changes(body=body))


@renderer.register
def _copy_statement(edit: CopyStatement, editor: FileEditor) -> None:
    code = excerpt(editor, edit.statement)
    gap = 2 if starts_definition(ast.unparse(edit.statement)) else 1
    editor.insert_above(edit.above, code, blank_before=gap, blank_after=2, verbatim=True)


@renderer.register
def _copy_into_factory(edit: CopyIntoFactory, editor: FileEditor) -> None:
    unit = indent_unit(editor.file)
    stub = cst.FunctionDef(
        cst.Name(edit.name),
        cst.Parameters([_parameter(wanted, editor, edit.above) for wanted in edit.parameters]),
        cst.IndentedBlock([]),
        returns=_annotation(edit.returns, editor, edit.above),
    )
    header = format_snippet(code_of(stub), "", editor.layout)
    cls = excerpt(editor, edit.cls, edit.changes)
    body = "\n\n".join(filter(None, ["\n".join(edit.preamble), cls, f"return {edit.cls.name}"]))
    code = header.rpartition("\n")[0] + "\n" + reindent(body, "", unit)
    editor.insert_above(edit.above, code, blank_before=2, blank_after=2, verbatim=True)


@renderer.register
def _name_result(edit: NameResult, editor: FileEditor) -> None:
    file, node = editor.file, edit.statement
    target = f"{edit.name}: {edit.annotation}" if edit.annotation else edit.name

    def change(text: str) -> str:
        value = text.removeprefix("return").lstrip()
        return f"{target} = {value}\n{file.indent(node)}return {edit.name}"

    editor.transform_range(file.start(node), file.end(node), change)


@renderer.register
def _declare_class(edit: DeclareClass, editor: FileEditor) -> None:
    fields = (code_of(_parameter(field, editor, edit.above)) for field in edit.fields)
    code = "\n    ".join([f"class {edit.name}:", *fields])
    editor.insert_above(edit.above, code, blank_before=2, blank_after=2)


@renderer.register
def _keep_import(edit: KeepImport, editor: FileEditor) -> None:
    keep_import(editor, edit.statement)


@renderer.register
def _drop_default(edit: DropDefault, editor: FileEditor) -> None:
    def change(parameter: cst.Param) -> cst.Param:
        if parameter.name.value != edit.parameter:
            return parameter
        return parameter.with_changes(default=None, equal=cst.MaybeSentinel.DEFAULT)

    transform(editor, edit.function, lambda function: map_parameters(function, change))
