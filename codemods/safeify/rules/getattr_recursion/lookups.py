"""Works out what an attribute look-up does on an object that unpickling has yet to fill."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from safeify import limits
from safeify.rules.getattr_recursion.lookup_values import (
    OPAQUE,
    SELF,
    SUPER,
    Made,
    Raised,
    Recursion,
    Returned,
    Stored,
    Unknown,
    is_plain,
    literal,
    truth,
)
from safeify.semantic import nodes
from safeify.semantic.classes import Class, Method
from safeify.semantic.model import Model
from safeify.semantic.references import Global

_CATCH_ALL = ("Exception", "BaseException")
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_PURE_METHODS = (
    "startswith",
    "endswith",
    "lower",
    "upper",
    "strip",
    "lstrip",
    "replace",
    "get",
    "keys",
)


@dataclass(frozen=True)
class Outcome:
    kind: Literal["refuses", "recurses", "raises", "answers", "forwards", "unknown"]
    detail: str = ""  # the attribute that recurses or is asked, the exception, or the answer


@dataclass
class _Frame:
    method: Method
    variables: dict[str, object]
    handling: list[Raised] = field(default_factory=list)


def look_up(model: Model, cls: Class, name: str, *, filled: bool = False) -> Outcome:
    """What `getattr(instance, name)` does; "refuses" means `AttributeError`.

    With `filled`, the instance has the attributes that its methods assign, but their values are
    not known: a look-up that is passed on to one "forwards", and names that attribute.
    """
    machine = _Machine(model, cls, filled)
    return machine.outcome(lambda: machine.attribute(name))


def call_on_empty(
    model: Model, cls: Class, method: Method, *arguments: str | None, refused: str = ""
) -> Outcome:
    """What a method does on an empty instance. None stands for any value.

    `refused` is a name for which `__getattr__` is taken to raise `AttributeError`.
    """
    machine = _Machine(model, cls, filled=False, refused=refused)
    values = [OPAQUE if argument is None else argument for argument in arguments]
    return machine.outcome(lambda: machine.call(method, values))


class _Machine:
    """Runs a class's methods on one instance, with stand-ins for the values that it cannot know."""

    def __init__(self, model: Model, cls: Class, filled: bool, refused: str = "") -> None:
        self.model = model
        self.cls = cls
        self.refused = refused
        self.filled = filled
        self.is_mapping = any(entry and entry.is_dict for entry in cls.base_entries)
        self.missing: list[str] = []  # the names that `__getattr__` is busy with
        self.items: dict[str, object] = {}  # what the look-up has put in the mapping
        self.depth = 0

    def outcome(self, action: Callable[[], object]) -> Outcome:
        try:
            value = action()
        except Recursion as recursion:
            return Outcome("recurses", recursion.args[0])
        except Raised as raised:
            error = raised.args[0]
            return Outcome("refuses" if error == "AttributeError" else "raises", error)
        except Unknown:
            return Outcome("unknown")
        if isinstance(value, Stored):
            return Outcome("forwards", value.attribute)
        if isinstance(value, Made):
            return Outcome("answers", value.what)
        return Outcome("answers", f"`{value!r}`") if is_plain(value) else Outcome("unknown")

    def attribute(self, name: str, *, fall_back: bool = True) -> object:
        try:
            return self._ordinary_attribute(name)
        except Raised as raised:
            if raised.args[0] != "AttributeError" or not fall_back:
                raise
        return self._call_getattr(name, after=None)

    def _ordinary_attribute(self, name: str) -> object:
        if name == "__dict__" and self.cls.has_dict:
            return dict.fromkeys(self._assigned(), OPAQUE) if self.filled else {}
        if name in ("__class__", "__doc__", "__module__"):
            return OPAQUE
        if self.filled and name in self._assigned():
            return Stored(name)
        if owner := self.cls.definer(name):
            member = owner.members[name]
            if method := owner.own_method(name):
                return self.call(method, []) if nodes.is_property(member) else method
            if not owner.has_generated_slots:
                return literal(getattr(member, "value", None))
        if self.is_mapping and name != "__getstate__" and hasattr(dict, name):
            return OPAQUE
        if not (nodes.is_dunder(name) or name in self._assigned() or self._is_all_in_view()):
            raise Unknown
        raise Raised("AttributeError")

    def _assigned(self) -> set[str]:
        inherited = (name for entry in self.cls.base_entries if entry for name in entry.sets)
        return {*(store.name for store in self.model.attributes.stores_of(self.cls)), *inherited}

    def _is_all_in_view(self) -> bool:
        """Whether no library's base, metaclass, decorator or later code adds to the class."""
        return not (self.filled or self.cls.library_bases) and not any(
            each.node.keywords
            or each.node.decorator_list
            or self.model.globals.may_be_written(Global(each.path, each.name))
            for each in self.cls.lineage
        )

    def _call_getattr(self, name: str, after: Class | None) -> object:
        owner = self.cls.definer("__getattr__", after)
        if not owner or name == self.refused:
            raise Raised("AttributeError")
        if after is None and name in self.missing:
            raise Recursion(name)
        self.missing.append(name)
        try:
            if method := owner.own_method("__getattr__"):
                return self.call(method, [name])
            return self._mapping_method(aliased_method(owner), [name], inherited=True)
        finally:
            self.missing.pop()

    def _mapping_method(self, name: str, arguments: list[object], *, inherited: bool) -> object:
        """A method of the mapping that the instance is. No key is named like a dunder."""
        if not inherited and (method := self.cls.method(name)):
            return self.call(method, arguments)
        if self.cls.definer("__missing__") or not self.is_mapping:
            raise Unknown
        if arguments[:1] and isinstance(key := arguments[0], str):
            if name in ("__setitem__", "setdefault") and len(arguments) > 1:
                return self.items.setdefault(key, arguments[1])
            if key in self.items:
                return True if name == "__contains__" else self.items[key]
        if name == "__getitem__":
            raise Raised("KeyError")
        if name == "get":
            return arguments[1] if len(arguments) > 1 else None
        if name == "keys":
            return ()
        if name == "__contains__":
            return False
        raise Unknown

    def call(self, method: Method, arguments: list[object]) -> object:
        node = method.node
        names = nodes.positional_names(node)
        if self.depth > limits.CALLS_OF_A_METHOD or (
            node.decorator_list and not nodes.is_property(node)
        ):
            raise Unknown
        defaults = [literal(default) for default in node.args.defaults]
        variables = dict(zip(names[::-1], defaults[::-1], strict=False))
        variables.update(zip(names, [SELF, *arguments], strict=False))
        self.depth += 1
        try:
            self._run(node.body, _Frame(method, variables))
        except Returned as result:
            return result.args[0]
        finally:
            self.depth -= 1
        return None

    def _run(self, body: list[ast.stmt], frame: _Frame) -> None:
        for statement in body:
            match statement:
                case ast.Return(value):
                    raise Returned(value and self._value(value, frame))
                case ast.Expr(value):
                    self._value(value, frame)
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, self._value(value, frame), frame)
                case ast.If(test, then, otherwise):
                    self._run(then if truth(self._value(test, frame)) else otherwise, frame)
                case ast.For(_, first) | ast.While(first):
                    self._value(first, frame)
                    raise Unknown
                case ast.Raise(error):
                    raise self._raised(error, frame)
                case ast.Try(finalbody=[]):
                    self._try(statement, frame)
                case ast.With(items, inside):
                    for item in items:
                        self._value(item.context_expr, frame)
                    if any(nodes.called_name(item.context_expr) == "suppress" for item in items):
                        self._suppressing(inside, frame)
                    else:
                        self._run(inside, frame)
                case ast.Assert(test):
                    if not truth(self._value(test, frame)):
                        raise Raised("AssertionError")
                case ast.AugAssign(target):
                    self._value(target, frame)
                    raise Unknown
                case ast.FunctionDef(name):
                    frame.variables[name] = Made("a function")
                case ast.Pass() | ast.Import() | ast.ImportFrom():
                    pass
                case _:
                    raise Unknown

    def _suppressing(self, body: list[ast.stmt], frame: _Frame) -> None:
        try:
            self._run(body, frame)
        except Raised:
            raise Unknown from None

    def _assign(self, target: ast.expr, value: object, frame: _Frame) -> None:
        if isinstance(target, ast.Subscript) and self._value(target.value, frame) is SELF:
            key = self._value(target.slice, frame)
            self._mapping_method("__setitem__", [key, value], inherited=False)
            return
        if isinstance(target, ast.Name):
            frame.variables[target.id] = value
            return
        name, setter = frame.method.attribute(target), self.cls.method("__setattr__")
        if name and setter:
            self.call(setter, [name, value])
        raise Unknown  # the instance is no longer empty

    def _raised(self, error: ast.expr | None, frame: _Frame) -> Exception:
        if error is None:
            return frame.handling[-1] if frame.handling else Unknown()
        if isinstance(error, ast.Call):
            for argument in error.args:
                self._value(argument, frame)
        name = nodes.dotted(error).removesuffix("()")
        known = ("AttributeError", "KeyError", "ValueError", "RuntimeError", "NotImplementedError")
        return Raised(name) if name in (*known, "Exception", "TypeError") else Unknown()

    def _try(self, statement: ast.Try, frame: _Frame) -> None:
        try:
            self._run(statement.body, frame)
        except (Raised, Recursion) as error:
            if isinstance(error, Recursion):
                names = {"RecursionError", "RuntimeError"}
            else:
                names = {error.args[0], *(["LookupError"] if error.args[0] == "KeyError" else [])}
            for handler in statement.handlers:
                caught = {nodes.dotted(node) for node in ast.walk(handler.type or ast.Pass())}
                if handler.type is None or caught & {*names, *_CATCH_ALL}:
                    if isinstance(error, Recursion):
                        raise Unknown from None
                    frame.handling.append(error)
                    return self._run(handler.body, frame)
            raise
        return self._run(statement.orelse, frame)

    def _value(self, node: ast.expr, frame: _Frame) -> object:
        match node:
            case ast.Name(name):
                return frame.variables.get(name, OPAQUE)
            case ast.Attribute(base, name):
                if self._value(base, frame) is SELF:
                    return self.attribute(nodes.mangle(name, frame.method.owner.name))
                return OPAQUE
            case ast.Subscript(base, key):
                return self._item(self._value(base, frame), key, frame)
            case ast.Call():
                return self._call(node, frame)
            case ast.UnaryOp(ast.Not(), operand):
                return not truth(self._value(operand, frame))
            case ast.BoolOp(joiner, [*first, last]):
                for operand in first:
                    if truth(value := self._value(operand, frame)) == isinstance(joiner, ast.Or):
                        return value
                return self._value(last, frame)
            case ast.IfExp(test, then, otherwise):
                return self._value(then if truth(self._value(test, frame)) else otherwise, frame)
            case ast.Compare(left, [comparison], [right]) if type(comparison) in _COMPARISONS:
                return self._compare(
                    self._value(left, frame), comparison, self._value(right, frame)
                )
            case ast.JoinedStr(parts) | ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self._value(part.value if isinstance(part, ast.FormattedValue) else part, frame)
            case ast.Lambda():
                return Made("a function")
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                self._value(node.generators[0].iter, frame)
            case ast.NamedExpr(target, value):
                frame.variables[target.id] = self._value(value, frame)
                return frame.variables[target.id]
            case ast.Starred(value):
                self._value(value, frame)
            case ast.BinOp(left, _, right):
                self._value(left, frame)
                self._value(right, frame)
        return literal(node)

    def _compare(self, left: object, comparison: ast.cmpop, right: object) -> object:
        if right is SELF and isinstance(comparison, ast.In | ast.NotIn):
            found = truth(self._mapping_method("__contains__", [left], inherited=False))
            return found == isinstance(comparison, ast.In)
        if not (is_plain(left) and is_plain(right)):
            return OPAQUE
        try:
            return _COMPARISONS[type(comparison)](left, right)
        except TypeError:
            raise Unknown from None

    def _item(self, base: object, key: ast.expr, frame: _Frame) -> object:
        index = self._value(key, frame)
        if isinstance(key, ast.Slice):
            bounds = [part and literal(part) for part in (key.lower, key.upper, key.step)]
            index = OPAQUE if OPAQUE in bounds else slice(*bounds)
        if base is SELF:
            return self._mapping_method("__getitem__", [index], inherited=False)
        if isinstance(base, dict) and isinstance(index, str):
            if index not in base:
                raise Raised("KeyError")
            return Stored(index)
        if isinstance(base, str) and base and (index in (0, -1) or isinstance(index, slice)):
            return base[index]
        return OPAQUE

    def _call(self, node: ast.Call, frame: _Frame) -> object:
        if not isinstance(node.func, ast.Attribute):
            arguments = [self._value(argument, frame) for argument in node.args]
            for item in node.keywords:
                self._value(item.value, frame)
            if nodes.dotted(node.func) in (self.cls.name, "type()"):
                return Made("a new object")
            return self._builtin(nodes.dotted(node.func), arguments)
        name, receiver = node.func.attr, self._value(node.func.value, frame)
        inherited = self.is_mapping and not self.cls.definer(name) and hasattr(dict, name)
        if receiver is SELF and not inherited and name != "__getattribute__":
            receiver = self.attribute(nodes.mangle(name, frame.method.owner.name))
        arguments = [self._value(argument, frame) for argument in node.args]
        if arguments[:1] == [SELF] and nodes.dotted(node.func.value) in ("object", "dict"):
            receiver, arguments = SUPER, arguments[1:]
        if isinstance(receiver, Method):
            return self.call(receiver, arguments)
        if receiver is SELF or receiver is SUPER:
            return self._inherited(name, arguments, frame)
        if is_plain(receiver) and name in _PURE_METHODS and all(map(is_plain, arguments)):
            try:
                result = getattr(receiver, name)(*arguments)
            except (AttributeError, TypeError):
                raise Unknown from None
            return tuple(result) if name == "keys" else result
        if isinstance(receiver, dict) or (SELF in arguments and name != "format"):
            raise Unknown
        return receiver if name in ("__getattribute__", "__getattr__") else OPAQUE

    def _inherited(self, name: str, arguments: list[object], frame: _Frame) -> object:
        key = arguments[0] if arguments else None
        if name == "__getattribute__" and isinstance(key, str):
            return self.attribute(key, fall_back=False)
        if name == "__getattr__" and isinstance(key, str):
            return self._call_getattr(key, after=frame.method.owner)
        if method := self.cls.method(name, after=frame.method.owner):
            return self.call(method, arguments)
        return self._mapping_method(name, arguments, inherited=True)

    def _builtin(self, name: str, arguments: list[object]) -> object:
        match name, arguments:
            case "super", _:
                return SUPER
            case "vars", [target] if target is SELF:
                return self.attribute("__dict__")
            case "getattr" | "hasattr", [target, str(key), *default] if target is SELF:
                try:
                    value = self.attribute(key)
                except Raised as raised:
                    if raised.args[0] != "AttributeError" or (name == "getattr" and not default):
                        raise
                    return default[0] if default else False
                return value if name == "getattr" else True
            case "getattr", [Stored() as held, *_]:
                return held
            case "hasattr", [Stored(), _]:
                return True  # the question is what happens if it has
            case "partial", _:
                return Made("a function")
        if SELF in arguments and name not in ("type", "id", "isinstance"):
            raise Unknown
        return OPAQUE


def aliased_method(owner: Class) -> str:
    """`get`, for a class that says `__getattr__ = dict.get`."""
    value = getattr(owner.members["__getattr__"], "value", None)
    base, _, name = nodes.dotted(value).rpartition(".")
    return name if base.rpartition(".")[2] in ("dict", "OrderedDict") else ""
