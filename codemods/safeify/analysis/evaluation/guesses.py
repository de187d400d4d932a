"""Guesses the class of an object that reading cannot resolve, from how it is named and used."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.values import Class, Frame, Values
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.analysis.index.modules import Scope
from safeify.analysis.index.program import shared_folders
from safeify.catalog.conventions import is_named_like_class

# On an unknown object, these say "list", "dict", "text" or "file" before any class.
_EVERYDAY = frozenset(
    {name for kind in (list, dict, str, set, int, object) for name in dir(kind)}
    | {"read", "write", "close", "open", "flush", "name", "value", "data", "args", "type", "put"}
)
_VAGUE = frozenset({"self", "base", "get", "cls", "obj", "new", "the", "util", "utils", "data"})
_WORD = re.compile(r"[A-Z]?[a-z]{3,}")


class Fit(NamedTuple):
    named_alike: bool
    shared: int  # how many of the attributes used on the object the class has
    nearness: int


class Guesses:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator
        self._everyday = _EVERYDAY | evaluator.catalog.words["array-attribute"]
        self._used: dict[Scope, dict[str, set[str]]] = {}
        self._members: dict[Class, frozenset[str]] = {}
        self._guessed: dict[object, Values] = {}

    def owners(self, owner: Expr, name: str, frame: Frame) -> Values:
        """Instances that the unknown object in `owner.name` may be."""
        if (
            name in self._everyday
            or not 0 < len(self._ev.program.files("member", name)) <= limits.GUESS_FILES
        ):
            return v.NOTHING
        word, used = self._usage(owner, frame.scope)
        return self._guess(word, name, used, frame.scope)

    def held(self, attribute: str, method: Scope) -> Values:
        """Instances that an unknown object in `self.attribute` may be."""
        if is_named_like_class(attribute):
            return v.NOTHING
        used = self._used_in(method.parent or method).get("." + attribute, set()) - self._everyday
        index = self._ev.program.index("member")
        known = sorted((len(index[name]), name) for name in used if name in index)
        if not known or known[0][0] > limits.GUESS_FILES:
            return v.NOTHING
        return self._guess(attribute, known[0][1], frozenset(used), method)

    def may_be(self, cls: Class, owner: Expr, name: str, frame: Frame) -> bool:
        """Whether a store into `owner.name` may be meant for a class that reads `self.name`."""
        word, used = self._usage(owner, frame.scope)
        fit = self._fit(cls, word, used - {name}, frame.scope)
        if fit is None or name in self._everyday or name not in self._members_of(cls):
            return False
        return fit.named_alike + fit.shared + _is_distinctive(name) >= 2

    def _guess(self, word: str, name: str, used: frozenset[str], scope: Scope) -> Values:
        key = (word, name, used, scope.module)
        return self._ev.remember(
            self._guessed, key, v.NOTHING, self._choose, word, name, used, scope
        )

    def _choose(self, word: str, name: str, used: frozenset[str], scope: Scope) -> Values:
        hierarchy = self._ev.hierarchy
        declaring = list(self._declaring(name, scope))
        families = {hierarchy.own_classes(cls)[-1] for cls in declaring}
        fits = {c: fit for c in declaring if (fit := self._fit(c, word, used - {name}, scope))}
        is_wide = len(families) > limits.GUESS_FAMILIES
        is_method = any(name in cls.scope.names for cls in declaring)
        needed = 2 if is_wide or not is_method else 1
        bonus = _is_distinctive(name) and not is_wide
        fits = {
            c: fit for c, fit in fits.items() if 2 * fit.named_alike + fit.shared + bonus >= needed
        }
        if not fits:
            return v.NOTHING
        best = max(fits.values())
        chosen = {
            hierarchy.own_classes(cls)[-1]
            for cls, fit in fits.items()
            if fit == best or (not is_wide and fit[:2] == best[:2])
        }
        if len(chosen) > limits.GUESS_FAMILIES and not all(map(self._is_backed, chosen)):
            return v.NOTHING
        found: Values = {}
        for cls in fits:
            if hierarchy.own_classes(cls)[-1] in chosen:
                doubt = (
                    v.LIKELY if not is_wide else v.WIDE if self._is_backed(cls) else v.SPECULATIVE
                )
                for member in hierarchy.family(cls):
                    note = f"`{word or 'the object'}` may be a `{member.scope.name}`"
                    note += f", which has `{name}`"
                    origin = v.Origin(
                        doubt, member.scope.module.path, member.scope.line, note, None
                    )
                    found.setdefault(hierarchy.any_instance(member), origin)
        return found if len(found) <= limits.GUESS_CLASSES else v.NOTHING

    def _is_backed(self, cls: Class) -> bool:
        root = self._ev.hierarchy.own_classes(cls)[-1]
        return len(self._ev.hierarchy.family(root)) > 1 or self._ev.registries.is_registered(
            cls.scope
        )

    def _declaring(self, name: str, user: Scope) -> Iterator[Class]:
        for module in self._ev.program.modules("member", name):
            if module is user.module or not module.is_test:
                for scope in module.classes_with_member(name):
                    is_enum = any(module.word(base).endswith("Enum") for base in scope.bases)
                    if module is user.module or not (scope.is_local or is_enum):
                        yield self._ev.hierarchy.class_of(scope)

    def _fit(self, cls: Class, word: str, used: frozenset[str], user: Scope) -> Fit | None:
        """None if the object is used in a way that the class does not allow."""
        hierarchy = self._ev.hierarchy
        members = self._members_of(cls)
        missing = used - members
        if missing and "__getattr__" not in members and not hierarchy.library_bases(cls):
            if any(missing <= self._members_of(other) for other in hierarchy.family(cls)):
                missing = frozenset()
            elif len(missing) * 3 > len(used):
                return None
        path = cls.scope.module.path
        labels = [c.scope.name for c in hierarchy.own_classes(cls)] + path.split("/")[-2:]
        alike = bool(_stems(word) & _stems(" ".join(labels)))
        return Fit(
            alike, len(used - missing - self._everyday), shared_folders(path, user.module.path)
        )

    def _members_of(self, cls: Class) -> frozenset[str]:
        if cls not in self._members:
            scopes = [owner.scope for owner in self._ev.hierarchy.own_classes(cls)]
            self._members[cls] = frozenset().union(
                *(scope.members for scope in scopes),
                *(scope.attributes for scope in scopes),
            )
        return self._members[cls]

    def _usage(self, owner: Expr, scope: Scope) -> tuple[str, frozenset[str]]:
        """What the object is called, and all the attributes that are used on it."""
        if owner and owner[0] == f.NAME:
            return owner[1].partition("#")[0], frozenset(self._used_in(scope).get(owner[1], ()))
        if owner and owner[0] == f.ATTR:
            around = scope.parent if scope.is_method and scope.parent else scope
            return owner[2], frozenset(self._used_in(around).get("." + owner[2], ()))
        while owner and owner[0] in (f.ITEM, f.EACH):
            owner = owner[1]
        return scope.module.word(owner).removesuffix("()"), frozenset()

    def _used_in(self, scope: Scope) -> dict[str, set[str]]:
        """For each `name` and `.attribute`, the attributes used on it in a function or class."""
        if scope not in self._used:
            used: dict[str, set[str]] = {}
            for part in [scope, *scope.children] if scope.kind == "class" else [scope]:
                for expr in _expressions(part):
                    _collect(expr, used)
            self._used[scope] = used
        return self._used[scope]


def _expressions(scope: Scope) -> Iterator[Expr]:
    for index in scope.calls:
        call = scope.module.calls[index]
        yield call.callee
        yield from call.arguments
        yield from (value for _, value in call.keywords)
    yield from scope.assigned()


def _collect(expr: Expr, used: dict[str, set[str]]) -> None:
    while expr and expr[0] in (f.ATTR, f.ITEM, f.EACH, f.NTH, f.JOIN):
        owner = expr[1]
        if expr[0] == f.ATTR and owner and owner[0] in (f.NAME, f.ATTR):
            key = owner[1] if owner[0] == f.NAME else "." + owner[2]
            used.setdefault(key, set()).add(expr[2])
        expr = owner


def _stems(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)} - _VAGUE


def _is_distinctive(name: str) -> bool:
    return "_" in name.strip("_") or len(name) > 9
