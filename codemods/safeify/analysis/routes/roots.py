"""Where searches start: what boundaries are given, and what is taken as sent without one."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.mutations import set_on_result
from safeify.analysis.evaluation.nearby import nearest_first
from safeify.analysis.evaluation.values import Frame, Values, maker_of, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope, is_test_path
from safeify.analysis.model import Definition, Place
from safeify.analysis.routes.boundaries import BoundaryCall
from safeify.analysis.routes.escapes import is_only_applied
from safeify.analysis.routes.gaps import Gaps
from safeify.analysis.routes.modes import Mode
from safeify.analysis.routes.receivers import is_a_possible_self
from safeify.analysis.routes.workers import Workers
from safeify.findings import Route, Step

ASSUMED = Mode(inherited=True, at_start=True, is_assumed=True)
_GIVES_ITEMS = ("__getitem__", "__iter__", "__getattr__")
_OF_OTHER_CONTAINERS = ("__setitem__", "keys")


@dataclass(eq=False)
class Root:
    place: Place
    values: Values
    mode: Mode
    route: Route  # its last steps
    doubt: int = v.CERTAIN
    runs: dict[Frame, int] = field(default_factory=dict)
    initializers: set[Frame] = field(default_factory=set)
    start_method: str = ""
    call: BoundaryCall | None = None
    made_in: Scope | None = None  # it is not sent if only workers call this function
    dataset: Scope | None = None  # the class, where only its base says that it is sent


class Roots:
    def __init__(self, evaluator: Evaluator, workers: Workers, gaps: Gaps) -> None:
        self._gaps = gaps
        self._ev = evaluator
        self._workers = workers

    def at_boundary(self, call: BoundaryCall) -> list[Root]:
        """What goes out, and what comes back."""
        ev, boundary, arguments = self._ev, call.boundary, call.arguments
        is_saving = boundary.pickler == "pickle"
        ev.budget.renew(limits.BULK_DATA if is_saving else limits.BOUNDARY)
        sent = self._sent(call)
        forks = call.start_method in ("", "fork")
        mode = Mode(
            boundary.pickler,
            pickled=not (boundary.at_start and call.start_method == "fork"),
            inherited=boundary.at_start and forks,
            at_start=boundary.at_start,
            in_test=is_test_path(arguments.path),
            for_workers=not is_saving,
            is_fresh=call.start_method != "fork",
            never_forks=boundary.always_fresh,
            # An object of a subclass may just be made, as by a test that calls its `run`.
            is_optional=bool(boundary.inactive) or call.is_by_subclass,
        )
        label = _label(call)
        verb = "pickled by" if is_saving else "sent to workers by"
        route = (Step(arguments.path, arguments.line, f"{verb} `{label}`"),)
        root = Root(arguments.place, sent, mode, route, call.doubt, start_method=call.start_method)
        root.call = call
        # The data of a task is pickled on every platform, so only its function must be known.
        is_cut = ev.budget.was_cut and (boundary.at_start or sent.keys() <= {v.OPAQUE})
        cuts = ev.budget.cuts
        for keyword in boundary.runs:
            given = ev.libraries.chosen(
                arguments, {keyword: (boundary.sends | boundary.sends_items).get(keyword, -1)}
            )
            run = ev.containers.each(given) if keyword in boundary.sends_items else given
            frames = self._workers.frames(
                {x: origin for x, origin in run.items() if is_a_possible_self(ev, x, origin)}
            )
            root.runs |= frames
            merge(sent, self._owners_of_methods(given))
            if not mode.in_test:
                self._note_unresolved(call, keyword, given)
            if keyword in boundary.initializers:
                root.initializers.update(frames)
        root.runs |= self.methods_run(sent, boundary.runs_methods)
        if call.is_active and (is_cut or ev.budget.cuts != cuts):
            self._gaps.unfinished(arguments.place, "what is sent here")
        if "__getitem__" in boundary.runs_methods and not mode.in_test:
            for keyword in (key for key, position in boundary.sends.items() if position == 0):
                self._note_unresolved(call, keyword, ev.libraries.chosen(arguments, {keyword: 0}))
        if not boundary.results:
            return [root]
        results: Values = {}
        # The project's own `collate_fn` may well take apart the items that it is given.
        is_gathered = any(
            frame not in root.initializers and frame.scope.name not in boundary.runs_methods
            for frame in root.runs
        )
        for frame, doubt in root.runs.items():
            if frame not in root.initializers:
                ev.budget.renew(limits.BULK_DATA)
                returned = ev.budget.within(limits.BULK_DATA, self._workers.returned, frame)
                if is_gathered and frame.scope.name in boundary.runs_methods:
                    note = "put into a batch"
                    returned = v.step(
                        returned, arguments.path, arguments.line, note, link=v.Link.BRANCH
                    )
                merge(results, v.doubted(returned, doubt))
                # A loader sends back only the text of an error.
                if not boundary.at_start:
                    ev.budget.renew()
                    merge(results, v.doubted(self._workers.raised(frame), doubt))
        route = (Step(arguments.path, arguments.line, f"sent back from the workers of `{label}`"),)
        back = Mode(boundary.pickler, in_test=mode.in_test, is_fresh=mode.is_fresh, is_result=True)
        return [
            root,
            Root(arguments.place, results, back, route, call.doubt),
        ]

    @staticmethod
    def _owners_of_methods(functions: Values) -> Values:
        """The objects whose methods from a library are run, and so are sent with them."""
        return {
            method.source: origin
            for method, origin in functions.items()
            if type(method) is v.Library and method.source and not maker_of(method)
            if type(method.source) is v.Instance or "(" in getattr(method.source, "name", "")
        }

    def _note_unresolved(self, call: BoundaryCall, keyword: str, given: Values) -> None:
        """Report a function or dataset that workers get, if reading cannot tell what it is."""
        catalog, place, label = self._ev.catalog, call.arguments.place, _label(call)
        if not call.is_active or call.start_method == "fork":
            return
        if catalog.picklers[call.boundary.pickler].closures:
            return
        # An optional hook is seldom given, and then by the project's users.
        is_hook = keyword in call.boundary.initializers or (
            keyword in call.boundary.runs and bool(call.boundary.runs_methods)
        )
        keys = (keyword, call.boundary.sends.get(keyword))
        is_unnamed = all(part[0] not in keys for part in call.arguments.parts)
        if is_hook and (is_unnamed or not given.keys().isdisjoint(self._ev.constant(None))):
            return
        is_unknown = v.UNKNOWN in given and not any(value.traced for value in given)
        if is_unknown and not self._is_only_a_base(call.arguments.frame.receiver):
            self._gaps.add(place, f"what `{label}` is given as `{keyword}` could not be resolved")
        for value in given if keyword in call.boundary.runs else ():
            name = value.name if type(value) is v.Library else ""
            owner, is_method, method = name.rpartition("().")
            if is_method and "(" not in method and not self._ev.libraries.knows(owner):
                self._gaps.add(place, f"`{label}` sends a `{owner}`, which is not in the catalog")

    def _is_only_a_base(self, receiver: v.Value | None) -> bool:
        """Whether the project makes only subclasses of its class, and each is searched in turn."""
        if type(receiver) is not v.Instance:
            return False
        ev, scope = self._ev, receiver.cls.scope
        return bool(ev.hierarchy.subclasses(scope)) and not self._workers.callers(scope)

    def _sent(self, call: BoundaryCall) -> Values:
        ev, boundary, arguments = self._ev, call.boundary, call.arguments
        sent = ev.libraries.chosen(arguments, boundary.sends)
        if "__getitem__" in boundary.runs_methods:
            first = {key: position for key, position in boundary.sends.items() if position == 0}
            given = ev.libraries.chosen(arguments, first)
            is_a_choice = sum(value.traced for value in given) > 1
            sent = {
                x: t
                for x, t in sent.items()
                if x not in given or not (is_a_choice or v.doubt_of(t)) or self._may_be_read(x)
            }
        iterables = ev.libraries.chosen(arguments, boundary.sends_items)
        if boundary.sends_rest is not None:
            merge(sent, ev.libraries.rest(arguments, boundary.sends_rest))
        if boundary.sends_rest_items is not None:
            merge(
                iterables, ev.libraries.rest(arguments, boundary.sends_rest_items, keywords=False)
            )
        merge(sent, ev.containers.each(iterables))
        if boundary.at_start:
            merge(
                sent, set_on_result(ev, arguments, None if boundary.sends_self else boundary.sends)
            )
        receiver = call.receiver
        if type(receiver) is v.Instance:
            for name in boundary.sends_result_of:
                merge(sent, ev.calls.special(receiver, name) or v.NOTHING)
            if boundary.sends_class:
                sent[receiver.cls] = None
        if boundary.sends_self and receiver is not None and receiver.traced:
            is_module = type(receiver) is v.Library and "(" not in receiver.name
            if type(receiver) is v.Instance and receiver.arguments:
                merge(sent, ev.calls.construct(receiver.cls, receiver.arguments))
            elif not is_module:
                sent.setdefault(receiver, None)
        return sent

    def _may_be_read(self, dataset: v.Value) -> bool:
        """Of all that an expression may be, a loader gets only what has items."""
        ev = self._ev
        if type(dataset) is v.Instance:
            bases = ev.hierarchy.library_bases(dataset.cls)
            handles, models = ev.catalog.handles, ev.catalog.words["model-base"]
            # A thread that can be iterated over is no stream that a loader takes.
            is_a_handle = bool(bases) and all(base in handles for base in bases)
            ways = ("__getitem__",) if is_a_handle else _GIVES_ITEMS
            has_items = any(ev.hierarchy.defining(dataset.cls, name) for name in ways)
            return has_items or any(base not in handles and base not in models for base in bases)
        if type(dataset) is v.Library and (maker := maker_of(dataset)):
            entry = ev.catalog.sent.get(maker.name)
            return entry is None or any(name in _GIVES_ITEMS for name in entry.runs_methods)
        return not isinstance(dataset, v.Function) and getattr(dataset, "kind", "") != "generator"

    def methods_run(
        self, sent: Values, names: tuple[str, ...], around: tuple[v.Value, ...] = ()
    ) -> dict[Frame, int]:
        ev = self._ev
        found: dict[Frame, int] = {}
        for value, origin in sent.items() if names else ():
            if type(value) is v.Instance:
                for name in names:
                    if method := ev.hierarchy.method(value.cls, name):
                        found[ev.frame(method.scope, method.outer, value)] = v.doubt_of(origin)
            elif type(value) is v.Library and value not in around:
                found |= self.methods_run(ev.holders.kept(value), names, (*around, value))
            elif around and type(value) in (v.Function, v.Method, v.Partial):
                found |= self._workers.frames({value: origin})  # a step of a library's dataset
        return found

    def assumed(self, launchers: set[Scope], picklers: dict[Scope | None, str]) -> Iterator[Root]:
        """Datasets, transforms and classes that say how they pickle: their users send them.

        `launchers` are the functions that start a process. `picklers` has the classes whose own
        methods send with a pickler for closures, which then is the one that they are ready for.
        """
        ev = self._ev
        seen: set[v.Class] = set()
        drivers = {
            self._ancestor(scope.parent) for scope in launchers if scope.is_method and scope.parent
        }
        for name, entry in ev.catalog.sent.items():
            registered = ev.registries.classes_in(entry.registries, name)
            for cls in [*ev.libraries.subclasses(name, with_own=True), *registered]:
                # A stream whose kind runs processes of its own takes a loader's place.
                is_driver = self._ancestor(cls.scope) in drivers and not ev.hierarchy.defining(
                    cls, "__getitem__"
                )
                if is_driver and not ev.settings.everywhere:
                    seen.add(cls)
                if cls not in seen and not cls.scope.module.is_test:
                    seen.add(cls)
                    kind = name.rpartition(".")[2]
                    verb = "is registered as" if cls in registered else "is"
                    root = self._any_instance(
                        cls,
                        f"`{cls.scope.name}` {verb} a `{kind}`, which its users send to workers",
                    )
                    root.runs = self.methods_run(root.values, entry.runs_methods)
                    root.dataset = cls.scope if "__getitem__" in entry.runs_methods else None
                    yield root
                    if given := self._closures_for(cls):
                        note = f"it is given to a `{cls.scope.name}`, which users send"
                        yield self._assume(cls.scope, given, note)
        for owner, method in self._pickling_classes():
            for cls in ev.hierarchy.family(owner):
                is_internal = cls.scope.is_local and cls is not owner
                if cls not in seen and not cls.scope.module.is_test and not is_internal:
                    seen.add(cls)
                    root = self._any_instance(
                        cls, f"`{cls.scope.name}` has `{method}`, so it is meant to be sent"
                    )
                    # A class that is rebuilt from arguments says nothing about forked workers.
                    inherited = method == "__getstate__"
                    pickler = picklers.get(owner.scope, self._own_pickler)
                    root.mode = root.mode._replace(
                        pickler=pickler, for_workers=False, inherited=inherited
                    )
                    yield root

    def possible_datasets(self, sent: Container[Definition]) -> Iterator[tuple[Scope, Root]]:
        """Classes that a loader could read by index, though no base says so and none is `sent`."""
        ev = self._ev
        owners = (
            ev.hierarchy.class_of(scope)
            for module in ev.program.modules("member", "__getitem__")
            if not module.is_test
            for scope in module.classes_with_member("__getitem__")
            if "__getitem__" in scope.names and not scope.is_local
        )
        seen: set[v.Class] = set()
        for owner in owners:
            ev.budget.renew()
            for cls in ev.hierarchy.family(owner):
                ev.budget.renew()
                if cls not in seen and cls.scope.definition not in sent and self._is_map_style(cls):
                    yield cls.scope, self._any_instance(cls, "it may be used as a dataset")
                seen.add(cls)

    def _is_map_style(self, cls: v.Class) -> bool:
        """Whether it has a dataset's methods, and either a dataset's name or only users make it."""
        hierarchy = self._ev.hierarchy
        if cls.scope.module.is_test or not hierarchy.defining(cls, "__len__"):
            return False
        if any(hierarchy.defining(cls, name) for name in _OF_OTHER_CONTAINERS):
            return False
        own = hierarchy.own_classes(cls)
        if not self._ev.catalog.sent.keys().isdisjoint(hierarchy.library_bases(cls)):
            return False  # `assumed` has judged it.
        if any("dataset" in each.scope.name.lower() for each in own):
            return True
        makers = self._workers.callers(cls.scope)
        return not hierarchy.subclasses(cls.scope) and all(m.module.is_test for m in makers)

    def _closures_for(self, cls: v.Class) -> Values:
        """The closures from the project's factories that a test gives to a class of datasets, or
        to a chain of its methods. A library's tests show how its users put those together."""
        ev, name = self._ev, cls.scope.name
        found: Values = {}
        ev.budget.renew(limits.ASSUMED_ATTRIBUTE)
        paths = filter(is_test_path, ev.program.files("call", name))
        for module in nearest_first(ev.program, ev.budget, paths, [cls.scope]):
            for start in module.calls_by_word[name]:
                frame = ev.any_frame(module.scope_of_call(start))
                chain = module.chained_calls(start)
                given = (x for c in chain for x in (*c.arguments, *(k[1] for k in c.keywords)))
                made = [expr for expr in given if expr and expr[0] == f.CALL]
                if made and cls in ev.calls.callees(start, frame):
                    values = (x for expr in made for x in ev.briefly(ev.evaluate, expr, frame))
                    found |= {x: None for x in values if type(x) is v.Function and x.scope.is_local}
        return found

    def _ancestor(self, cls: Scope) -> v.Class:
        """Its last base among the project's classes that the catalog does not name."""
        ev = self._ev
        owners = ev.hierarchy.own_classes(ev.hierarchy.class_of(cls))
        return [owners[0], *(each for each in owners if not ev.libraries.name_of(each.scope))][-1]

    @cached_property
    def _own_pickler(self) -> str:
        """A project that brings a pickler for closures has made its classes ready for that one."""
        program, picklers = self._ev.program, self._ev.catalog.picklers
        for name, pickler in picklers.items():
            if pickler.closures and not all(map(is_test_path, program.files("library", name))):
                return name
        return ASSUMED.pickler

    def _pickling_classes(self) -> Iterator[tuple[v.Class, str]]:
        for method in sorted(f.PICKLING_METHODS):
            for module in self._ev.program.modules("member", method):
                for scope in module.classes_with_member(method):
                    if method in scope.names:
                        yield self._ev.hierarchy.class_of(scope), method

    def returned_holders(self) -> Iterator[Root]:
        """A library's dataset or transform that a function of the project hands out."""
        ev = self._ev
        names = {
            name
            for name in ev.catalog.sent
            if name in ev.catalog.holders and ev.libraries.is_in_use(name)
        }
        words = sorted({word for name in names for word in ev.libraries.words(name)})
        calls = (call for word in words for call in ev.program.calls_named(word))
        for scope in dict.fromkeys(module.scope_of_call(index) for module, index in calls):
            if scope.returns and not scope.module.is_test:
                ev.budget.renew()
                if not ev.settings.everywhere and is_only_applied(ev, scope):
                    continue
                returned = ev.calls.returned(ev.any_frame(scope))
                for value, origin in returned.items():
                    maker = maker_of(value) if type(value) is v.Library else None
                    if maker and maker.name in names:
                        kind = maker.name.rpartition(".")[2]
                        note = f"a `{kind}` is for its users to send to workers"
                        root = self._assume(scope, {value: origin}, note)
                        root.made_in = None if ev.settings.everywhere else scope
                        yield root

    def everywhere(self) -> Iterator[Root]:
        """Every class, and every function or class that outlives the function which makes it."""
        ev = self._ev
        note = "taken as sent, because of --everywhere"
        for path in ev.program.facts:
            module = ev.program.module(path)
            for scope in () if module.is_test else module.scopes():
                ev.budget.renew()
                frame = ev.any_frame(scope)
                if scope.kind == "class":
                    if not scope.is_local:
                        yield self._any_instance(ev.hierarchy.class_of(scope), note)
                elif scope.children or any(map(module.makes_class, scope.calls)):
                    escaping = dict(ev.calls.returned(frame))
                    merge(escaping, ev.calls.yielded(frame))
                    merge(escaping, ev.side_effects.left_in_arguments(frame))
                    for name in scope.names if scope.kind == "module" else ():
                        bound = ev.variables.final(name, frame).items()
                        merge(
                            escaping,
                            {
                                b: t
                                for b, t in bound
                                if type(b) is v.Function and b.scope.kind == "lambda"
                            },
                        )
                    root = self._assume(scope, escaping, note)
                    root.mode = root.mode._replace(definitions_only=True)
                    yield root

    def _any_instance(self, cls: v.Class, note: str) -> Root:
        return self._assume(cls.scope, {self._ev.hierarchy.any_instance(cls): None}, note)

    def _assume(self, scope: Scope, values: Values, note: str) -> Root:
        route = (Step(scope.module.path, scope.line, note),)
        return Root(scope.definition.place, values, ASSUMED, route, v.LIKELY)


def _label(call: BoundaryCall) -> str:
    """`Pool.map` for `multiprocessing.Pool().map`, and `pickle.dump` as it is."""
    parts = call.name.replace("()", "").lstrip("*.").split(".")
    return parts[-1] if parts[-1][:1].isupper() else ".".join(parts[-2:])
