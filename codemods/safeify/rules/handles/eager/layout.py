"""Tells whether a property can take an attribute's place, and what else it must then allow."""

from __future__ import annotations

import ast

from safeify.rules.diagnosis import Refused
from safeify.rules.handles.attributes import HandleAttribute
from safeify.rules.handles.openings import is_empty_container
from safeify.semantic import nodes
from safeify.semantic.classes import COPYING_METHODS, Class, Method
from safeify.semantic.files import Site

_BY_HAND = "make it a property that opens the handle once in each process"


def declaration(cls: Class, name: str) -> ast.Assign | ast.AnnAssign | None:
    """Where a class's own body gives an attribute a value or a type."""
    for statement in cls.node.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            if any(nodes.is_name(target, name) for target in targets):
                return statement
    return None


def is_assignable(attribute: HandleAttribute) -> bool:
    """Whether it is given a value that was opened elsewhere, or is no handle."""
    fillers = {store.method for store in attribute.stores if store.fills}
    for write in attribute.other_writes:
        starts = bool(fillers) and (write.method in fillers or write.in_constructor)
        is_empty = attribute.nested and is_empty_container(write.file, write.value)
        if (
            write.by_name
            or write.owner is not attribute.cls
            or not (write.clears or (is_empty and starts))
        ):
            return True
    return any(opening.entry.may_pickle for opening in attribute.openings)


def is_optional(attribute: HandleAttribute, assignable: bool) -> bool:
    """Whether it is None at times when there is nothing to open."""
    for cls in attribute.cls.relatives:
        value = getattr(cls.member(attribute.key), "value", None)
        if value and (not isinstance(value, ast.Call) or nodes.keyword(value, "default")):
            return True
    if assignable:
        return False
    # After `open(path) if path else None`, an old pickle has none of the new attributes.
    values = (store.value for store in attribute.stores if not attribute.cls.own_slots)
    return any(write.kind == "store" and write.clears for write in attribute.other_writes) or any(
        isinstance(value, ast.IfExp) and any(map(nodes.is_none, (value.body, value.orelse)))
        for value in values
    )


def needs_plain_attribute(attribute: HandleAttribute) -> str | None:
    """Why code would notice a property in the attribute's place, if any would."""
    cls, name = attribute.cls, attribute.name
    classes = (each.definition for each in (cls, *cls.subclasses))
    copies = attribute.model.copies(*classes, kinds=("compiles",))
    for copy in copies:
        return f"`{copy.name}` ({copy.call.where}) may fail to compile a property"
    if copies.met_limit:
        return f"the project compiles too many objects to tell if a `{cls.name}` is one"
    for access in attribute.accesses:
        if (
            isinstance(access.node, ast.Subscript)
            and access.site.inside.name not in COPYING_METHODS
        ):
            return (
                f"`{name}` is looked up in `__dict__` ({access.site.where}), which has no property"
            )
    for site in attribute.model.namespace(cls).dicts:
        if site.inside.name not in COPYING_METHODS and _reads_any_key(site):
            return f"`{name}` may be looked up in `__dict__` ({site.where})"
    return None


def _reads_any_key(mapping: Site) -> bool:
    parent, call = mapping.parent, nodes.method_call(mapping.file, mapping.node)
    key = getattr(parent, "slice", None) or next(iter(getattr(call, "args", ())), None)
    key = parent.left if isinstance(parent, ast.Compare) else key
    is_write = isinstance(getattr(parent, "ctx", None), ast.Store)
    return not (is_write or nodes.last_name(call) == "update" or nodes.string(key))


def is_read_by_computed_name(attribute: HandleAttribute) -> bool:
    return needs_plain_attribute(attribute) is not None or any(
        nodes.called_name(call) == "getattr"
        and call.args[:1]
        and call.args[0] in method.self_loads
        and not any(map(nodes.string, call.args[1:2]))
        for cls in attribute.cls.relatives
        for method in cls.own_methods
        for call in nodes.calls_in(method.node)
    )


def check_layout(attribute: HandleAttribute) -> None:
    """Refuses the classes where a property cannot take the attribute's place."""
    owner, key, name = attribute.cls, attribute.key, attribute.name
    for cls in owner.relatives:
        if isinstance(cls.member(key), nodes.Def):
            raise Refused(f"`{name}` is a property or a method too", _BY_HAND)
        if cls.member("__setattr__") and not _passes_on(cls.own_method("__setattr__")):
            raise Refused("the class's `__setattr__` may refuse or divert an assignment", _BY_HAND)
        if cls in owner.subclasses and key in (cls.own_slots or ()):
            raise Refused(f"a subclass lists `{name}` in its `__slots__`", _BY_HAND)
        declared = cls.member(key) or cls.fields.get(key)
        if isinstance(declared, ast.Assign | ast.AnnAssign):
            is_hidden = cls in owner.lineage[1:] and key not in cls.fields
            is_alone = cls is owner and len(getattr(declared, "targets", [0])) == 1
            if not ((is_hidden or is_alone) and _is_blank(cls, key, declared)):
                raise Refused(f"`{name}` is also declared in the body of `{cls.name}`", _BY_HAND)
    if owner.is_frozen or owner.has_generated_slots:
        raise Refused("the class is frozen, or has generated slots", _BY_HAND)
    slots, assignable = owner.member("__slots__"), is_assignable(attribute)
    if slots and not isinstance(getattr(slots, "value", None), ast.Tuple | ast.List):
        raise Refused("the class's `__slots__` are not a plain tuple or list", _BY_HAND)
    if slots and (assignable or is_optional(attribute, False)):
        raise Refused(f"`{name}` is a slot that holds other values too", _BY_HAND)
    if assignable and (name != key or any(w.kind == "delete" for w in attribute.other_writes)):
        raise Refused(f"`{name}` is deleted, or given other values too", _BY_HAND)


def _passes_on(setter: Method | None) -> bool:
    parts = nodes.descendants(setter.node) if setter else []
    refuses = any(isinstance(node, ast.Raise | ast.Assert) for node in parts)
    return not refuses and "__setattr__" in map(nodes.last_name, parts)


def _is_blank(cls: Class, key: str, declared: ast.Assign | ast.AnnAssign) -> bool:
    """Whether it is `name = None`, or a field that the constructor neither takes nor makes."""
    value = declared.value
    if key not in cls.fields or not isinstance(value, ast.Call):
        return key not in cls.fields and nodes.is_none(value)
    default = nodes.keyword(value, "default")
    is_outside_init = getattr(nodes.keyword(value, "init"), "value", True) is False
    return is_outside_init and not cls.factory_of(value) and (not default or nodes.is_none(default))
