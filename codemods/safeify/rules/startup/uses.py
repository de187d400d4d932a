"""What code does to an object, followed through aliases, methods and the functions that get it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from safeify.analysis.model import Definition
from safeify.rules.startup import mutators
from safeify.rules.startup.parts import CALLED, NAME_ONLY, WHOLE, Key, Part, Use
from safeify.rules.startup.scopes import bindings, function_around, loads_of, place_of, scope_of
from safeify.rules.syntax import Function, called_name
from safeify.sources.parsed import ParsedFile

if TYPE_CHECKING:
    from safeify.analysis.project import Project

_MOST_CALLS_DOWN = 10
_MOST_FUNCTIONS = 80  # entered for one expression
_MOST_CALLEES = 4
_READ = Use("read", WHOLE)
_IN_DOUBT = Use("doubt", (None,))
_HANDED_OVER = Use("doubt", WHOLE)  # to a function that cannot be read
_SAME_ITEMS = frozenset({"sorted", "reversed", "list", "tuple", "tqdm"})
_DUNDERS = {
    (ast.Attribute, ast.Load): "__getattr__",
    (ast.Attribute, ast.Store): "__setattr__",
    (ast.Subscript, ast.Load): "__getitem__",
    (ast.Subscript, ast.Store): "__setitem__",
}


class Uses:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._known: dict[ast.AST, list[Use]] = {}
        self._open: list[ast.AST] = []  # the parameters and locals that are being followed
        self._cut_at = 0  # the depth of the outermost of them that was met again
        self._entered = 0

    def of(self, file: ParsedFile, node: ast.expr) -> list[Use]:
        self._entered, self._open = 0, []
        uses = dict.fromkeys(replace(use.given({}), at=use.at) for use in self._of(file, node))
        return list(uses) or [Use("read", NAME_ONLY)]

    def _of(self, file: ParsedFile, node: ast.expr) -> list[Use]:
        outer = file.parent(node)
        match outer:
            case ast.Attribute(attr="__dict__" | "__class__", ctx=ast.Load()):
                return self._of(file, outer)
            case ast.Attribute():
                call = file.parent(outer)
                if isinstance(call, ast.Call) and call.func is outer:
                    return self._as_receiver(file, call)
                return self._step(file, outer, outer.attr)
            case ast.Subscript() if outer.value is node:
                return self._step(file, outer, self._key(file, outer.slice))
            case ast.keyword() if outer.arg and isinstance(call := file.parent(outer), ast.Call):
                return self._as_argument(file, call, node)
            case ast.Call() if node in outer.args:
                return self._as_argument(file, outer, node)
            case ast.Call():
                called = [Use("doubt", CALLED)] if isinstance(file.parent(outer), ast.Expr) else []
                return [_READ, *called, *self._special(file, node, "__call__", None)]
            case ast.Tuple() | ast.List():
                return [_READ, *self._as_element(file, outer, node)]
            case ast.NamedExpr(name):
                return [*self._of(file, outer), *self._as_alias(file, name)]
            case ast.withitem(optional_vars=ast.Name() as name):
                return [_READ, *self._as_alias(file, name)]
            case ast.BoolOp() | ast.IfExp() if node is not getattr(outer, "test", None):
                return self._of(file, outer)
            case ast.Assign(targets=[ast.Name() as name]) | ast.AnnAssign(ast.Name() as name):
                return self._as_alias(file, name)
            case ast.For(ast.Name() as name):
                return [_READ, *_within((None,), self._as_alias(file, name))]
            case ast.Return() | ast.Yield():
                return [Use("give", WHOLE)]
            case ast.Expr():
                return []
        return [_READ]

    def _as_element(
        self, file: ParsedFile, sequence: ast.Tuple | ast.List, node: ast.expr
    ) -> list[Use]:
        """In `for each in (a, b)` or `x, y = a, b`."""
        match file.parent(sequence):
            case ast.For(target) | ast.comprehension(target):
                pass
            case ast.Assign([ast.Tuple(targets)]) if len(targets) == len(sequence.elts):
                target = targets[sequence.elts.index(node)]
            case _:
                return []
        return self._as_alias(file, target) if isinstance(target, ast.Name) else []

    def _step(self, file: ParsedFile, step: ast.Attribute | ast.Subscript, key: Key) -> list[Use]:
        """Into one attribute or item."""
        name = _DUNDERS.get((type(step), type(step.ctx)), "")
        hidden = self._special(file, step.value, name, key)
        if isinstance(step, ast.Attribute):
            hidden += self._special(file, step.value, step.attr, None, is_property=step.ctx)
        if isinstance(step.ctx, ast.Del):
            return [Use("remove", (key,))]
        if isinstance(step.ctx, ast.Store):
            reads = [Use("read", (key,))] if isinstance(file.parent(step), ast.AugAssign) else []
            return [Use("change", WHOLE if key == "__dict__" else (key,)), *reads, *hidden]
        if isinstance(getattr(step, "slice", None), ast.Slice | ast.List | ast.Compare):
            return [_READ]  # It may be a copy.
        inner = self._of(file, step) or [_READ]
        return _within((key,), inner) + _returned(hidden, inner)

    def _special(
        self,
        file: ParsedFile,
        owner: ast.expr,
        name: str,
        key: Key,
        is_property: ast.expr_context | None = None,
    ) -> list[Use]:
        """What a method that runs with no call in sight does to its object."""
        project, found, mentioned = self._project, [], []
        for cls in project.resolve(file.path, owner).instances[:_MOST_CALLEES]:
            bases = (base for base in project.mro(cls) if isinstance(base, Definition))
            base = next((base for base in bases if name in project.members(base)), None)
            if base is None or (name == "__getattr__" and self._has(cls, key)):
                continue
            methods = project.children_named(base, name)
            is_mention = bool(is_property and methods) and (
                methods[0] not in project.properties(base.place.path)
            )
            if is_property:
                methods = methods[1:2] if isinstance(is_property, ast.Store) else methods[:1]
            for method in methods:
                node = project.node(method)
                if isinstance(node, Function) and (arguments := _positional(node)):
                    uses = self._of_binder(project.file(method.place.path), arguments[0])
                    uses = [use.given(dict.fromkeys(arguments[1:2], key)) for use in uses]
                    # A method that is handed on may be called.
                    mentioned += [
                        Use("doubt", use.part) for use in uses if is_mention and use.changes
                    ]
                    found += [use for use in uses if not is_mention or use.kind == "read"]
        # To fill a default or a cache on the way is no setting.
        is_load = name.startswith("__get") or isinstance(is_property, ast.Load)
        return mentioned + [use for use in found if not is_load or not use.changes]

    def _has(self, cls: Definition, key: Key) -> bool:
        """Whether a plain lookup finds an attribute, with no help from `__getattr__`."""
        project = self._project
        bases = [base for base in project.mro(cls) if isinstance(base, Definition)]
        inits = (m for base in bases for m in project.children_named(base, "__init__"))
        return any(key in project.members(base) for base in bases) or any(
            own and name == key for init in inits for name, _, own in project.stores(init)
        )

    def _as_receiver(self, file: ParsedFile, call: ast.Call) -> list[Use]:
        callees = self._project.resolve_in_call(place_of(file.path, call)).functions
        if callees:
            return self._through(file, call, callees, None)
        return self._by_library_method(file, call, call.args)

    def _by_library_method(
        self, file: ParsedFile, call: ast.Call, arguments: list[ast.expr]
    ) -> list[Use]:
        word, for_effect = called_name(call), isinstance(file.parent(call), ast.Expr)
        key = self._key(file, arguments[0]) if arguments else None
        if word in mutators.SETTERS:
            return [Use("change", (key,))]
        if word in mutators.DELETERS:
            return [Use("remove", (key,))]
        if word in mutators.GETTERS or word == "setdefault":
            inner = _within((key,), self._of(file, call) or [_READ])
            return [Use("change", (key,)), *inner] if word == "setdefault" else inner
        if word in ("values", "items") and not arguments:
            return [_READ, *_within((None,), self._of_items(file, call))]
        if mutators.method_changes(call, for_effect=for_effect):
            named = [(keyword.arg,) for keyword in call.keywords if word == "update"]
            parts: list[Part] = [*named] if named and not arguments else [(None,)]
            removes = word in mutators.REMOVING
            changes = [Use("remove" if removes else "change", part) for part in parts]
            return changes if for_effect else [*changes, _READ]
        may_change = mutators.method_may_change(call, for_effect=for_effect)
        return [_READ, _IN_DOUBT] if may_change else [_READ]

    def _of_items(self, file: ParsedFile, call: ast.Call) -> list[Use]:
        """In `for key, value in table.items()`, and in loops like it."""
        loop = file.parent(call)
        if not isinstance(loop, ast.For):
            return []
        target = getattr(loop.target, "elts", [loop.target])[-1]
        return self._as_alias(file, target) if isinstance(target, ast.Name) else []

    def _as_argument(self, file: ParsedFile, call: ast.Call, node: ast.expr) -> list[Use]:
        project, word = self._project, called_name(call)
        callee = project.resolve_in_call(place_of(file.path, call))
        if callee.classes:
            return self._as_held(file, call, callee.classes, node)
        if callee.functions:
            return self._through(file, call, callee.functions, node)
        is_builtin = isinstance(call.func, ast.Name)
        if call.args[:1] == [node]:
            if is_builtin and word in ("vars", "type"):
                return self._of(file, call)
            if is_builtin and (word == "enumerate" or word in _SAME_ITEMS):
                return [_READ, *_within((None,), self._of_items(file, call))]
            keyed = word in mutators.SETTERS | mutators.DELETERS | {"getattr"}
            if keyed and (is_builtin or len(call.args) > 1 + (word in mutators.SETTERS)):
                return self._by_library_method(file, call, call.args[1:])
            if word == "hasattr" and len(call.args) > 1:
                return [Use("read", (self._key(file, call.args[1]),))]
        for_effect = isinstance(file.parent(call), ast.Expr)
        if mutators.changes_argument(call, node, callee.library, for_effect=for_effect):
            return [Use("change", (None,))]
        if mutators.may_change_argument(call, node, callee.library, for_effect=for_effect):
            return [_READ, _HANDED_OVER]
        return [_READ]

    def _through(
        self,
        file: ParsedFile,
        call: ast.Call,
        callees: tuple[Definition, ...],
        argument: ast.expr | None,
        *,
        constructs: bool = False,
    ) -> list[Use]:
        """By the project's functions, of an argument or else of the receiver."""
        project = self._project
        found = [_READ, _IN_DOUBT] if len(callees) > _MOST_CALLEES else []
        for callee in callees[:_MOST_CALLEES]:
            function = project.node(callee)
            if not isinstance(function, Function):
                continue
            given = self._match(file, call, function, constructs)
            sought = argument or getattr(call.func, "value", None)
            parameter = next((each for each, value in given.items() if value is sought), None)
            if parameter is None:  # It goes into `*args`, or the function is one of its parts.
                is_lost = argument is not None and isinstance(file.parent(call), ast.Expr)
                found += [_READ, _HANDED_OVER] if is_lost else [_READ]
                continue
            keys = {each: self._key(file, value) for each, value in given.items()}
            uses = self._of_binder(project.file(callee.place.path), parameter)
            found += [use.given(keys) for use in uses]
        gives = any(use.kind == "give" for use in found)
        return _returned(found, self._of(file, call) if gives else [])

    def _match(
        self, file: ParsedFile, call: ast.Call, function: Function, constructs: bool
    ) -> dict[ast.arg, ast.expr]:
        """What a call gives each parameter."""
        parameters, given = _positional(function), {}
        first = parameters[0].arg if parameters else ""
        if constructs:
            parameters = parameters[1:]
        elif first in ("self", "cls") and isinstance(call.func, ast.Attribute):
            receiver = call.func.value
            if first == "cls" or not self._project.resolve(file.path, receiver).classes:
                given[parameters.pop(0)] = receiver
        for parameter, value in zip(parameters, call.args, strict=False):
            if isinstance(value, ast.Starred):
                break
            given[parameter] = value
        by_name = {each.arg: each for each in (*parameters, *function.args.kwonlyargs)}
        return given | {by_name[k.arg]: k.value for k in call.keywords if k.arg in by_name}

    def _as_held(
        self, file: ParsedFile, call: ast.Call, classes: tuple[Definition, ...], node: ast.expr
    ) -> list[Use]:
        """By a constructor, and by the methods of the object that then holds it."""
        project, found = self._project, [_READ]
        for cls in classes[:_MOST_CALLEES]:
            bases = (base for base in project.mro(cls) if isinstance(base, Definition))
            inits = (each for base in bases for each in project.children_named(base, "__init__"))
            init = next(inits, None)
            if init is None or not isinstance(function := project.node(init), Function):
                continue
            found += self._through(file, call, (init,), node, constructs=True)
            given = self._match(file, call, function, constructs=True)
            home = project.file(init.place.path)
            for parameter in (each for each, value in given.items() if value is node):
                for attribute in _kept_as(home, parameter):
                    on_self = self._of_binder(home, _positional(function)[0])
                    uses = [*(use.given({}) for use in on_self), *self._of(file, call)]
                    found += [
                        replace(use, part=use.part[1:])
                        for use in uses
                        if use.part[:1] == (attribute,) and use.part[1:] and use.kind != "give"
                    ]
        return found

    def _as_alias(self, file: ParsedFile, name: ast.Name) -> list[Use]:
        scope = scope_of(file, name, name.id)
        if isinstance(scope, ast.ClassDef) or (scope is file.tree and function_around(file, name)):
            return [_READ]
        uses = self._of_binder(file, name)
        return [_READ, *uses] if scope is file.tree or not uses else uses

    def _of_binder(self, file: ParsedFile, binder: ast.arg | ast.Name) -> list[Use]:
        """Of what a parameter or an assignment's target is given."""
        if binder in self._known:
            return self._known[binder]
        if binder in self._open:
            self._cut_at = min(self._cut_at, self._open.index(binder))
            return []
        self._entered += isinstance(binder, ast.arg)
        calls = sum(isinstance(each, ast.arg) for each in self._open)
        if self._entered > _MOST_FUNCTIONS or calls > _MOST_CALLS_DOWN:
            self._cut_at = -1
            return [_READ, _IN_DOUBT]
        depth, outer_cut = len(self._open), self._cut_at
        self._open.append(binder)
        self._cut_at = depth
        uses = [
            use if use.at or use.kind == "read" else replace(use, at=load)
            for load in loads_of(file, binder)
            for use in self._of(file, load)
        ]
        self._open.pop()
        uses = list(dict.fromkeys(uses))
        if self._cut_at >= depth:  # Otherwise it is complete only as a part of the outer answer.
            self._known[binder] = uses
        self._cut_at = min(self._cut_at, outer_cut)
        return uses

    def _key(self, file: ParsedFile, node: ast.expr) -> Key:
        if isinstance(node, ast.Constant):
            return node.value if isinstance(node.value, str) else None
        if str(getattr(node, "id", getattr(node, "attr", ""))).isupper():
            resolved = self._project.resolve(file.path, node)
            only = next(iter(resolved.constants)) if len(resolved.constants) == 1 else None
            return only if isinstance(only, str) and not resolved.unknown else None
        if isinstance(node, ast.Name):
            match bindings(scope_of(file, node, node.id)).get(node.id):
                case [ast.arg() as parameter]:
                    return parameter
        return None


def _positional(function: Function) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args]


def _within(outer: Part, uses: list[Use]) -> list[Use]:
    """A part that is only handed over is most likely a number or a string.

    One that is called may be a method of its owner.
    """
    return [
        replace(use, part=(*outer[:-1], None))
        if outer and use.part == CALLED
        else use.within(outer)
        for use in uses
        if not outer or use.part or use.kind != "doubt"
    ]


def _returned(uses: list[Use], of_result: list[Use]) -> list[Use]:
    """A callee's uses, with the caller's uses of the result in place of each `return`."""
    found = [use for use in uses if use.kind != "give"]
    for given in (use for use in uses if use.kind == "give"):
        found += _within(given.part, of_result)
    return list(dict.fromkeys(found))


def _kept_as(file: ParsedFile, parameter: ast.arg) -> Iterator[str]:
    """The `cfg` of `self.cfg = parameter`."""
    for load in loads_of(file, parameter):
        match file.parent(load):
            case ast.Assign([ast.Attribute(ast.Name("self"), attribute)]):
                yield attribute
