"""Whether a store into an attribute can matter by the time that its object is sent."""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.heap import Stored
from safeify.analysis.evaluation.parameters import data_kind
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope

_COPIES = ("list()", "tuple()", "set()", "frozenset()", "sorted()")


def brings_nothing(stored: Stored) -> bool:
    """Whether a store is plainly of mere data, or puts back what the attribute held."""
    if stored.record is None:
        return False
    value = stored.record.value
    if value is None or value[0] != f.NAME:
        return value is None or value[0] == f.CONST
    bindings = stored.scope.names.get(value[1], ())
    given = bindings[0].value if len(bindings) == 1 else None
    if given and given[0] == f.ATTR and given[2] == stored.attribute:
        word = stored.scope.module.word
        return word(given[1]) == word(stored.record.owner)
    return bool(given and given[0] == f.PARAM and data_kind(stored.scope.parameters[given[1]]))


def is_on_its_maker(instance: v.Instance, stored: Stored) -> bool:
    """The `self` of the method that makes an instance is another, older one."""
    is_own = stored.record is not None and stored.scope.is_own(stored.record)
    return is_own and bool(instance.arguments and instance.arguments.frame.scope is stored.scope)


def overwritten_by(stored: Stored) -> f.Store | None:
    """The store with which its function always replaces a value before it returns, if any."""
    record, scope = stored.record, stored.scope
    if record is None or not record.owner or record.owner[0] != f.NAME:
        return None
    variable = record.owner[1]
    rivals = scope.stores_by_variable.get(variable) or scope.own_stores_by_attribute.get(
        stored.attribute, []
    )
    if len(rivals) < 2 or len(scope.names.get(variable, ())) > 1:
        return None
    blocks = [scope.module.blocks[0], *scope.module.enclosing_blocks(record.block)]
    replacing = (
        later
        for later in rivals
        if later.clock > record.clock
        and later.attribute == stored.attribute
        and not later.adds
        and not _reads_own(later.value, stored.attribute, scope)
        and any(scope.module.blocks[later.block] is block for block in blocks)
    )
    return next(replacing, None)


def _reads_own(expr: f.Expr, attribute: str, scope: Scope) -> bool:
    """Whether a value may be made from the one that it replaces: `self.x = wrap(self.x)`."""
    if scope.module.word(expr) in _COPIES:
        return False
    return not (expr is None or expr[0] == f.CONST) and _mentions(expr, attribute, scope)


def _mentions(expr: object, attribute: str, scope: Scope) -> bool:
    if not isinstance(expr, list | tuple):
        return expr == attribute
    if len(expr) == 2 and expr[0] == f.CALL and isinstance(expr[1], int):
        expr = scope.module.calls[expr[1]][:3]
    return any(_mentions(part, attribute, scope) for part in expr)


def is_undone(stored: Stored) -> bool:
    """Whether its function also takes the store back: `x.a = saved`, or `x.a = x.a.result()`."""
    scope = stored.scope
    if stored.record is None or stored.adds or scope.name == "__init__":
        return False
    functions = [scope]
    for function in functions:
        functions += function.children
    return any(
        other is not stored.record
        and other.attribute == stored.attribute
        and (function is not scope or other.clock > stored.record.clock)
        and _puts_back(other, scope)
        for function in functions
        for other in function.stores
    )


def _puts_back(store: f.Store, scope: Scope) -> bool:
    value, module = store.value, scope.module
    if value and value[0] == f.CALL:
        callee = module.calls[value[1]].callee
        return module.word(callee) == "result" and module.word(callee[1]) == store.attribute
    bindings = scope.names.get(value[1], ()) if value and value[0] == f.NAME else ()
    saved = next((binding.value for binding in bindings if len(bindings) == 1), None)
    return bool(saved and saved[0] == f.ATTR and saved[2] == store.attribute)
