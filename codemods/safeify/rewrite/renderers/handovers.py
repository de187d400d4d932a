"""Renders a hand-over: the initializer, and the arguments that give it to the workers."""

from __future__ import annotations

import ast
from collections.abc import Iterator

import libcst as cst

from safeify.rewrite import edits
from safeify.rewrite.annotations import is_annotated
from safeify.rewrite.concrete import parse_expression, transform
from safeify.rewrite.editor import FileEditor
from safeify.rewrite.edits import ref
from safeify.rewrite.edits.startup import (
    COLLECTED,
    Continuation,
    DefineInitializer,
    PassInitializer,
    tuple_of,
)
from safeify.rewrite.renderers import renderer
from safeify.rewrite.style import requote

_ANY = ref("typing.Any")
_INITIALIZER_DOC = '"""Give a worker that was not forked what the parent has set up."""'
_COLLECTOR_DOC = '"""The values for `{}`, as they are when each worker starts."""'


@renderer.register
def _define(edit: DefineInitializer, editor: FileEditor) -> None:
    writer = _Writer(edit, editor)
    for code in [*writer.collector(), writer.initializer()]:
        if edit.before is None:
            renderer(edits.AppendToBody(edit.path, editor.file.tree, code), editor)
        else:
            renderer(edits.InsertBefore(edit.path, edit.before, code), editor)


class _Writer:
    def __init__(self, edit: DefineInitializer, editor: FileEditor) -> None:
        self._edit = edit
        self._editor = editor
        self._is_typed = is_annotated(editor.file.tree)

    def collector(self) -> Iterator[str]:
        edit = self._edit
        if edit.collector is None:
            return
        values = tuple_of(value.code for value in edit.values if not value.is_local)
        iterator = self._result(f"{ref('typing.Iterator')}[{_ANY}]")
        reduced = self._result(f"tuple[{_ANY}, ...]")
        yield _block(
            f"class {edit.collector}",
            _COLLECTOR_DOC.format(edit.name),
            "",
            _block(f"def __iter__(self){iterator}", *edit.imports, f"return iter({values})"),
            "",
            _block(f"def __reduce__(self){reduced}", "return tuple, (tuple(self),)"),
        )

    def initializer(self) -> str:
        edit, then = self._edit, self._edit.then
        body = [_INITIALIZER_DOC, *edit.imports]
        if edit.rebinds:
            body.append(f"global {', '.join(edit.rebinds)}")
        statements = list(edit.body)
        direct = [value for value in edit.values if value.is_local or not edit.collector]
        parameters = [(value.parameter, value.type or _ANY) for value in direct]
        if edit.collector:
            names = []
            for value in (each for each in edit.values if not each.is_local):
                assignment = f"{value.code} = {value.parameter}"  # Unpacking can do that itself.
                names.append(value.code if assignment in statements else value.parameter)
                statements = [each for each in statements if each != assignment]
            targets = tuple_of(names) if len(names) == 1 else ", ".join(names)
            body.append(f"{targets} = {COLLECTED}")
            parameters.insert(0, (COLLECTED, f"{ref('typing.Iterable')}[{_ANY}]"))
        body += statements
        if then and then.is_parameter:
            function = f"{ref('typing.Callable')}[..., {_ANY}]"
            parameters.append((then.name, f"{function} | None" if then.may_be_none else function))
        onward = list(edit.passes)
        onward += [("*args", _ANY)] if then and then.takes_arguments else []
        onward += [("**kwargs", _ANY)] if then and then.takes_keywords else []
        # A global may be called `args` too.
        taken = {*edit.rebinds, *(name for name, _ in parameters), *self._module_names()}
        onward = [(_distinct(name, taken), kind) for name, kind in onward]
        if then:
            body.append(_continuation(then, [name for name, _ in onward]))
        signature = ", ".join(self._parameter(*each) for each in (*parameters, *onward))
        result = self._result(_ANY if then and then.gives_result else "None")
        return _block(f"def {edit.name}({signature}){result}", *body)

    def _module_names(self) -> set[str]:
        """The names that the initializer's body takes from outside."""
        edit = self._edit
        body = ast.parse(self._editor.expand("\n".join(edit.body), self._at))
        names = {node.id for node in ast.walk(body) if isinstance(node, ast.Name)}
        return names | {edit.then.name} if edit.then else names

    @property
    def _at(self) -> ast.AST:
        return self._edit.before or self._editor.file.tree

    def _parameter(self, name: str, kind: str) -> str:
        return f"{name}: {self._editor.annotation(kind, self._at)}" if self._is_typed else name

    def _result(self, kind: str) -> str:
        return f" -> {self._editor.annotation(kind, self._at)}" if self._is_typed else ""


def _distinct(parameter: str, taken: set[str]) -> str:
    name = parameter.lstrip("*")
    return parameter.replace(name, f"worker_{name}") if name in taken else parameter


def _continuation(then: Continuation, arguments: list[str]) -> str:
    call = f"{then.name}({', '.join(arguments)})"
    if then.may_be_none:
        return _block(f"if {then.name} is not None", call)
    return f"return {call}" if then.gives_result else call


def _block(header: str, *statements: str) -> str:
    lines = (line for statement in statements for line in statement.split("\n"))
    return "\n".join([f"{header}:", *(line and f"    {line}" for line in lines)])


@renderer.register
def _pass(edit: PassInitializer, editor: FileEditor) -> None:
    path, function, arguments = edit.path, edit.function, edit.arguments
    code = edit.code
    if arguments is None and (edit.values or edit.passes_old):
        code = f"{ref('functools.partial')}({', '.join([edit.code, *edit.values])})"
    if function.node is None:
        renderer(edits.AddArgument(path, edit.call, code, function.keyword), editor)
    elif edit.passes_old:
        partial = parse_expression(requote(editor.expand(code, edit.call), editor.file))
        call = cst.ensure_type(partial, cst.Call)
        transform(
            editor, function.node, lambda old: call.with_changes(args=[*call.args, cst.Arg(old)])
        )
    else:
        renderer(edits.ReplaceExpression(path, function.node, code), editor)
    if arguments is None or not edit.values:
        return
    if isinstance(arguments.node, ast.Tuple | ast.List):
        for position, value in enumerate(edit.values):
            renderer(edits.AddElement(path, arguments.node, value, position=position), editor)
    else:
        values = tuple_of(edit.values)
        renderer(edits.AddArgument(path, edit.call, values, arguments.keyword), editor)
