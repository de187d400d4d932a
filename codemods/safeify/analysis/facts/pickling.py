"""Summarises which attributes a `__getstate__` or `__reduce__` passes on."""

from __future__ import annotations

import ast

from safeify.analysis.facts.forms import PICKLING_METHODS, Pickling

# Calls that leave a copy of `__dict__` as it is, but for the keys that they name.
_TRANSPARENT = frozenset(
    {"copy", "deepcopy", "dict", "vars", "super", "pop", "get", "update", "items", "keys", "list"}
    | {"type", "getattr", "hasattr", "close", "startswith", "tuple", "set", "setdefault"}
    | PICKLING_METHODS
)


def summarise_pickling(method: ast.FunctionDef) -> Pickling:
    """The method's `form`, and what it names.

    - `refuses`: it raises at once.
    - `all-but`: it sends every attribute but those `named`, or that start with one of `prefixes`.
    - `only`: it sends the attributes that are `named`, and, if it `builds`, all that it returns.
    - `opaque`: it picks attributes in a way that reading cannot follow.

    `tables` are the variables from which it may take more names. With `inherits`, it starts from
    what the next class in line sends.
    """
    arguments = method.args.posonlyargs + method.args.args
    self_name = arguments[0].arg if arguments else ""
    body = method.body[1:] if ast.get_docstring(method) is not None else method.body
    if any(isinstance(statement, ast.Raise) for statement in body):
        return {"form": "refuses"}
    nodes = [node for statement in body for node in ast.walk(statement)]
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    inherits = any(_word(call.func) in PICKLING_METHODS for call in calls)
    summary: Pickling = {"inherits": inherits, "tables": _tables(nodes), "prefixes": []}
    strings = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    if not inherits and not _takes_whole_state(nodes):
        by_name = any(_word(call.func) == "getattr" for call in calls)
        listed = [name for name in strings if by_name and name not in _assigned_keys(nodes)]
        named = _passed_attributes(nodes, self_name) + listed
        if not by_name:
            summary.update({"tables": [], "builds": True})
        summary.update({"form": "only", "named": named})
        return summary
    if _keeps_listed_keys(nodes):
        summary.update({"form": "only", "named": strings, "builds": True})
        return summary
    if _picks_by_value(nodes, calls, self_name):
        return {"form": "opaque"}
    keywords = [keyword.arg for call in calls for keyword in call.keywords if keyword.arg]
    reset = [n.attr for n in nodes if _is_own(n, self_name) and not isinstance(n.ctx, ast.Load)]  # type: ignore[attr-defined]
    summary["prefixes"] = [
        node.value
        for call in calls
        if _word(call.func) == "startswith"
        for node in ast.walk(call)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    swapped = {part for node in nodes if _swaps_one_object(node) for part in ast.walk(node)}
    constants = (n for n in nodes if isinstance(n, ast.Constant) and n not in swapped)
    keys = [node.value for node in constants if isinstance(node.value, str)]
    summary.update({"form": "all-but", "named": keys + keywords + reset})
    return summary


def _swaps_one_object(node: ast.AST) -> bool:
    """Whether it acts only where a value `is` some object, so that any other is still sent."""
    match node:
        case ast.For(body=[only]):
            return _swaps_one_object(only)
        case ast.If(ast.Compare(_, [ast.Is()], [other]), _, []):
            return not isinstance(other, ast.Constant)
    return False


def _word(node: ast.AST) -> str:
    return str(getattr(node, "attr", getattr(node, "id", "")))


def _is_own(node: ast.AST, self_name: str) -> bool:
    return isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == self_name


def _takes_whole_state(nodes: list[ast.AST]) -> bool:
    indexed = {node.value for node in nodes if isinstance(node, ast.Subscript)}
    return any(
        _word(node) in ("__dict__", "vars", "__slots__") and node not in indexed for node in nodes
    )


def _assigned_keys(nodes: list[ast.AST]) -> set[object]:
    """The keys that get a value of their own, by an assignment or in a display."""
    keys = [n.slice for n in nodes if isinstance(n, ast.Subscript) and type(n.ctx) is not ast.Load]
    keys += [
        key
        for node in nodes
        if isinstance(node, ast.Dict)
        for key, value in zip(node.keys, node.values, strict=True)
        if key and not isinstance(value, ast.Call)
    ]
    return {getattr(key, "value", None) for key in keys}


def _tables(nodes: list[ast.AST]) -> list[str]:
    tables = [node.iter for node in nodes if isinstance(node, ast.For | ast.comprehension)]
    tables += [node.comparators[0] for node in nodes if isinstance(node, ast.Compare)]
    return sorted({_word(part) for table in tables for part in ast.walk(table)} - {""})


def _passed_attributes(nodes: list[ast.AST], self_name: str) -> list[str]:
    """Attributes that stand as they are in a display, an item assignment or the result."""
    passed: list[ast.AST | None] = []
    variables: dict[str, ast.AST] = {}
    calls = (node for node in nodes if isinstance(node, ast.Call))
    as_bytes = {part for call in calls if _word(call.func) == "dumps" for part in ast.walk(call)}
    for node in nodes:
        if node in as_bytes:
            continue
        if isinstance(node, ast.Tuple | ast.List):
            passed += node.elts
        elif isinstance(node, ast.Dict):
            passed += node.values
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            variables[node.targets[0].id] = node.value
        elif isinstance(node, ast.Return | ast.Assign):
            passed.append(node.value)
        elif isinstance(node, ast.Call) and _word(node.func) == "dict":
            passed += [keyword.value for keyword in node.keywords]
    passed += [variables.get(node.id) for node in passed if isinstance(node, ast.Name)]
    return [_word(node) for node in passed if node and _is_own(node, self_name)]


def _keeps_listed_keys(nodes: list[ast.AST]) -> bool:
    return any(
        isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.In)
        for node in nodes
        if isinstance(node, ast.comprehension)
        for test in node.ifs
    )


def _picks_by_value(nodes: list[ast.AST], calls: list[ast.Call], self_name: str) -> bool:
    loops = [node for node in nodes if isinstance(node, ast.For | ast.DictComp)]
    if any(
        isinstance(node, ast.Call) and _word(node.func) not in _TRANSPARENT
        for loop in loops
        for node in ast.walk(loop)
    ):
        return True
    results = {_word(node.value) for node in nodes if isinstance(node, ast.Return) and node.value}
    results = (results - {""}) | {"__dict__"}
    return any(
        _word(call.func) not in _TRANSPARENT
        and (
            any(_word(argument) in results for argument in call.args)
            or (_is_own(call.func, self_name) and not call.args)
        )
        for call in calls
    )
