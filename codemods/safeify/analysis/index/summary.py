"""The summary of a function, which tells the semantic model what it need not parse."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from safeify.analysis.facts import forms as f
from safeify.analysis.facts.summary import words_of


class Summary(NamedTuple):
    """The words in the own code of a function, class body or module."""

    names: frozenset[str] = frozenset()  # the variables that it reads
    attributes: frozenset[str] = frozenset()  # those that it reads, of any object
    # `a`, `b` and `c`, if it stores to `a.b.c`, deletes that, or calls `a.b.c.d.e()`.
    changed: frozenset[str] = frozenset()
    receivers: frozenset[str] = frozenset()  # `b`, if it calls `a.b.c()`
    # The dotted names that it gives to calls, each with the call's line.
    passed: tuple[tuple[tuple[str, ...], int], ...] = ()
    declared: frozenset[str] = frozenset()  # with `global`
    imports: bool = False  # it is a function with an import in it
    # The first names on both sides of each `is` with neither None, True nor False; or `LITERAL`.
    identities: frozenset[str] = frozenset()


def summarise(record: f.ScopeFacts, calls: Iterable[f.Call]) -> Summary:
    names, attributes, changed = (set(words.split()) for words in record["summary"][:3])
    receivers, passed = set(), []
    for call in calls:
        callee = words_of(call.callee)
        changed.update(callee[:-2])
        receivers.update(callee[-2:-1])
        given = [*call.arguments, *(value for _, value in call.keywords)]
        passed += [(tuple(words), call.span[0]) for words in map(words_of, given) if words]
    values = (binding[0] for bindings in record["names"].values() for binding in bindings)
    return Summary(
        frozenset(names),
        frozenset(attributes),
        frozenset(changed),
        frozenset(receivers),
        tuple(dict.fromkeys(passed)),
        frozenset(name for name, is_global in record.get("declared", {}).items() if is_global),
        record["kind"] == "function"
        and any(value and value[0] in (f.IMPORT, f.FROM) for value in values),
        frozenset(record["summary"][4].split()),
    )
