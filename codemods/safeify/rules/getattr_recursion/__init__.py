"""`getattr-recursion`: a `__getattr__` that recurses, or raises the wrong error, under pickle.

Unpickling makes an empty instance and asks it for `__setstate__`. Before Python 3.11, pickling
also asks the full instance for `__getstate__`. Both look-ups end up in `__getattr__`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from safeify.analysis.model import Passage
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal
from safeify.rules.getattr_recursion import guards
from safeify.rules.getattr_recursion.lookups import Outcome, call_on_empty, look_up
from safeify.semantic.classes import Class
from safeify.semantic.model import Model

RULE = "getattr-recursion"


@dataclass(frozen=True)
class _Fault:
    cls: Class
    passage: Passage
    name: str  # the special method that is looked up
    outcome: Outcome


def diagnose(context: Context) -> Iterator[Diagnosis]:
    model = context.model
    faults: dict[Class, list[_Fault]] = {}
    for sent in context.project.crossings.classes:
        if sent.definition.kind != "class" or not sent.passage.pickled:
            continue
        cls = model.cls(sent.definition)
        with context.isolated(f"{cls.path}:{sent.definition.place.line}"):
            owner = cls.definer("__getattr__")
            if owner and (fault := _fault(model, cls, sent.passage)):
                faults.setdefault(owner, []).append(fault)
    for owner, found in faults.items():
        with context.isolated(f"{owner.path}:{owner.node.lineno}"):
            yield _diagnosis(model, owner, found)


def _fault(model: Model, cls: Class, passage: Passage) -> _Fault | None:
    """The first look-up that goes wrong as an instance is pickled or unpickled."""
    if not _is_unpickled_empty(model, cls):
        return None
    if setstate := cls.method("__setstate__"):
        outcome = call_on_empty(model, cls, setstate, None)
        if outcome.kind == "recurses":
            return _Fault(cls, passage, "", outcome)
    elif not cls.definer("__setstate__") and _may_have_state(model, cls):
        outcome = look_up(model, cls, "__setstate__")
        if _is_wrong(outcome):
            return _Fault(cls, passage, "__setstate__", outcome)
    if model.project.settings.oldest_python < (3, 11) and cls.inherited_pickling == "plain":
        outcome = look_up(model, cls, "__getstate__", filled=True)
        if not cls.definer("__getstate__") and _is_wrong(outcome):
            return _Fault(cls, passage, "__getstate__", outcome)
    return None


def _is_unpickled_empty(model: Model, cls: Class) -> bool:
    """Whether pickle makes a bare instance, and then looks for its `__setstate__`."""
    if cls.has("__reduce__", "__reduce_ex__", "__new__", "__getattribute__"):
        return False
    return all(
        entry.pickling == "plain" or entry.is_dict if entry else base in model.catalog.sent
        for base, entry in zip(cls.library_bases, cls.base_entries, strict=True)
    )


def _is_wrong(outcome: Outcome) -> bool:
    return outcome.kind in ("recurses", "raises", "answers")


def _may_have_state(model: Model, cls: Class) -> bool:
    """Whether it may have attributes. A dict that keeps all in its items is given no state."""
    return (
        not cls.definer("__setattr__")
        or bool(model.attributes.stores_of(cls))
        or not cls.library_bases
    )


def _diagnosis(model: Model, owner: Class, faults: list[_Fault]) -> Diagnosis:
    fault = min(faults, key=lambda each: (each.passage.speculative, each.passage.confidence))
    member, outcome = owner.members["__getattr__"], fault.outcome
    symbol = f"{owner.definition.symbol}.__getattr__"
    if outcome.kind == "recurses":
        problem = (
            f"`{symbol}` reads `{owner.spell(outcome.detail)}`, which is not set yet "
            "while the object is unpickled, and so calls itself for ever."
        )
        error = "RecursionError: maximum recursion depth exceeded"
    elif outcome.kind == "raises":
        problem = f"`{symbol}` raises `{outcome.detail}` when pickle looks for `{fault.name}`."
        error = f"{outcome.detail}: '{fault.name}'"
    else:
        problem = f"`{symbol}` gives {outcome.detail} when pickle looks for `{fault.name}`."
        error = "TypeError: ... object is not callable, or a copy that silently lacks its state"
    if fault.name == "__getstate__":
        problem = f"{problem[:-1]}, as it does before Python 3.11."
    last = member.end_lineno or member.lineno
    remedy = _remedy(model, owner, faults)
    return Diagnosis(
        RULE, owner.path, member.lineno, last, symbol, problem, error, fault.passage, remedy
    )


def _remedy(model: Model, owner: Class, faults: list[_Fault]) -> Fix | Refusal:
    unset = {fault.outcome.detail for fault in faults if not fault.name}
    if not all(
        _slots_can_be_filled(model, fault.cls) and _only_asks(model, fault) for fault in faults
    ):
        return Refusal(
            "restoring the attributes goes through `__getattr__` too",
            "restore them in a `__setstate__` that uses `object.__setattr__`",
        )
    if not guards.can_guard(owner):
        return Refusal(
            "there is no method body to put a guard in",
            "raise `AttributeError` for `__getstate__` and `__setstate__`",
        )
    # Only the names that go wrong, since a wrapper may be relied on to pass on any other.
    names = []
    if model.project.settings.oldest_python < (3, 11) and any(
        look_up(model, fault.cls, "__getstate__", filled=True).kind != "refuses"
        and not fault.cls.definer("__getstate__")
        for fault in faults
    ):
        names.append("__getstate__")
    if any(not fault.cls.definer("__setstate__") for fault in faults):
        names.append("__setstate__")
    names += sorted(unset)
    if any(_breaks_deepcopy(model, fault.cls) for fault in faults):
        names.append("__deepcopy__")
    summary = "Raise `AttributeError` for the methods that pickle looks for."
    return Fix(summary, (guards.guard(owner, names),), frozenset({guards.claim(owner)}))


def _only_asks(model: Model, fault: _Fault) -> bool:
    """Whether its own `__setstate__`, if that is at fault, can take a refusal for an answer."""
    setstate = fault.cls.method("__setstate__")
    if fault.name or not setstate:
        return True
    name = fault.outcome.detail
    outcome = call_on_empty(model, fault.cls, setstate, None, refused=name)
    # A name that some instances lack is forwarded today, and must go on being so.
    return model.attribute(fault.cls, name).always_set and outcome.kind not in (
        "recurses",
        "refuses",
    )


def _slots_can_be_filled(model: Model, cls: Class) -> bool:
    """Whether `setattr` can set its slots: a proxy may pass that on to a target that it lacks."""
    setter = cls.method("__setattr__")
    slots = [name for each in cls.lineage for name in each.own_slots or ()]
    if not setter or cls.definer("__setstate__"):
        return True
    return all(call_on_empty(model, cls, setter, name, None).kind != "recurses" for name in slots)


def _breaks_deepcopy(model: Model, cls: Class) -> bool:
    outcome = look_up(model, cls, "__deepcopy__", filled=True)
    return outcome.kind == "raises" and not cls.definer("__deepcopy__")
