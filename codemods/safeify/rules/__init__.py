"""When each rule applies, when it refuses, and its edits."""

from __future__ import annotations

import importlib

from safeify.rules.arrival import doubt_arrivals
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis

# Each has a `diagnose(context)`. Of two fixes that collide, the earlier one here goes first.
MODULES = (
    "hoisting",
    "handles",
    "state",
    "getattr_recursion",
    "exceptions",
    "startup",
    "not_importable",
)


def diagnose_all(context: Context) -> list[Diagnosis]:
    """Every rule runs, selected or not: what one finds can hold back another's fix."""
    for name in MODULES:
        with context.isolated(f"its {name} rules"):
            for diagnosis in importlib.import_module(f"{__name__}.{name}").diagnose(context):
                context.diagnoses.append(diagnosis)
    doubt_arrivals(context)
    return context.diagnoses
