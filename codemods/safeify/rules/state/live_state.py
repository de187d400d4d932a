"""A `__getstate__` that takes attributes from the live object, and not from a copy of its dict."""

from __future__ import annotations

import ast

from safeify.analysis.model import Passage
from safeify.rewrite.edits import Edit, InsertBefore, ReplaceExpression
from safeify.rewrite.edits.methods import CopyDict
from safeify.rules.classes import state_claim
from safeify.rules.classes.extension import state_name
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal
from safeify.rules.state.readers import ON_THE_ORIGINAL
from safeify.rules.state.wording import RULE
from safeify.semantic import nodes
from safeify.semantic.attributes import Attribute
from safeify.semantic.classes import Class, Method
from safeify.semantic.model import Model
from safeify.semantic.pickling import KeyEdit, Pickling
from safeify.wording import listed_names


def diagnose_live_state(
    model: Model, cls: Class, method: Method, passage: Passage
) -> Diagnosis | None:
    pickling = model.pickling(cls)
    binding = pickling.state_variable(method)
    alias = state_name(binding) if binding and pickling.is_live(method, binding.value) else ""
    live = [
        edit
        for edit in pickling.key_edits(method)
        if edit.target is None
        or nodes.is_instance_dict(edit.target, method.self_name)
        or nodes.is_name(edit.target, alias)
    ]
    taken = [edit for edit in live if edit.removes or edit.blanks]
    put_back = {edit.key for edit in live if edit not in taken}
    keys = dict.fromkeys(edit.key for edit in taken if edit.key not in put_back)
    lost = [key for key in keys if key and _is_missed(model.attribute(cls, key))]
    if not lost or None in put_back:
        return None

    edits: list[Edit] = []
    if binding and binding.value and all(nodes.is_name(edit.target, alias) for edit in live):
        edits = [CopyDict(method.owner.path, binding.value)]
    elif not binding:
        edits = _work_on_a_copy(pickling, method, live)
    remedy: Fix | Refusal = Refusal(
        "it changes the object in more ways than one", "make the changes to `self.__dict__.copy()`"
    )
    if edits:
        summary = "Make the changes to a copy of `__dict__`."
        remedy = Fix(summary, tuple(edits), frozenset({state_claim(cls)}))
    symbol, names = method.definition.symbol, listed_names([cls.spell(key) for key in lost])
    return Diagnosis(
        RULE,
        method.owner.path,
        method.node.lineno,
        method.definition.end_line,
        symbol,
        f"`{symbol}` takes {names} from the original too, which is broken once it has been sent.",
        "AttributeError in the parent, after the object is pickled",
        passage,
        remedy,
    )


def _is_missed(attribute: Attribute) -> bool:
    """Whether the original needs it. A cache that is made again can be cleared at any time."""
    later = [a for a in attribute.own if a.method and a.method.name not in ON_THE_ORIGINAL]
    return bool(later) and all(access.kind == "read" and not access.is_test for access in later)


def _work_on_a_copy(pickling: Pickling, method: Method, live: list[KeyEdit]) -> list[Edit]:
    """The edits for a body that only takes attributes away, and then returns `self.__dict__`."""
    path, own = method.owner.path, method.self_name
    *changes, last = nodes.code_of(method.node)
    value = last.value if isinstance(last, ast.Return) else None
    statements = [method.file.statement(edit.node) for edit in live]
    if (
        not (value and pickling.is_attribute_dict(method, value))
        or any(statement not in changes for statement in statements)
        or any(nodes.is_name(node, "state") for node in nodes.descendants(method.node))
        or any(isinstance(edit.node, ast.Call) and edit.target is None for edit in live)
    ):
        return []
    edits: list[Edit] = [InsertBefore(path, statements[0], f"state = {own}.__dict__.copy()")]
    for edit in live:
        if edit.target is not None:
            edits.append(ReplaceExpression(path, edit.target, "state"))
        elif edit.key:
            edits.append(ReplaceExpression(path, edit.node, f'state["{edit.key}"]'))
    dicts = [node for node in nodes.descendants(value) if nodes.is_instance_dict(node, own)]
    for node in [value] if nodes.called_name(value) == "copy" else dicts:
        assert isinstance(node, ast.expr)
        edits.append(ReplaceExpression(path, node, "state"))
    return edits
