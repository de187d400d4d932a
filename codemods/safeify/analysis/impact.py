"""Whether an edit touches anything that a run has read.

A run's result depends only on what it read. An edit that touches none of that would give the same
result again, apart from the numbers of lines.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping

from safeify.analysis.index.modules import ON_DEMAND, Module, Scope
from safeify.analysis.index.summary import Summary
from safeify.analysis.index.watched import EVERY
from safeify.analysis.loading import facts_of
from safeify.analysis.reads import FileReads, Reads
from safeify.sources.bodies import has_word
from safeify.sources.hunks import Comparison

# The facts of a scope that are read on demand, that say where it is, or that its header decides.
_NOT_COMPARED = ON_DEMAND | {"names", "adds", "fields", "span", "clock", "parent", "classes"}
_NOT_COMPARED |= {"parameters", "decorators", "bases"}
# The place in the name of a comprehension's variable.
_PLACE_IN_NAME = re.compile(r"#\d+:\d+")


def unread_edit(reads: Reads, path: str, old: str, new: str) -> dict[int, int] | None:
    """If an edit touches nothing that was read, where it leaves each line of code.

    Raises `UnreadableSource` if either text does not parse.
    """
    read = reads["files"].get(path, {})
    if read.get("text"):
        return None
    comparison = Comparison(old, new)
    hunks = comparison.hunks
    if "unparsed" in read and any(hunk.function not in read["unparsed"] for hunk in hunks):
        return None
    text = unicodedata.normalize("NFKC", "\n".join(hunk.text for hunk in hunks))
    if any(has_word(text, form) for word in read.get("words", ()) for form in _spellings(word)):
        return None
    if any(fragment in text for fragment in read.get("fragments", ())):
        return None
    before, after = Module(path, facts_of(old)), Module(path, facts_of(new))
    if _touches_index(reads["index"], read.get("kinds", ()), before, after):
        return None
    return None if _touches_scopes(read, comparison, before, after) else comparison.moved


def _spellings(word: str) -> set[str]:
    """The ways in which a word of the facts may stand in the text."""
    stem = re.split(r"[(\[]", word)[0]
    private = (stem[start:] for start in range(1, len(stem)) if stem.startswith("__", start))
    return {stem, *private} - {"__"}


def _touches_index(
    asked: Mapping[str, list[str]], listed: Collection[str], old: Module, new: Module
) -> bool:
    for kind in old.facts.words.keys() | new.facts.words.keys():
        before, after = (set(each.facts.words.get(kind, "").split()) for each in (old, new))
        # The index has a method as `name:object`.
        words = {part for word in before ^ after for part in (word, word.partition(":")[0])}
        if words and (kind in ("import", *listed) or {EVERY, *words} & {*asked.get(kind, ())}):
            return True
    return False


def _touches_scopes(read: FileReads, comparison: Comparison, old: Module, new: Module) -> bool:
    gone = {line for hunk in comparison.hunks for line in hunk.old}
    come = {line for hunk in comparison.hunks for line in hunk.new}
    branching = {hunk.function for hunk in comparison.hunks if hunk.is_compound}
    befores, removed = _partition(old, gone)
    afters, added = _partition(new, come)
    if len(befores) != len(afters) or not all(map(_is_free_standing, removed + added)):
        return True
    if any(str(scope.index) in read.get("scopes", {}) for scope in removed):
        return True
    for before, after in zip(befores, afters, strict=True):
        if _header(before) != _header(after):
            return True
        changed = {*_facts_on(before, gone), *_facts_on(after, come)}
        if before is old.top and (removed or added):
            changed.add("children")
        if changed and before.kind == "class":
            return True
        function = old.function_at(before.line) if before.index else before
        if (function.line if function.index else 0) in branching:
            changed |= {"tests", "type_tests", "blocks"}
        if any(f"={name}" in changed for name in before.summary.names):
            changed.add("tests")  # A test of a flag stands for the test that set the flag.
        changed.update(_changed_views(before, after, comparison.moved))
        if not changed.isdisjoint(read.get("scopes", {}).get(str(before.index), ())):
            return True
    return False


def _partition(module: Module, lines: set[int]) -> tuple[list[Scope], list[Scope]]:
    """The scopes that an edit to some lines leaves standing, and those that it replaces."""
    scopes = list(module.scopes())
    replaced = [scope for scope in scopes[1:] if scope.line in lines]
    return [scope for scope in scopes if scope not in replaced], replaced


def _is_free_standing(scope: Scope) -> bool:
    """Whether it is a function of the module that can be found only by its name or its words."""
    is_plain = scope.kind == "function" and not (scope.decorators or scope.declared)
    return is_plain and scope.parent is scope.module.top


def _header(scope: Scope) -> str:
    """The facts that are read whenever a scope is."""
    record = scope.module.records[scope.index]
    compared = {key: value for key, value in record.items() if key not in _NOT_COMPARED}
    return _PLACE_IN_NAME.sub("", json.dumps(compared, sort_keys=True))


def _facts_on(scope: Scope, lines: set[int]) -> Iterator[str]:
    """Those of a scope's facts to which some lines add, named as in `Scope.reads`."""
    for name, bindings in scope.names.items():
        if any(binding.line in lines for binding in bindings):
            yield from (f"={name}", f"={EVERY}")
    places = {
        "stores": [store.line for store in scope.stores],
        "fields": [field.span[0] for field in scope.fields],
        "returns": [each.line for each in scope.returns],
        "yields": [each.line for each in scope.yields],
        "raises": [each.line for each in scope.raises],
        "calls": [scope.module.calls[index].span[0] for index in scope.calls],
        "operands": [line for *_, used in scope.operands for line in used],
    }
    yield from (name for name, used in places.items() if not lines.isdisjoint(used))


def _changed_views(old: Scope, new: Scope, moved: Mapping[int, int]) -> Iterator[str]:
    """What is worked out from a scope's facts, and comes out differently."""
    if old.onward_calls != new.onward_calls:
        yield "onward_calls"
    passed = tuple((words, moved.get(line, 0)) for words, line in old.summary.passed)
    if _plain(old.summary._replace(passed=passed)) != _plain(new.summary):
        yield "summary"


def _plain(summary: Summary) -> str:
    return _PLACE_IN_NAME.sub("", json.dumps(summary, default=sorted))
