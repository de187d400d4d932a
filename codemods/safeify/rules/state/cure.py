"""What is done about one attribute, and the two commonest things to do."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from safeify.rewrite.edits.methods import ExtendMethod
from safeify.rules.classes import StateChange
from safeify.rules.classes.shape import Method
from safeify.rules.classes.stores import callee_of
from safeify.rules.diagnosis import Refusal
from safeify.rules.state.held import Held, is_empty_container
from safeify.rules.state.recipes import Workshop
from safeify.rules.state.usage import unguarded


@dataclass(frozen=True)
class Cure:
    summary: str
    change: StateChange


def converted(
    held: Held, sent: str, restored: str | None, summary: str, unchecked: bool = False
) -> Cure:
    """Send the expression `sent` in its place, and turn that into `restored` on arrival.

    Where the attribute may be absent or None, it stays so; old pickles are of that sort.
    With `unchecked`, it is set in a way that type checkers do not look at.
    """
    name, setting = held.attribute, restored and held.home.assignment(held.attribute, restored)
    if unchecked:
        setting = f'object.__setattr__(self, "{name}", {restored})'
    if held.always_set and not held.may_be_none:
        if sent == "None" and restored:
            return Cure(summary, StateChange(rebuild={name: restored}))
        return Cure(summary, StateChange(reset={name: sent}, restore=(setting,) if setting else ()))
    sent = "True" if sent == "None" else sent
    present = held.code if held.always_set else f'getattr(self, "{name}", None)'
    adjust = f'if {present} is not None:\n    state["{name}"] = {sent}'
    restore = (f"if {present} is not None:\n    {setting}",) if setting else ()
    return Cure(summary, StateChange(adjust=(adjust,), restore=restore))


def other_value_refusal(held: Held, advice: str) -> Refusal | None:
    if not held.other_values:
        return None
    store = held.other_values[0].store
    where = f"{store.owner.path}:{store.statement.lineno}"
    return Refusal(
        f"{held.name} can also hold something else ({where}), which would be lost", advice
    )


def remade(held: Held, workshop: Workshop, advice: str) -> Cure | Refusal:
    """The copy makes its own, as the original did."""
    if refusal := other_value_refusal(held, advice):
        return refusal
    if held.is_lazy and not held.set_from_outside:
        return dropped(held, workshop, "Leave it out in `__getstate__`: it is made on first use.")
    nodes = [value.node for value in held.values]
    if held.set_from_outside or not all(nodes) or not nodes:
        return Refusal(f"{held.name} is set from outside the class", advice)
    if len({ast.dump(node) for node in nodes if node}) > 1:
        return Refusal(f"{held.name} is made in more than one way", advice)
    value = held.values[0]
    assert value.node
    if not value.store.in_constructor or len(held.values) > 1:
        takes_arguments = isinstance(value.node, ast.Call) and (
            value.node.args or value.node.keywords
        )
        if (
            len(held.values) > 1
            and takes_arguments
            and _reads_locals(value.node, value.store.method)
        ):
            return Refusal(f"{held.name} is made in more than one way", advice)
    recipe = workshop.recipe(value.store, value.node)
    if isinstance(recipe, Refusal):
        return recipe
    summary = "Leave it out in `__getstate__`, and make a new one in `__setstate__`."
    if held.attribute in (
        m for shape in held.home.lineage for m in shape.members if shape.own_method(m)
    ):
        return _around_own_method(held, recipe, summary)
    return converted(held, "None", recipe, summary)


def dropped(held: Held, workshop: Workshop, summary: str) -> Cure:
    """The copy does without."""
    _spare_the_finalizer(held, workshop)
    if not held.always_set and not (held.may_be_none and not held.home.definer(held.attribute)):
        return Cure(summary, StateChange(omit=(held.attribute,)))
    empty = next((v.node for v in held.values if is_empty_container(v.node)), None)
    nothing = ast.unparse(empty) if empty and held.nested else "None"
    if (
        nothing == "None"
        and held.nested
        and any(isinstance(v.node, ast.List | ast.ListComp) for v in held.values)
    ):
        nothing = "[]"
    return Cure(summary, StateChange(reset={held.attribute: nothing}))


def _around_own_method(held: Held, recipe: str, summary: str) -> Cure:
    """The attribute hides the method that it wraps, so it must be absent when it is made again."""
    name = held.attribute
    if held.always_set:
        return Cure(summary, StateChange(omit=(name,), rebuild={name: recipe}))
    adjust = f'if "{name}" in state:\n    state["{name}"] = None'
    setting = held.home.assignment(name, recipe)
    restore = f"if {held.code} is None:\n    del {held.code}\n    {setting}"
    return Cure(summary, StateChange(adjust=(adjust,), restore=(restore,)))


def _reads_locals(call: ast.expr, method: Method | None) -> bool:
    names = (
        {node.arg for node in ast.walk(method.node.args) if isinstance(node, ast.arg)}
        if method
        else set()
    )
    names.discard(method.self_name if method else "")
    return any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(call))


def _spare_the_finalizer(held: Held, workshop: Workshop) -> None:
    """Keep a copy's `__del__` from shutting down what the copy does not have."""
    home = held.home
    finalizer = home.own_method("__del__")
    if not finalizer or held.nested or held.may_be_none or not held.always_set:
        return
    callees = [callee_of(home, finalizer, node) for node in ast.walk(finalizer.node)]
    run = {method.definition for method in (finalizer, *callees) if method}
    if any(read.function in run for read in unguarded(held.reads)):
        guard = f"if {held.code} is None:  # a copy, in another process\n    return"
        variables = (("self", finalizer.self_name),)
        workshop.edits.append(ExtendMethod(home.path, finalizer.node, (guard,), variables))
