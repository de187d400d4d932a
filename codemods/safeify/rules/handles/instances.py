"""Diagnoses the handles that sent objects keep in their attributes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal

from safeify.analysis.model import Definition
from safeify.catalog.handles import Handle
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Refused
from safeify.rules.handles import getters, guards, wording
from safeify.rules.handles.attributes import HandleAttribute, related_sets
from safeify.rules.handles.change import ClassChange
from safeify.rules.handles.eager import restoring
from safeify.rules.handles.eager.conversion import Conversion
from safeify.rules.handles.eager.group import Group
from safeify.rules.handles.eager.layout import is_read_by_computed_name
from safeify.rules.handles.eager.planning import Planner
from safeify.rules.handles.exposure import (
    Exposure,
    exposure,
    is_spent,
    is_used_in_parent,
    opens_and_closes,
)
from safeify.rules.handles.holdings import Holdings
from safeify.rules.handles.openings import Opening
from safeify.rules.handles.safety import closed, reopening
from safeify.rules.handles.safety.files import FileEvents
from safeify.rules.handles.safety.getters import can_be_extended
from safeify.rules.handles.sharing import SharedOpeners, is_copied
from safeify.rules.handles.wrappers import reading_holders
from safeify.semantic import nodes
from safeify.semantic.classes import Class

# The smallest that works: `drop` it from pickles; `forget` the process that a check of its own
# notes; extend its `getter`; replace its `cached` property; or give it a `property`.
Form = Literal["drop", "forget", "getter", "cached", "property"]


@dataclass(eq=False)
class Hazard:
    """Attributes that are made from one another, and so are mended together or not at all."""

    related: list[HandleAttribute]
    exposure: Exposure
    guards: list[guards.Guard]
    form: Form = "property"
    groups: list[Group] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    obstacle: Refused | None = None

    @property
    def root(self) -> HandleAttribute:
        return self.related[0]

    @property
    def doubt(self) -> str | None:
        return next(iter([*self.doubts, *(d for group in self.groups for d in group.doubts)]), None)

    @property
    def may_write(self) -> bool:
        is_unknown = any(
            reopening.has_unknown_mode(o) for each in self.related for o in each.openings
        )
        return is_unknown or isinstance(self.obstacle, reopening.Writes)

    @property
    def is_shared_by_mistake(self) -> bool:
        """Forked workers are meant to share a log file or a pipe."""
        is_stream = any(o.entry.kind == "stream" for each in self.related for o in each.openings)
        return self.exposure.forks_share and not (is_stream or self.may_write)

    @property
    def is_always_held(self) -> bool:
        """Whether it keeps every instance from being pickled."""
        return self.exposure.pickling_fails and any(
            store.method.is_constructor
            and not (store.fills or isinstance(store.value, ast.IfExp | ast.BoolOp | ast.Name))
            and store.site.file.flow.always_runs([store.site.node], store.method.node)
            for store in self.root.stores
        )


class InstanceHandles:
    def __init__(self, context: Context, holdings: Holdings, events: FileEvents) -> None:
        self._context, self._model = context, context.model
        self._holdings, self._events = holdings, events
        self._openers = SharedOpeners(context)

    def diagnose(self) -> Iterator[Diagnosis]:
        hazards = {cls: self._hazards(cls) for cls in self._holdings.by_class}
        for cls in self._mend_in_holders(hazards):
            hazards[cls] = self._hazards(cls)
        _match_siblings(hazards)
        for cls, found in hazards.items():
            with self._context.isolated(f"{cls.path}:{cls.definition.place.line}"):
                reported = [h for h in found if h.exposure.pickling_fails or h.is_shared_by_mistake]
                yield from self._diagnose_class(cls, reported)

    def _planner(self, cls: Class) -> Planner:
        return Planner(self._events, set(self._holdings.by_class[cls]))

    def _hazards(self, cls: Class) -> list[Hazard]:
        found = []
        with self._context.isolated(f"{cls.path}:{cls.definition.place.line}"):
            for related in guards.opened_together(related_sets(self._holdings.of(cls))):
                stores = (store for attribute in related for store in attribute.stores)
                tests = list(dict.fromkeys(g for s in stores for g in guards.guards_of(s, related)))
                getter = getters.cached_getter(related[0])
                hazard = Hazard(related, exposure(related, lazy=bool(tests)), tests)
                if hazard.exposure and (
                    not getter or is_used_in_parent(self._model, getter.definition)
                ):
                    found.append(hazard)
                    try:
                        self._plan(hazard)
                    except Refused as obstacle:
                        hazard.obstacle = obstacle
        return found

    def _plan(self, hazard: Hazard) -> None:
        related, root, tests = hazard.related, hazard.root, hazard.guards
        if guards.knows_its_process(related):
            hazard.form = "forget"
            return
        if root.stores and not tests and is_spent(related) and not is_read_by_computed_name(root):
            hazard.form, hazard.exposure = "drop", Exposure(hazard.exposure.pickling_fails)
            return
        hazard.form = "cached" if getters.cached_getter(root) else "property"
        hazard.doubts += reopening.check(related)
        openings = [opening for attribute in related for opening in attribute.openings]
        for store in root.stores:
            hazard.doubts += self._events.check(store.site, openings, root.cls)
        hazard.doubts += islice(closed.check(related, tests, self._events), 1)
        if hazard.form == "cached":
            return
        is_cache = any(store.fills for attribute in related for store in attribute.stores)
        has_tests = tests and (
            is_cache or all(t.part for t in tests) or not hazard.exposure.forks_share
        )
        if has_tests and can_be_extended(related, tests, self._events):
            hazard.form = "getter"
        else:
            hazard.groups = self._planner(root.cls).plan(related)

    def _mend_in_holders(self, hazards: dict[Class, list[Hazard]]) -> list[Class]:
        """A class that may write is left alone, where the class that holds it is known to read."""
        sent = {cls.definition: cls.passage for cls in self._context.project.crossings.classes}
        holders: list[Class] = []
        lines: set[tuple[str, int]] = set()
        for hazard in [h for found in hazards.values() for h in found if h.may_write]:
            for method, target, call in reading_holders(hazard.root):
                owner, stored_at = method.owner, call.at(target)
                passages = (sent.get(each.definition) for each in (owner, *owner.subclasses))
                for passage in () if guards.checks_process(method.site) else filter(None, passages):
                    attribute = self._holdings.attribute(
                        owner, method.attribute(target) or "", passage
                    )
                    if stored_at not in attribute.stored_at:
                        error = wording.pickling_error(hazard.root.found[0])
                        entry = Handle(
                            (nodes.dotted(call.node).removesuffix("()"),),
                            after_fork="keep",
                            error=error,
                        )
                        attribute.found.append(Opening(self._model, call, entry))
                        attribute.stored_at.append(stored_at)
                        attribute.wrappers = self._model.effects(call).callee.classes
                        attribute.senders = [owner.definition] * hazard.exposure.pickling_fails
                        holders.append(owner)
                        lines.add((call.path, stored_at.line))
        for found in hazards.values():
            found[:] = [
                h for h in found if lines.isdisjoint((s.path, s.line) for s in h.root.passage.route)
            ]
        return list(dict.fromkeys(holders))

    def _diagnose_class(self, cls: Class, hazards: list[Hazard]) -> Iterator[Diagnosis]:
        """One fix has all that is safe, and another the rest."""
        remedies: dict[Hazard, Fix | Refusal] = {}
        known = None
        # Making the edits can show an obstacle or a doubt, which changes what goes together.
        while known != (state := [(hazard.obstacle, hazard.doubt) for hazard in hazards]):
            known = state
            _share_doubts(hazards)
            for is_safe in (True, False):
                chosen = [h for h in hazards if not h.obstacle and (h.doubt is None) == is_safe]
                if chosen and (fix := self._fix(cls, chosen)):
                    remedies.update(dict.fromkeys(chosen, fix))
        for hazard in hazards:
            if hazard.exposure.pickling_fails or hazard.is_shared_by_mistake:
                yield from _diagnoses(
                    hazard, hazard.obstacle.refusal if hazard.obstacle else remedies[hazard]
                )

    def _fix(self, cls: Class, hazards: list[Hazard]) -> Fix | Refusal | None:
        """None if one of the hazards turns out to have an obstacle; it is noted there."""
        change, held = (
            ClassChange(self._context, cls, self._openers),
            set(self._holdings.by_class[cls]),
        )
        culprits = hazards
        try:
            groups = self._planner(cls).merged([group for each in hazards for group in each.groups])
            for hazard in (each for each in hazards if each.form != "property"):
                culprits, change.pickled_by = [hazard], _pickled_by(hazard.root)
                _mend(change, hazard)
            for group in groups:
                culprits = [each for each in hazards if set(each.related) & set(group.members)]
                change.pickled_by = cls.definition
                is_sent = all(member.senders for member in group.members)
                change.keep_copies |= is_sent and is_copied(group.root)
                if group.is_plain:
                    restoring.make_edits(change, group)
                else:
                    Conversion(change, group, self._events, held).make_edits()
        except Refused as obstacle:
            for hazard in culprits:
                hazard.obstacle = obstacle
            return None
        return change.fix(_summary(hazards, groups), hazards[0].doubt)


def _mend(change: ClassChange, hazard: Hazard) -> None:
    related, root, exposed = hazard.related, hazard.root, hazard.exposure
    if hazard.form == "forget":
        getters.forget_process(change, related, hazard.guards)
    elif getter := getters.cached_getter(root):
        if exposed.forks_share:
            getters.make_per_process(change, root, getter)
        else:
            change.omit.append(root.key)
    else:
        if exposed.forks_share:
            getters.add_process_check(change, related, hazard.guards)
        if exposed.pickling_fails:
            getters.leave_out_of_pickles(change, related, hazard.guards)
    if hazard.form in ("getter", "cached"):
        getters.share_opener(change, related)


def _summary(hazards: list[Hazard], groups: list[Group]) -> str:
    if groups and all(group.is_plain for group in groups):
        is_hooked = any(group.policy != "use" for group in groups)
        return wording.HOOK_FIX if is_hooked else wording.RESTORE_FIX
    if groups:
        return wording.UNCHECKED_FIX if all(g.policy == "use" for g in groups) else wording.LAZY_FIX
    parts = [wording.CHECK_FIX] * any(hazard.exposure.forks_share for hazard in hazards)
    return " ".join(parts + [wording.DROP_FIX] * any(h.exposure.pickling_fails for h in hazards))


def _share_doubts(hazards: list[Hazard]) -> None:
    """No pickling methods are added by default to an object that would still not pickle."""
    blocker = next((h for h in hazards if (h.obstacle or h.doubt) and h.is_always_held), None)
    for hazard in hazards:
        if blocker and hazard.exposure.pickling_fails and not (hazard.obstacle or hazard.doubt):
            hazard.doubts.append(
                f"`{blocker.root.name}` may still keep the object from being pickled"
            )


def _match_siblings(hazards: dict[Class, list[Hazard]]) -> None:
    """Classes with a base in common all keep their first opens, if one of them must."""
    groups = [
        (cls.lineage[-1], g) for cls, found in hazards.items() for h in found for g in h.groups
    ]
    careful = {base for base, group in groups if group.is_careful and group.recipes}
    for base, group in groups:
        group.is_careful |= base in careful and base is not group.root.cls


def _pickled_by(attribute: HandleAttribute) -> Definition:
    """A subclass whose own `__getstate__` sends the handle, or else the class that opens it."""
    lineage = attribute.model.cls(attribute.senders[0]).lineage if attribute.senders else []
    for cls in lineage[: lineage.index(attribute.cls)] if attribute.cls in lineage else ():
        if (method := cls.own_method("__getstate__")) and not nodes.delegates(method.node):
            return cls.definition
    return attribute.cls.definition


def _diagnoses(hazard: Hazard, remedy: Fix | Refusal) -> Iterator[Diagnosis]:
    root, fails = hazard.root, hazard.exposure.pickling_fails
    opening, symbol = root.found[0], f"{root.cls.definition.symbol}.{root.name}"
    site = root.stores[0].site.at(root.stores[0].statement) if root.stores else root.stored_at[0]
    others = ", ".join(f"`{attribute.name}`" for attribute in hazard.related[1:])
    subject = f"`{symbol}` holds {wording.described(opening)}"
    subject += f" (opened together with {others})" if others else ""
    unpicklable = f"{subject}, which cannot be pickled.", wording.pickling_error(opening)
    inherited = f"{subject}, {wording.INHERITED}.", wording.FORK_SYMPTOM
    if hazard.guards or hazard.form != "property":
        found = [("shared-handle", inherited)] * (
            hazard.is_shared_by_mistake and root.passage.inherited
        )
        found += [("unpicklable-state", unpicklable)] * fails
    elif opening.entry.kind == "pointer" and not opens_and_closes(root):
        found = [("unpicklable-state", unpicklable)]
    else:
        found = [("eager-handle", unpicklable if fails else inherited)]
    # A class that checks its own process is written to cross, whether or not only a test sends it.
    passage = replace(root.passage, from_test=root.passage.from_test and hazard.form != "forget")
    for rule, (problem, error) in found:
        last = nodes.end(site.node)[0]
        yield Diagnosis(rule, site.path, site.line, last, symbol, problem, error, passage, remedy)
