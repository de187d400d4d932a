"""The words by which a file may reach what is no local of its functions: globals and classes."""

from __future__ import annotations

from safeify.analysis.facts import forms as f
from safeify.analysis.facts.statements import Lowering
from safeify.analysis.facts.summary import words_of
from safeify.catalog.conventions import is_named_like_class

Chain = tuple[int, list[str]]  # a scope, and the words of `a.b[0].c` in it


def outer_words(lowering: Lowering) -> dict[str, set[str]]:
    """What it stores into, what it gives to calls, and the attributes of what it imports."""
    scopes, changes, given = lowering.scopes, list(lowering.changes), []
    for callee, arguments, keywords, _, scope, *_ in lowering.calls:
        if callee and callee[0] != f.NAME:
            words = words_of(callee)[:-2]
            changes.append((scope, words + ["cls"] * any(map(is_named_like_class, words[:1]))))
        elif callee and callee[1] in f.TYPE_TESTS:
            continue
        for value in arguments + [value for _, value in keywords] if keywords else arguments:
            if value and value[0] in (f.NAME, f.ATTR, f.ITEM):
                given.append((scope, words_of(value)))
    aliases = _aliases(scopes, lowering.imported_names)

    def outer(chains: list[Chain]) -> list[list[str]]:
        return [
            aliases.get(words[0], []) + words
            for scope, words in chains
            if words
            if not scope or words[0] in aliases or words[0] not in scopes[scope]["names"]
        ]

    changed = {word for words in outer(changes) for word in words}
    changed.update(word for _, words in changes for word in ("cls", "__class__") if word in words)
    passed = {word for words in outer(given) for word in (words[-1], *aliases.get(words[-1], ()))}
    # What a file never binds may come by `import *`.
    bound = {name for scope in scopes for name in scope["names"]} if lowering.star_imports else None
    reached = {
        name
        for start, name in lowering.reached
        if start in aliases or (bound is not None and start not in bound)
    }
    return {"changed": changed, "passed": passed, "reached": reached}


def _aliases(scopes: list[f.ScopeFacts], imported: set[str]) -> dict[str, list[str]]:
    """The names, in any scope, of imports and definitions, each with the words that it is for."""
    found: dict[str, list[str]] = {name: [] for name in imported}
    known = imported.union(scope["name"] for scope in scopes if scope["kind"] == "class")
    for scope in scopes:
        for name, bindings in scope["names"].items():
            for value in (binding.value for binding in bindings if binding.value):
                if value[0] == f.FROM:
                    found.setdefault(name, []).append(value[2])
                elif value[0] in (f.NAME, f.ATTR) and known.intersection(words_of(value)[:1]):
                    found.setdefault(name, []).extend(words_of(value))
    return found
