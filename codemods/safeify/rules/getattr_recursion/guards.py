"""Keeps a `__getattr__` from answering the look-ups that pickle and copy make."""

from __future__ import annotations

import ast

from safeify.rewrite.edits import Edit, ref
from safeify.rewrite.edits.methods import AddMethods, ExtendMethod, NewMethod, names_tuple
from safeify.rules.getattr_recursion.lookups import aliased_method, look_up
from safeify.semantic import nodes
from safeify.semantic.classes import Class
from safeify.semantic.model import Model


def claim(owner: Class) -> str:
    return f"__getattr__ of {owner.path}:{owner.definition.symbol}"


def can_guard(owner: Class) -> bool:
    if method := owner.own_method("__getattr__"):
        return len(nodes.positional_names(method.node)) > 1
    member = owner.members["__getattr__"]
    alone = isinstance(member, ast.Assign) and len(member.targets) == 1
    return alone and bool(aliased_method(owner))


def guard(owner: Class, names: list[str]) -> Edit:
    """The edit that makes the `__getattr__` of `owner` raise `AttributeError` for some names."""
    test = f'== "{names[0]}"' if len(names) == 1 else f"in {names_tuple(names)}"
    code = f"{_why(names)}\nif name {test}:\n    raise AttributeError(name)"
    if method := owner.own_method("__getattr__"):
        variables = (("name", nodes.positional_names(method.node)[1]),)
        return ExtendMethod(owner.path, method.node, (code,), variables)
    member = owner.members["__getattr__"]
    assert isinstance(member, ast.Assign)
    body = (code, f"return {nodes.dotted(member.value)}(self, name)")
    new = NewMethod("__getattr__", body, (("name", "str"),), ref("typing.Any"))
    return AddMethods(owner.path, owner.node, (new,), replacing=member)


def _why(names: list[str]) -> str:
    if "__setstate__" in names:
        return "# Unpickling asks for `__setstate__` before any attribute is set."
    if all(map(nodes.is_dunder, names)):
        return "# Pickle and copy look for hooks, which must be this object's own."
    return "# Unpickling gets here before the attributes are set."


def for_wrappers_of(model: Model, cls: Class) -> dict[Class, Edit]:
    """Guards for the wrappers that would pass a new `__getstate__` of `cls` off as their own.

    From Python 3.11, every object has a `__getstate__`, so none is forwarded.
    """
    if model.project.settings.oldest_python >= (3, 11):
        return {}
    family = {each.definition for each in (cls, *cls.subclasses)}
    guarded: dict[Class, Edit] = {}
    for wrapper in model.classes.all_of(s.definition for s in model.project.crossings.classes):
        owner = wrapper.definer("__getattr__")
        if not owner or owner in guarded or wrapper.has("__getstate__") or not can_guard(owner):
            continue
        outcome = look_up(model, wrapper, "__getstate__", filled=True)
        if outcome.kind == "forwards" and any(
            store.value and not family.isdisjoint(store.file.resolve(store.value).instances)
            for store in model.attribute(wrapper, outcome.detail).own_stores
        ):
            recurses = look_up(model, wrapper, "__setstate__").kind == "recurses"
            guarded[owner] = guard(owner, ["__getstate__", "__setstate__"][: 1 + recurses])
    return guarded
