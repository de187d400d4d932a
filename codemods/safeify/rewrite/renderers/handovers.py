"""Renders a hand-over: the initializer, and the arguments that give it to the workers."""

from __future__ import annotations

import ast
import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator

import libcst as cst

from safeify.rewrite import edits
from safeify.rewrite.annotations import has_annotations, is_annotated, is_fully_annotated
from safeify.rewrite.concrete import parse_expression, transform
from safeify.rewrite.editor import FileEditor
from safeify.rewrite.edits import ref
from safeify.rewrite.edits.startup import (
    COLLECTED,
    Continuation,
    DefineInitializer,
    ExtendFunction,
    PassInitializer,
    tuple_of,
)
from safeify.rewrite.ranges import Block
from safeify.rewrite.renderers import renderer
from safeify.rewrite.style import requote
from safeify.rewrite.text import code_line, first_line, is_docstring
from safeify.sources.entry_points import is_notebook
from safeify.wording import listed

_ANY = ref("typing.Any")
_LONGEST_SENTENCE = 69  # With its indent and quotes, it fits any project's lines.
_MOST_PARAMETERS = 4
_CELL_TITLE = re.compile(r"#\s*%%")
_RULER = re.compile(r"# ?([-=#*~])\1{9,}")
_COLLECTOR_DOC = '"""The values for `{}`, as they are when each worker starts."""'


@renderer.register
def _define(edit: DefineInitializer, editor: FileEditor) -> None:
    writer = _Writer(edit, editor)
    code = "\n\n\n".join([*writer.collector(), writer.initializer()])
    if edit.before is None:
        renderer(edits.AppendToBody(edit.path, editor.file.tree, code), editor)
        return
    lines, first = editor.file.lines, first_line(editor.file, edit.before)
    if first + 1 == code_line(editor.file, edit.before) and _RULER.fullmatch(
        lines[first - 1].rstrip()
    ):
        # Where rulers part the functions, the new one gets its own.
        blanks = len(
            list(itertools.takewhile(lambda line: not line.strip(), lines[first - 2 :: -1]))
        )
        editor.add(Block(edit.path, first, lines[first - 1], verbatim=True))
        editor.add(Block(edit.path, first, editor.expand(code, edit.before), blank_after=blanks))
    elif first > 1 and _CELL_TITLE.match(lines[first - 2]) and not is_notebook(edit.path):
        code = editor.expand(code, edit.before)
        editor.add(Block(edit.path, first - 1, code, blank_before=2, blank_after=2))
    else:
        renderer(edits.InsertBefore(edit.path, edit.before, code), editor)


@renderer.register
def _extend(edit: ExtendFunction, editor: FileEditor) -> None:
    function, initializer = edit.function, edit.initializer
    for position, value in enumerate(initializer.values):
        kind = (value.type or _ANY) if has_annotations(function) else None
        parameter = edits.AddParameter(
            edit.path, function, value.parameter, kind, position=position
        )
        renderer(parameter, editor)
    heading = list(itertools.takewhile(_only_declares, function.body[:-1]))
    declared = {name for statement in heading for name in getattr(statement, "names", ())}
    rebinds = [name for name in initializer.rebinds if name not in declared]
    lines = [*initializer.imports, *_declarations(rebinds)]
    comment = _sentence("Only a forked worker inherits {}.", initializer.subjects, "these")
    code = "\n".join([*lines, f"# {comment}", *initializer.body])
    first = function.body[len(heading)]
    renderer(edits.InsertBefore(edit.path, first, code, blank_before=0, blank_after=1), editor)


def _only_declares(statement: ast.stmt) -> bool:
    return is_docstring(statement) or isinstance(statement, ast.Global)


def _declarations(names: Iterable[str]) -> list[str]:
    """As many `global` statements as it takes, since no formatter breaks one."""
    lines = textwrap.wrap(", ".join(names), _LONGEST_SENTENCE, break_long_words=False)
    return [f"global {line.rstrip(',')}" for line in lines]


def _sentence(form: str, subjects: tuple[str, ...], otherwise: str) -> str:
    """It names as much as fits on a line."""
    named = form.format(listed(subjects))
    return named if subjects and len(named) <= _LONGEST_SENTENCE else form.format(otherwise)


class _Writer:
    def __init__(self, edit: DefineInitializer, editor: FileEditor) -> None:
        self._edit = edit
        self._editor = editor
        tree, is_known = editor.file.tree, all(value.type for value in edit.values)
        # `Any` says nothing, so it is written only for a type checker that demands it.
        self._is_typed = is_annotated(tree) and (is_known or is_fully_annotated(tree))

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
        form = "Give a worker the parent's {}, as a fork would."
        if then and (then.is_parameter or not edit.name.endswith("_worker")):
            form = f"Run `{then.name}` with the parent's {{}}."
        body = [f'"""{_sentence(form, edit.subjects, "globals")}"""', *edit.imports]
        body += _declarations(edit.rebinds)
        statements = list(edit.body)
        direct = [value for value in edit.values if value.is_local or not edit.collector]
        parameters = [(value.parameter, value.type or _ANY) for value in direct]
        if self._unpacks():
            parameters = [(f"*{COLLECTED}", _ANY)]
            statements = [f"{', '.join(value.code for value in edit.values)} = {COLLECTED}"]
        elif edit.collector:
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

    def _unpacks(self) -> bool:
        """Whether it has so many plain assignments that one says it better."""
        edit = self._edit
        is_plain = edit.body == tuple(f"{value.code} = {value.parameter}" for value in edit.values)
        has_others = edit.then or edit.passes or edit.collector or self._is_typed
        return is_plain and not has_others and len(edit.values) > _MOST_PARAMETERS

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
