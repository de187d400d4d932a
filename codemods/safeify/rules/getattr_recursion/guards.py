"""Keeps a `__getattr__` from answering the look-ups that pickle and copy make."""

from __future__ import annotations

import ast

from safeify.rewrite.edits import Edit, ref
from safeify.rewrite.edits.methods import AddMethods, ExtendMethod, NewMethod, names_tuple
from safeify.rules import syntax
from safeify.rules.classes.shape import ClassShape
from safeify.rules.classes.stores import stores_of
from safeify.rules.getattr_recursion.lookups import aliased_method, look_up


def claim(owner: ClassShape) -> str:
    return f"__getattr__ of {owner.path}:{owner.definition.symbol}"


def can_guard(owner: ClassShape) -> bool:
    if method := owner.own_method("__getattr__"):
        return len(syntax.positional_names(method.node)) > 1
    member = owner.members["__getattr__"]
    alone = isinstance(member, ast.Assign) and len(member.targets) == 1
    return alone and bool(aliased_method(owner))


def guard(owner: ClassShape, names: list[str]) -> Edit:
    """The edit that makes the `__getattr__` of `owner` raise `AttributeError` for some names."""
    test = f'== "{names[0]}"' if len(names) == 1 else f"in {names_tuple(names)}"
    code = f"if name {test}:\n    raise AttributeError(name)"
    if method := owner.own_method("__getattr__"):
        variables = (("name", syntax.positional_names(method.node)[1]),)
        return ExtendMethod(owner.path, method.node, (code,), variables)
    member = owner.members["__getattr__"]
    assert isinstance(member, ast.Assign)
    body = (code, f"return {syntax.dotted(member.value)}(self, name)")
    new = NewMethod("__getattr__", body, (("name", "str"),), ref("typing.Any"))
    return AddMethods(owner.path, owner.node, (new,), replacing=member)


def forwards_getstate(wrapper: ClassShape) -> str | None:
    """The attribute whose `__getstate__` pickle takes for the wrapper's own, before Python 3.11."""
    if wrapper.project.settings.oldest_python >= (3, 11) or wrapper.definer("__getstate__"):
        return None
    outcome = look_up(wrapper, "__getstate__", filled=True)
    return outcome.detail if outcome.kind == "forwards" else None


def for_wrappers_of(shape: ClassShape) -> dict[ClassShape, Edit]:
    """Guards for the wrappers that would pass a new `__getstate__` of `shape` off as theirs."""
    project = shape.project
    family = {each.definition for each in (shape, *shape.subclasses)}
    guarded: dict[ClassShape, Edit] = {}
    for sent in project.crossings.classes:
        if not shape.shapes.mentions(sent.definition, "__getattr__"):
            continue
        if sent.definition.kind != "class":
            continue
        wrapper = shape.shapes.of(sent.definition)
        owner = wrapper.definer("__getattr__")
        if not owner or owner in guarded or not can_guard(owner):
            continue
        attribute = forwards_getstate(wrapper)
        if attribute and any(
            family & set(project.resolve(store.owner.path, store.value).instances)
            for store in stores_of(wrapper)
            if store.attribute == attribute and store.value
        ):
            recurses = look_up(wrapper, "__setstate__").kind == "recurses"
            guarded[owner] = guard(owner, ["__getstate__", "__setstate__"][: 1 + recurses])
    return guarded
