"""Changes what a class sends, and what its copy does on arrival."""

from __future__ import annotations

import ast

from safeify.analysis.model import Definition
from safeify.rewrite.edits import Edit
from safeify.rewrite.edits.methods import AddMethods, ChangeSlots, NewMethod
from safeify.rules import syntax
from safeify.rules.classes import existing
from safeify.rules.classes.bases import pickling_of
from safeify.rules.classes.extension import extend_getstate, extend_setstate
from safeify.rules.classes.new_methods import NewMethods, slot_names
from safeify.rules.classes.request import StateChange, StateEdits
from safeify.rules.classes.shape import CONSTRUCTORS, ClassShape, Method, Shapes
from safeify.rules.context import Context
from safeify.rules.diagnosis import Refusal, Refused
from safeify.rules.getattr_recursion import guards

_BY_HAND = "leave the attribute out of what is pickled, and restore it in the copy"


def change_state(context: Context, cls: Definition, change: StateChange) -> StateEdits | Refusal:
    """Write or extend the `__getstate__` and `__setstate__` of `cls`.

    Expressions and statements are evaluated in the module of `cls`. The result's claims go on the
    `Fix`, so that two rules never write one class's methods in the same round.
    """
    shape = Shapes(context.project).of(cls)
    if refusal := _obstacle(shape, change):
        return refusal
    try:
        return _write_methods(shape, change)
    except Refused as refused:
        return refused.refusal


def _write_methods(shape: ClassShape, change: StateChange) -> StateEdits:
    new = NewMethods(shape, change)
    edits = _change_slots(shape, change)
    claims = {state_claim(shape)}
    methods = []
    if change.changes_what_is_sent:
        if sender := shape.own_method("__getstate__") or _own_reduce_with_state(shape):
            edits += extend_getstate(sender, change)
        else:
            methods.append(new.getstate())
            for wrapper, guard in guards.for_wrappers_of(shape).items():
                edits.append(guard)
                claims.add(guards.claim(wrapper))

    restoring = [shape.assignment(name, value) for name, value in change.rebuild.items()]
    restoring += change.restore
    if receiver := shape.own_method("__setstate__"):
        edits += extend_setstate(receiver, restoring) if restoring else ()
    elif restoring or (methods and new.need_setstate):
        methods.append(new.setstate(restoring))

    doubt = None
    if change.keep_copies and not shape.definer("__copy__") and (place := _copied_at(shape)):
        if shape.definer("__getstate__") or _is_container(shape):
            doubt = f"`copy.copy` at {place} would stop sharing the attribute"
        else:
            methods.append(new.copy())
    edits += [_add_methods(shape, tuple(methods))] if methods else []
    return StateEdits(tuple(edits), frozenset(claims), doubt)


def _change_slots(shape: ClassShape, change: StateChange) -> list[Edit]:
    declared = shape.member("__slots__")
    if not declared or not (change.add_slots or change.remove_slots):
        return []
    display = getattr(declared, "value", None)
    if not isinstance(display, ast.Tuple | ast.List):
        raise Refused(f"the `__slots__` of `{shape.name}` are not a tuple or list", _BY_HAND)
    return [ChangeSlots(shape.path, display, change.add_slots, change.remove_slots)]


def state_claim(shape: ClassShape) -> str:
    """One for a whole hierarchy: what a class needs depends on the methods that it inherits."""
    root = shape.lineage[-1]
    return f"state of {root.path}:{root.definition.symbol}"


def _add_methods(shape: ClassShape, methods: tuple[NewMethod, ...]) -> Edit:
    """Put new methods beside the class's pickling methods, or else at its end."""
    getstate, setstate = (shape.members.get(name) for name in ("__getstate__", "__setstate__"))
    if getstate in shape.node.body:
        return AddMethods(shape.path, shape.node, methods, after=getstate)
    before = setstate if setstate in shape.node.body else None
    return AddMethods(shape.path, shape.node, methods, before=before)


def _obstacle(shape: ClassShape, change: StateChange) -> Refusal | None:
    for name in ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"):
        owner = shape.definer(name)
        if owner and not owner.own_method(name):
            return Refusal(f"`{owner.name}.{name}` is not a plain method", _BY_HAND)
    reducer = shape.method("__reduce_ex__") or shape.method("__reduce__")
    if reducer and not _asks_for_state(reducer) and not _own_reduce_with_state(shape):
        return Refusal(f"{reducer.label} decides what is sent, not `__getstate__`", _BY_HAND)
    if not reducer and shape.inherited_pickling in ("bypasses", "discards"):
        base = next(b for b in shape.library_bases if pickling_of(b) == shape.inherited_pickling)
        return Refusal(
            f"its base `{base.removeprefix('builtins.')}` is pickled in a way of its own",
            "write a `__reduce__` that leaves the attribute out",
        )
    inherited = shape.method("__getstate__")
    if inherited and not existing.returns_attributes(shape, inherited):
        if inherited.owner is not shape:
            return Refusal(f"{inherited.label} does not return a dict of attributes", _BY_HAND)
        if (change.rebuild or change.restore) and not shape.definer("__setstate__"):
            return Refusal(f"{inherited.label} has no `__setstate__` to match", _BY_HAND)
    return _slots_obstacle(shape) or _subclass_obstacle(shape, change)


def _slots_obstacle(shape: ClassShape) -> Refusal | None:
    if shape.definer("__getstate__"):
        return None
    for relative in (*shape.lineage, *shape.subclasses):
        if relative.own_slots is None:
            return Refusal(f"the `__slots__` of `{relative.name}` are computed", _BY_HAND)
    if slot_names(shape) and (shape.definer("__setstate__") or shape.inherited_pickling != "plain"):
        return Refusal("it has slots, and inherits a way of restoring them", _BY_HAND)
    if not shape.has_generated_slots:
        return None
    keeps_ours = shape.option("auto_detect") or shape.option("getstate_setstate") is False
    if shape.generator == "s" and not keeps_ours:
        return Refusal(
            "attrs would overwrite a `__getstate__` of this slotted class",
            "pass `auto_detect=True` to its decorator, then run safeify again",
        )
    if not shape.is_attrs and shape.is_frozen and shape.project.settings.oldest_python < (3, 11):
        return Refusal(
            "Python 3.10 overwrites the `__getstate__` of a frozen dataclass with slots",
            "write a `__reduce__` that leaves the attribute out",
        )
    return None


def _subclass_obstacle(shape: ClassShape, change: StateChange) -> Refusal | None:
    """A subclass that the new methods would break, or that would get only half of them."""
    restores = bool(change.rebuild or change.restore)
    for subclass in shape.subclasses:
        for name in ("__getstate__", "__setstate__")[: 1 + restores]:
            hidden = subclass.definer(name, after=shape)
            if name not in shape.members and hidden and not shape.definer(name):
                return Refusal(f"a new `{name}` would hide `{hidden.name}.{name}`", _BY_HAND)
        later = subclass.project.mro(subclass.definition)
        for base in later[later.index(shape.definition) + 1 :] if shape.definition in later else ():
            foreign = isinstance(base, str) and base not in shape.library_bases
            if (
                foreign
                and shape.inherited_pickling == "plain"
                and pickling_of(str(base)) != "plain"
            ):
                return Refusal(
                    f"new methods would hide those that `{subclass.name}` inherits", _BY_HAND
                )
        sends_ours, gets_ours = (
            _reaches(subclass, n, shape) for n in ("__getstate__", "__setstate__")
        )
        if restores and sends_ours and not gets_ours:
            return Refusal(
                f"the `__setstate__` of `{subclass.name}` does not call that of `{shape.name}`",
                "call `super().__setstate__(state)` there, then run safeify again",
            )
        if gets_ours and not sends_ours and (change.restore or _reads_self(change)):
            return Refusal(
                f"the `__getstate__` of `{subclass.name}` does not call that of `{shape.name}`",
                "start it from `super().__getstate__()`, then run safeify again",
            )
    return None


def _reaches(subclass: ClassShape, name: str, shape: ClassShape) -> bool:
    """Whether calling a method of the subclass gets as far as the class `shape`."""
    nearer = subclass.lineage[: subclass.lineage.index(shape)] if shape in subclass.lineage else []
    methods = [method for each in nearer if (method := each.own_method(name))]
    return all(syntax.delegates(method.node) for method in methods)


def _reads_self(change: StateChange) -> bool:
    return any("self" in code for code in change.rebuild.values())


def _asks_for_state(reducer: Method) -> bool:
    return any(
        syntax.called_name(node) in ("__getstate__", "__reduce__", "__reduce_ex__")
        for node in ast.walk(reducer.node)
    )


def _own_reduce_with_state(shape: ClassShape) -> Method | None:
    """Its `__reduce__`, if that returns the attributes as the state."""
    reducer = shape.own_method("__reduce_ex__") or shape.own_method("__reduce__")
    if not reducer or _asks_for_state(reducer):
        return None
    values = existing.returned(reducer)
    states = [v.elts[2] if isinstance(v, ast.Tuple) and len(v.elts) > 2 else None for v in values]
    found = states and all(existing.is_attribute_dict(shape, reducer, each) for each in states)
    return reducer if found else None


def _is_container(shape: ClassShape) -> bool:
    """Whether a copy needs more than the attributes."""
    builds = shape.definer(CONSTRUCTORS[0])
    return bool(builds) or any(base.startswith("builtins.") for base in shape.library_bases)


def _copied_at(shape: ClassShape) -> str | None:
    project = shape.project
    family = {each.definition for each in (shape, *shape.subclasses)}
    own_files = {each.path for each in (shape, *shape.subclasses)}
    for call in project.calls_to("copy.copy"):
        copied = project.resolve_in_call(call.place, 0)
        unseen = copied.unknown and not copied.instances and call.place.path in own_files
        if family & set(copied.instances) or (
            unseen and _takes_a_name(project.node_at(call.place))
        ):
            return f"{call.place.path}:{call.place.line}"
    return None


def _takes_a_name(call: ast.AST) -> bool:
    return isinstance(call, ast.Call) and isinstance(call.args[0], ast.Name)
