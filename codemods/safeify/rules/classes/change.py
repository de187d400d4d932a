"""Changes what a class sends, and what its copy does on arrival."""

from __future__ import annotations

import ast

from safeify.analysis.model import Definition
from safeify.rewrite.edits import Edit
from safeify.rewrite.edits.code import Code
from safeify.rewrite.edits.methods import AddMethods, ChangeSlots, NewMethod
from safeify.rules.classes import obstacles
from safeify.rules.classes.extension import extend_getstate, extend_setstate
from safeify.rules.classes.new_methods import NewMethods, assignment
from safeify.rules.classes.request import StateChange, StateEdits
from safeify.rules.context import Context
from safeify.rules.diagnosis import Refusal, Refused
from safeify.rules.getattr_recursion import guards
from safeify.semantic.classes import PICKLING_METHODS, Class
from safeify.semantic.copies import CopyKind
from safeify.semantic.model import Model


def change_state(context: Context, cls: Definition, change: StateChange) -> StateEdits | Refusal:
    """Write or extend the `__getstate__` and `__setstate__` of `cls`.

    Expressions and statements are evaluated in the module of `cls`. The result's claims go on the
    `Fix`, so that two rules never write one class's methods in the same round.
    """
    try:
        return _change_state(context.model, context.model.cls(cls), change)
    except Refused as refused:
        return refused.refusal


def can_restore(model: Model, cls: Class) -> bool:
    """Whether `change_state` can have the copies of a class run statements as they arrive."""
    try:
        _change_state(model, cls, StateChange(adjust=("pass",), restore=("pass",)))
    except Refused:
        return False
    return True


def doubt_about_new_attributes(model: Model, cls: Class) -> str | None:
    """A doubt, if code would notice that the instances have more private attributes."""
    site = model.namespace(cls).listing
    return f"{site.where} lists its attributes, and would see more" if site else None


def state_claim(cls: Class) -> str:
    """The claim on a whole hierarchy, since what a class needs depends on what it inherits."""
    root = cls.lineage[-1]
    return f"state of {root.path}:{root.definition.symbol}"


def _change_state(model: Model, cls: Class, change: StateChange) -> StateEdits:
    pickling = model.pickling(cls)
    obstacles.check(pickling, change)
    new = NewMethods(cls, change)
    edits, claims, methods = _change_slots(cls, change), {state_claim(cls)}, []

    if change.changes_what_is_sent:
        if sender := cls.own_method("__getstate__") or obstacles.reducer_with_state(pickling):
            edits += extend_getstate(pickling, sender, change)
        else:
            methods.append(new.getstate())
            for wrapper, guard in guards.for_wrappers_of(model, cls).items():
                edits.append(guard)
                claims.add(guards.claim(wrapper))

    restoring: list[Code] = [assignment(cls, name, value) for name, value in change.rebuild.items()]
    restoring += change.restore
    if receiver := cls.own_method("__setstate__"):
        edits += extend_setstate(receiver, restoring) if restoring else ()
    elif restoring or (methods and new.need_setstate):
        methods.append(new.setstate(restoring))

    doubt = _direct_call(model, cls) if change.keep_copies else None
    if change.changes_what_is_sent and not change.keep_deep_copies:
        doubt = doubt or _caught_copy(model, cls)
    copiers: list[tuple[bool, CopyKind, NewMethod]] = [
        (change.keep_copies, "copies-argument", new.copy()),
        (change.keep_deep_copies, "deep-copies", new.deepcopy()),
    ]
    for is_wanted, kind, copier in copiers:
        if is_wanted and (copying := _copy_through_state(model, cls, kind, copier.name)):
            if _is_copied_plainly(cls, copier.name):
                methods.append(copier)
            else:
                doubt = f"{copying} would no longer carry the attribute over"
    edits += [_add_methods(cls, tuple(methods))] if methods else []
    return StateEdits(tuple(edits), frozenset(claims), doubt)


def _direct_call(model: Model, cls: Class) -> str | None:
    """A doubt, if the project takes the state for a purpose of its own, such as a clone."""
    for method in cls.chain("__getstate__"):
        for edge in model.calls.callers(method.definition):
            if not edge.guessed and edge.caller.name not in PICKLING_METHODS:
                return f"`{edge.caller.symbol}` calls `__getstate__`, and would miss the attribute"
    return None


def _caught_copy(model: Model, cls: Class) -> str | None:
    """A doubt, if the project catches the error of a deep copy that will now succeed."""
    if cls.has("__deepcopy__"):
        return None
    family = (each.definition for each in (cls, *cls.subclasses))
    copies = model.copies(*family, kinds=("deep-copies",))
    for copy in copies:
        callers = model.calls.above(copy.call)
        for caller in callers:
            if caller.site.file.flow.catcher(caller.site.node):
                return f"{caller.site.where} may rely on `{copy.name}` failing for a `{cls.name}`"
        if not callers.complete:
            return f"`{copy.name}` at {copy.call.where} has too many callers to check"
    if copies.met_limit:
        return f"the project makes too many deep copies to tell if one fails for a `{cls.name}`"
    return None


def _copy_through_state(model: Model, cls: Class, kind: CopyKind, hook: str) -> str | None:
    """Words for a copy that the project may make through `__getstate__`. None if it makes none."""
    family = (cls, *cls.subclasses)
    hooks = [each.method(hook) for each in family]
    if all(method and not obstacles.asks_for_state(method) for method in hooks):
        return None
    copies = model.copies(*(each.definition for each in family), kinds=(kind,))
    if copies:
        return f"`{copies.items[0].name}` at {copies.items[0].call.where}"
    return None if copies.complete else f"a copy that the project may make of a `{cls.name}`"


def _is_copied_plainly(cls: Class, hook: str) -> bool:
    """Whether a copy of it has so far been a bare instance with the same attributes."""
    hooks = (hook, "__new__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
    return all(
        not each.has(*hooks)
        and each.inherited_pickling in ("plain", "restores")
        and not any(_has_items(name) for name in each.library_bases)
        for each in (cls, *cls.subclasses)
    )


def _has_items(base: str) -> bool:
    """Whether a base is a builtin type, which keeps its contents outside the attributes."""
    name = base.removesuffix("[]").rpartition(".")[2].lower()
    return name in ("dict", "list", "tuple", "namedtuple", "str")


def _change_slots(cls: Class, change: StateChange) -> list[Edit]:
    declared = cls.member("__slots__")
    if not declared or not (change.add_slots or change.remove_slots):
        return []
    display = getattr(declared, "value", None)
    if not isinstance(display, ast.Tuple | ast.List):
        raise Refused(f"the `__slots__` of `{cls.name}` are not a tuple or list", obstacles.BY_HAND)
    return [ChangeSlots(cls.path, display, change.add_slots, change.remove_slots)]


def _add_methods(cls: Class, methods: tuple[NewMethod, ...]) -> Edit:
    """Put new methods beside the class's pickling methods, or else at its end."""
    getstate, setstate = cls.member("__getstate__"), cls.member("__setstate__")
    if getstate in cls.node.body:
        return AddMethods(cls.path, cls.node, methods, after=getstate)
    before = setstate if setstate in cls.node.body else None
    return AddMethods(cls.path, cls.node, methods, before=before)
