"""Whether the objects that a fix lets cross arrive as what they were.

A forked worker has the object itself. Once a fix cures the error that stopped pickle, a fresh
worker gets a copy of all that goes to that boundary, and a copy that differs fails silently.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property

from safeify.analysis.found import Found
from safeify.analysis.model import Definition, Passage, Resolved, SentClass
from safeify.rules.comparisons import comparisons
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess
from safeify.semantic.classes import COPYING_METHODS, PICKLING_METHODS, Class
from safeify.semantic.files import Site
from safeify.semantic.model import Model

_LET_CROSS = (
    *("lambda", "local-function", "local-class"),
    *("unpicklable-state", "eager-handle", "getattr-recursion"),
)
_PICKLING_ERRORS = ("PicklingError", "PickleError", "TypeError", "AttributeError", "RuntimeError")
Boundary = tuple[str, int]  # a path and a line


def doubt_arrivals(context: Context) -> None:
    """Make each fix unsafe that would let an object cross which may arrive changed."""
    arrivals, doubted = _Arrivals(context.model), {}
    doubt_at = cache(arrivals.doubt)
    for diagnosis in context.diagnoses:
        fix = diagnosis.remedy
        if isinstance(fix, Fix) and not fix.doubt and _lets_cross(diagnosis):
            with context.isolated(f"{diagnosis.path}:{diagnosis.line}"):
                doubt = doubt_at(_boundary(diagnosis.passage))
                if doubt := doubt or arrivals.reliance_on_failure(diagnosis):
                    doubted[fix] = replace(fix, doubt=doubt)
    context.diagnoses[:] = [
        replace(each, remedy=doubted[each.remedy])
        if isinstance(each.remedy, Fix) and each.remedy in doubted
        else each
        for each in context.diagnoses
    ]


def is_view(model: Model, value: Site) -> bool:
    """Whether an expression gives an array on memory that something else owns."""
    calls = (model.effects(value.at(call)) for call in nodes.calls_in(value.node))
    on_buffer = any((e := call.find("views")) and call.keyword(*e.keywords) for call in calls)
    return on_buffer or bool(model.catalog.effects.find("views", value.resolve().library))


def _lets_cross(diagnosis: Diagnosis) -> bool:
    passage = diagnosis.passage
    is_loud = diagnosis.rule in _LET_CROSS and not diagnosis.hidden_by
    return is_loud and passage.pickled and bool(passage.route)


def _boundary(passage: Passage) -> Boundary:
    return passage.route[-1].path, passage.route[-1].line


class _Arrivals:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._sent: dict[Boundary, list[SentClass]] = {}
        for sent in model.project.crossings.classes:
            passage = sent.passage
            if sent.definition.kind == "class" and passage.route and not passage.speculative:
                self._sent.setdefault(_boundary(passage), []).append(sent)

    def doubt(self, boundary: Boundary) -> str | None:
        return next(self._doubts(boundary), None)

    def _doubts(self, boundary: Boundary) -> Iterator[str]:
        copied = []
        for sent in self._sent.get(boundary, ()):
            cls = self._model.cls(sent.definition)
            if self._model.pickling(cls).reducer:
                continue  # Its author has said what a copy is.
            if cls.inherited_pickling == "discards":
                yield from self._discarded(cls)
            else:
                copied.append(cls)
                yield from self._shared_dict(cls)
                yield from self._shared_memory(cls, {each.attribute for each in sent.holdings})
        if copied:
            yield from self._identity_tests(boundary, copied)

    # --- No code relies on its failing to pickle

    def reliance_on_failure(self, diagnosis: Diagnosis) -> str | None:
        """A doubt, if code elsewhere tries to pickle the hazard, and goes on when that fails."""
        project = self._model.project
        for call, held in self._tried_pickles:
            is_held = any(
                each.place.path == diagnosis.path
                and each.place.line <= diagnosis.line <= each.end_line
                and (each.kind == "class" or each.place.line == diagnosis.line)
                for each in held
            )
            # As for copies, what was not resolved may be anything that its file knows.
            is_known = diagnosis.path in (call.path, *project.imports(call.path))
            # With no other boundary in sight, that very pickle is what the fix is for.
            is_elsewhere = _boundary(diagnosis.passage) != (call.path, call.line)
            may_be_held = is_known and not held.complete and not self._is_only_sent(diagnosis)
            if (is_held or may_be_held) and (is_elsewhere or project.crossings.workers):
                return f"{call.where} may rely on its failing to pickle"
        return None

    def _is_only_sent(self, diagnosis: Diagnosis) -> bool:
        """Whether it is a function that goes straight to workers, and is kept nowhere."""
        model, place = self._model, (diagnosis.path, diagnosis.line)
        sent = (each.definition for each in model.project.crossings.definitions)
        here = [d for d in sent if d.kind != "class" and (d.place.path, d.place.line) == place]
        searches = [model.uses(model.site(each), parts=False) for each in here]
        kinds = {use.kind for uses in searches for use in uses if not use.inside}
        return kinds == {"send"} and all(uses.complete for uses in searches)

    @cached_property
    def _tried_pickles(self) -> list[tuple[Site, Found[Definition]]]:
        """Each call that pickles and whose error is swallowed, with all that it reaches."""
        model, found = self._model, []
        for call in model.project.calls_to(*model.catalog.effects.calls("pickles")):
            site = model.site(call.place)
            if _is_error_swallowed(site):
                for given in getattr(site.node, "args", ())[:1]:
                    found.append((site, model.project.held_by(site.path, given)))
        return found

    # --- It keeps its attributes

    def _discarded(self, cls: Class) -> Iterator[str]:
        """Its base sends no attributes, so the copy has at most what a bare constructor sets."""
        is_member = any(base.startswith("enum.") for base in cls.library_bases)
        if is_member or cls.has(*PICKLING_METHODS, "_metadata"):
            return
        for name in dict.fromkeys(each.name for each in self._model.attributes.stores_of(cls)):
            attribute = self._model.attribute(cls, name)
            if attribute.reads and not all(map(_is_set_again, attribute.writes)):
                yield f"the base of `{cls.name}` pickles it without `{cls.spell(name)}`"

    # --- It shares no memory with what stays behind

    def _shared_dict(self, cls: Class) -> Iterator[str]:
        for method in cls.methods():
            for load in () if method.name in COPYING_METHODS else method.self_loads:
                target = method.file.parent(load)
                if isinstance(target, ast.Attribute) and target.attr == "__dict__":
                    value = nodes.assigned_value(method.file, target)
                    for each in method.file.alternatives(value) if value else ():
                        if self._is_kept_elsewhere(method.site.at(each)):
                            yield f"{method.label} shares its `__dict__`, and a copy would not"

    def _is_kept_elsewhere(self, value: Site) -> bool:
        """Whether it is a global's object or an attribute's, and no copy of that."""
        node = value.node
        if isinstance(node, ast.Call):
            return self._model.effects(value).does("gets-item")
        if isinstance(node, ast.Name):
            return value.file.variable(node).is_global
        return isinstance(node, ast.Attribute | ast.Subscript)

    def _shared_memory(self, cls: Class, handles: set[str]) -> Iterator[str]:
        model = self._model
        for store in () if cls.has("__getstate__") else model.attributes.stores_of(cls):
            if store.kind != "store" or not store.value or store.name in handles:
                continue
            value = store.site.at(store.value)
            if is_view(model, value) and self._may_change(cls, store.name, value):
                yield (
                    f"`{cls.name}.{cls.spell(store.name)}` is a view of shared memory, "
                    "and pickle would send a private copy"
                )

    def _may_change(self, cls: Class, name: str, view: Site) -> bool:
        """Whether code writes through a view, or other processes can write to what is under it."""
        model = self._model
        under = (each.site.resolve().library for each in model.origins(view))
        return (
            any(each.kind == "update" for each in model.attribute(cls, name).writes)
            or any(use.changes for use in model.uses(view))
            or any(model.catalog.effects.find("shares", names) for names in under)
        )

    # --- No worker tells it from the original

    def _identity_tests(self, boundary: Boundary, copied: list[Class]) -> Iterator[str]:
        model = self._model
        entries = model.project.crossings.workers
        here = (each for each in entries if (each.boundary.path, each.boundary.line) == boundary)
        visits = (visit for entry in here for visit in model.calls.run_by(entry))
        for function in dict.fromkeys(visit.function for visit in visits if not visit.guessed):
            site = model.site(function)
            for node in nodes.own_nodes(site.node):
                for subject, other, how in comparisons(model, site.at(node)):
                    if cls := self._told_apart(site.at(subject), other, how, copied):
                        yield (
                            f"{site.at(node).where} looks for a `{cls.name}` in the global "
                            f"`{ast.unparse(other)}` by identity, and a copy is another object"
                        )

    def _told_apart(
        self, subject: Site, other: ast.expr, how: str, copied: list[Class]
    ) -> Class | None:
        """The class of a subject that may be a copy, where a global holds the original."""
        root = nodes.root_of(other)
        if not (isinstance(root, ast.Name) and subject.file.variable(root).is_global):
            return None
        if nodes.is_literal(subject.node) or not subject.file.variable(root).bindings:
            return None
        found, variable = subject.resolve(), subject.file.variable(root)
        is_unresolved = found == Resolved(unknown=True) and isinstance(subject.node, ast.Name)
        for cls in copied:
            by_value = cls.has("__eq__") or cls.generator or cls.library_bases
            if (by_value and how != "is") or cls.has("__new__"):
                continue
            if cls.definition in found.instances:
                # Not all the ways in which a key gets into a collection are followed.
                is_searched = how in ("in", "key") and not variable.is_import
                if is_searched or self._holds(subject.at(other), cls, how):
                    return cls
            elif is_unresolved and self._holds(subject.at(other), cls, how):
                return cls
        return None

    def _holds(self, value: Site, cls: Class, how: str) -> bool:
        """Whether a value is an instance, or has one where a search of that sort would find it."""
        parts = [value]
        if how in ("in", "key"):
            origins = [each.site for each in self._model.origins(value) if each.is_whole]
            dicts = ((site, site.node) for site in origins if isinstance(site.node, ast.Dict))
            parts = [site.at(key) for site, node in dicts for key in node.keys if key]
            parts += origins if how == "in" else []
        expressions = (part for part in parts if isinstance(part.node, ast.expr))
        return any(cls.definition in part.resolve().instances for part in expressions)


def _is_error_swallowed(call: Site) -> bool:
    """Whether its function may go on when it fails to pickle. `except OSError` would not."""
    flow = call.file.flow
    if not any(flow.may_catch(call.node, error) for error in _PICKLING_ERRORS):
        return False
    handlers = getattr(flow.catcher(call.node), "handlers", ())
    return not any(isinstance(handler.body[-1], ast.Raise) for handler in handlers)


def _is_set_again(store: AttributeAccess) -> bool:
    """Whether a constructor makes the store, with a value that none of its arguments goes into."""
    if not (store.in_constructor and store.value):
        return False
    return all(each.is_global for each in store.file.free_variables(store.value, [store.value]))
