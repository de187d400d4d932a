"""The static type of a variable or expression, as far as annotations and literals give it.

A type is an expression that means it in this file, and None stands for an unknown one.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable

from safeify.semantic.arguments import bind
from safeify.semantic.effects import CallEffects
from safeify.semantic.files import File, Files, Site
from safeify.semantic.nodes import Def, all_parameters, last_name, positional, receiving_call
from safeify.semantic.scopes import Variable

Type = ast.expr | None

_SCALARS = ("int", "float", "str", "bytes", "bool", "complex")
_RESULTS = {"len": "int", "range": "range", "repr": "str", "isinstance": "bool", "ord": "int"}
_COLLECTORS = {"list": "list", "sorted": "list", "set": "set", "frozenset": "frozenset"}
_OF_ITEMS = (
    *("list", "set", "frozenset", "deque", "sequence", "mutablesequence", "iterable"),
    *("iterator", "collection", "generator"),
)
_OF_PAIRS = ("dict", "defaultdict", "ordereddict", "mapping", "mutablemapping")
_TEXT_METHODS = ("upper", "lower", "strip", "lstrip", "rstrip", "join", "format", "replace")


def named(name: str, *arguments: Type) -> Type:
    """The type `name[arguments]`, if all of those are known."""
    known = [argument for argument in arguments if argument is not None]
    if len(known) < len(arguments):
        return None
    if not known:
        return ast.Name(name)
    return ast.Subscript(ast.Name(name), known[0] if len(known) == 1 else ast.Tuple(known))


def unquoted(annotation: Type) -> Type:
    """An annotation without quotes around it, and without `Final` or `ClassVar`."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        try:
            return unquoted(ast.parse(annotation.value.strip(), mode="eval").body)
        except SyntaxError:
            return None
    if _head(annotation) in ("final", "classvar"):
        return unquoted(next(iter(_arguments(annotation)), None))
    return annotation


def without_none(optional: Type) -> Type:
    if _head(optional) == "optional":
        return _arguments(optional)[0]
    if isinstance(optional, ast.BinOp):
        sides = [side for side in (optional.left, optional.right) if ast.unparse(side) != "None"]
        return sides[0] if len(sides) == 1 else optional
    return optional


def call_signature(callable_type: Type) -> tuple[list[Type], Type]:
    """The parameters and the result of a `Callable[...]`."""
    callable_type = without_none(callable_type)
    parts = _arguments(callable_type)
    if _head(callable_type) != "callable" or len(parts) != 2:
        return [], None
    return list(getattr(parts[0], "elts", ())), parts[1]


def item_of(container: Type) -> Type:
    """What a loop over it gives."""
    head, parts = _head(container), _arguments(container)
    if head in ("range", "str"):
        return named("int" if head == "range" else "str")
    if head == "tuple":
        return _common(part for part in parts if ast.unparse(part) != "...")
    return parts[0] if parts and head in (*_OF_ITEMS, *_OF_PAIRS) else None


def _head(node: Type) -> str:
    return last_name(node.value if isinstance(node, ast.Subscript) else node).lower()


def _arguments(node: Type) -> list[ast.expr]:
    if not isinstance(node, ast.Subscript):
        return []
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _common(types: Iterable[Type]) -> Type:
    distinct = {ast.unparse(each) if each else "": each for each in types}
    return distinct.popitem()[1] if len(distinct) == 1 else None


class Types:
    def __init__(self, file: File, files: Files) -> None:
        self._file = file
        self._files = files
        self._known: dict[Variable, Type] = {}

    def of_variable(self, variable: Variable) -> Type:
        """As a type checker has it: what is declared, or else what is bound first."""
        if variable not in self._known:
            self._known[variable] = None  # for a variable that is made from itself
            declared = (
                parent.annotation
                for parent in (
                    *variable.scope.body,
                    *map(self._file.parent, variable.bindings),
                )
                if isinstance(parent, ast.AnnAssign)
                and getattr(parent.target, "id", None) == variable.name
            )
            self._known[variable] = unquoted(next(declared, None)) or next(
                map(self._of_binding, variable.bindings), None
            )
        return self._known[variable]

    def _of_binding(self, node: ast.AST) -> Type:
        parent = self._file.parent(node)
        if isinstance(node, ast.arg):
            return self._of_parameter(node)
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr) and parent.value:
            is_none = isinstance(parent.value, ast.Constant) and parent.value.value is None
            return None if is_none else self.of(parent.value)
        if isinstance(parent, ast.For | ast.comprehension):
            return item_of(self.of(parent.iter))
        if isinstance(parent, ast.Tuple):
            whole = self._of_binding(parent)
            if _head(whole) == "tuple" and len(_arguments(whole)) == len(parent.elts):
                return _arguments(whole)[parent.elts.index(node)]  # type: ignore[arg-type]
        return None

    def _of_parameter(self, node: ast.arg) -> Type:
        scope = self._file.scopes.variable(node).scope
        function, declared = scope.node, unquoted(node.annotation)
        if isinstance(function, ast.Lambda):
            leading = positional(function)
            expected = dict(zip(leading, self.expected_of(function)[0], strict=False))
            return expected.get(node)
        assert isinstance(function, Def)
        if node is function.args.vararg:
            return named("tuple", declared, ast.Constant(...))
        if node is function.args.kwarg:
            return named("dict", named("str"), declared)
        cls = self._file.parent(function)
        marks = set(map(last_name, function.decorator_list))
        is_receiver = node in positional(function)[:1] and "staticmethod" not in marks
        if declared or not is_receiver or not isinstance(cls, ast.ClassDef):
            return declared
        instance = named(cls.name, *(named(name) for name in self._type_parameters(cls)))
        return named("type", instance) if "classmethod" in marks else instance

    def _type_parameters(self, cls: ast.ClassDef) -> list[str]:
        names = [parameter.name for parameter in getattr(cls, "type_params", ())]
        for base in cls.bases:
            names += (n.id for n in ast.walk(base) if isinstance(n, ast.Name) and self._is_open(n))
        return list(dict.fromkeys(names))

    def _is_open(self, name: ast.Name) -> bool:
        """Whether it is a type variable."""
        made = self._file.only_value(self._file.global_named(name.id))
        return last_name(made) in ("TypeVar", "ParamSpec") or name.id in ("Self", "AnyStr")

    def expected_of(self, function: ast.Lambda) -> tuple[list[Type], Type]:
        """The parameters and the result that the place of a lambda asks for."""
        call = self._file.parent(function)
        if isinstance(call, ast.Call) and call.args[:1] == [function]:
            entries = CallEffects(self._file, call).boundaries
            maps = any(entry.sends_items or entry.sends_rest_items for entry in entries)
            if maps and len(call.args) > len(positional(function)) == 1:
                return [item_of(self.of(call.args[1]))], None
        return call_signature(self._expected(function))

    def _expected(self, node: ast.AST) -> Type:
        parent = self._file.parent(node)
        if isinstance(parent, ast.AnnAssign):
            return unquoted(parent.annotation)
        if isinstance(parent, ast.Assign) and not isinstance(node, ast.Name):
            return self.of(parent.targets[0])
        if isinstance(parent, ast.Return):
            return unquoted(getattr(self._file.function_around(parent), "returns", None))
        if isinstance(parent, ast.IfExp | ast.BoolOp):
            return self._expected(parent)
        if isinstance(parent, ast.List | ast.Dict):
            return next(reversed(_arguments(self._expected(parent))), None)
        call = receiving_call(self._file, node)
        if call is None:
            return None
        if last_name(call) == "defaultdict" and len(pair := _arguments(self._expected(call))) == 2:
            return named("Callable", ast.List([]), pair[1])
        parameter = self.parameter_for(call, node)
        annotation = getattr(parameter and parameter.node, "annotation", None)
        return self._portable(annotation, parameter is not None and parameter.file is self._file)

    def parameter_for(self, call: ast.Call, argument: ast.AST) -> Site | None:
        """The parameter that gets an argument, if the call runs just one known function."""
        callee = self._callee(call)
        if callee is None or not isinstance(callee.node, Def):
            return None
        name = bind(self._file.site(call), callee).parameter_of(argument)
        return next((callee.at(p) for p in all_parameters(callee.node) if p.arg == name), None)

    def _callee(self, call: ast.Call) -> Site | None:
        """The one function or constructor that a call runs."""
        value = self._file.resolve(call.func)
        found = [*value.functions, *value.classes]
        if len(found) != 1 or value.unknown:
            return None
        made = self._file.project.children_named(found[0], "__init__") if value.classes else found
        return self._files.site(made[0]) if made else None

    def _portable(self, annotation: Type, is_here: bool) -> Type:
        """An annotation from another signature, if it means the same outside it."""
        annotation = unquoted(annotation)
        for node in ast.walk(annotation) if annotation else ():
            if isinstance(node, ast.Name):
                is_plain = is_here or hasattr(builtins, node.id) or node.id == "Callable"
                if self._is_open(node) or not is_plain:
                    return None
        return annotation

    def of(self, node: ast.expr) -> Type:
        if isinstance(node, ast.Constant):
            return node if node.value is None else named(type(node.value).__name__)
        if isinstance(node, ast.JoinedStr):
            return named("str")
        if isinstance(node, ast.Name):
            return self.of_variable(self._file.scopes.variable(node))
        if isinstance(node, ast.List | ast.Set):
            return named(type(node).__name__.lower(), _common(map(self.of, node.elts)))
        if isinstance(node, ast.ListComp | ast.SetComp):
            return named("list" if isinstance(node, ast.ListComp) else "set", self.of(node.elt))
        if isinstance(node, ast.Dict):
            keys = _common(key and self.of(key) for key in node.keys)
            return named("dict", keys, _common(map(self.of, node.values)))
        if isinstance(node, ast.DictComp):
            return named("dict", self.of(node.key), self.of(node.value))
        if isinstance(node, ast.Tuple) and node.elts:
            return named("tuple", *map(self.of, node.elts))
        if isinstance(node, ast.IfExp):
            return _common([self.of(node.body), self.of(node.orelse)])
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare):
            return self._of_operation(node)
        if isinstance(node, ast.Subscript):
            whole = self.of(node.value)
            if isinstance(node.slice, ast.Slice):
                return whole if _head(whole) in ("list", "str") else None
            return (
                _arguments(whole)[-1]
                if _head(whole) in _OF_PAIRS and _arguments(whole)
                else item_of(whole)
            )
        if isinstance(node, ast.Attribute):
            return self._of_attribute(node)
        return self._of_call(node) if isinstance(node, ast.Call) else None

    def _of_operation(self, node: ast.BinOp | ast.UnaryOp | ast.Compare) -> Type:
        operator = node.ops[0] if isinstance(node, ast.Compare) else node.op
        if isinstance(operator, ast.Not | ast.Is | ast.IsNot | ast.In | ast.NotIn):
            return named("bool")
        operands = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
        heads = {_head(self.of(operand)) for operand in operands}
        if not heads <= {"int", "float", "str"} or isinstance(operator, ast.Pow):
            return None
        if isinstance(node, ast.Compare):
            return named("bool")
        if "str" in heads:
            return named("str")
        return named("float" if "float" in heads or isinstance(operator, ast.Div) else "int")

    def _of_attribute(self, node: ast.Attribute) -> Type:
        """An attribute that a class of this file declares, or that its constructor sets."""
        name = last_name(self.of(node.value))
        cls = self._file.global_named(name).only_binding
        if not isinstance(cls, ast.ClassDef):
            return None
        members = self._file.scopes.opened_by(cls).variables
        if node.attr in members:
            return self._portable(self.of_variable(members[node.attr]), True)
        init = members["__init__"].only_binding if "__init__" in members else None
        if not isinstance(init, Def) or not all_parameters(init):
            return None
        for load in self._file.scopes.variable(all_parameters(init)[0]).loads:
            store = self._file.parent(load)
            if isinstance(store, ast.Attribute) and store.attr == node.attr and store is not node:
                statement = self._file.parent(store)
                if isinstance(statement, ast.AnnAssign):
                    return self._portable(statement.annotation, True)
                reads = (n for n in ast.walk(statement or store) if isinstance(n, ast.Attribute))
                is_first = sum(n.attr == node.attr for n in reads) == 1
                return self._portable(self._of_binding(store), True) if is_first else None
        return None

    def _of_call(self, call: ast.Call) -> Type:
        name = last_name(call)
        if self._file.is_builtin(call.func, *_SCALARS, *_RESULTS):
            return named(_RESULTS.get(name, name))
        if self._file.is_builtin(call.func, *_COLLECTORS) and call.args:
            return named(_COLLECTORS[name], item_of(self.of(call.args[0])))
        if isinstance(call.func, ast.Attribute) and name in _TEXT_METHODS:
            return named("str") if _head(self.of(call.func.value)) == "str" else None
        if result := call_signature(self.of(call.func))[1]:
            return result
        value = self._file.resolve(call.func)
        if len(value.classes) == 1 and name == value.classes[0].name:
            cls = self._file.project.node(value.classes[0])
            bases = getattr(cls, "bases", ())
            is_generic = getattr(cls, "type_params", ()) or any(map(_arguments, bases))
            return None if is_generic else call.func
        callee = self._callee(call)
        if callee and isinstance(callee.node, ast.FunctionDef) and not callee.node.decorator_list:
            return self._portable(callee.node.returns, callee.file is self._file)
        return None
