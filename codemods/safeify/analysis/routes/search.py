"""One whole search: boundaries, then roots, then all that the roots send."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, replace

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.index.modules import is_test_path
from safeify.analysis.model import (
    Crossings,
    Definition,
    Holding,
    Passage,
    Place,
    Sighting,
    WorkerEntry,
    WorkerStart,
)
from safeify.analysis.routes.boundaries import Boundaries, BoundaryCall
from safeify.analysis.routes.gaps import Gaps
from safeify.analysis.routes.modes import Mode
from safeify.analysis.routes.results import Results
from safeify.analysis.routes.roots import Root, Roots
from safeify.analysis.routes.sending import Sender
from safeify.analysis.routes.sightings import Wrapped, mark_observed
from safeify.analysis.routes.workers import Workers
from safeify.findings import Confidence


class Search:
    def __init__(
        self, evaluator: Evaluator, value_of: Callable[[Definition, bool], v.Values]
    ) -> None:
        self._ev = evaluator
        self._value_of = value_of
        self._workers = Workers(evaluator)
        self._gaps = Gaps()
        self._roots = Roots(evaluator, self._workers, self._gaps)
        self._boundaries = Boundaries(evaluator, self._gaps)
        self._calls: list[BoundaryCall] = []
        self._spared_calls: set[tuple[str, int]] = set()
        self._is_spared = _Spared(evaluator, [])

    def run(self, sightings: Sequence[Sighting], only: bool) -> Crossings:
        self._calls = self._boundaries.find()
        asking = [call for call in self._calls if call.boundary.asks_for]
        self._calls = [call for call in self._calls if not call.boundary.asks_for]
        active = [call for call in self._calls if call.is_active]
        roots = self._at_boundaries(active)
        if only:
            roots = self._travelling_with(roots, sightings)
            places = {root.place for root in roots}
            scripts = any(definition.kind == "module" for definition in _sighted(sightings))
            active = [c for c in active if scripts or c.arguments.place in places]
        else:
            roots += self._assumed(roots)
        roots += map(self._sighted, sightings)
        entries = (frame.scope for root in roots for frame in root.runs)
        self._workers.set_up(entries, [c for c in active if c.boundary.pickler != "pickle"])
        roots = [r for r in roots if not (r.made_in and self._workers.is_worker_only(r.made_in))]
        items = [root for root in roots if self._is_made_in_workers(root)]
        sent = [root for root in roots if root not in items]
        results = self._sender(self._gaps).send(sent, looks_again=True)
        for made_at, route in () if self._ev.settings.everywhere else results.drop_scattered():
            where = f"{route.start().path}:{route.start().line}"
            reason = f"what is made here may be in too many of the objects that {where} sends"
            self._gaps.add(made_at, reason)
        found = results.crossings()
        found.workers = _worker_entries(roots)
        found.starts = _worker_starts(active + self._starting_loaders(asking, active))
        methods = self._boundaries.start_methods
        found.pins = sorted(methods.forks | self._boundaries.zeros, key=astuple)
        for place in methods.untested() if found.starts else ():
            self._gaps.add(place, "this tests for `spawn`, and `forkserver` needs the same care")
        spared = (root for root in roots if not (root.mode.pickled or root.mode.is_assumed))
        found.forked = sorted({root.place for root in spared if root.start_method == "fork"})
        if not only:
            self._note_possible_datasets(results.definitions(), items)
        found.unexamined = self._gaps.unexamined(results.found())
        mark_observed(found, sightings)
        return found

    def _is_made_in_workers(self, root: Root) -> bool:
        """Whether it is a dataset that the project makes only as another dataset's item."""
        if root.dataset is None or self._ev.settings.everywhere:
            return False
        calls = self._ev.program.calls_named(root.dataset.name)
        first = next((m.scope_of_call(index) for m, index in calls if not m.is_test), None)
        if first is None or first.name != "__getitem__":
            return False  # Asking for all its callers costs far more.
        makers = [c.scope for c in self._workers.callers(root.dataset) if not c.module.is_test]
        return bool(makers) and all(scope.name == "__getitem__" for scope in makers)

    def _note_possible_datasets(self, sent: set[Definition], items: list[Root]) -> None:
        """List those that keep a handle. Their shape is too little ground for a rewrite."""
        noted: set[Place] = set()
        for root in items:
            assert root.dataset is not None
            for holding in self._handles_kept(root) if root.dataset.definition not in sent else ():
                reason = "is made in workers, and keeps this handle; a loader cannot be given one"
                self._gaps.add(holding.stored_at, f"`{root.dataset.name}` {reason}")
        for scope, root in self._roots.possible_datasets(sent):
            if self._is_spared(*root.values):
                continue
            for holding in self._handles_kept(root):
                if holding.resource.made_at not in noted:
                    noted.add(holding.resource.made_at)
                    self._gaps.add(
                        holding.stored_at,
                        f"`{scope.name}` could be a loader's dataset, and keeps this handle; "
                        "if it is one, name it under `[[tool.safeify.sent]]`",
                    )

    def _handles_kept(self, dataset: Root) -> list[Holding]:
        """Less those that may be plain data, and those that it opens as an item is read."""
        sender = self._sender()
        kept = [
            holding
            for cls in sender.send([dataset]).crossings().classes
            for holding in cls.holdings
            if holding.resource.entry.kind == "handle" and holding.resource.entry.only_with is None
            if not holding.dropped and not holding.resource.passage.speculative
        ]
        if not kept:
            return []
        self._ev.budget.renew()
        parts: v.Values = dict.fromkeys(sender.reached)  # One dataset may wrap another.
        reading = self._workers.below(self._roots.methods_run(parts, ("__getitem__",)))
        lazy = {frame.scope.definition for frame in reading}
        return [holding for holding in kept if holding.stored_in not in lazy]

    def _starting_loaders(
        self, asking: list[BoundaryCall], active: list[BoundaryCall]
    ) -> list[BoundaryCall]:
        """Those of the calls such as `Trainer.fit` that ask for a loader which has workers."""
        ev = self._ev
        makers = {site.frame.scope for site in map(_start_site, active) if site}
        found = []
        for call in asking if makers else ():
            if is_test_path(call.arguments.path):
                continue
            ev.budget.renew(limits.BOUNDARY)
            given = ev.libraries.rest(call.arguments, 0)
            hooks = self._roots.methods_run(given, call.boundary.asks_for)
            if any(frame.scope in makers for frame in self._workers.below(hooks)):
                found.append(call)
            elif ev.budget.was_cut or (v.UNKNOWN in given and not hooks):
                self._gaps.add(call.arguments.place, "the loaders that this runs were not found")
        return found

    def _sender(self, gaps: Gaps | None = None) -> Sender:
        scopes = {call.arguments.frame.scope for call in self._calls}
        return Sender(self._ev, self._workers, scopes, gaps, self._spared_calls)

    def _at_boundaries(self, calls: list[BoundaryCall]) -> list[Root]:
        in_order = sorted(calls, key=lambda call: call.boundary.pickler == "pickle")
        return [root for call in in_order for root in self._roots.at_boundary(call)]

    def _assumed(self, at_boundaries: list[Root]) -> list[Root]:
        ev = self._ev
        ev.budget.renew()
        launchers = {
            call.arguments.frame.scope
            for call in self._calls
            if (made := ev.catalog.handles.get(call.name)) and made.kind == "process"
        }
        picklers = {
            call.arguments.frame.scope.parent: call.boundary.pickler
            for call in self._calls
            if ev.catalog.picklers[call.boundary.pickler].closures
        }
        datasets = _each_with_a_budget(ev, self._roots.assumed(launchers, picklers))
        assumed = [*datasets, *self._roots.returned_holders()]
        if ev.settings.everywhere:
            return assumed + list(self._roots.everywhere())
        idle = self._at_boundaries([c for c in self._calls if not c.is_active])
        sparing = [
            root
            for root in idle + [root for root in at_boundaries if not root.mode.pickled]
            if root.mode.at_start and not is_test_path(root.place.path)
        ]
        sender = self._sender()
        sender.send(sparing)
        spared = [value for value, route in sender.reached.items() if route.doubt < v.SPECULATIVE]
        self._is_spared = _Spared(ev, spared)
        calls = (value.arguments for value in spared if type(value) is v.Instance)
        self._spared_calls = {(call.path, call.line) for call in calls if call}
        methods = self._boundaries.start_methods
        loaders = {
            call.arguments.path
            for call in self._calls
            if call.is_active and call.boundary.runs_methods and not call.boundary.sends_self
        }
        never_forks = bool(loaders) and all(map(methods.never_forks, loaders))
        for root in assumed:
            if never_forks:
                root.mode = root.mode._replace(inherited=False)
            elif methods.in_file(root.place.path) == "fork":
                root.mode = root.mode._replace(pickled=ev.settings.assume_spawn)
        return [root for root in assumed if not all(map(self._is_spared, root.values))]

    def _travelling_with(self, roots: list[Root], sightings: Sequence[Sighting]) -> list[Root]:
        """The roots of the boundary calls that send something which was sighted."""
        sighted = _sighted(sightings)
        if any(definition.kind == "module" for definition in sighted):
            return roots
        lines = {(step.path, step.line) for sighting in sightings for step in sighting.route[-1:]}
        places = {
            root.place
            for root in roots
            if (root.place.path, root.place.line) in lines
            or not sighted.isdisjoint(self._send_alone(root).definitions())
        }
        return [root for root in roots if root.place in places]

    def _send_alone(self, root: Root) -> Results:
        return self._sender().send([replace(root, mode=root.mode._replace(pickled=True))])

    def _sighted(self, sighting: Sighting) -> Root:
        place = sighting.definition.place
        mode = Mode(
            "multiprocessing", sighting.pickled, sighting.inherited, True, is_test_path(place.path)
        )
        values = self._value_of(sighting.definition, isinstance(sighting, Wrapped))
        return Root(place, values, mode, sighting.route[-1:])


def _sighted(sightings: Sequence[Sighting]) -> set[Definition]:
    return {each.definition for each in sightings}


class _Spared:
    """Tells whether a dataset is seen to go only to loaders that do not pickle it."""

    def __init__(self, evaluator: Evaluator, values: list[v.Value]) -> None:
        self._ev = evaluator
        # For each class, the calls that made its instances; None stands for any.
        self._made: dict[object, set[int | None]] = {}
        for value in values:
            if isinstance(value, v.Instance | v.Library):
                kind = value.cls.scope if isinstance(value, v.Instance) else value.name
                self._made.setdefault(kind, set()).add(
                    id(value.arguments.call) if value.arguments else None
                )

    def __call__(self, value: v.Value) -> bool:
        if not self._made:
            return False
        if type(value) is v.Library and value.arguments:
            return id(value.arguments.call) in self._made.get(value.name, ())
        if type(value) is not v.Instance:
            return False
        ev, scope = self._ev, value.cls.scope
        ev.budget.renew()
        calls = {id(c.module.calls[c.call]) for c in ev.callers.of(scope) if not c.module.is_test}
        if scope in self._made:
            return None in self._made[scope] or calls <= self._made[scope]
        below = ev.hierarchy.family(value.cls)[1:]
        return bool(below) and not calls and all(cls.scope in self._made for cls in below)


def _each_with_a_budget(evaluator: Evaluator, roots: Iterator[Root]) -> Iterator[Root]:
    for root in roots:
        yield root
        evaluator.budget.renew()


def _worker_entries(roots: list[Root]) -> list[WorkerEntry]:
    entries: dict[object, WorkerEntry] = {}
    for root in roots:
        for frame, doubt in root.runs.items():
            doubt = v.compound(doubt, root.doubt)
            forks = root.start_method in ("", "fork")
            confidence: Confidence = "likely" if doubt else "certain"
            passage = Passage(
                root.route,
                confidence,
                root.mode.pickled,
                forks,
                doubt >= v.SPECULATIVE,
                root.mode.in_test,
            )
            receiver = frame.receiver.cls if type(frame.receiver) is v.Instance else frame.receiver
            cls = receiver.scope.definition if type(receiver) is v.Class else None
            fresh = root.start_method != "fork" and (root.mode.pickled or not root.mode.is_assumed)
            entry = WorkerEntry(
                frame.scope.definition, cls, root.place, passage, fresh, frame in root.initializers
            )
            if root.call:
                entry = replace(entry, name=root.call.name, start_method=root.start_method)
            key = entry.function, cls, root.place, fresh
            known = entries.get(key, entry)
            made = {*known.made_at, *(root.call.made_at if root.call else ())}
            entries[key] = replace(known, made_at=tuple(sorted(made)))
    return sorted(entries.values(), key=lambda entry: (entry.function, entry.boundary))


def _start_site(call: BoundaryCall) -> v.Arguments | None:
    """Where a call starts workers that import the main module again, if it does."""
    if not call.boundary.starts or call.start_method == "fork" or call.doubt >= v.WIDE:
        return None
    # A subclass starts its workers where it is made, not in its `super().__init__`.
    is_subclass = type(call.receiver) is v.Instance and "(" not in call.name
    return (is_subclass and getattr(call.receiver, "arguments", None)) or call.arguments


def _worker_starts(calls: list[BoundaryCall]) -> list[WorkerStart]:
    starts = {
        site.place: WorkerStart(site.place, site.frame.scope.definition, call.name)
        for call in calls
        if (site := _start_site(call))
    }
    return [starts[place] for place in sorted(starts)]
