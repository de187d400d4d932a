"""Renders the edits that add, replace or delete whole statements."""

from __future__ import annotations

from functools import partial

from safeify.rewrite import edits
from safeify.rewrite.editor import FileEditor
from safeify.rewrite.ranges import Block, NewFile
from safeify.rewrite.renderers import renderer
from safeify.rewrite.text import (
    code_line,
    comments_in,
    last_line,
    leading_space,
    siblings,
    starts_definition,
)


@renderer.register(edits.InsertBefore)
@renderer.register(edits.InsertAfter)
@renderer.register(edits.AppendToBody)
def _insert(
    edit: edits.InsertBefore | edits.InsertAfter | edits.AppendToBody, editor: FileEditor
) -> None:
    file = editor.file
    if isinstance(edit, edits.AppendToBody):
        body = getattr(edit.node, "body", [])
        if not body:
            code = editor.expand(edit.code, edit.node)
            editor.add(Block(file.path, len(file.lines) + 1, code, blank_before=2))
            return
        beside = body[-1]
    else:
        beside = edit.statement
    code = editor.expand(edit.code, beside)
    lines = [line for line in code.split("\n") if not line.lstrip().startswith("#")]
    usual = (1 if file.indent(beside) else 2) if starts_definition("\n".join(lines)) else 0
    is_before = isinstance(edit, edits.InsertBefore)
    ends_block = not is_before and beside is siblings(file, beside)[-1]
    is_part = isinstance(edit, edits.InsertBefore) and edit.below_comments
    insert_above = partial(editor.insert_above, below_comments=is_part)
    (insert_above if is_before else editor.insert_below)(
        beside,
        code,
        blank_before=usual if edit.blank_before is None else edit.blank_before,
        blank_after=(0 if ends_block else usual) if edit.blank_after is None else edit.blank_after,
        verbatim=edit.verbatim,
    )


@renderer.register
def _replace(edit: edits.ReplaceStatement, editor: FileEditor) -> None:
    code = editor.expand(edit.code, edit.statement)
    editor.replace_statement(edit.statement, code, with_comments=edit.with_comments)


@renderer.register
def _delete(edit: edits.DeleteStatement, editor: FileEditor) -> None:
    editor.delete(edit.statement, with_comments=edit.with_comments)


@renderer.register
def _add_decorator(edit: edits.AddDecorator, editor: FileEditor) -> None:
    file, node = editor.file, edit.definition
    start = file.offset(code_line(file, node) if edit.outermost else node.lineno)
    editor.replace_range(start, start, f"{file.indent(node)}@{editor.expand(edit.code, node)}\n")


@renderer.register
def _drop_decorator(edit: edits.DropDecorator, editor: FileEditor) -> None:
    file, node = editor.file, edit.decorator
    start, end = file.offset(node.lineno), file.offset(last_line(node) + 1)
    indent = leading_space(file.lines[node.lineno - 1])
    comments = "".join(f"{indent}{comment}\n" for comment in comments_in(file.text[start:end]))
    editor.replace_range(start, end, comments)


@renderer.register
def _create(edit: edits.CreateModule, editor: FileEditor) -> None:
    editor.add(NewFile(edit.path, 1, editor.expand(edit.code, editor.file.tree)))
