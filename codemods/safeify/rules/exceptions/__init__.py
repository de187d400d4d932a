"""`unpicklable-exception`: an exception that does not come back from a worker as it was raised.

Pickle rebuilds an exception as `cls(*args)`, and then restores its `__dict__`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache, partial

from safeify.analysis.model import Passage
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal
from safeify.rules.exceptions.reducers import add_reduce, reducer_fault
from safeify.rules.exceptions.round_trip import (
    Fault,
    builtin_bases,
    has_only_known_bases,
    round_trip_fault,
)
from safeify.semantic.classes import Class, Method

RULE = "unpicklable-exception"


def diagnose(context: Context) -> Iterator[Diagnosis]:
    remedy_for = cache(partial(add_reduce, context.model))
    reported: set[Method] = set()
    for sent in context.project.crossings.classes:
        if sent.definition.kind != "class" or not sent.passage.pickled:
            continue
        cls = context.model.cls(sent.definition)
        if not builtin_bases(cls) or not has_only_known_bases(cls) or cls.has("__reduce_ex__"):
            continue
        with context.isolated(f"{cls.path}:{sent.definition.place.line}"):
            if not cls.has("__reduce__"):
                if fault := round_trip_fault(cls):
                    # One method on the first base that needs it serves all of its subclasses.
                    bases = filter(builtin_bases, reversed(cls.lineage))
                    home = next(filter(round_trip_fault, bases))
                    yield _diagnosis(cls, cls.node, sent.passage, fault, remedy_for(home))
                continue
            reducer = cls.method("__reduce__")
            found = reducer_fault(context.model, cls, reducer) if reducer else None
            if reducer and found and reducer not in reported:
                reported.add(reducer)
                is_edited = reducer.owner is cls and isinstance(found[1], Fix)
                yield _diagnosis(cls, reducer.node if is_edited else cls.node, sent.passage, *found)


def _diagnosis(
    cls: Class, node: ast.stmt, passage: Passage, fault: Fault, remedy: Fix | Refusal
) -> Diagnosis:
    name, last = cls.definition.symbol, node.end_lineno or node.lineno
    problem = f"`{name}` {fault.what}."
    return Diagnosis(RULE, cls.path, node.lineno, last, name, problem, fault.error, passage, remedy)
