"""A `__getstate__` that takes attributes from the live object, and not from a copy of its dict."""

from __future__ import annotations

import ast

from safeify.analysis.model import Passage
from safeify.rewrite.edits import Edit, InsertBefore, ReplaceExpression
from safeify.rewrite.edits.methods import CopyDict
from safeify.rules import syntax
from safeify.rules.classes import ClassShape, existing
from safeify.rules.classes.change import state_claim
from safeify.rules.classes.shape import CONSTRUCTORS, Method
from safeify.rules.classes.stores import stores_of
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal
from safeify.rules.state.pairs import KeyEdit, key_edits
from safeify.rules.state.usage import COPYING_METHODS, Usage
from safeify.rules.state.wording import RULE


def diagnose_mutation(
    context: Context, usage: Usage, shape: ClassShape, method: Method, passage: Passage
) -> Diagnosis | None:
    binding = existing.state_variable(shape, method)
    is_alias = binding is not None and existing.is_live(shape, method, binding.value)
    alias = existing.target_name(binding) if binding and is_alias else ""
    live = [
        edit
        for edit in key_edits(shape, method)
        if edit.target is None
        or syntax.is_instance_dict(edit.target, method.self_name)
        or syntax.is_name(edit.target, alias)
    ]
    taken = [edit for edit in live if edit.removes or edit.blanks]
    put_back = {edit.key for edit in live if edit not in taken}
    lost = [
        edit.key
        for edit in taken
        if edit.key and edit.key not in put_back and _is_missed(usage, shape, edit.key)
    ]
    if not lost or None in put_back:
        return None

    edits: list[Edit] = []
    if binding and binding.value and all(syntax.is_name(edit.target, alias) for edit in live):
        edits = [CopyDict(method.owner.path, binding.value)]
    elif not binding:
        edits = _work_on_a_copy(method, live)
    remedy: Fix | Refusal = Refusal(
        "it changes the object in more ways than one", "make the changes to `self.__dict__.copy()`"
    )
    if edits:
        claims = frozenset({state_claim(shape)})
        remedy = Fix("Make the changes to a copy of `__dict__`.", tuple(edits), claims)
    symbol = method.definition.symbol
    names = syntax.listed([shape.spell(key) for key in dict.fromkeys(lost)])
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


def _is_missed(usage: Usage, shape: ClassShape, attribute: str) -> bool:
    """A cache that is made again when it is wanted can be cleared at any time."""
    reads = [
        read
        for read in usage.own_reads(shape, attribute)
        if read.method_name not in (*CONSTRUCTORS, *COPYING_METHODS)
    ]
    later = [
        store
        for store in stores_of(shape)
        if store.attribute == attribute
        and store.method
        and store.method.node.name not in (*CONSTRUCTORS, *COPYING_METHODS)
    ]
    return bool(reads) and not later and not any(read.is_test for read in reads)


def _work_on_a_copy(method: Method, live: list[KeyEdit]) -> list[Edit]:
    """For a body that only takes attributes away, and then returns `self.__dict__`."""
    path, file = method.owner.path, method.owner.file
    *changes, last = syntax.code_of(method.node)
    value = last.value if isinstance(last, ast.Return) else None
    plain = all(file.statement(edit.node) in changes for edit in live)
    taken = any(syntax.is_name(node, "state") for node in ast.walk(method.node))
    if not (
        value and plain and not taken and existing.is_attribute_dict(method.owner, method, value)
    ):
        return []
    if any(isinstance(edit.node, ast.Call) and edit.target is None for edit in live):
        return []
    first = min((file.statement(edit.node) for edit in live), key=lambda node: node.lineno)
    edits: list[Edit] = [InsertBefore(path, first, f"state = {method.self_name}.__dict__.copy()")]
    for edit in live:
        if edit.target is not None:
            edits.append(ReplaceExpression(path, edit.target, "state"))
        elif edit.key:
            edits.append(ReplaceExpression(path, edit.node, f'state["{edit.key}"]'))
    dicts = [node for node in ast.walk(value) if syntax.is_instance_dict(node, method.self_name)]
    for node in [value] if syntax.called_name(value) == "copy" else dicts:
        assert isinstance(node, ast.expr)
        edits.append(ReplaceExpression(path, node, "state"))
    return edits
