"""Renders the edits that add methods to a class, extend its methods, or change its slots."""

from __future__ import annotations

import ast
from typing import Any

import libcst as cst

from safeify.rewrite import edits
from safeify.rewrite.annotations import is_annotated
from safeify.rewrite.concrete import (
    code_of,
    inserted,
    parse_expression,
    text_of,
    transform,
    without,
)
from safeify.rewrite.editor import FileEditor
from safeify.rewrite.edits import methods
from safeify.rewrite.edits.code import joined
from safeify.rewrite.renderers import renderer
from safeify.rewrite.style import requote
from safeify.rewrite.text import is_docstring
from safeify.semantic.nodes import Def


@renderer.register
def _add_methods(edit: methods.AddMethods, editor: FileEditor) -> None:
    path, body = edit.path, edit.cls.body
    is_typed = _is_typed(edit.cls, editor.file.tree)
    code = "\n".join(_definition(m, body[-1], editor, ["self"], is_typed) for m in edit.methods)
    if edit.replacing:
        if body == [edit.replacing]:
            renderer(edits.ReplaceStatement(path, edit.replacing, code), editor)
            return
        # It goes last, so that the assignments which it stood among stay together.
        renderer(edits.DeleteStatement(path, edit.replacing), editor)
    if edit.before:
        renderer(edits.InsertBefore(path, edit.before, code), editor)
    else:
        renderer(edits.InsertAfter(path, edit.after or body[-1], code), editor)


@renderer.register
def _add_function(edit: methods.AddFunction, editor: FileEditor) -> None:
    code = _definition(edit.function, edit.before, editor, [], is_annotated(editor.file.tree))
    renderer(edits.InsertBefore(edit.path, edit.before, code), editor)


def _definition(
    method: methods.NewMethod, beside: ast.stmt, editor: FileEditor, own: list[str], is_typed: bool
) -> str:
    """The code of a `def` that stands beside a statement, and first takes the parameters `own`."""
    start = editor.file.start(beside)
    classes = (node for node in editor.file.tree.body if isinstance(node, ast.ClassDef))
    undefined = {node.name for node in classes if editor.file.end(node) > start}
    undefined |= {n.name for n in editor.file.ancestors(beside) if isinstance(n, ast.ClassDef)}

    def annotation(code: str) -> cst.Annotation | None:
        if not is_typed:
            return None
        words = ast.walk(ast.parse(edits.readable(code)))
        is_forward = any(getattr(word, "id", None) in undefined for word in words)
        return cst.Annotation(parse_expression(editor.annotation(code, beside, forward=is_forward)))

    parameters = [cst.Param(cst.Name(name)) for name in own]
    parameters += [cst.Param(cst.Name(name), annotation(kind)) for name, kind in method.parameters]
    block = cst.parse_module(text_of(joined(method.body), editor, beside))
    first, *rest = block.body
    definition = cst.FunctionDef(
        cst.Name(method.name),
        cst.Parameters(parameters),
        cst.IndentedBlock([first.with_changes(leading_lines=block.header), *rest]),
        returns=annotation(method.returns),
    )
    return code_of(definition)


def _is_typed(cls: ast.ClassDef, module: ast.Module) -> bool:
    """Goes by the class's functions; without any, by the module's; or else by its fields."""
    for scope in (cls, module):
        if any(isinstance(node, Def) for node in ast.walk(scope)):
            return is_annotated(scope)
    return any(isinstance(statement, ast.AnnAssign) for statement in cls.body)


@renderer.register
def _extend_method(edit: methods.ExtendMethod, editor: FileEditor) -> None:
    body = edit.method.body
    code = _renamed(text_of(joined(edit.statements), editor, body[0]), edit.variables)
    if edit.before:
        renderer(edits.InsertBefore(edit.path, edit.before, code), editor)
    elif edit.after or (is_docstring(body[0]) and len(body) == 1):
        renderer(edits.InsertAfter(edit.path, edit.after or body[0], code), editor)
    else:
        renderer(edits.InsertBefore(edit.path, body[is_docstring(body[0])], code), editor)


@renderer.register
def _override_keys(edit: methods.OverrideKeys, editor: FileEditor) -> None:
    path = edit.path
    node: Any = edit.mapping  # It is a call by the time that arguments are added.
    entries = {
        key: _renamed(editor.expand(value, node), edit.variables) for key, value in edit.entries
    }
    match node:
        case ast.Dict(keys) if all(getattr(key, "value", None) not in entries for key in keys):
            for key, value in entries.items():
                renderer(edits.AddElement(path, node, value, key=f'"{key}"'), editor)
            return
        case ast.Call(ast.Name("dict"), _, given) if all(
            item.arg and item.arg not in entries for item in given
        ):
            pass
        case _:
            transform(editor, node, _as_dict_call)
    for key, value in entries.items():
        renderer(edits.AddArgument(path, node, value, keyword=key), editor)


def _as_dict_call(mapping: cst.BaseExpression) -> cst.Call:
    match mapping:
        case cst.Call(func=cst.Attribute(value=original, attr=cst.Name(value="copy")), args=[]):
            mapping = original  # `dict` makes the copy
    return cst.Call(cst.Name("dict"), [cst.Arg(mapping)])


@renderer.register
def _copy_dict(edit: methods.CopyDict, editor: FileEditor) -> None:
    transform(editor, edit.mapping, _copied)


def _copied(mapping: cst.BaseExpression) -> cst.Call:
    return cst.Call(cst.Attribute(mapping, cst.Name("copy")))


@renderer.register
def _extract_variable(edit: methods.ExtractVariable, editor: FileEditor) -> None:
    value = cst.parse_expression(f"({editor.file.source(edit.value)})")
    if edit.value.lineno == edit.value.end_lineno or isinstance(value, cst.Call | cst.DictComp):
        value = parse_expression(editor.file.source(edit.value))
    assignment = f"{edit.target} = {code_of(_copied(value) if edit.copy else value)}"
    then = _renamed(editor.expand("\n".join(edit.then), edit.value), edit.variables)
    statement = editor.file.statement(edit.value)
    code = f"{assignment}\n{then}"
    renderer(edits.InsertBefore(edit.path, statement, code, below_comments=True), editor)
    editor.replace(edit.value, edit.target)


@renderer.register
def _drop_return(edit: methods.DropReturn, editor: FileEditor) -> None:
    line: Any = cst.parse_statement(editor.file.source(edit.statement))
    editor.replace(edit.statement, code_of(line.body[0].value))


@renderer.register
def _change_slots(edit: methods.ChangeSlots, editor: FileEditor) -> None:
    names = [getattr(item, "value", None) for item in edit.display.elts]

    def change(display: cst.Tuple | cst.List) -> cst.CSTNode:
        items = list(display.elements)
        for name in edit.add:
            new = cst.Element(cst.SimpleString(requote(f'"{name}"', editor.file)))
            items = inserted(items, len(items), new)
        for index in reversed([index for index, name in enumerate(names) if name in edit.remove]):
            items = without(items, index)
        return display.with_changes(elements=items)

    transform(editor, edit.display, change)


@renderer.register
def _compare_by_value(edit: methods.CompareByValue, editor: FileEditor) -> None:
    is_negated = isinstance(edit.test.ops[0], ast.IsNot)
    outer = editor.file.parent(edit.test)
    joins_alike = isinstance(getattr(outer, "op", None), ast.Or if is_negated else ast.And)
    needs_brackets = isinstance(outer, ast.expr) and not joins_alike
    needs_brackets &= not isinstance(outer, ast.IfExp | ast.Call)

    def change(test: cst.Comparison) -> cst.BaseExpression:
        target = test.comparisons[0]
        operator = cst.NotEqual() if is_negated else cst.Equal()
        compared = test.with_changes(comparisons=[target.with_changes(operator=operator)])
        if not edit.only_type:
            return compared
        subject = test.left if edit.subject is edit.test.left else target.comparator
        asked = f"isinstance({code_of(subject)}, {edit.only_type})"
        code = f"not {asked} or" if is_negated else f"{asked} and"
        code = f"{code} {code_of(compared)}"
        return parse_expression(f"({code})" if needs_brackets else code)

    transform(editor, edit.test, change)


def _renamed(code: str, variables: methods.Variables) -> str:
    names = {old: new for old, new in variables if old != new}
    return cst.parse_module(code).visit(_Renamer(names)).code if names and code else code


class _Renamer(cst.CSTTransformer):
    """Renames variables, and leaves attributes and keywords of the same name alone."""

    def __init__(self, names: dict[str, str]) -> None:
        self._names = names

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.Name:
        return updated_node.with_changes(
            value=self._names.get(original_node.value, original_node.value)
        )

    def leave_Attribute(
        self, original_node: cst.Attribute, updated_node: cst.Attribute
    ) -> cst.Attribute:
        return updated_node.with_changes(attr=original_node.attr)

    def leave_Arg(self, original_node: cst.Arg, updated_node: cst.Arg) -> cst.Arg:
        return updated_node.with_changes(keyword=original_node.keyword)
