"""Code that can also give a form that crosses, gives that one when it uses processes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.values import Values

if TYPE_CHECKING:
    from safeify.analysis.evaluation.evaluator import Evaluator

_FOR_THREADS = ("queue.", "threading.")


def without_substituted(ev: Evaluator, values: Values, options: Values | None = None) -> Values:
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
                return {value: trail for value, trail in values.items() if value is option}
            entry = ev.libraries.resource(option)
            is_shared = is_shared or (entry is not None and entry.kind == "shared")
    if not is_shared:
        return values
    return {
        value: trail
        for value, trail in values.items()
        if not (type(value) is v.Library and value.name.startswith(_FOR_THREADS))
    }
