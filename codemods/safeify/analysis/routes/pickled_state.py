"""Which attributes of a class its own pickling methods pass on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.heap import Stored
from safeify.analysis.evaluation.values import Class, Function
from safeify.analysis.facts import forms as f


@dataclass
class PickledState:
    refuses: bool = False
    reduces: bool = False  # `__reduce__` says how the object is rebuilt
    kept: set[str] | None = None  # None for all but those dropped
    dropped: set[str] = field(default_factory=set)
    prefixes: tuple[str, ...] = ()
    remakes_after_fork: bool = False  # it makes again in each process what it leaves out
    # Methods whose result is sent in place of the attributes.
    builders: list[Function] = field(default_factory=list)

    def drops(self, attribute: str) -> bool:
        if attribute in self.dropped or attribute.startswith(self.prefixes):
            return True
        return self.kept is not None and attribute not in self.kept


def pickled_state(ev: Evaluator, cls: Class) -> PickledState:
    state = PickledState(remakes_after_fork=_checks_its_process(ev, cls))
    for name in ("__reduce_ex__", "__reduce__", "__getstate__"):
        for owner in ev.hierarchy.own_classes(cls):
            if name in owner.scope.names:
                state.reduces |= name != "__getstate__"
                if not _take_in(ev, state, cls, ev.hierarchy.method(owner, name)):
                    return state
    return state


def _checks_its_process(ev: Evaluator, cls: Class) -> bool:
    """Whether a class keeps a process id, and compares it with the current one."""
    owners = (owner.scope for owner in ev.hierarchy.own_classes(cls))
    methods = [method for owner in owners for method in owner.children]
    keeps_one = any("pid" in name.lower() for m in methods for name in m.own_stores_by_attribute)
    return keeps_one and sum(m.called_words.count("getpid") for m in methods) > 1


def cached_handles(ev: Evaluator, instance: v.Instance) -> Iterator[tuple[Stored, v.Values]]:
    """The handles and locks that a `cached_property` leaves in the instance once it is read."""
    for owner in ev.hierarchy.own_classes(instance.cls):
        for getter in owner.scope.children:
            if "cached_property" not in getter.decorator_words:
                continue
            if ev.hierarchy.defining(instance.cls, getter.name) is owner:
                frame = ev.frame(getter, ev.hierarchy.body(owner), instance)
                handles: v.Values = {
                    value: origin
                    for value, origin in ev.calls.returned(frame).items()
                    if type(value) is v.Library
                    and (entry := ev.libraries.resource(value))
                    and entry.kind in ("handle", "derived", "lock")
                }
                yield Stored(getter.name, getter.definition.place, getter, None, frame), handles


def _take_in(ev: Evaluator, state: PickledState, cls: Class, method: Function | None) -> bool:
    """Apply one method's summary. True if it builds on the next method in line."""
    summary = method.scope.pickling if method else None
    if method is None or summary is None or summary["form"] in ("opaque", "refuses"):
        state.refuses = summary is not None and summary["form"] == "refuses"
        state.kept = set()
        return False
    assert method.scope.parent is not None
    named = {*summary["named"], *_listed_in(ev, summary["tables"], cls, method)}
    named |= {f.mangle(name, method.scope.parent.name) for name in named}
    if summary["form"] == "only":
        state.kept = {ev.heap.kept_as(cls, name) for name in named}
        state.builders += [method] if summary.get("builds") else []
        return False
    state.dropped |= named
    state.prefixes += tuple(summary["prefixes"])
    return bool(summary["inherits"])


def _listed_in(ev: Evaluator, tables: list[str], cls: Class, method: Function) -> set[str]:
    """The strings in the class attributes and globals that a method goes through."""
    instance = ev.hierarchy.any_instance(cls)
    found: v.Values = {}
    for name in tables:
        if name != "__slots__":
            v.merge(found, ev.attributes.of(instance, name))
            v.merge(
                found, ev.variables.read(name, f.NEVER - 1, ev.any_frame(method.scope.module.top))
            )
    items = ev.containers.each({box: None for box in found if type(box) is v.Box})
    return {
        item.value for item in items if type(item) is v.Constant and isinstance(item.value, str)
    }
