"""Code that can also give a form that crosses, gives that one when it uses processes."""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.values import Values
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope

_FOR_THREADS = ("queue.", "threading.")


def without_substituted(ev: Engine, values: Values, options: Values | None = None) -> Values:
    """`options` are all that one expression or attribute may be; by default, `values`.

    The form that crosses is a process's queue or lock beside a thread's, or the bytes of a
    pickler for closures beside anything.
    """
    options = options or values
    if len(options) < 2:
        return values
    picklers, is_shared = ev.catalog.picklers, False
    for option in options:
        if type(option) is v.Library and "(" in option.name:
            library, _, call = option.name.partition(".")
            if call == "dumps()" and library in picklers and picklers[library].closures:
                return {value: origin for value, origin in values.items() if value is option}
            entry = ev.libraries.resource(option)
            is_shared = is_shared or (entry is not None and entry.kind == "shared")
    if not is_shared:
        return values
    return {
        value: origin
        for value, origin in values.items()
        if not (type(value) is v.Library and value.name.startswith(_FOR_THREADS))
    }


def without_fallbacks(ev: Engine, scope: Scope, bindings: list[f.Binding]) -> list[f.Binding]:
    """`try: import dill as pickle` is taken to succeed: code that sends closures needs it to."""
    if len(bindings) < 2:
        return bindings
    first, *others = bindings
    is_tried = scope.module.blocks[first.block].kind == "try"
    if not (is_tried and _library_of(first) in ev.catalog.sending_closures):
        return bindings
    return [first, *(other for other in others if not _library_of(other))]


def _library_of(binding: f.Binding) -> str:
    value = binding.value
    return value[1].partition(".")[0] if value and value[0] in (f.IMPORT, f.FROM) else ""
