"""Lambdas for which the standard library has a picklable equal already."""

from __future__ import annotations

import ast
import builtins

from safeify.rewrite.edits import Edit, ReplaceExpression, readable, ref
from safeify.rewrite.text import comments_in
from safeify.rules.hoisting.closure import Closure
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.tasks import join_arguments
from safeify.rules.hoisting.timing import problem_at
from safeify.rules.hoisting.traits import Traits
from safeify.semantic import nodes
from safeify.semantic.effects import CallEffects
from safeify.semantic.nodes import Def, all_parameters, last_name
from safeify.semantic.values import Use

_EMPTY = {"0": "int", "0.0": "float", "''": "str", "[]": "list", "{}": "dict", "False": "bool"}
_NEED_THEIR_CALLER = ("super", "locals", "globals", "vars", "dir", "eval", "exec")


def equivalent(source: Source, closure: Closure) -> tuple[str, list[Edit]] | None:
    """The summary and the edits that put a standard callable in the place of a lambda."""
    node = closure.node
    if not isinstance(node, ast.Lambda) or closure.traits != Traits() or closure.imports:
        return None
    if source.is_python_2:  # Its pickle takes neither a getter nor a method.
        return None
    own = all_parameters(node)
    if own != node.args.args or node.args.defaults or comments_in(source.parsed.source(node)):
        return None
    parts = _as_partial(source, closure, node.body) if isinstance(node.body, ast.Call) else []
    callee, *bound = parts or _as_look_up(source, closure) or [_as_getter(source, closure, node)]
    if not callee or _is_called_otherwise(source, node):
        return None
    is_positional = isinstance(node.body, ast.Call) and len(node.body.args) - len(own) == len(bound)
    is_joinable = bound and is_positional and not any("=" in part for part in bound)
    if is_joinable and (joined := join_arguments(source, node, bound)):
        edits = [ReplaceExpression(source.path, node, callee), *joined]
        return f"Send `{callee}` itself, with its arguments.", edits
    code = f"{ref('functools.partial')}({', '.join([callee, *bound])})" if bound else callee
    shown = readable(code).removeprefix("builtins.")
    return f"Use `{shown}`, which does the same.", [ReplaceExpression(source.path, node, code)]


def _as_look_up(source: Source, closure: Closure) -> list[str]:
    """For `lambda key: table[key]`: the table's own method, or `getitem` and the table."""
    match closure.node:
        case ast.Lambda(ast.arguments(args=[own]), ast.Subscript(ast.Name() as table, key)):
            is_captured = source.scopes.variable(table) in closure.values
            if not (_is_named(key, own) and is_captured and _is_fixed(source, closure, table)):
                return []
        case _:
            return []
    held = source.resolve(table)
    if held.instances or held.classes:
        return []  # In a function, the look-up shows that workers run the project's own code.
    tests = {(ast.unparse(test), holds) for test, holds in source.flow.conditions(closure.node)}
    wanted = {(f"{table.id} is not None", True), (f"{table.id} is None", False), (table.id, True)}
    value = source.file.only_value(source.scopes.variable(table))
    is_there = tests & wanted or isinstance(
        value, ast.Dict | ast.DictComp | ast.List | ast.ListComp
    )
    if is_there:
        return [f"{table.id}.__getitem__"]
    return [ref("operator.getitem"), table.id]


def _as_getter(source: Source, closure: Closure, node: ast.Lambda) -> str:
    """A builtin type, `itemgetter` or `attrgetter`, or else an empty string."""
    own, body = node.args.args, node.body
    if not own and (name := _EMPTY.get(ast.unparse(body))) and _is_factory(source, node):
        return ref(f"builtins.{name}")
    if len(own) != 1 or not isinstance(body, ast.Subscript | ast.Attribute):
        return ""
    if not _is_named(body.value, own[0]):
        return ""
    if isinstance(body, ast.Attribute):
        return "" if body.attr.startswith("__") else f'{ref("operator.attrgetter")}("{body.attr}")'
    index = body.slice
    is_captured = isinstance(index, ast.Name) and source.scopes.variable(index) in closure.values
    is_fixed = _is_literal(index) or (is_captured and _is_fixed(source, closure, index))
    return f"{ref('operator.itemgetter')}({source.parsed.source(body.slice)})" if is_fixed else ""


def _is_named(node: ast.expr, parameter: ast.arg) -> bool:
    return isinstance(node, ast.Name) and node.id == parameter.arg


def _is_literal(node: ast.expr) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def _is_factory(source: Source, node: ast.Lambda) -> bool:
    parent = source.file.parent(node)
    if isinstance(parent, ast.keyword):
        return parent.arg == "default_factory"
    return isinstance(parent, ast.Call) and last_name(parent) == "defaultdict"


def _is_called_otherwise(source: Source, node: ast.Lambda) -> bool:
    """Whether a caller may do anything but fill each parameter by position."""
    uses, own = source.uses(node, parts=False), nodes.parameter_names(node)
    for use in uses:
        if use.call is None or use.kind not in ("call", "send", "store"):
            continue
        if use.kind == "call" and not use.name and not use.value.detached:
            if use.call.keywords or len(use.call.args) != len(own):
                return True
        elif (
            own
            and _may_forward_keywords(use)
            and (
                any(keyword.arg in (*own, None, "kwargs", "kwds") for keyword in use.call.keywords)
                or any(isinstance(argument, ast.Dict) for argument in use.call.args)
            )
        ):
            return True
    return bool(own) and not uses.complete


def _may_forward_keywords(use: Use) -> bool:
    """False for a boundary such as a loader, which makes up the arguments of what it runs."""
    assert use.call
    call = CallEffects(use.site.file, use.call)
    entries = call.boundaries or call.inherited_boundaries
    return not entries or any(
        e.passes or e.sends_rest is not None or not e.at_start for e in entries
    )


def _is_sent_at_once(source: Source, node: ast.AST) -> bool:
    """Whether only workers call it, so that no test can patch its callee in the meantime."""
    uses = [use for use in source.uses(node, parts=False) if not use.value.in_worker]
    return not any(use.kind == "call" or use.value.detached for use in uses)


def _as_partial(source: Source, closure: Closure, call: ast.Call) -> list[str]:
    """`f`, `a` and `b=c` for `lambda x: f(a, x, b=c)`, if f, a and c never change."""
    own = all_parameters(closure.node)
    if own and all(map(_is_named, call.args, own)) and len(call.args) > len(own):
        call = _with_keywords(source, call, len(own))
    split = len(call.args) - len(own)
    if split < 0 or not all(map(_is_named, call.args[split:], own)):
        return []
    bound = [*call.args[:split], *(keyword.value for keyword in call.keywords)]
    if any(keyword.arg is None for keyword in call.keywords):
        return []
    if not all(_is_literal(value) or _is_fixed(source, closure, value) for value in bound):
        return []
    if not (_is_fixed(source, closure, call.func) and _pickles(source, closure, call.func)):
        return []
    is_global = not source.is_local(source.scopes.variable(nodes.root_of(call.func)))
    if (
        is_global
        and not source.resolve(call.func).library
        and not _is_sent_at_once(source, closure.node)
    ):
        return []
    parts = [source.parsed.source(part) for part in (call.func, *call.args[:split])]
    for keyword in call.keywords:
        is_written = hasattr(keyword, "lineno")
        value = source.parsed.source(keyword if is_written else keyword.value)
        parts.append(value if is_written else f"{keyword.arg}={value}")
    return parts


def _with_keywords(source: Source, call: ast.Call, leading: int) -> ast.Call:
    """`f(x, a)` as `f(x, name=a)`, if `f` is a plain function whose parameter is known."""
    functions = source.resolve(call.func).functions
    callee = source.project.node(functions[0]) if len(functions) == 1 else None
    if not isinstance(callee, Def) or "." in functions[0].symbol:
        return call
    if callee.args.posonlyargs or len(call.args) > len(callee.args.args):
        return call
    pairs = zip(callee.args.args[leading:], call.args[leading:], strict=False)
    named = [ast.keyword(parameter.arg, value) for parameter, value in pairs]
    return ast.Call(call.func, call.args[:leading], [*named, *call.keywords])


def _is_fixed(source: Source, closure: Closure, node: ast.expr) -> bool:
    """Whether reading it where the lambda stands gives what reading it at each call does."""
    root = node.value if isinstance(node, ast.Attribute) else node
    if not isinstance(root, ast.Name):
        return False
    variable = source.scopes.variable(root)
    if source.scopes.lookup(root.id, source.scopes.around(closure.node)) is not variable:
        return False
    if variable in closure.values:
        is_outer = root is node and variable is not closure.variable
        return is_outer and not problem_at(source, variable, closure.node, lingers=False)
    if not source.is_static(node, source.owner(closure.node)):
        return False
    return _pickles(source, closure, node)


def _pickles(source: Source, closure: Closure, node: ast.expr) -> bool:
    """Whether it is a function, a class or a method of a class that pickle will find by name."""
    if isinstance(node, ast.Name):
        variable = source.scopes.variable(node)
        if variable in closure.helpers:
            return True
        if not variable.bindings:
            return callable(getattr(builtins, node.id, None)) and node.id not in _NEED_THEIR_CALLER
    value = source.resolve(node)
    if value.unknown or value.instances or value.constants or value.modules:
        return False
    if value.library:
        return all(
            source.effects.method("makes-container", name.rpartition(".")[2])
            or source.effects.find("pickles-by-name", (name,))
            for name in value.library
        )
    named = [*value.functions, *value.classes]
    if len(named) != 1:
        return False
    definition = source.project.node(named[0])
    if named[0].symbol == last_name(node):
        return not getattr(definition, "decorator_list", True)
    # A static method or a class method, as its own class has it.
    owner = source.resolve(node.value) if isinstance(node, ast.Attribute) else None
    if not owner or owner.unknown or owner.instances or len(owner.classes) != 1:
        return False
    return (
        named[0].symbol == f"{owner.classes[0].name}.{last_name(node)}"
        and not last_name(node).startswith("__")
        and list(nodes.decorators(definition)) in (["staticmethod"], ["classmethod"])
    )
