"""What a library's object keeps of what it is given, and so takes along when it is pickled."""

from __future__ import annotations

import re
import sys

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.mutations import added_to_self, given_later, is_chosen_earlier
from safeify.analysis.evaluation.values import Arguments, Library, Values, maker_of, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.catalog.entries import Holder

_CONTAINERS = (
    "builtins.dict",
    "builtins.list",
    "collections.OrderedDict",
    "collections.defaultdict",
)
_KEPT_KEYWORD = re.compile(r"(transforms?|_fn|^dataset)$")


class Holders:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator
        self._catalog = evaluator.catalog

    def kept(self, value: Library) -> Values:
        """What a library's object keeps of the arguments that it has been given."""
        return self._kept_from_start(value) | given_later(self._ev, value)

    def _kept_from_start(self, value: Library) -> Values:
        callee = maker_of(value)
        if value.arguments is None and (kinds := self.kinds_kept_by(value.name)):
            return self._any_of(kinds, value.name)
        if callee is None or value.arguments is None:
            # `splits["train"]` is of the kind of `splits`, and keeps what that keeps.
            whole = value.source
            is_part = type(whole) is Library and whole.name == value.name
            return {whole: None} if whole and is_part else v.NOTHING
        holder = self._catalog.holders.get(callee.name)
        if holder is None:
            return (
                v.NOTHING
                if callee.name in self._catalog.prefixes
                else self._callables(value.arguments)
            )
        keeps = not holder.only_after or is_chosen_earlier(self._ev, callee, holder.only_after)
        found = self.kept_by(holder, value.arguments) if keeps else {}
        if holder.keeps_self and callee.source is not None:
            found[callee.source] = None
        if maker_of(callee):  # `delayed(function)(x)` keeps both.
            found[callee] = None
        return found

    def kinds_kept_by(self, name: str) -> tuple[str, ...]:
        holder = self._catalog.holders.get(name[:-2]) if name.endswith("()") else None
        return holder.keeps_any if holder else ()

    def _any_of(self, bases: tuple[str, ...], holder: str) -> Values:
        """What a holder that is made out of sight may keep."""
        found: Values = {}
        for base in map(self._catalog.canonical, bases):
            for cls in self._ev.libraries.subclasses(base):
                scope = cls.scope
                note = f"a `{holder[:-2].rpartition('.')[2]}` may keep a `{scope.name}`"
                instance = self._ev.hierarchy.any_instance(cls)
                merge(found, v.start(instance, scope.module.path, scope.line, note, v.LIKELY))
        return found

    def kept_by(self, holder: Holder, arguments: Arguments) -> Values:
        ev = self._ev
        found = self._ev.libraries.chosen(arguments, holder.keeps)
        merge(found, ev.containers.each(self._ev.libraries.chosen(arguments, holder.keeps_items)))
        if holder.keeps_rest is not None:
            merge(found, self._ev.libraries.rest(arguments, holder.keeps_rest))
        # A library's container, given a generator, runs it.
        return {
            ev.make(_spent, value)
            if type(value) is v.Box and value.kind == "generator"
            else value: t
            for value, t in found.items()
        }

    def _callables(self, arguments: Arguments) -> Values:
        """A class that is given a function, a transform or a dataset nearly always keeps it."""
        parts = list(filter(may_be_kept, arguments.parts))
        given = self._ev.containers.look_up(parts, None)
        merge(given, self._ev.containers.each({b: t for b, t in given.items() if type(b) is v.Box}))
        callables: Values = {
            value: origin
            for value, origin in given.items()
            if type(value) in (v.Function, v.Partial, v.Method, v.Instance)
            or (type(value) is Library and not self._ev.libraries.resource(value))
        }
        return v.doubted(callables, v.LIKELY)

    def kept_by_bases(self, instance: v.Instance) -> Values:
        ev = self._ev
        holders = self._catalog.holders
        bases = ev.hierarchy.library_bases(instance.cls)
        found = added_to_self(ev, instance) if bases else {}
        foreign = [b for b in bases if b not in self._catalog.prefixes and not _is_standard(b)]
        if foreign or any(base in holders or base in _CONTAINERS for base in bases):
            calls = ev.libraries.base_arguments(instance)
            link = v.passing(len(calls) // len(bases), instance.arguments is None)
            for base, arguments in calls:
                given = v.NOTHING
                if base in holders:
                    given = self.kept_by(holders[base], arguments)
                elif base in _CONTAINERS and link is v.Link.CROWDED:
                    continue  # A general-purpose one: its many calls have nothing in common.
                elif base in _CONTAINERS:
                    given = ev.libraries.call(ev.make(Library, base), arguments)
                elif base in foreign:
                    given = self._callables(arguments)
                if link is not v.Link.PASSED:
                    note = f"kept by a `{instance.cls.scope.name}`"
                    given = v.step(given, arguments.path, arguments.line, note, link=link)
                merge(found, given)
        return found


def _is_standard(name: str) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names


def _spent(generator: v.Box) -> v.Box:
    return v.Box("sequence", generator.parts)


def may_be_kept(part: v.Part) -> bool:
    key, expr, frame = part
    if type(key) is str and expr and expr[0] != f.CONST and _KEPT_KEYWORD.search(key):
        return True
    return _may_be_callable(expr, frame)


def _may_be_callable(expr: Expr, frame: v.Frame) -> bool:
    """Whether an argument is plainly a function made on the spot, or wraps one."""
    if expr is None:
        return False
    if expr[0] == f.NAME:
        bindings = frame.scope.names.get(expr[1], ()) if frame.scope.kind != "module" else ()
        return any(binding.value and binding.value[0] == f.DEF for binding in bindings)
    if expr[0] == f.SEQUENCE:
        return any(_may_be_callable(item, frame) for item in expr[1])
    if expr[0] == f.CALL:
        call = frame.scope.module.calls[expr[1]]
        given = call.arguments + [value for _, value in call.keywords]
        return any(_may_be_callable(argument, frame) for argument in given)
    return bool(expr[0] == f.DEF)
