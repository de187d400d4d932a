"""Extends the pickling methods that a class has, in the style in which they are written."""

from __future__ import annotations

import ast

from safeify.rewrite.edits import Edit
from safeify.rewrite.edits.code import Code
from safeify.rewrite.edits.methods import (
    CopyDict,
    DropReturn,
    ExtendMethod,
    ExtractVariable,
    OverrideKeys,
)
from safeify.rules.classes.request import StateChange
from safeify.rules.diagnosis import Refused
from safeify.semantic import nodes
from safeify.semantic.classes import Method
from safeify.semantic.nodes import called_name, own_nodes
from safeify.semantic.pickling import Pickling, lists_attributes


def extend_getstate(pickling: Pickling, method: Method, change: StateChange) -> list[Edit]:
    """Edits that make a `__getstate__` or `__reduce__` send the change. Raises `Refused`."""
    if binding := pickling.state_variable(method):
        return _extend_variable(pickling, method, binding, change)
    found = [_attribute_dict_in(pickling, method, value) for value in nodes.returned(method.node)]
    mappings = [node for node in found if node]
    if not mappings or len(mappings) < len(found):
        raise _cannot_extend(method)
    if change.overrides and not any(isinstance(node, ast.DictComp) for node in mappings):
        return [_override(method, node, change) for node in mappings]
    if len(mappings) > 1:
        raise _cannot_extend(method)
    taken = {node.id for node in ast.walk(method.node) if isinstance(node, ast.Name)}
    name = next(word for word in ("state", "attributes", "sent_attributes") if word not in taken)
    return [
        ExtractVariable(
            method.owner.path,
            mappings[0],
            name,
            tuple(change.sending_statements()),
            (("self", method.self_name), ("state", name)),
            copy=pickling.is_live(method, mappings[0]),
        )
    ]


def extend_setstate(method: Method, statements: list[Code]) -> list[Edit]:
    """Edits that run statements in `__setstate__`, once the copy has its attributes."""
    path, body = method.owner.path, method.node.body
    installs = [statement for statement in body if _installs(method, statement)]
    anchor = body[-1]
    if installs and any(_uses_self(method, s) for s in body[body.index(installs[-1]) + 1 :]):
        anchor = installs[-1]  # What follows may need what is restored.
    earlier = [node for statement in body[: body.index(anchor)] for node in ast.walk(statement)]
    if any(isinstance(node, ast.Return) for node in (*earlier, *own_nodes(anchor))):
        raise Refused(f"{method.label} can return early", "restore the attribute on each path")
    code, variables = tuple(statements), (("self", method.self_name),)
    below = ExtendMethod(path, method.node, code, variables, after=anchor)
    if not isinstance(anchor, ast.Return):
        return [below]
    if nodes.calls_inherited(anchor.value, "__setstate__"):
        return [DropReturn(path, anchor), below]
    return [ExtendMethod(path, method.node, code, variables, before=anchor)]


def state_name(binding: ast.Assign | ast.AnnAssign) -> str:
    """The variable that a statement assigns."""
    return nodes.dotted(binding.targets[0] if isinstance(binding, ast.Assign) else binding.target)


def _extend_variable(
    pickling: Pickling, method: Method, binding: ast.Assign | ast.AnnAssign, change: StateChange
) -> list[Edit]:
    path, body = method.owner.path, method.node.body
    name, value = state_name(binding), binding.value
    assert value
    if isinstance(value, ast.Call) and called_name(value) == "deepcopy":
        # The copy would fail on the very attributes that are to be left out.
        if not change.overrides:
            raise _cannot_extend(method)
        return [_override(method, value.args[0], change)]
    anchor: ast.stmt = binding
    for statement in body[body.index(binding) + 1 :]:
        inside = [statement, *own_nodes(statement)]
        if any(isinstance(node, ast.Return) for node in inside):
            break
        if any(nodes.is_name(node, name) for node in inside):
            anchor = statement
    statements = tuple(change.sending_statements(deleting=isinstance(anchor, ast.Delete)))
    variables = (("self", method.self_name), ("state", name))
    copies = [CopyDict(path, value)] if pickling.is_live(method, value) else []
    return [*copies, ExtendMethod(path, method.node, statements, variables, after=anchor)]


def _override(method: Method, mapping: ast.expr, change: StateChange) -> Edit:
    entries = tuple((change.overrides or {}).items())
    return OverrideKeys(method.owner.path, mapping, entries, (("self", method.self_name),))


def _attribute_dict_in(
    pickling: Pickling, method: Method, value: ast.expr | None
) -> ast.expr | None:
    """The one part of a returned value that holds the attributes."""
    if isinstance(value, ast.Call) and called_name(value) in ("deepcopy", "dumps") and value.args:
        return _attribute_dict_in(pickling, method, value.args[0])
    is_listed = lists_attributes(method, value)
    if is_listed or pickling.is_attribute_dict(method, value):
        return value
    parts = value.elts if isinstance(value, ast.Tuple | ast.List) else []
    parts = value.values if isinstance(value, ast.Dict) else parts
    found = [part for item in parts if (part := _attribute_dict_in(pickling, method, item))]
    return found[0] if len(found) == 1 else None


def _installs(method: Method, statement: ast.stmt) -> bool:
    return any(
        nodes.is_instance_dict(node, method.self_name)
        or called_name(node) in ("__setstate__", "setattr", "__setattr__")
        for node in ast.walk(statement)
    )


def _uses_self(method: Method, statement: ast.stmt) -> bool:
    return any(
        (isinstance(node, ast.Call) and method.attribute(node.func)) or isinstance(node, ast.With)
        for node in ast.walk(statement)
    )


def _cannot_extend(method: Method) -> Refused:
    return Refused(
        f"{method.label} builds its state in a way that safeify cannot extend",
        "leave the attribute out there, and restore it in `__setstate__`",
    )
