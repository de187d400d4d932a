"""Small matchers on syntax trees. None of them resolves a name."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Protocol

from safeify.catalog.conventions import built_in, is_named_like_class
from safeify.sources.parsed import children

Def = ast.FunctionDef | ast.AsyncFunctionDef
DefOrClass = Def | ast.ClassDef
AnyImport = ast.Import | ast.ImportFrom
Function = Def | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Loop = ast.For | ast.AsyncFor | ast.While
Point = tuple[int, int]  # a line and a column


class Tree(Protocol):
    """A file that knows the parent of each node."""

    def parent(self, node: ast.AST) -> ast.AST | None: ...


# --- Positions


def start(node: ast.AST) -> Point:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def end(node: ast.AST) -> Point:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


def line_of(node: ast.AST) -> int:
    return start(node)[0]


# --- Walking


def body_of(node: ast.AST) -> list[ast.AST]:
    """A block's statements, or a lambda's one expression."""
    body = getattr(node, "body", [])
    return body if isinstance(body, list) else [body]


def code_of(function: Def) -> list[ast.stmt]:
    """The body without its docstring."""
    return function.body[1:] if docstring(function) else function.body


def docstring(node: ast.AST) -> ast.Expr | None:
    """The statement that holds the docstring of a module, class or function."""
    first = next(iter(body_of(node)), None)
    return first if isinstance(first, ast.Expr) and string(first.value) is not None else None


def descendants(node: ast.AST) -> list[ast.AST]:
    """A node and all that is in it, parents first."""
    found = [node]
    for outer in found:
        found += children(outer)
    return found


@lru_cache(maxsize=4096)
def own_nodes(scope: ast.AST) -> tuple[ast.AST, ...]:
    """The nodes below one, in source order, without the insides of functions and classes."""
    found = []
    pending = children(scope)[::-1]
    while pending:
        found.append(node := pending.pop())
        if not isinstance(node, Function | ast.ClassDef):
            pending += children(node)[::-1]
    return tuple(found)


def executed(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run with these, in source order: class bodies, but no function's body."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Function):
            parts = [*getattr(node, "decorator_list", []), node.args]
            parts += filter(None, [getattr(node, "returns", None)])
        else:
            parts = children(node)
        pending.extend(reversed(parts))


def calls_in(node: ast.AST) -> list[ast.Call]:
    """The calls that are written in a node, in source order."""
    return sorted((each for each in descendants(node) if isinstance(each, ast.Call)), key=start)


def returned(function: Function) -> list[ast.expr | None]:
    """The value of each `return`, or a lambda's body."""
    if isinstance(function, ast.Lambda):
        return [function.body]
    return [node.value for node in own_nodes(function) if isinstance(node, ast.Return)]


def is_generator(function: Function) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(function))


# --- Signatures


def positional(function: Function) -> list[ast.arg]:
    return function.args.posonlyargs + function.args.args


def all_parameters(function: Function) -> list[ast.arg]:
    spec = function.args
    written = (*positional(function), spec.vararg, *spec.kwonlyargs, spec.kwarg)
    return [parameter for parameter in written if parameter]


def positional_names(function: Function) -> list[str]:
    return [parameter.arg for parameter in positional(function)]


def parameter_names(function: Function) -> list[str]:
    return [parameter.arg for parameter in all_parameters(function)]


def defaults(function: Function) -> list[tuple[ast.arg, ast.expr]]:
    """Each parameter that has a default, with it."""
    args, leading = function.args, positional(function)
    pairs = [
        *zip(leading[len(leading) - len(args.defaults) :], args.defaults, strict=True),
        *zip(args.kwonlyargs, args.kw_defaults, strict=True),
    ]
    return [(parameter, default) for parameter, default in pairs if default]


def annotations_of(function: Function) -> list[ast.expr]:
    found = [parameter.annotation for parameter in all_parameters(function)]
    return [node for node in (*found, getattr(function, "returns", None)) if node]


def decorators(node: ast.AST) -> list[str]:
    """The last name of each decorator."""
    return [last_name(decorator) for decorator in getattr(node, "decorator_list", ())]


def is_property(node: ast.AST) -> bool:
    return isinstance(node, Def) and any(word.endswith("property") for word in decorators(node))


def self_name(method: Function) -> str | None:
    """The name of a method's first parameter. None for a static method."""
    if "staticmethod" in decorators(method):
        return None
    return next(iter(positional_names(method)), None)


# --- Names


def last_name(node: ast.AST | None) -> str:
    """`c` for `a.b.c` and for `a.b.c()`."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def called_name(node: ast.AST | None) -> str:
    """`join` for `os.path.join(...)`; empty for what is no call."""
    callee = node.func if isinstance(node, ast.Call) else None
    return "" if isinstance(callee, ast.Call) else last_name(callee)


def dotted(node: ast.AST | None) -> str:
    """`a.b().c` for such a chain, without arguments, and with `?` for any other start."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return f"{dotted(node.func)}()" if isinstance(node, ast.Call) else "?"


def chain(node: ast.expr) -> Iterator[ast.expr]:
    """`a.b()[c]`, then `a.b()`, `a.b` and `a`."""
    yield node
    if isinstance(node, ast.Attribute | ast.Subscript):
        yield from chain(node.value)
    elif isinstance(node, ast.Call):
        yield from chain(node.func)


def root_of(node: ast.expr) -> ast.expr:
    """`a` for `a.b[0].c()`."""
    return [*chain(node)][-1]


def bound_name(node: ast.AST) -> str | None:
    """The name that a target, parameter, import, definition, handler or pattern binds."""
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.arg):
        return node.arg
    name = getattr(node, "rest" if isinstance(node, ast.MatchMapping) else "name", None)
    return name if isinstance(name, str) else None


def attribute_of(node: ast.AST | None, owner: str | None) -> str | None:
    """`x`, if the node is `owner.x`."""
    return node.attr if isinstance(node, ast.Attribute) and is_name(node.value, owner) else None


def is_name(node: ast.AST | None, name: str | None) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def is_class_of(node: ast.AST) -> bool:
    """Whether it is `type(x)` or `x.__class__`."""
    return last_name(node) == ("type" if isinstance(node, ast.Call) else "__class__")


def looks_like_class(node: ast.AST) -> bool:
    """Whether it is `type(x)`, or is named as `cls` and `model_class` are."""
    return is_class_of(node) or is_named_like_class(last_name(node))


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_standard(module: str) -> bool:
    """Whether a dotted name lies in the standard library."""
    return module.partition(".")[0] in sys.stdlib_module_names


def is_everywhere(module: str) -> bool:
    """Whether any Python has a module, so that importing it cannot fail."""
    return is_standard(module) and module.partition(".")[0] not in built_in("optional-module")


def imports_standard(statement: ast.stmt) -> bool:
    """Whether an import takes only from the part of the standard library that any Python has."""
    if isinstance(statement, ast.ImportFrom):
        return not statement.level and is_everywhere(statement.module or "")
    return all(is_everywhere(alias.name) for alias in getattr(statement, "names", ()))


def mangle(name: str, class_name: str) -> str:
    """The key under which a class's code stores an attribute: `_Job__id` for `__id`."""
    is_private = name.startswith("__") and not name.endswith("__") and class_name.strip("_")
    return f"_{class_name.lstrip('_')}{name}" if is_private else name


def is_instance_dict(node: ast.AST | None, owner: str) -> bool:
    """Whether the node is `owner.__dict__` or `vars(owner)`."""
    if isinstance(node, ast.Call):
        return is_name(node.func, "vars") and any(is_name(item, owner) for item in node.args)
    return attribute_of(node, owner) == "__dict__"


# --- Literals


def is_none(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def string(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def is_literal(node: ast.AST | None) -> bool:
    """Whether it is a constant, or a display or sum of constants."""
    kinds = ast.Constant | ast.UnaryOp | ast.BinOp | ast.Tuple | ast.List | ast.Set | ast.Dict
    return node is not None and all(
        isinstance(part, kinds) for part in descendants(node) if isinstance(part, ast.expr)
    )


# --- Calls


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((given.value for given in call.keywords if given.arg == name), None)


def has_unpacking(call: ast.Call) -> bool:
    is_starred = any(isinstance(given, ast.Starred) for given in call.args)
    return is_starred or any(given.arg is None for given in call.keywords)


def calls_inherited(node: ast.AST | None, method: str) -> bool:
    """Whether the node is `super().method(...)` or `Base.method(self, ...)`."""
    if not (isinstance(node, ast.Call) and called_name(node) == method):
        return False
    receiver = node.func.value if isinstance(node.func, ast.Attribute) else None
    if called_name(receiver) == "super":
        return True
    return receiver is not None and not is_name(receiver, "self") and bool(node.args)


def looks_up_inherited(node: ast.AST | None, method: str) -> bool:
    """Whether the node is `getattr(super(), "method", ...)`."""
    match node:
        case ast.Call(ast.Name("getattr"), [owner, name, *_]):
            return called_name(owner) == "super" and string(name) == method
    return False


def delegates(method: Def) -> bool:
    """Whether a method calls the one that it overrides."""
    return any(
        calls_inherited(node, method.name) or looks_up_inherited(node, method.name)
        for node in own_nodes(method)
    )


# --- A node in its place


def call_of(tree: Tree, node: ast.AST) -> ast.Call | None:
    """The call `node(...)`, if that is how the node is used."""
    parent = tree.parent(node)
    return parent if isinstance(parent, ast.Call) and parent.func is node else None


def method_call(tree: Tree, node: ast.AST) -> ast.Call | None:
    """The call `node.method(...)`, if that is how the node is used."""
    parent = tree.parent(node)
    return call_of(tree, parent) if isinstance(parent, ast.Attribute) else None


def receiving_call(tree: Tree, node: ast.AST) -> ast.Call | None:
    """The call that takes the node as an argument."""
    parent = tree.parent(node)
    if isinstance(parent, ast.keyword):
        parent = tree.parent(parent)
    return parent if isinstance(parent, ast.Call) and parent.func is not node else None


def assigned_value(tree: Tree, target: ast.AST) -> ast.expr | None:
    """What an assignment or a `with` gives a target. None where that is not written out."""
    parent = tree.parent(target)
    if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr):
        return parent.value if parent.value is not target else None
    if isinstance(parent, ast.withitem) and parent.optional_vars is target:
        return parent.context_expr
    if isinstance(parent, ast.Tuple | ast.List):
        whole = assigned_value(tree, parent)
        if isinstance(whole, ast.Tuple | ast.List) and len(whole.elts) == len(parent.elts):
            pairs = zip(parent.elts, whole.elts, strict=True)
            return next(value for each, value in pairs if each is target)
    return None


def targets_of(tree: Tree, value: ast.AST) -> list[ast.expr]:
    """Where an assignment or a `with` puts a value."""
    parent = tree.parent(value)
    if isinstance(parent, ast.Assign) and parent.value is value:
        return parent.targets
    if isinstance(parent, ast.AnnAssign | ast.NamedExpr) and parent.value is value:
        return [parent.target]
    if isinstance(parent, ast.withitem) and parent.context_expr is value and parent.optional_vars:
        return [parent.optional_vars]
    return []


def is_tested(tree: Tree, node: ast.AST) -> bool:
    """Whether only the node's truth, or its being None, is asked for."""
    parent = tree.parent(node)
    if isinstance(parent, ast.Compare):
        return any(is_none(side) for side in (parent.left, *parent.comparators))
    if isinstance(parent, ast.BoolOp):
        return is_tested(tree, parent)
    if isinstance(parent, ast.UnaryOp):
        return isinstance(parent.op, ast.Not)
    if isinstance(parent, ast.comprehension):
        return node in parent.ifs
    return getattr(parent, "test", None) is node
