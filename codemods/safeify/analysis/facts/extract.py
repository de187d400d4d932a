"""One file's facts, and the words by which other files find them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from safeify.analysis.facts import forms as f
from safeify.analysis.facts import parts
from safeify.analysis.facts.forms import Expr, last_word
from safeify.analysis.facts.outer_words import outer_words
from safeify.analysis.facts.statements import Lowering

# The usual keywords for the arguments of a function that is handed over, as to a thread.
ARGUMENT_TUPLES = frozenset({"args", "initargs"})


class Facts(NamedTuple):
    # By kind, the words that the file defines or uses, joined by spaces. Read for every file.
    words: dict[str, str]
    # The facts themselves; see `parts.py`.
    body: bytes | memoryview


def extract(tree: ast.Module) -> Facts:
    lowering = Lowering()
    lowering.lower_module(tree)
    calls, scopes = lowering.calls, lowering.scopes
    called, methods = _called(calls)
    scopes[0]["stars"] = lowering.star_imports
    scopes[0]["classes"] = [index for index, scope in enumerate(scopes) if "bases" in scope]
    aliases = _aliases(scopes, calls, called)
    words = _words(scopes, calls) | {
        "call": called,
        "handed": {word for call in calls for word in handed_words(call, calls)},
        "method": methods,
        **outer_words(lowering),
        "alias": aliases,
        "import": set(lowering.imports),
        "library": {name.partition(":")[0].partition(".")[0] for name in lowering.imports},
        "mention": lowering.mentions,
    }
    if lowering.edits_path or "addsitedir" in called:
        words["folder"] = _folders(tree)
    if any(block.kind == "main" for block in lowering.blocks):
        words["trait"].add("script")
    index = {kind: " ".join(sorted(found - {""})) for kind, found in words.items() if found}
    tables: list[list[Any]] = [scopes, calls, lowering.blocks]
    return Facts(index, parts.dump(tables, lowering.extents))


def _folders(tree: ast.Module) -> set[str]:
    """The words of a file's top-level strings, and so the folders that it puts on the path."""
    opening = (node for node in tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef))
    return {
        word
        for statement in opening
        for node in ast.walk(statement)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and " " not in node.value
        for word in re.findall(r"[\w-]+", node.value)
    }


def _called(calls: list[f.Call]) -> tuple[set[str], set[str]]:
    """The last word of each call; and for each method, `name:the last word of its object`."""
    called, methods = set(), set()
    for call in calls:
        callee = call.callee
        if callee and callee[0] == f.NAME:
            called.add(callee[1])
        elif callee and callee[0] == f.ATTR:
            called.add(callee[2])
            methods.add(f"{callee[2]}:{last_word(callee[1], calls)}")
        else:
            called.add(last_word(callee, calls))
    return called, methods


def handed_words(call: f.Call, calls: f.Calls) -> list[str]:
    """The names of what a call hands to another that will run it, or that registers it."""
    arguments, keywords = call.arguments, call.keywords
    for keyword, _ in keywords:
        if keyword in ARGUMENT_TUPLES:
            return [last_word(value, calls) for value in arguments[:2] + [v for _, v in keywords]]
    callee = call.callee
    if arguments and callee and f.NAME <= callee[0] <= f.ATTR:
        word = callee[callee[0]]
        if word == "partial" or (callee[0] == f.ATTR and "register" in word):
            return [last_word(arguments[0], calls)]
    return []


def _is_own_store(store: f.Store, scope: f.ScopeFacts, scopes: list[f.ScopeFacts]) -> bool:
    """Whether it stores into the `self` of the method that it stands in."""
    owner = store.owner
    if owner is None or owner[0] != f.NAME or not scope.get("parameters"):
        return False
    return bool(
        owner[1] == scope["parameters"][0][0] and scopes[scope["parent"]]["kind"] == "class"
    )


def _words(scopes: list[f.ScopeFacts], calls: list[f.Call]) -> dict[str, set[str]]:
    kinds = ("class", "base", "member", "store", "filled", "fills", "registry", "trait")
    words: dict[str, set[str]] = {kind: set() for kind in kinds}
    for scope in scopes:
        if scope["kind"] == "class":
            words["class"].add(scope["name"])
            words["member"].update(
                scope["names"], (field.name for field in scope.get("fields", ()))
            )
            for base in scope["bases"]:
                words["base"].add(last_word(base[1] if base and base[0] == f.ITEM else base, calls))
        elif scope["kind"] == "function" and _fills_an_argument(scope, scopes):
            words["fills"].add(scope["name"])
        for store in scope.get("stores", ()):
            own = _is_own_store(store, scope, scopes)
            is_object = store.value and store.value[0] != f.CONST
            if own or is_object:
                words["member" if own else "store"].add(store.attribute)
            if own and store.owner[1] == "cls" and is_object and not store.adds:
                words["store"].add(store.attribute)
    for name, bindings in scopes[0]["names"].items():
        if bindings[-1].adds:
            words["filled"].add(name)
    words["registry"] = {registry_word(call, calls) for call in calls if call.scope == 0}
    return words


def _fills_an_argument(function: f.ScopeFacts, scopes: list[f.ScopeFacts]) -> bool:
    """Whether it may store a function or an object that it makes into one of its parameters."""
    if "stores" not in function and "adds" not in function:
        return False
    is_method = scopes[function["parent"]]["kind"] == "class"
    names = [parameter.name for parameter in function["parameters"][is_method:]]
    return any(
        store.value and store.value[0] in (f.DEF, f.CALL, f.NAME) and owner[1] in names
        for store in function.get("stores", ())
        if (owner := store.owner) and owner[0] == f.NAME
    ) or any(binding.adds for name in names for binding in function["names"].get(name, ()))


def registry_word(call: f.Call, calls: f.Calls) -> str:
    """`MODELS` for `@MODELS.register()`, `@MODELS.register` and `MODELS.register(Net)`."""
    callee = call.callee
    if callee and callee[0] == f.CALL:
        callee = calls[callee[1]].callee
    if callee and callee[0] == f.ATTR and "register" in callee[2]:
        return last_word(callee[1], calls)
    return ""


def _passed_to_be_called(
    scopes: list[f.ScopeFacts], calls: list[f.Call], called: set[str]
) -> Iterator[tuple[str, Expr]]:
    """The parameters that the file's functions call, with what the file passes for them."""
    takers: dict[str, list[tuple[int, str]]] = {}
    for scope in scopes:
        for position, parameter in enumerate(scope.get("parameters", ())):
            if (name := parameter.name) not in called:
                continue
            parent = scopes[scope["parent"]]
            if position or parent["kind"] != "class":
                word = parent["name"] if scope["name"] == "__init__" else scope["name"]
                takers.setdefault(word, []).append((position - (parent["kind"] == "class"), name))
    for call in calls if takers else ():
        for position, name in takers.get(last_word(call.callee, calls), ()):
            yield from ((name, value) for value in call.arguments[max(position, 0) :][:1])
            yield from ((name, value) for keyword, value in call.keywords if keyword == name)


def _aliases(scopes: list[f.ScopeFacts], calls: list[f.Call], called: set[str]) -> set[str]:
    """`word:name:reach` for each other name under which a word may be called, here or anywhere."""
    aliases: set[str] = set()
    picked = (
        binding.value
        for scope in scopes
        for name in called.intersection(scope["names"])
        for binding in scope["names"][name]
    )
    tables = called | {last_word(value, calls) for value in picked if value and value[0] == f.ITEM}

    def note(name: str, value: Expr, shared: bool) -> None:
        if value is None:
            return
        if value[0] == f.EITHER:
            for option in value[1]:
                note(name, option, shared)
            return
        if value[0] in (f.MAPPING, f.SEQUENCE):
            items = [pair[1] for pair in value[1]] if value[0] == f.MAPPING else value[1]
            for item in () if name.endswith("]") else items:
                note(name + "[]", item, shared)
            return
        word = value[1].rpartition(".")[2] if value[0] == f.IMPORT else last_word(value, calls)
        if word == "get()" and value[0] == f.CALL and calls[value[1]].callee[0] == f.ATTR:
            word, shared = last_word(calls[value[1]].callee[1], calls) + "[]", False
        elif word == "dict()" and value[0] == f.CALL:
            return note(name, [f.MAPPING, calls[value[1]].keywords], shared)
        elif word == "partial()" and value[0] == f.CALL and calls[value[1]].arguments:
            word = last_word(calls[value[1]].arguments[0], calls)
        elif word.endswith("()"):
            shared = False
        if (
            word
            and word != name
            and (shared or name in called or name in tables)
            and "#" not in word + name
        ):
            aliases.add(f"{word}:{name}:{'anywhere' if shared else 'here'}")

    for scope in scopes:
        shared = scope["kind"] in ("module", "class")
        for name, bindings in scope["names"].items():
            if shared or name in called or name + "[]" in tables:
                for binding in bindings:
                    note(name, binding.value, shared)
        for parameter in scope.get("parameters", ()):
            if parameter.name in called:
                note(parameter.name, parameter.default, False)
        for store in scope.get("stores", ()):
            if store.attribute in called:
                note(store.attribute, store.value, False)
    for name, value in _passed_to_be_called(scopes, calls, called):
        note(name, value, False)
    return aliases
