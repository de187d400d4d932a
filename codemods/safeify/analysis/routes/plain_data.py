"""Tells when a search that was cut short has seen enough.

An attribute that holds numbers or text wherever the search looked, holds them elsewhere too.
"""

from __future__ import annotations

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.values import Value, Values, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.routes.stores import brings_nothing


def holds_data(ev: Evaluator, instance: v.Instance, name: str) -> bool:
    """Whether its class is seen to put data in an attribute, and nothing else."""
    found: Values = {}
    names = dict.fromkeys([name, ev.heap.kept_as(instance.cls, name)])
    for stored in (each for alias in names for each in ev.heap.own_stores(instance, alias)):
        if stored.record is None or not brings_nothing(stored):
            merge(found, ev.budget.apart(limits.CONSTANT, ev.heap.values, instance, stored)[0])
        elif not stored.adds and stored.record.value != [f.CONST, None]:
            found[v.PLAIN] = None
    return is_data(ev, found)


def is_data(ev: Evaluator, values: Values) -> bool:
    """Whether some of the values or their items are data, and none can be or hold a hazard."""
    pending, opened, is_shown = list(values), set[Value](), False
    for value in pending:
        if type(value) is v.Box and not (value.made_at or value.keeps):
            if value not in opened and len(opened) < limits.VALUES:
                opened.add(value)
                pending += ev.budget.apart(limits.CONSTANT, ev.containers.contents, value)[0]
        elif _may_be_a_hazard(ev, value):
            return False
        else:
            is_none = type(value) is v.Constant and value.value is None
            is_shown = is_shown or not (is_none or value in (v.OPAQUE, v.UNKNOWN))
    return is_shown


def _may_be_a_hazard(ev: Evaluator, value: Value) -> bool:
    if type(value) is v.Library and value.traced:
        return bool(ev.libraries.resource(value) or ev.libraries.holder_of(value))
    return value.traced
