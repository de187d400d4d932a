"""Which reads of an attribute may be made on the copy that another process gets."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property

from safeify.analysis.model import Definition, Passage, Resolved, WorkerEntry
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess, accesses_in
from safeify.semantic.calls import Visit
from safeify.semantic.classes import CONSTRUCTORS, COPYING_METHODS, Class, Method
from safeify.semantic.edges import Edge
from safeify.semantic.model import Model

# These run on an object as it is made or copied, so never on one that has arrived.
ON_THE_ORIGINAL = (*CONSTRUCTORS, *COPYING_METHODS)
_ENDS_A_LIFE = ("__enter__", "__exit__", "__del__")


class Readers:
    """The code that runs on the copies of one class's instances."""

    def __init__(self, model: Model, cls: Class, passage: Passage) -> None:
        self._model = model
        self._cls = cls
        self._passage = passage
        self._methods = {m.definition: m for each in cls.relatives for m in each.own_methods}

    @cached_property
    def entries(self) -> list[WorkerEntry]:
        """Where the workers that get a copy start. Empty if that code is not the project's."""
        family = {each.definition for each in (self._cls, *self._cls.subclasses)}
        ends = {(step.path, step.line) for step in self._passage.route[-1:]}
        return [
            entry
            for entry in self._model.project.crossings.workers
            if entry.receiver in family or (entry.boundary.path, entry.boundary.line) in ends
        ]

    def in_worker(self, function: Definition) -> bool:
        """Whether a worker is seen to run a function, on an object that it did not make."""
        visit = self._run_by_workers.get(function)
        if visit is None or self._is_on_the_original(function):
            return False
        makers = [each for each in self._methods if self._is_on_the_original(each)]
        if not any(_holds(maker, step.path, step.line) for maker in makers for step in visit.route):
            return True
        roots = self._model.calls.roots(function, self._is_from_the_original)
        return any(map(self._starts_a_worker, roots))

    @cached_property
    def _run_by_workers(self) -> dict[Definition, Visit]:
        calls, workers = self._model.calls, self._model.project.crossings.workers
        searches = [calls.run_by(entry, guesses=True) for entry in self.entries]
        searches += [calls.run_by(entry) for entry in workers if not self._is_for_a_sibling(entry)]
        searches += [
            calls.below(each.definition, guesses=True) for each in self._called_on_arguments()
        ]
        return {visit.function: visit for visits in reversed(searches) for visit in visits}

    def _called_on_arguments(self) -> Iterator[Method]:
        """The class's methods that an entry calls on a parameter which could not be resolved."""
        model = self._model
        for entry in map(model.site, dict.fromkeys(each.function for each in self.entries)):
            for parameter in (
                nodes.all_parameters(entry.node) if isinstance(entry.node, nodes.Function) else ()
            ):
                for use in model.uses(entry.at(parameter), "here", parts=False):
                    is_call = use.kind == "method" and use.value.is_itself
                    method = self._cls.method(use.name) if is_call else None
                    if method and use.site.resolve() in (Resolved(), Resolved(unknown=True)):
                        yield method

    def in_workers(self, reads: list[AttributeAccess]) -> list[AttributeAccess]:
        """The reads that workers are seen to make of the value that was sent."""
        return [r for r in reads if self.in_worker(r.site.inside) and not _follows_a_store(r)]

    def unseen_read(self, reads: list[AttributeAccess]) -> str | None:
        """A doubt, unless it is shown that workers make no reads but those of `in_workers`."""
        calls = self._model.calls
        for read in reads:
            function = read.site.inside
            if self._is_on_the_original(function) or _follows_a_store(read):
                continue
            roots = calls.roots(function, self._is_from_the_original)
            uncalled = [root for root in roots if calls.process_of(root) == "unknown"]
            if (
                not roots.complete
                or function in self._run_by_syntax
                or any(map(self._starts_a_worker, roots))
                or any(self._may_be_called_unseen(root) for root in uncalled)
            ):
                return f"workers may use it, in {where(read)}"
        return None

    def only_on_the_original(self, function: Definition) -> bool:
        """Whether it runs only while an object is made or copied."""
        if self._is_on_the_original(function):
            return True
        return self._model.calls.roots(function, self._is_from_the_original).is_surely_empty

    def _is_on_the_original(self, function: Definition) -> bool:
        return function in self._methods and function.name in ON_THE_ORIGINAL

    def _is_from_the_original(self, edge: Edge) -> bool:
        return self._is_on_the_original(edge.caller)

    def _is_for_a_sibling(self, entry: WorkerEntry) -> bool:
        """Whether it is a method that the class shares with another, and is that one's entry."""
        family = (None, *(each.definition for each in self._cls.relatives))
        return entry.function in self._methods and entry.receiver not in family

    def _starts_a_worker(self, root: Definition) -> bool:
        entries = [e for e in self._model.project.crossings.workers if e.function == root]
        is_for_siblings = entries and all(map(self._is_for_a_sibling, entries))
        return self._model.calls.process_of(root) == "worker" and not is_for_siblings

    def _may_be_called_unseen(self, root: Definition) -> bool:
        if nodes.is_dunder(root.name):
            return False  # `_run_by_syntax` has those that count.
        is_handed_on = not self._model.calls.callers(root).complete
        return is_handed_on or (root in self._methods and self._dispatches_by_name)

    @cached_property
    def _run_by_syntax(self) -> set[Definition]:
        """What the special methods run, since any library that gets the copy may call those."""
        calls = self._model.calls
        special = (
            method
            for method in self._methods.values()
            if nodes.is_dunder(method.name)
            and method.name not in (*ON_THE_ORIGINAL, *_ENDS_A_LIFE)
            and not self._hands_out_work(method)
        )
        return {visit.function for method in special for visit in calls.below(method.definition)}

    def _hands_out_work(self, method: Method) -> bool:
        """Whether it sends something to workers, and so runs in their parent."""
        places = (entry.boundary for entry in self._model.project.crossings.workers)
        return any(_holds(method.definition, place.path, place.line) for place in places)

    @cached_property
    def _dispatches_by_name(self) -> bool:
        """Whether a worker picks one of the object's methods with `getattr`."""
        return any(
            isinstance(call := method.file.parent(load), ast.Call)
            and nodes.is_name(call.func, "getattr")
            and nodes.string(call.args[1]) is None
            and self.in_worker(method.definition)
            for method in self._methods.values()
            for load in method.self_loads
        )


def where(access: AttributeAccess) -> str:
    """The function and the place of an access, for a message."""
    function = access.site.inside
    symbol = "the script" if function.kind == "module" else f"`{function.symbol}`"
    return f"{symbol} ({access.site.where})"


def unguarded(reads: list[AttributeAccess]) -> list[AttributeAccess]:
    """The reads in functions that never ask whether there is a value."""
    careful = {read.site.inside for read in reads if read.is_test}
    return [read for read in reads if read.site.inside not in careful]


def _holds(function: Definition, path: str, line: int) -> bool:
    return path == function.place.path and function.place.line <= line <= function.end_line


def _follows_a_store(read: AttributeAccess) -> bool:
    """Whether its own method has always set the attribute by then."""
    others = accesses_in(read.method) if read.method else []
    stores = [each.node for each in others if (each.kind, each.name) == ("store", read.name)]
    return bool(stores) and read.file.flow.always_passes(stores, read.node)
