"""What tasks would change in their own copies, while the parent waits to see the change.

A task that cannot be sent fails loudly. Once it can, such a program would give a wrong answer.
"""

from __future__ import annotations

from collections.abc import Iterator

from safeify.analysis.model import Definition, Passage
from safeify.rules.diagnosis import Refusal
from safeify.rules.state.readers import Readers, where
from safeify.rules.state.whole import holders
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess, accesses_in
from safeify.semantic.classes import Class
from safeify.semantic.files import Site
from safeify.semantic.model import Model
from safeify.semantic.values import first_key

_ADVICE = "return the results from the workers, or keep them in a `multiprocessing.Manager()`"


def find_lost_update(
    model: Model, cls: Class, passage: Passage, replaced: set[str]
) -> Refusal | None:
    """Why not to let a class cross. `replaced` are the attributes that the copy does not get."""
    if passage.inherited:
        return None  # A forked worker changes its own copy already.
    for each in dict.fromkeys([cls, *holders(model, passage)]):
        readers = Readers(model, each, passage)
        if readers.entries and (lost := _LostUpdates(model, each, readers).find(replaced)):
            return lost
    return None


class _LostUpdates:
    def __init__(self, model: Model, cls: Class, readers: Readers) -> None:
        self._model = model
        self._cls = cls
        self._readers = readers
        self._sends = [model.site(place) for place in sorted({e.boundary for e in readers.entries})]

    def find(self, replaced: set[str]) -> Refusal | None:
        changers: dict[str, set[Definition]] = {}
        for name, function in self._changed_attributes() if not self._comes_back() else ():
            changers.setdefault(name, set()).add(function)
        for name in sorted(changers.keys() - replaced):
            for read in self._model.attribute(self._cls, name).reads:
                if read.certain and self._awaits(read.site, changers[name]):
                    return _refusal(self._cls.spell(name), where(read))
        return next(self._lost_globals(), None)

    def _comes_back(self) -> bool:
        """Whether a task returns the object, so that the parent gets the changed copy."""
        family = {each.definition for each in (self._cls, *self._cls.subclasses)}
        sites = (self._model.site(entry.function) for entry in self._readers.entries)
        return any(
            value and not family.isdisjoint(site.file.resolve(value).instances)
            for site in sites
            if isinstance(site.node, nodes.Function)
            for value in nodes.returned(site.node)
        )

    def _changed_attributes(self) -> Iterator[tuple[str, Definition]]:
        """Each attribute that workers change, with a function that does so."""
        for method in (method for cls in self._cls.relatives for method in cls.own_methods):
            names = {access.name for access in accesses_in(method) if self._changes(access)}
            if names and self._readers.in_worker(method.definition):
                yield from ((name, method.definition) for name in names)
        family = {each.definition for each in (self._cls, *self._cls.subclasses)}
        for entry in self._readers.entries:
            site = self._model.site(entry.function)
            if entry.receiver or not isinstance(site.node, nodes.Function):
                continue
            for parameter in nodes.all_parameters(site.node):
                loads = site.file.variable(parameter).loads
                given = site.file.resolve(loads[0]).instances if loads else ()
                if not given or not family.isdisjoint(given):
                    for use in self._model.uses(site.at(parameter), "here"):
                        if use.changes and not use.value.calls and (name := first_key(use.part)):
                            yield name, entry.function

    def _changes(self, access: AttributeAccess) -> bool:
        if access.kind != "read":
            return True
        is_used_whole = nodes.call_of(access.file, access.node) or access.by_name
        if is_used_whole or self._is_shared(access.site):
            return False
        return any(use.changes for use in self._model.uses(access.site, "here"))

    def _is_shared(self, site: Site) -> bool:
        """Whether all pickled copies of a value reach the same data, as a manager's do."""
        return bool(self._model.catalog.effects.find("shares", site.resolve().library))

    def _lost_globals(self) -> Iterator[Refusal]:
        model = self._model
        visits = (visit for entry in self._readers.entries for visit in model.calls.run_by(entry))
        functions = dict.fromkeys(visit.function for visit in visits if not visit.guessed)
        for function in filter(model.globals.reads_written, functions):
            for access in model.globals.in_function(function):
                is_data = model.globals.kind(access.origin) not in ("import", "class", "function")
                if access.kind in ("read", "doubt") or not is_data:
                    continue
                references = model.globals.references.to(access.origin)
                for site in (each.site for each in references if each.kind == "load"):
                    if self._awaits(site, {function}) and not self._is_shared(site):
                        yield _refusal(access.origin.name, site.where)

    def _awaits(self, read: Site, changers: set[Definition]) -> bool:
        """Whether the parent makes a read after it has sent the tasks.

        A function that makes the change for itself, as one that fills a cache does, needs none.
        """
        calls, function = self._model.calls, read.inside
        if function.name == "__init__":
            return False
        meetings = [pair for send in self._sends for pair in calls.meetings(read, send)]
        is_sender = any(sender.inside == function for _, sender in meetings)
        if not is_sender and any(visit.function in changers for visit in calls.below(function)):
            return False
        return any(
            reader.site != sender.site
            and reader.site.file.flow.may_follow(reader.site.node, sender.site.node)
            for reader, sender in meetings
        )


def _refusal(name: str, place: str) -> Refusal:
    reason = f"workers would change their own copies of `{name}`, which the parent reads in {place}"
    return Refusal(reason, _ADVICE)
