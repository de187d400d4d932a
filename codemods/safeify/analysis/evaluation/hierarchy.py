"""Bases, method resolution order and subclasses."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.values import Base, Class, Frame, Values
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Module, Scope

UNRESOLVED = "?"

_NO_BEHAVIOUR = ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol")


class Hierarchy:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator
        self._orders: dict[Class, list[Base]] = {}
        self._bases: dict[Class, list[Base]] = {}
        self._setting_up: dict[Class, set[str]] = {}
        self._all: dict[object, list[Class]] = {}

    def class_of(self, scope: Scope) -> Class:
        assert scope.parent is not None
        return self._ev.make(Class, scope, self._ev.any_frame(scope.parent))

    def body(self, cls: Class) -> Frame:
        return self._ev.frame(cls.scope, cls.outer)

    def any_instance(self, cls: Class) -> v.Instance:
        return self._ev.make(v.Instance, cls, None)

    def bases(self, cls: Class) -> list[Base]:
        return self._ev.settle(self._bases, cls, [], self._find_bases, cls)

    def _find_bases(self, cls: Class) -> list[Base]:
        bases: list[Base] = []
        for expr in cls.scope.bases:
            options = self._ev.evaluate(expr, cls.outer)
            if not any(type(option) in (Class, v.Library) for option in options):
                is_generic = expr and expr[0] == f.ITEM
                options = self._ev.evaluate(expr[1], cls.outer) if is_generic else v.NOTHING
            found: list[Base] = [
                o for o in options if type(o) is Class and o.scope is not cls.scope
            ]
            found += [o.name.removesuffix("[]") for o in options if type(o) is v.Library]
            bases += [base for base in found or [UNRESOLVED] if base not in _NO_BEHAVIOUR]
        return bases

    def mro(self, cls: Class) -> list[Base]:
        return self._ev.settle(self._orders, cls, [cls], self._linearise, cls)

    def _linearise(self, cls: Class) -> list[Base]:
        # Keeping the last of each duplicate agrees with C3 on all but contrived hierarchies.
        order = [c for b in self.bases(cls) for c in (self.mro(b) if type(b) is Class else [b])]
        return [cls, *reversed(dict.fromkeys(base for base in reversed(order) if base is not cls))]

    def own_classes(self, cls: Class) -> list[Class]:
        return [base for base in self.mro(cls) if type(base) is Class]

    def library_bases(self, cls: Class) -> list[str]:
        """Its libraries' classes, and its own that the catalog knows by name."""
        names = []
        for base in self.mro(cls):
            name = base if isinstance(base, str) else self._ev.libraries.name_of(base.scope)
            if name:
                names.append(name)
        return names

    def before_library(self, cls: Class, after: Scope | None = None) -> list[Class]:
        """The classes in line, or those past `after`, up to the first whose constructor the
        catalog describes."""
        ev, order = self._ev, self.mro(cls)
        scopes = [getattr(base, "scope", None) for base in order]
        found = []
        for base in order[scopes.index(after) + 1 if after and after in scopes else 0 :]:
            name = base if isinstance(base, str) else ev.libraries.name_of(base.scope)
            if name in ev.catalog.boundaries or name in ev.catalog.holders:
                break
            if not isinstance(base, str):
                found.append(base)
        return found

    def inherits(self, cls: Class, scope: Scope) -> bool:
        return any(type(base) is Class and base.scope is scope for base in self.mro(cls))

    def defining(self, cls: Class, name: str, after: Scope | None = None) -> Class | None:
        """The first class in line, or the first past `after`, whose body binds `name`."""
        for base in self.own_classes(cls):
            if after is not None:
                after = None if base.scope is after else after
            elif name in base.scope.names:
                return base
        return None

    def method(self, cls: Class, name: str, after: Scope | None = None) -> v.Function | None:
        owner = self.defining(cls, name, after)
        if owner is None:
            return None
        options = self._ev.variables.final(name, self.body(owner))
        return next((option for option in options if type(option) is v.Function), None)

    def setting_up(self, cls: Class) -> set[str]:
        """The names of the methods and setters that a class's constructors lead to."""
        if cls not in self._setting_up:
            owners = [owner.scope for owner in self.own_classes(cls)]
            pending = ["__init__", "__new__", *self._ev.catalog.words["constructor"]]
            names = self._setting_up[cls] = set(pending)
            for name in pending:
                for method in (each for owner in owners for each in owner.children_named(name)):
                    fresh = {*_called_outside_modules(method), *method.own_stores_by_attribute}
                    fresh -= names
                    names |= fresh
                    pending += fresh
        return self._setting_up[cls]

    def subclasses(self, base: Scope | str) -> list[Class]:
        """All that inherit from a class of the project's, or from a library's."""
        return self._ev.settle(self._all, base, [], lambda: list(self._descendants(base)))

    def _descendants(self, base: Scope | str) -> Iterator[Class]:
        pending, seen = [base], {base}
        for parent in pending:
            for module, word in self._files_deriving(parent):
                for scope in module.classes_with_base(word):
                    cls = self.class_of(scope)
                    bases = () if scope in seen else self.bases(cls)
                    if any(getattr(other, "scope", other) == parent for other in bases):
                        seen.add(scope)
                        pending.append(scope)
                        yield cls

    def _files_deriving(self, base: Scope | str) -> Iterable[tuple[Module, str]]:
        program = self._ev.program
        words = self._ev.libraries.words(base) if isinstance(base, str) else [base.name]
        if isinstance(base, Scope) and base.is_local:
            return [(base.module, base.name)]
        return (
            (program.module(path), name)
            for word in words
            for name, only_in in program.other_names(word)
            for path in program.files("base", name)
            if only_in in (None, path)
        )

    def family(self, cls: Class) -> list[Class]:
        """A class and its subclasses, or the class alone, and a cut, if they are too many."""
        return self._ev.settle(self._all, (cls,), [cls], self._family, cls)

    def _family(self, cls: Class) -> list[Class]:
        below = list(itertools.islice(self._descendants(cls.scope), limits.SUBCLASSES + 1))
        if len(below) > limits.SUBCLASSES:
            self._ev.budget.cuts += 1
            return [cls]
        return [cls, *below]

    def instances_of(self, classes: Values) -> Values:
        """Any instance of these classes, of their subclasses, or of a tuple of them."""
        found: Values = {}
        for cls in classes:
            if type(cls) is Class:
                found.update(dict.fromkeys(map(self.any_instance, self.family(cls))))
            elif type(cls) is v.Box:
                found.update(self.instances_of(self._ev.containers.each({cls: None})))
        return found


def _called_outside_modules(scope: Scope) -> Iterator[str]:
    """`json.load(file)` calls no method of the class, though one has that name."""
    module = scope.module
    for index, word in zip(scope.calls, scope.called_words, strict=True):
        callee = module.calls[index].callee
        owner = callee[1] if callee and callee[0] == f.ATTR else None
        name = owner[1] if owner and owner[0] == f.NAME else ""
        bindings = scope.names.get(name) or module.top.names.get(name, [])
        if not any(binding.value and binding.value[0] == f.IMPORT for binding in bindings):
            yield word
