"""Renders the edits that make a process open its own handles."""

from __future__ import annotations

import ast
from typing import Any

import libcst as cst

from safeify.rewrite import edits
from safeify.rewrite.annotations import has_annotations, needs_quotes, postpones_annotations
from safeify.rewrite.concrete import code_of, parse_expression, suite, text_of, transform
from safeify.rewrite.editor import FileEditor
from safeify.rewrite.edits import ref, reopening
from safeify.rewrite.edits.code import Excerpt
from safeify.rewrite.edits.reopening import PID, Handles, Member
from safeify.rewrite.renderers import renderer
from safeify.rewrite.style import requote


def _type(code: str, editor: FileEditor, at: ast.AST) -> str:
    """A type that is given in quotes names something that may not be defined yet."""
    return editor.annotation(code.replace('"', ""), at, forward='"' in code)


def _returns(code: str, editor: FileEditor, at: ast.AST) -> str:
    return f" -> {_type(code, editor, at)}" if code else ""


@renderer.register
def _write_code(edit: reopening.WriteCode, editor: FileEditor) -> None:
    kind: Any = edit.kind
    options = {"with_comments": True} if edit.with_comments else {}
    options |= {"below_comments": True} if edit.below_comments else {}
    renderer(kind(edit.path, edit.node, text_of(edit.code, editor, edit.node), **options), editor)


@renderer.register
def _drop_annotation(edit: reopening.DropAnnotation, editor: FileEditor) -> None:
    file, statement = editor.file, edit.statement
    line: Any = cst.parse_statement(file.source(statement))
    written = code_of(line.body[0].with_changes(value=None, equal=cst.MaybeSentinel.DEFAULT))
    editor.replace_range(file.end(statement.target), file.start(statement) + len(written), "")


def _bracketed(node: cst.BaseExpression) -> cst.BaseExpression:
    return node if node.lpar else node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


@renderer.register
def _extend_test(edit: reopening.ExtendTest, editor: FileEditor) -> None:
    code = requote(editor.expand(edit.code, edit.test), editor.file)
    outer = editor.file.parent(edit.test)
    operator = cst.And() if edit.operator == "and" else cst.Or()

    def operand(node: cst.BaseExpression) -> cst.BaseExpression:
        is_or = isinstance(getattr(node, "operator", None), cst.Or) and edit.operator == "and"
        return _bracketed(node) if is_or or isinstance(node, cst.IfExp | cst.NamedExpr) else node

    def change(test: cst.BaseExpression) -> cst.BaseExpression:
        old, new = operand(test), operand(parse_expression(code))
        left, right = (new, old) if edit.first else (old, new)
        whole = cst.BooleanOperation(left, operator, right)
        is_tighter = edit.operator == "or" and isinstance(getattr(outer, "op", None), ast.And)
        return _bracketed(whole) if is_tighter else whole

    transform(editor, edit.test, change)


@renderer.register
def _wrap_in_test(edit: reopening.WrapInTest, editor: FileEditor) -> None:
    first, *rest = edit.statements
    body = [text_of(Excerpt(statement), editor, first) for statement in edit.statements]
    code = suite(f"if {editor.expand(edit.test, first)}", body)
    editor.replace_statement(first, code, with_comments=True)
    for statement in rest:
        editor.delete(statement, with_comments=True)


@renderer.register
def _key_by_process(edit: reopening.KeyByProcess, editor: FileEditor) -> None:
    if edit.is_type:
        has_generics = not needs_quotes("tuple[int]", editor.settings.oldest_python)
        pair = (
            "tuple" if has_generics or postpones_annotations(editor.file) else ref("typing.Tuple")
        )
        editor.replace(
            edit.key, text_of((f"{pair}[int, ", Excerpt(edit.key), "]"), editor, edit.key)
        )
        return
    pid = cst.Element(parse_expression(editor.expand(PID, edit.key)))
    is_bare = isinstance(editor.file.parent(edit.key), ast.Subscript)

    def change(key: cst.BaseExpression) -> cst.BaseExpression:
        key = _bracketed(key) if isinstance(key, cst.Tuple) else key
        pair = cst.Tuple([pid, cst.Element(key)], lpar=(), rpar=())
        return pair if is_bare else _bracketed(pair)

    transform(editor, edit.key, change)


def _assignments(
    declarations: list[tuple[str, str, str]], editor: FileEditor, at: ast.AST
) -> list[str]:
    """A line for each, but for the bare Nones, which share one."""
    nones = [target for target, *rest in declarations if rest == ["", "None"]]
    lines = [" = ".join([*nones, "None"])] if nones else []
    for target, kind, value in declarations:
        if target not in nones:
            annotation = f": {_type(kind, editor, at)}" if kind else ""
            lines.append(f"{target}{annotation}{f' = {value}' if value else ''}")
    return lines


@renderer.register
def _declare(edit: reopening.Declare, editor: FileEditor) -> None:
    code = "\n".join(_assignments(list(edit.declarations), editor, edit.statement))
    blanks: dict[str, Any] = {"blank_before": edit.blank_before, "blank_after": edit.blank_after}
    renderer(edit.kind(edit.path, edit.statement, code, verbatim=False, **blanks), editor)


@renderer.register
def _reset_handles(edit: reopening.ResetHandles, editor: FileEditor) -> None:
    handles, at = edit.handles, edit.statement
    declarations = [
        (
            f"{edit.owner}.{each.backing}",
            each.backing_type * (each.backing in edit.declares),
            "None",
        )
        for each in handles.members
    ]
    declarations += [(f"{edit.owner}.{handles.pid}", "", handles.no_pid)] if handles.pid else []
    lines = [text_of(code, editor, at) for code in edit.before]
    lines += [*_assignments(declarations, editor, at), *edit.after]
    editor.replace_statement(at, editor.expand("\n".join(lines), at), with_comments=True)


@renderer.register
def _add_properties(edit: reopening.AddProperties, editor: FileEditor) -> None:
    handles, at = edit.handles, edit.after
    when = "on first use, once in each process" if edit.is_lazy else "again in each other process"
    if not handles.pid:
        when = "on first use, and never pickled" if edit.is_lazy else "again in a pickled copy"
    methods, opening = [], _opening(edit, editor)
    if handles.opener:
        noun = "handles" if len(handles.members) > 1 else "handle"
        when = when if edit.is_lazy or not handles.pid else "once in each process"
        header = f"def {handles.opener}(self){' -> None' * handles.is_typed}"
        methods.append(suite(header, [f'"""Open the {noun} {when}."""', opening]))
    for member in handles.members:
        if handles.opener:
            body = [f"self.{handles.opener}()"]
            body += [f"assert self.{member.backing} is not None"] * _needs_narrowing(member)
        else:
            body = [opening]
        docstring = [] if handles.opener else [f'"""Opened {when}."""']
        methods += _property(member, docstring, body, edit, editor)
    if handles.position:
        handle = f"self.{handles.backing[0]}"
        value = f"return self.{handles.position} if {handle} is None else {handle}.tell()"
        methods.append(suite(f"def {handles.tell}(self){' -> int' * handles.is_typed}", [value]))
    renderer(edits.InsertAfter(edit.path, at, "\n\n".join(methods)), editor)


def _needs_narrowing(member: Member) -> bool:
    return bool(member.type) and not member.may_be_none


def _property(
    member: Member,
    docstring: list[str],
    opening: list[str],
    edit: reopening.AddProperties,
    editor: FileEditor,
) -> list[str]:
    name, given = member.name, f'self.__dict__["{member.name}"]'
    kind = f": {_type(member.type, editor, edit.after)}" if member.type else ""
    nothing = " -> None" if member.type else ""
    body = list(docstring)
    if edit.is_assignable:
        answer = [f"assigned{kind} = {given}", "return assigned"] if kind else [f"return {given}"]
        body.append(suite(f'if "{name}" in self.__dict__', ["# It was assigned.", *answer]))
    header = f"@property\ndef {name}(self){_returns(member.type, editor, edit.after)}"
    found = [suite(header, [*body, *opening, f"return self.{member.backing}"])]
    if edit.is_assignable:
        setter = f"@{name}.setter\ndef {name}(self, value{kind}){nothing}"
        found.append(suite(setter, [f"{given} = value"]))
        found.append(suite(f"@{name}.deleter\ndef {name}(self){nothing}", [f"del {given}"]))
    return found


def _opening(edit: reopening.AddProperties, editor: FileEditor) -> str:
    """The statement that opens the handles, if this process has not."""
    handles, at = edit.handles, edit.after
    pid, first = editor.expand(PID, at), f"self.{handles.backing[0]}"
    body = [f"self.{handles.position} = self.{handles.tell}()"] if handles.position else []
    body += _releasing(handles, edit.release)
    body += [text_of(code, editor, at) for code in edit.opening]
    body += [
        f"self.{member.backing}.{member.header}  # Reads the header."
        for member in handles.members
        if member.header
    ]
    body += [f"{first}.seek(self.{handles.position})"] if handles.position else []
    body += [f"self.{handles.pid} = {pid}"] if handles.pid else []
    body += [text_of(code, editor, at) for code in edit.then]
    test = f"self.{handles.pid} != {pid}" if handles.pid else f"{first} is None"
    if handles.pid and not handles.opener and _needs_narrowing(handles.members[0]):
        test = f"{first} is None or {test}"
    if handles.switch:
        test = f"self.{handles.switch}{' is not None' * handles.switch_is_path} and {test}"
    return suite(f"if {test}", body)


def _releasing(handles: Handles, release: str) -> list[str]:
    """What a forked child does with the handles that it inherited, before it opens its own."""
    old = [f"self.{name}" for name in handles.backing]
    if handles.inherited:
        return [reopening.KEEP_COMMENT, f"self.{handles.inherited} = {', '.join(old)}"]
    if release == "close":
        return [suite(f"if {old[0]} is not None", [f"{old[0]}.close()"])]
    return [reopening.REUSE_COMMENT, " = ".join([*old, "None"])] if release else []


@renderer.register
def _add_opener(edit: reopening.AddOpener, editor: FileEditor) -> None:
    body = [f'"""{edit.docstring}"""']
    body += [text_of(code, editor, edit.after) for code in edit.opening]
    code = suite(f"def {edit.name}(self){' -> None' * edit.is_typed}", body)
    renderer(edits.InsertAfter(edit.path, edit.after, code), editor)


@renderer.register
def _add_process_getter(edit: reopening.AddProcessGetter, editor: FileEditor) -> None:
    at, table = edit.assignment, edit.table
    pid = editor.expand(PID, at)
    editor.insert_below(at, f"{table} = {{{pid}: {edit.variable}}}")
    opening = f"{table}[{pid}] = {text_of(Excerpt(edit.value), editor, at)}"
    body = [
        '"""Forked workers must not share the parent\'s handle."""',
        suite(f"if {pid} not in {table}", [opening]),
        f"return {table}[{pid}]",
    ]
    code = suite(f"def {edit.getter}(){_returns(edit.type, editor, at)}", body)
    insert = editor.insert_above if edit.above else editor.insert_below
    insert(edit.above or at, code, blank_before=2, blank_after=2)


@renderer.register
def _memoise_by_process(edit: reopening.MemoiseByProcess, editor: FileEditor) -> None:
    path, function, spec = edit.path, edit.function, edit.function.args
    is_method = isinstance(editor.file.parent(function), ast.ClassDef)
    kind = "int" if has_annotations(function) else None
    renderer(edits.Rename(path, function, edit.name), editor)
    renderer(edits.AddParameter(path, function, edit.parameter, kind, None, is_method), editor)
    passed = [editor.expand(PID, function), *(each.arg for each in spec.args[is_method:])]
    passed += [f"*{spec.vararg.arg}"] if spec.vararg else []
    passed += [f"{each.arg}={each.arg}" for each in spec.kwonlyargs]
    passed += [f"**{spec.kwarg.arg}"] if spec.kwarg else []
    callee = f"{spec.args[0].arg}.{edit.name}" if is_method else edit.name
    returns = f" -> {editor.file.source(function.returns)}" if function.returns else ""
    body = ['"""Opened once in each process."""', f"return {callee}({', '.join(passed)})"]
    code = suite(f"def {function.name}({ast.unparse(spec)}){returns}", body)
    renderer(edits.InsertAfter(path, function, code), editor)
