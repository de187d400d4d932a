"""Why `__getstate__` and `__setstate__` would not run on a class, or would break a relative."""

from __future__ import annotations

import ast

from safeify.rules.classes.new_methods import slot_names
from safeify.rules.classes.request import StateChange
from safeify.rules.diagnosis import Refused
from safeify.semantic import nodes
from safeify.semantic.classes import PICKLING_METHODS, Class, Method
from safeify.semantic.pickling import Pickling

BY_HAND = "leave the attribute out of what is pickled, and restore it in the copy"
_WRITE_REDUCE = "write a `__reduce__` that leaves the attribute out"


def check(pickling: Pickling, change: StateChange) -> None:
    """Raises `Refused` if the change cannot be made."""
    _check_methods(pickling, change)
    if not pickling.cls.has("__getstate__"):
        _check_slots(pickling.cls)
    for subclass in pickling.cls.subclasses:
        _check_nothing_is_hidden(pickling.cls, subclass, change)
        if change.rebuild or change.restore:
            _check_both_methods_run(pickling.cls, subclass, change)


def asks_for_state(method: Method) -> bool:
    """Whether a `__reduce__` or `__copy__` gets its state from `__getstate__`."""
    asking = ("__getstate__", "__reduce__", "__reduce_ex__")
    return any(nodes.called_name(call) in asking for call in nodes.calls_in(method.node))


def reducer_with_state(pickling: Pickling) -> Method | None:
    """The class's own `__reduce__`, if that returns the attributes as the state."""
    reducer = pickling.reducer
    if not reducer or reducer.owner is not pickling.cls or asks_for_state(reducer):
        return None
    values = nodes.returned(reducer.node)
    states = [v.elts[2] if isinstance(v, ast.Tuple) and len(v.elts) > 2 else None for v in values]
    is_found = states and all(pickling.is_attribute_dict(reducer, each) for each in states)
    return reducer if is_found else None


def _check_methods(pickling: Pickling, change: StateChange) -> None:
    cls, reducer = pickling.cls, pickling.reducer
    for name in PICKLING_METHODS:
        if (owner := cls.definer(name)) and not owner.own_method(name):
            raise Refused(f"`{owner.name}.{name}` is not a plain method", BY_HAND)
    if reducer and not asks_for_state(reducer) and not reducer_with_state(pickling):
        raise Refused(f"{reducer.label} decides what is sent, not `__getstate__`", BY_HAND)
    for base, entry in zip(cls.library_bases, cls.base_entries, strict=True):
        if not reducer and entry and entry.pickling in ("bypasses", "discards"):
            name = base.removeprefix("builtins.")
            raise Refused(f"its base `{name}` is pickled in a way of its own", _WRITE_REDUCE)
    getstate = cls.method("__getstate__")
    if getstate and not pickling.returns_attributes(getstate):
        if getstate.owner is not cls:
            raise Refused(f"{getstate.label} does not return a dict of attributes", BY_HAND)
        if (change.rebuild or change.restore) and not cls.has("__setstate__"):
            raise Refused(f"{getstate.label} has no `__setstate__` to match", BY_HAND)


def _check_slots(cls: Class) -> None:
    for relative in cls.relatives:
        if relative.own_slots is None:
            raise Refused(f"the `__slots__` of `{relative.name}` are computed", BY_HAND)
    if slot_names(cls) and (cls.has("__setstate__") or cls.inherited_pickling != "plain"):
        raise Refused("it has slots, and inherits a way of restoring them", BY_HAND)
    if not cls.has_generated_slots:
        return
    if cls.generator == "attrs":
        if not cls.option("auto_detect") and cls.option("getstate_setstate") is not False:
            raise Refused(
                "attrs would overwrite a `__getstate__` of this slotted class",
                "pass `auto_detect=True` to its decorator, then run safeify again",
            )
    elif cls.is_frozen and cls.project.settings.oldest_python < (3, 11):
        raise Refused(
            "Python 3.10 overwrites the `__getstate__` of a frozen dataclass with slots",
            _WRITE_REDUCE,
        )


def _check_nothing_is_hidden(cls: Class, subclass: Class, change: StateChange) -> None:
    """A subclass may have other bases after `cls`, whose methods the new ones would shadow."""
    written = ("__getstate__", "__setstate__")[: 2 if change.rebuild or change.restore else 1]
    for name in written:
        if not cls.has(name) and (hidden := subclass.definer(name, after=cls)):
            raise Refused(f"a new `{name}` would hide `{hidden.name}.{name}`", BY_HAND)
    order = cls.project.mro(subclass.definition)
    later = order[order.index(cls.definition) + 1 :] if cls.definition in order else []
    for base in later if cls.inherited_pickling == "plain" else ():
        if isinstance(base, str) and base not in cls.library_bases:
            entry = cls.project.catalog.base(base)
            if not entry or entry.pickling != "plain":
                reason = f"new methods would hide those that `{subclass.name}` inherits"
                raise Refused(reason, BY_HAND)


def _check_both_methods_run(cls: Class, subclass: Class, change: StateChange) -> None:
    sends, restores = (_reaches(subclass, name, cls) for name in ("__getstate__", "__setstate__"))
    if sends and not restores:
        raise Refused(
            f"the `__setstate__` of `{subclass.name}` does not call that of `{cls.name}`",
            "call `super().__setstate__(state)` there, then run safeify again",
        )
    needs_state = change.restore or any("self" in code for code in change.rebuild.values())
    if restores and not sends and needs_state:
        raise Refused(
            f"the `__getstate__` of `{subclass.name}` does not call that of `{cls.name}`",
            "start it from `super().__getstate__()`, then run safeify again",
        )


def _reaches(subclass: Class, name: str, cls: Class) -> bool:
    """Whether calling a method of the subclass gets as far as `cls`."""
    nearer = subclass.lineage[: subclass.lineage.index(cls)] if cls in subclass.lineage else []
    methods = (method for each in nearer if (method := each.own_method(name)))
    return all(nodes.delegates(method.node) for method in methods)
