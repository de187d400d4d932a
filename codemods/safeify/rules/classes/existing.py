"""Reads the pickling methods that a class has."""

from __future__ import annotations

import ast

from safeify.rules import syntax
from safeify.rules.classes.shape import ClassShape, Method
from safeify.rules.syntax import called_name, own_nodes


def returned(method: Method) -> list[ast.expr | None]:
    return [node.value for node in own_nodes(method.node) if isinstance(node, ast.Return)]


def is_attribute_dict(shape: ClassShape, method: Method, node: ast.AST | None) -> bool:
    """Whether an expression in a pickling method is a dict whose keys are attributes' names."""
    if syntax.is_instance_dict(node, method.self_name):
        return True
    if isinstance(node, ast.Name):
        binding = _binding(method, node.id)
        value = binding.value if binding and binding.lineno < node.lineno else None
        return is_attribute_dict(shape, method, value)
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return any(key is None and is_attribute_dict(shape, method, item) for key, item in pairs)
    if isinstance(node, ast.DictComp):
        sources = ast.walk(node.generators[0].iter)
        return isinstance(node.key, ast.Name) and any(
            is_attribute_dict(shape, method, source) for source in sources
        )
    if not isinstance(node, ast.Call):
        return False
    alias = _binding(method, node.func.id) if isinstance(node.func, ast.Name) else None
    if syntax.calls_inherited(node, "__getstate__") or (
        alias and "super(), '__getstate__'" in ast.unparse(alias)
    ):
        inherited = shape.method("__getstate__", after=method.owner)
        return returns_attributes(shape, inherited) if inherited else not shape.has_slots
    if called_name(node) in ("dict", "copy", "deepcopy", "OrderedDict"):
        receiver = node.func.value if isinstance(node.func, ast.Attribute) else None
        return is_attribute_dict(shape, method, node.args[0] if node.args else receiver)
    return False


def returns_attributes(shape: ClassShape, getstate: Method) -> bool:
    values = returned(getstate)
    return bool(values) and all(
        is_attribute_dict(shape, getstate, value) or lists_attributes(getstate, value)
        for value in values
    )


def lists_attributes(method: Method, node: ast.AST | None) -> bool:
    """Whether the node is a dict such as `{"size": self.size}`."""
    if not isinstance(node, ast.Dict) or not node.keys:
        return False
    return all(
        syntax.string(key) and syntax.string(key) == method.attribute(value)
        for key, value in zip(node.keys, node.values, strict=True)
    )


def state_variable(shape: ClassShape, method: Method) -> ast.Assign | ast.AnnAssign | None:
    """The statement that puts the attributes in a local variable, to be changed and returned."""
    results = {n.id for v in returned(method) if v for n in ast.walk(v) if isinstance(n, ast.Name)}
    for name in sorted(results):
        binding = _binding(method, name)
        if binding and is_attribute_dict(shape, method, binding.value):
            return binding
    return None


def target_name(binding: ast.Assign | ast.AnnAssign) -> str:
    return syntax.dotted(binding.targets[0] if isinstance(binding, ast.Assign) else binding.target)


def is_live(shape: ClassShape, method: Method, node: ast.AST | None) -> bool:
    """Whether an expression is the object's own `__dict__`, and not a copy of it."""
    if syntax.calls_inherited(node, "__getstate__"):
        inherited = shape.method("__getstate__", after=method.owner)
        if inherited:
            return any(is_live(shape, inherited, value) for value in returned(inherited))
        return shape.inherited_pickling == "plain"  # `object.__getstate__` makes no copy
    return syntax.is_instance_dict(node, method.self_name)


def _binding(method: Method, name: str) -> ast.Assign | ast.AnnAssign | None:
    """The statement that binds a local, if there is one only and it always runs."""
    stores = [
        node
        for node in own_nodes(method.node)
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
    ]
    statement = method.owner.file.parent(stores[0]) if len(stores) == 1 else None
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement in method.node.body:
        return statement
    return None
