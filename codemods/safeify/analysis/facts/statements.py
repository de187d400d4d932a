"""Lowers statements and definitions to facts."""

from __future__ import annotations

import ast
import itertools
from typing import Any, Literal

from safeify import limits
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.annotations import (
    data_kind,
    is_class_variable,
    last_name,
    lower_annotation,
    named_classes,
)
from safeify.analysis.facts.conditions import condition, negated, type_tests
from safeify.analysis.facts.expressions import ExpressionLowering, span
from safeify.analysis.facts.forms import Condition, Expr
from safeify.analysis.facts.guard import is_main_test
from safeify.analysis.facts.parts import Extent, Marks
from safeify.analysis.facts.pickling import summarise_pickling
from safeify.analysis.facts.summary import Notes
from safeify.catalog.conventions import built_in

_LEAVES_FUNCTION = (ast.Return, ast.Raise)
_FIELD_MAKERS = {word + "()" for word in built_in("field-maker")}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_TESTS = (ast.BoolOp, ast.Compare)
_Known = tuple[str, Expr, bool]  # a variable, some classes, and whether it is of one of them
_NESTED_STATEMENTS = ("body", "orelse", "handlers", "finalbody", "cases")


class Lowering(ExpressionLowering):
    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[f.Block] = [f.Block(0, f.NEVER, 0, -1, "body", [])]
        self.parameters: set[str] = set()
        self.extents: list[Extent] = []  # of the functions that are in no function
        self.in_function = False
        self.flags: dict[tuple[int, str], tuple[ast.expr, int]] = {}  # with their clocks
        self.imports: list[str] = []
        self.imported_names: set[str] = set()
        self.star_imports: list[str] = []

    def lower_module(self, tree: ast.Module) -> None:
        end = (tree.body[-1].end_lineno if tree.body else None) or 1
        self.scopes.append(
            {"kind": "module", "name": "<module>", "span": [1, 0, end, 0], "names": {}}
        )
        self._statements(tree.body)
        self.scopes[0]["summary"] = self.notes.record(self.reads)
        self._move_bindings_to_their_owners()

    def _statements(self, body: list[Any]) -> None:
        for node in body:
            self.clock += 1
            kind = type(node)
            if kind is ast.Assign:
                value = self.lower(node.value)
                for target in node.targets:
                    self.assign(target, value)
                if type(node.value) in _TESTS and type(target) is ast.Name and self.parameters:
                    self.flags[self.scope, target.id] = node.value, self.clock
                if self.class_name and not self.self_name:
                    self._unannotated_field(target, value)
            elif kind is ast.Expr:
                if type(node.value) is not ast.Constant:
                    self.lower(node.value)
            elif kind is ast.If:
                self._branches(node)
            elif kind is ast.Return:
                value = self.lower(node.value) if node.value else [f.CONST, None]
                self.leave("returns", value, node)
            elif isinstance(node, _FUNCTIONS):
                self._bind_definition(node, self.define_function(node))
            else:
                self._rare_statement(node, kind)

    def _rare_statement(self, node: Any, kind: type) -> None:
        if kind is ast.ImportFrom or kind is ast.Import:
            self._import(node)
        elif kind is ast.For or kind is ast.AsyncFor:
            items = self.lower(node.iter)
            self.notes.operate("__iter__", items, node.lineno)
            self._block(node.body, "loop", first=(node.target, items and [f.EACH, items]))
            self._block(node.orelse, "branch")
        elif kind is ast.AnnAssign:
            self._annotated(node)
        elif kind is ast.Raise:
            if node.exc:
                self.leave("raises", self.lower(node.exc), node)
        elif kind is ast.With or kind is ast.AsyncWith:
            for item in node.items:
                manager = self.lower(item.context_expr)
                self.notes.operate("__enter__", manager, node.lineno)
                if item.optional_vars:
                    self.assign(item.optional_vars, [f.ENTER, manager])
                self.clock += 1
            if "raises" in f.last_word(manager, self.calls).lower():
                self._block(node.body, "expects", ["Exception"])
            else:
                self._statements(node.body)
        elif kind is ast.ClassDef:
            self._bind_definition(node, self._define_class(node))
        elif kind is ast.AugAssign:
            self._augmented(node)
        elif kind is ast.While:
            self.lower(node.test)
            self._block(node.body, "loop")
            self._block(node.orelse, "branch")
        elif hasattr(node, "handlers"):
            self._try(node)
        elif kind is ast.Global or kind is ast.Nonlocal:
            declared = self.scopes[self.scope].setdefault("declared", {})
            declared.update(dict.fromkeys(node.names, kind is ast.Global))
        elif kind is ast.Delete:
            for target in node.targets:
                if type(target) is ast.Attribute:
                    self.assign(target, [f.CONST, None])
                elif type(target) is ast.Subscript:
                    item = self.lower(target)
                    self.note_change(item)
                    self.change_items(item and item[1], target)
        elif kind is ast.Match:
            self.lower(node.subject)
            for case in node.cases:
                self._block(case.body, "branch")
        elif kind is ast.Assert:
            self.lower(node.test)

    def _block(
        self,
        body: list[Any],
        kind: str,
        catches: list[str] | None = None,
        first: tuple[Any, Expr] | None = None,
    ) -> None:
        if not body:
            return
        start, outer, index = self.clock + 1, self.block, len(self.blocks)
        self.blocks.append(self.blocks[0])  # keeps its place until its end is known
        self.block = index
        if first:
            self.clock += 1
            self.assign(*first)
        self._statements(body)
        resume = f.NEVER if isinstance(body[-1], _LEAVES_FUNCTION) and kind != "try" else 0
        self.blocks[index] = f.Block(start, self.clock, resume, outer, kind, catches or [])
        self.block = outer

    def _branches(self, node: ast.If) -> None:
        """A whole `if`/`elif` chain, without nesting: generated chains are very long."""
        blocks: list[int] = []
        failed: list[Condition | None] = []
        ruled_out: list[_Known] = []
        otherwise = "branch"  # what is left once the tests so far have failed
        while True:
            self.lower(node.test)
            test = self._condition(node.test)
            self._note_test([*failed, test], is_first=not blocks)
            kinds = type_tests(node.test)
            if kinds or ruled_out:
                self._note_kinds(kinds, ruled_out, is_first=not blocks)
            is_main = is_main_test(node.test)
            blocks.append(len(self.blocks))
            self._block(node.body, "main" if is_main else otherwise)
            if is_main is False:
                otherwise = "main"
            if test and len(failed) < limits.TESTS_IN_A_CHAIN:
                failed.append(negated(test))
            if len(node.orelse) != 1 or type(node.orelse[0]) is not ast.If:
                break
            node = node.orelse[0]
            self.clock += 1
        if node.orelse:
            self._note_test(failed, is_first=False)
            self._note_kinds([], ruled_out, is_first=False)
            self._block(node.orelse, otherwise)
        for index in blocks:
            start, end, resume, *rest = self.blocks[index]
            self.blocks[index] = f.Block._make((start, end, resume or self.clock + 1, *rest))

    def _condition(self, test: Any) -> Condition | None:
        """A flag that is set once, just from the parameters, stands for its own test."""
        clock = self.clock
        if type(test) is ast.Name and (self.scope, test.id) in self.flags:
            bindings = self.scopes[self.scope]["names"][test.id]
            if len(bindings) == 1 and bindings[0].block == self.block == 0:
                test, clock = self.flags[self.scope, test.id]
        return condition(test, self.parameters, self.self_name, clock)

    def _note_test(self, tests: list[Condition | None], is_first: bool) -> None:
        """Note what must hold for the next block to run."""
        if any(tests):
            whole = tests[0] if len(tests) == 1 else [None, "and", tests, True]
            record = f.Test(len(self.blocks), whole or [], is_first)
            self.scopes[self.scope].setdefault("tests", []).append(record)

    def _note_kinds(
        self,
        tests: list[tuple[str, list[Any], bool | None]],
        ruled_out: list[_Known],
        is_first: bool,
    ) -> None:
        """Note what variables are in the next block; `ruled_out` gathers it for the later ones."""
        entering = [(*each, False) for each in ruled_out[: limits.TESTS_IN_A_CHAIN]]
        for variable, nodes, holds in tests:
            classes = [f.EITHER, [named_classes(node, self.clock) for node in nodes]]
            is_whole = holds is not None and is_first
            entering.append((variable, classes, holds is not False, is_whole))
            if holds is not None:
                ruled_out.append((variable, classes, not holds))
        for variable, classes, is_one, is_whole in entering:
            kinds = self.scopes[self.scope].setdefault("type_tests", {})
            kinds.setdefault(variable, []).append(
                f.TypeTest(len(self.blocks), classes, is_one, is_whole)
            )

    def _try(self, node: Any) -> None:
        catches = [name for handler in node.handlers for name in _swallowed_by(handler)]
        tried = len(self.blocks)
        self._block(node.body, "try", catches)
        for handler in node.handlers:
            caught = handler.type and self.lower(handler.type)
            name = ast.Name(handler.name, lineno=handler.lineno) if handler.name else None
            self._block(
                handler.body, "branch", first=(name, [f.CAUGHT, caught, tried]) if name else None
            )
        self._block(node.orelse, "try")
        self._statements(node.finalbody)

    def _import(self, node: Any) -> None:
        for alias in node.names:
            self.imported_names.add(alias.asname or alias.name.partition(".")[0])
            if type(node) is ast.Import:
                self.imports.append(alias.name)
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                self.bind(alias.asname or module, [f.IMPORT, module], node.lineno)
                continue
            module = "." * node.level + (node.module or "")
            self.imports.append(f"{module}:{alias.name}")
            if alias.name == "*":
                self.star_imports.append(module)
            else:
                self.mentions.add(alias.name)
                self.bind(alias.asname or alias.name, [f.FROM, module, alias.name], node.lineno)

    def _annotated(self, node: ast.AnnAssign) -> None:
        value = node.value and self.lower(node.value)
        if node.value:
            self.assign(node.target, value)
        in_class = self.scopes[self.scope]["kind"] == "class"
        if in_class and type(node.target) is ast.Name and not is_class_variable(node.annotation):
            annotation = lower_annotation(node.annotation, self.clock)
            field = f.Field(node.target.id, bool(node.value), value, annotation, span(node.target))
            self.scopes[self.scope].setdefault("fields", []).append(field)

    def _unannotated_field(self, target: ast.expr, value: Expr) -> None:
        is_field = f.last_word(value, self.calls) in _FIELD_MAKERS
        if is_field and type(target) is ast.Name and self.scopes[self.scope]["kind"] == "class":
            field = f.Field(target.id, True, value, None, span(target))
            self.scopes[self.scope].setdefault("fields", []).append(field)

    def _augmented(self, node: ast.AugAssign) -> None:
        value = self.lower(node.value)
        target = self.lower(node.target)
        self.note_change(target)
        if type(node.op) in (ast.Add, ast.BitOr) and value and value[0] != f.CONST:
            self.add_items(target, [f.JOIN, value, None, "+"], node.target)
        if type(node.target) is ast.Name:
            self.assign(node.target, [f.JOIN, target, None, "+"])
        elif type(node.target) is ast.Attribute:
            self.store(target[1], target[2], None, node.target, True)

    def _bind_definition(self, node: Any, index: int) -> None:
        decorated = [f.DEF, index, True]
        for decorator in reversed(node.decorator_list):
            decorated = self.add_call(self.lower(decorator), [decorated], [], decorator)
            self.scopes[index].setdefault("decorators", []).append(decorated[1])
        self.bind(node.name, [f.DEF, index, False], node.lineno)

    def _marks(self) -> Marks:
        return [len(self.scopes), len(self.calls), len(self.blocks)]

    def _new_scope(
        self, kind: Literal["function", "lambda", "class"], name: str, node: Any
    ) -> f.ScopeFacts:
        self.scopes[self.scope].setdefault("children", []).append(len(self.scopes))
        scope: f.ScopeFacts = {"kind": kind, "name": name, "span": span(node), "names": {}}
        scope["parent"], scope["clock"] = self.scope, self.clock
        self.scopes.append(scope)
        return scope

    def define_function(self, node: Any) -> int:
        return self._function(node, self._parameters(node.args))

    def _function(self, node: Any, parameters: list[f.Parameter]) -> int:
        is_lambda = type(node) is ast.Lambda
        index = len(self.scopes)
        name = "<lambda>" if is_lambda else node.name
        start = None if is_lambda or self.in_function else self._marks()
        scope = self._new_scope("lambda" if is_lambda else "function", name, node)
        scope["parameters"] = parameters
        parent = self.scopes[self.scope]
        outer = self.scope, self.block, self.self_name, self.reads, self.renamed
        names = [parameter[0] for parameter in parameters]
        if parent["kind"] == "class":
            self.self_name = names[0] if names else ""
        if self.renamed:
            self.renamed = {old: new for old, new in self.renamed.items() if old not in names}
        self.scope, self.block, self.reads = index, 0, set()
        outer_notes, self.notes = self.notes, Notes()
        outer_parameters, self.parameters = self.parameters, set(names)
        was_in_function, self.in_function = self.in_function, True
        for position, name in enumerate(names):
            scope["names"][name] = [f.Binding([f.PARAM, position], 0, 0, node.lineno, False, index)]
        if is_lambda:
            self.leave("returns", self.lower(node.body), node)
        else:
            self._statements(node.body)
            if parent["kind"] == "class" and node.name in f.PICKLING_METHODS:
                scope["pickling"] = summarise_pickling(node)
            if node.returns and "returns" in scope and (data := data_kind(node.returns)):
                scope["gives"] = data
        reads = self.reads
        scope["summary"], self.notes = self.notes.record(reads), outer_notes
        self.scope, self.block, self.self_name, self.reads, self.renamed = outer
        self.parameters, self.in_function = outer_parameters, was_in_function
        if start:
            # A decorator stands above the line of its statement.
            first = node.body[0]
            is_plain = not getattr(first, "decorator_list", None)
            body = [first.lineno, first.col_offset, *scope["span"][2:]] if is_plain else []
            self.extents.append(Extent(start, self._marks(), self.clock, body))
        else:
            self._note_free_names(scope, reads)
        return index

    def _note_free_names(self, scope: f.ScopeFacts, reads: set[str]) -> None:
        """Only what stands inside a function can capture anything."""
        parent = self.scopes[self.scope]
        while parent["kind"] == "class":
            parent = self.scopes[parent["parent"]]
        if parent["kind"] != "module":
            declared = scope.get("declared", ())
            own = {
                name
                for name, bindings in scope["names"].items()
                if name not in declared and not all(binding.adds for binding in bindings)
            }
            scope["free"] = sorted(reads if scope["kind"] == "class" else reads - own)
            self.reads.update(scope["free"])

    def _parameters(self, node: ast.arguments) -> list[f.Parameter]:
        positional = node.posonlyargs + node.args
        defaults: list[Any] = [None] * (len(positional) - len(node.defaults)) + node.defaults
        entries = list(zip(positional, itertools.repeat(f.POSITIONAL), defaults))
        if node.vararg:
            entries.append((node.vararg, f.REST, None))
        for argument, default in zip(node.kwonlyargs, node.kw_defaults, strict=True):
            entries.append((argument, f.KEYWORD_ONLY, default))
        if node.kwarg:
            entries.append((node.kwarg, f.REST_KEYWORDS, None))
        return [
            f.Parameter(
                argument.arg,
                kind,
                default is not None,
                default and self.lower(default),
                argument.annotation and lower_annotation(argument.annotation, self.clock),
            )
            for argument, kind, default in entries
        ]

    def _define_class(self, node: ast.ClassDef) -> int:
        bases = [self.lower(base) for base in node.bases]
        index = len(self.scopes)
        scope = self._new_scope("class", node.name, node)
        scope["bases"] = bases
        outer = self.scope, self.block, self.class_name, self.self_attributes, self.reads
        self.scope, self.block, self.class_name = index, 0, node.name
        self.self_attributes, self.reads = set(), set()
        outer_notes, self.notes = self.notes, Notes()
        self._statements(node.body)
        scope["summary"], self.notes = self.notes.record(self.reads), outer_notes
        scope["names"] = {
            f.mangle(name, node.name): bound for name, bound in scope["names"].items()
        }
        scope["attributes"] = sorted(self.self_attributes)
        methods = (self.scopes[child] for child in scope.get("children", ()))
        scope["stored"] = sorted({name for method in methods for name in self._stored_by(method)})
        reads = self.reads
        self.scope, self.block, self.class_name, self.self_attributes, self.reads = outer
        for base in node.bases:
            reads.update(name.id for name in ast.walk(base) if type(name) is ast.Name)
        self._note_free_names(scope, reads)
        return index

    def _stored_by(self, method: f.ScopeFacts) -> list[str]:
        """The attributes that a method gives to `self`."""
        if not (method.get("stores") and method.get("parameters")):
            return []
        own = [f.NAME, method["parameters"][0][0]]
        decorators = (self.calls[index].callee for index in method.get("decorators", ()))
        if (
            f.first_parameter(method["name"], {f.last_word(d, self.calls) for d in decorators})
            != "instance"
        ):
            return []
        return [s.attribute for s in method["stores"] if (s.owner or [])[:2] == own]

    def _move_bindings_to_their_owners(self) -> None:
        """`global`, `nonlocal` and `outer.append(x)` bind in a scope further out."""
        for scope in self.scopes[1:]:
            if "adds" not in scope and "declared" not in scope:
                continue
            declared = scope.get("declared", {})
            for name, bindings in list(scope["names"].items()):
                if name in declared or (bindings[0].adds and all(b.adds for b in bindings)):
                    owner = self.scopes[0 if declared.get(name) else scope["parent"]]
                    while owner["kind"] == "class" or (
                        name not in owner["names"] and "parent" in owner
                    ):
                        owner = self.scopes[owner["parent"]]
                    owner["names"].setdefault(name, []).extend(scope["names"].pop(name))


def _swallowed_by(handler: ast.ExceptHandler) -> list[str]:
    """The names of the errors that go no further than this handler."""
    statements: list[Any] = list(handler.body)
    for node in statements:
        if type(node) is ast.Raise and (not node.exc or last_name(node.exc) == handler.name):
            return []
        for field in _NESTED_STATEMENTS:
            statements += getattr(node, field, ())
    if handler.type is None:
        return ["Exception"]
    return [last_name(kind) for kind in getattr(handler.type, "elts", [handler.type])]
