"""`getattr-recursion`: a `__getattr__` that recurses, or raises the wrong error, under pickle.

Unpickling makes an empty instance and asks it for `__setstate__`. Before Python 3.11, pickling
also asks the full instance for `__getstate__`. Both look-ups end up in `__getattr__`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from safeify.analysis.model import Passage
from safeify.rules.classes.bases import pickling_of
from safeify.rules.classes.shape import ClassShape, Shapes
from safeify.rules.classes.stores import always_set, stores_of
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal
from safeify.rules.getattr_recursion import guards
from safeify.rules.getattr_recursion.lookups import Outcome, call_on_empty, look_up

RULE = "getattr-recursion"


@dataclass(frozen=True)
class _Fault:
    shape: ClassShape
    passage: Passage
    name: str  # the special method that is looked up
    outcome: Outcome


def diagnose(context: Context) -> Iterator[Diagnosis]:
    shapes = Shapes(context.project)
    faults: dict[ClassShape, list[_Fault]] = {}
    for sent in context.project.crossings.classes:
        cls = sent.definition
        if (
            cls.kind != "class"
            or not sent.passage.pickled
            or not shapes.mentions(cls, "__getattr__")
        ):
            continue
        with context.isolated(f"{cls.place.path}:{cls.place.line}"):
            shape = shapes.of(cls)
            owner = shape.definer("__getattr__")
            if owner and (fault := _fault(context, shape, sent.passage)):
                faults.setdefault(owner, []).append(fault)
    for owner, found in faults.items():
        with context.isolated(f"{owner.path}:{owner.node.lineno}"):
            yield _diagnosis(context, owner, found)


def _fault(context: Context, shape: ClassShape, passage: Passage) -> _Fault | None:
    # With these, the instance need not be empty, or need not be given a state.
    if any(map(shape.definer, ("__reduce__", "__reduce_ex__", "__new__", "__getattribute__"))):
        return None
    plain = ("collections.OrderedDict", *context.project.catalog.sent)
    unusual = (base for base in shape.library_bases if pickling_of(base) != "plain")
    if not all(base in plain and not base.startswith("torch.nn.") for base in unusual):
        return None
    if setstate := shape.method("__setstate__"):
        outcome = call_on_empty(shape, setstate, None)
        if outcome.kind == "recurses":
            return _Fault(shape, passage, "", outcome)
    elif not shape.definer("__setstate__") and _may_have_state(shape):
        outcome = look_up(shape, "__setstate__")
        if _is_wrong(outcome):
            return _Fault(shape, passage, "__setstate__", outcome)
    if context.settings.oldest_python < (3, 11) and shape.inherited_pickling == "plain":
        outcome = look_up(shape, "__getstate__", filled=True)
        if not shape.definer("__getstate__") and _is_wrong(outcome):
            return _Fault(shape, passage, "__getstate__", outcome)
    return None


def _is_wrong(outcome: Outcome) -> bool:
    return outcome.kind in ("recurses", "raises", "answers")


def _may_have_state(shape: ClassShape) -> bool:
    """An attribute dict that keeps everything in its items has none, and is not asked."""
    return not shape.definer("__setattr__") or bool(stores_of(shape)) or not shape.library_bases


def _diagnosis(context: Context, owner: ClassShape, faults: list[_Fault]) -> Diagnosis:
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
    remedy = _remedy(context, owner, faults)
    return Diagnosis(
        RULE, owner.path, member.lineno, last, symbol, problem, error, fault.passage, remedy
    )


def _remedy(context: Context, owner: ClassShape, faults: list[_Fault]) -> Fix | Refusal:
    unset = {fault.outcome.detail for fault in faults if not fault.name}
    if not all(_slots_can_be_filled(fault.shape) and _only_asks(fault) for fault in faults):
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
    if context.settings.oldest_python < (3, 11) and any(
        look_up(fault.shape, "__getstate__", filled=True).kind != "refuses"
        and not fault.shape.definer("__getstate__")
        for fault in faults
    ):
        names.append("__getstate__")
    if any(not fault.shape.definer("__setstate__") for fault in faults):
        names.append("__setstate__")
    names += sorted(unset)
    if any(_breaks_deepcopy(fault.shape) for fault in faults):
        names.append("__deepcopy__")
    summary = "Raise `AttributeError` for the methods that pickle looks for."
    return Fix(summary, (guards.guard(owner, names),), frozenset({guards.claim(owner)}))


def _only_asks(fault: _Fault) -> bool:
    """Whether its own `__setstate__`, if that is at fault, can take a refusal for an answer."""
    setstate = fault.shape.method("__setstate__")
    if fault.name or not setstate:
        return True
    name = fault.outcome.detail
    outcome = call_on_empty(fault.shape, setstate, None, refused=name)
    # A name that some instances lack is forwarded today, and must go on being so.
    return always_set(fault.shape, name) and outcome.kind not in ("recurses", "refuses")


def _slots_can_be_filled(shape: ClassShape) -> bool:
    """Pickle sets slots with `setattr`, which a proxy may pass on to a target that it lacks."""
    setter = shape.method("__setattr__")
    slots = [name for each in shape.lineage for name in each.own_slots or ()]
    if not setter or shape.definer("__setstate__"):
        return True
    return all(call_on_empty(shape, setter, name, None).kind != "recurses" for name in slots)


def _breaks_deepcopy(shape: ClassShape) -> bool:
    outcome = look_up(shape, "__deepcopy__", filled=True)
    return outcome.kind == "raises" and not shape.definer("__deepcopy__")
