"""Follows a message as pickle would, or as a forked child could, and reports every hazard."""

from __future__ import annotations

import os
import sys
from _io import FileIO

from . import descriptors, objects, record
from .objects import ATOMS, CONTAINERS, FUNCTION, METHOD, MODULE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .objects import Child
    from .record import Record

    Link = tuple[Any, str, Any]  # the parent's link or None, the label, the value
    Report = Callable[[Record], None]

_REFUSALS = ("pickl", "serializ", "through inheritance", "local object")
_HEAP_TYPE = 1 << 9
# What every process has, and multiprocessing sees to.
_PROCESS_INTERNALS = ("_config", "_popen", "_target", "_args", "_kwargs")


class Walk:
    def __init__(self, report: Report, heartbeat: Callable[[], object]) -> None:
        self._report = report
        self._heartbeat = heartbeat
        self._seen: dict[int, Any] = {}  # The values keep their ids from being used again.
        self._reported: set[Any] = set()

    def follow(self, roots: list[Child]) -> None:
        level: list[Link] = [(None, label, value) for label, value in roots]
        while level:  # Breadth first, so that the shortest path is the one reported.
            links, level = level, []
            for link in links:
                value = link[2]
                if type(value) in ATOMS or id(value) in self._seen:
                    continue
                self._seen[id(value)] = value
                if len(self._seen) % 1000 == 0:
                    self._heartbeat()
                children = objects.items(value) if type(value) in CONTAINERS else self.visit(link)
                level += [(link, label, child) for label, child in children]

    def visit(self, link: Link) -> list[Child]:
        raise NotImplementedError

    def report(self, kind: str, link: Link, **details: Any) -> None:
        chain = _chain(link)
        holders = tuple(
            (type(parent[2]), label if label.startswith(".") else "")
            for parent, label, _ in chain[1:]
            if type(parent[2]) not in CONTAINERS
        )
        key = (kind, type(link[2]), repr(details), holders[-3:])
        if key not in self._reported:
            self._reported.add(key)
            steps = [_describe_step(label, value) for _, label, value in chain]
            self._report({"kind": kind, "steps": steps, **details})


class InheritedWalk(Walk):
    """Finds open files, whatever `__getstate__` would drop."""

    def visit(self, link: Link) -> list[Child]:
        value = link[2]
        if type(value) is FileIO:
            descriptor = descriptors.identity(value)
            if descriptor and not any(_knows_its_process(each[2]) for each in _chain(link)):
                self.report("descriptor", link, descriptor=descriptor)
            return []
        return objects.held_by(value) + objects.items(value)


class PickledWalk(Walk):
    """Finds what pickle would refuse, or could not load.

    Unless `run_code`, it stops at an object with pickling methods of its own, and reports its
    class for the analysis to read.
    """

    def __init__(
        self,
        report: Report,
        heartbeat: Callable[[], object],
        *,
        process: Any,
        by_value: bool,
        run_code: bool,
    ) -> None:
        super().__init__(report, heartbeat)
        self._process = process  # the one that is starting, if any
        self._by_value = by_value
        self._run_code = run_code
        self._reducers = dict(sys.modules["copyreg"].dispatch_table)
        # Connections, sockets, shared ctypes and the like: their reducers have side effects.
        reduction = sys.modules.get("multiprocessing.reduction")
        self._accepted = set(reduction.ForkingPickler._extra_reducers if reduction else ())
        if by_value:
            for name, module in list(sys.modules.items()):
                if name.endswith("cloudpickle") and hasattr(module, "CloudPickler"):
                    self._accepted.update(module.CloudPickler.dispatch_table)
        # Whether each has pickling methods, and whether it has `__getattr__`.
        self._classes: dict[type, tuple[bool, bool]] = {}

    def visit(self, link: Link) -> list[Child]:
        value = link[2]
        cls = type(value)
        sort = objects.sort_of(cls)
        if cls is FUNCTION:
            return self._visit_function(link)
        if cls is METHOD:
            return self._visit_method(link)
        if sort == objects.PARTIAL:
            return objects.held_by(value)
        if sort == objects.ARRAY:
            return objects.items(value)
        if sort == objects.PROCESS:
            return self._visit_process(link)
        if sort == objects.SHARED and self._process is None:
            return self._refuse(link, "it can be passed only as a process starts")
        if sort == objects.TENSOR and self._run_code and value.requires_grad and not value.is_leaf:
            return self._refuse(link, "torch does not send a non-leaf tensor that requires grad")
        if sort != objects.OTHER or cls in self._accepted:
            return []
        if issubclass(cls, type) and cls not in self._reducers:
            self._check_class_name(link, value)
            return []
        if issubclass(cls, MODULE) and self._by_value:
            return []
        return self._visit_instance(link)

    def _refuse(self, link: Link, error: str) -> list[Child]:
        self.report("object", link, error=error)
        del self._seen[id(link[2])]  # Each attribute that holds it needs a fix of its own.
        return []

    def _visit_function(self, link: Link) -> list[Child]:
        function = link[2]
        if _is_found_by_name(function, function.__qualname__, self._run_code):
            self._note_if_in_main(link, function)
            self._note_if_target(link, function)
            return []
        if not self._by_value:
            self.report("function", link, subject=record.describe_function(function))
        return objects.captures(function)

    def _visit_method(self, link: Link) -> list[Child]:
        receiver, function = link[2].__self__, link[2].__func__
        if type(function) is FUNCTION and not self._by_value:
            self._note_if_target(link, function)
            cls = receiver if issubclass(type(receiver), type) else type(receiver)
            name = function.__name__
            if objects.lookup(cls, name) is None and objects.lookup(type(cls), name) is None:
                self.report("method", link, subject=record.describe_function(function))
        return [(".__self__", receiver)]

    def _visit_process(self, link: Link) -> list[Child]:
        process = link[2]
        state = objects.attributes(process)
        if process is not self._process and (self._process is None or state.get("_popen")):
            return self._refuse(link, "a process can be passed only to itself, as it starts")
        if objects.has_pickling_code(type(process)):
            held = self._visit_instance(link)
        else:
            self._check_class_name(link, type(process))
            held = objects.held_by(process)
        return [(label, value) for label, value in held if label[1:] not in _PROCESS_INTERNALS]

    def _check_class_name(self, link: Link, cls: type) -> None:
        if self._by_value or cls.__module__ == "builtins":
            return
        if not _is_found_by_name(cls, cls.__qualname__, self._run_code):
            self.report("class", link, subject=record.describe_class(cls))
        else:
            self._note_if_in_main(link, cls)

    def _note_if_target(self, link: Link, function: Any) -> None:
        is_given = link[0] is None or link[1] == ".func"
        if is_given and not record.is_library(function.__code__.co_filename):
            self.report("target", link, subject=record.describe_function(function))

    def _note_if_in_main(self, link: Link, named: Any) -> None:
        """Record a name from the main module. Reading tells whether a fresh worker lacks it."""
        file = vars(sys.modules["__main__"]).get("__file__")
        if named.__module__ == "__main__" and type(file) is str and not self._by_value:
            self.report("main", link, file=record.absolute(file), symbol=named.__qualname__)

    def _visit_instance(self, link: Link) -> list[Child]:
        value = link[2]
        cls: Any = type(value)
        is_new = cls not in self._classes
        if is_new:
            has_code = objects.has_pickling_code(cls) or cls in self._reducers
            self._classes[cls] = has_code, objects.lookup(cls, "__getattr__") is not None
            if has_code or not self._run_code:
                self.report("instance", link)
        has_code, forwards = self._classes[cls]
        if (has_code or forwards) and not self._run_code:
            return []
        try:
            reducer = self._reducers.get(cls)
            # Protocol 5 lends buffers out where the others copy them.
            reduced = reducer(value) if reducer else cls.__reduce_ex__(value, 5)
            if isinstance(reduced, str):
                if self._by_value or _is_found_by_name(value, reduced, self._run_code):
                    return []
                return self._refuse(link, f"pickle cannot find it as `{reduced}`")
            children = _parts(value, reduced)
        except Exception as error:
            if is_refusal(error):
                return self._refuse(link, _describe_error(error))
            if has_code:
                return []  # The error may come from the snapshot, where files lead nowhere.
            if forwards:  # Before Python 3.11, pickling asks it for `__getstate__`.
                self.report("getattr", link, error=_describe_error(error))
            return objects.held_by(value) + objects.items(value)
        if is_new and forwards:
            self._check_getattr(link, reduced)
        if issubclass(cls, BaseException) and self._run_code:
            self._check_exception(link, reduced)
        if any(child is cls for _, child in children) and type(cls) not in self._reducers:
            self._check_class_name(link, cls)
            return [(label, child) for label, child in children if child is not cls]
        return children

    def _check_getattr(self, link: Link, reduced: Any) -> None:
        """Ask an instance with no state for `__setstate__`, as unpickling does."""
        if len(reduced) < 3 or reduced[2] is None:
            return
        try:
            blank = reduced[0](*reduced[1])
        except Exception:
            return
        try:
            getattr(blank, "__setstate__", None)
        except Exception as error:
            self.report("getattr", link, error=_describe_error(error))

    def _check_exception(self, link: Link, reduced: Any) -> None:
        try:
            copy = reduced[0](*reduced[1])
        except TypeError as error:
            self.report("exception", link, error=_describe_error(error))
            return
        except Exception:
            return
        if reduced[0] is type(link[2]) and repr(copy.args) != repr(link[2].args):
            self.report("altered-exception", link)


def is_refusal(error: Exception) -> bool:
    return any(word in str(error.args[:1]).lower() for word in _REFUSALS)


def _parts(value: Any, reduced: Any) -> list[Child]:
    """What `__reduce_ex__` returned, each part under the name that it has on the object."""
    padded: list[Any] = [*reduced, None, None, None]
    factory, arguments, state, list_items, dict_items = padded[:5]
    names = {id(item): label for label, item in objects.held_by(value) if label}
    if hasattr(type(value), "default_factory") and issubclass(type(value), dict):
        names[id(value.default_factory)] = ".default_factory"
    parts = [(names.get(id(part), ".__reduce__()"), part) for part in (factory, *arguments)]
    # A state is a dict of attributes, or often a tuple with such dicts in it.
    for part in state if type(state) is tuple else (state,):
        if type(part) is dict and id(part) not in names:
            parts += [(objects.attribute_label(name), item) for name, item in part.items()]
        else:
            parts.append((names.get(id(part), ".__getstate__()"), part))
    if list_items is not None:
        parts += objects.items(list(list_items))
    for key, item in dict_items or ():
        parts += [(objects.subscript(key), item), (".keys()", key)]
    return parts


def _is_found_by_name(value: Any, symbol: str, run_code: bool) -> bool:
    if "<" in symbol:
        return False
    module = getattr(value, "__module__", None)
    if module is None or not run_code:
        return True
    try:
        found = sys.modules.get(module) or __import__(module, fromlist=["*"])
        for name in symbol.split("."):
            found = getattr(found, name)
    except Exception:
        return False
    return found is value


def _knows_its_process(value: Any) -> bool:
    """Whether it keeps the process id, and so means to open its file again after a fork."""
    held = [*objects.attributes(value).values(), *objects.contents(value, 64)]
    held += [part for item in held if type(item) is tuple for part in item[:4]]
    ids = (os.getpid(), os.getppid())  # In a snapshot, the program is the parent.
    return any(type(item) is int and item in ids for item in held)


def _chain(link: Link | None) -> list[Link]:
    chain = []
    while link is not None:
        chain.append(link)
        link = link[0]
    return chain[::-1]


def _describe_step(label: str, value: Any) -> Record:
    cls = type(value)
    bases = [base for base in cls.__mro__ if base.__flags__ & _HEAP_TYPE]
    return {
        "label": label,
        "type": objects.name_of(cls),
        "classes": [record.describe_class(base) for base in bases],
    }


def _describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:200]
