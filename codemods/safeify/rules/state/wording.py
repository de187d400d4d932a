"""What each kind of state is called, the error that it causes, and what a person can do."""

from __future__ import annotations

import ast

from safeify.analysis.model import Resource
from safeify.catalog.handles import Handle
from safeify.semantic import nodes
from safeify.semantic.model import Model

RULE = "unpicklable-state"

_NOUNS = {
    "lock": "a thread lock",
    "thread-local": "thread-local storage",
    "process": "a started process",
    "view": "a view of a dict",
    "module": "a module",
    "generator": "a generator",
    "standard": "a standard stream",
}
_FAULTS = {
    "shared": "can be passed to a process only as it starts",
    "index": "arrives empty",
    "iterator": "cannot be pickled from Python 3.14",
    "counter": "cannot be pickled from Python 3.14",
}
_ADVICE = {
    "lock": "use a `multiprocessing.Manager().Lock()`, which all processes share",
    "thread-local": "send the values that are in it",
    "pool": "keep the pool in the parent, and send the workers only what they need",
    "thread": "keep it in the parent, or start it in the worker",
    "process": "keep it in the parent, and send the workers only what they need",
    "shared": "pass it as the process starts (`Process(args=...)`, or a pool's `initargs`), "
    "or use one from `multiprocessing.Manager()`",
    "view": "send a `list(...)` of it",
    "module": "send the module's name, and import it in the worker",
    "generator": "use a `list(...)` of it, or make it in the worker",
    "iterator": "keep the items and a position, or make it in the worker",
    "counter": "count in an integer",
    "weakref": "send the objects themselves, and refer to them weakly again in `__setstate__`",
    "cache": "send what it is made from, and make it in the worker",
    "standard": "have the worker use its own, which has the same name",
}


def maker_name(model: Model, resource: Resource) -> str:
    """The library's name for the call that made a resource."""
    site, names = model.site(resource.made_at), resource.entry.call
    function = site.node.func if isinstance(site.node, ast.Call) else site.node
    resolved = site.file.resolve(function).library if isinstance(function, ast.expr) else ()
    alike = [name for name in names if name.endswith(f".{nodes.called_name(site.node)}")]
    return ([name for name in resolved if name in names] or alike or names)[0]


def noun_for(entry: Handle, maker: str) -> str:
    if entry.is_object:
        return f"`{maker}`"
    if entry.kind in _NOUNS:
        return _NOUNS[entry.kind]
    name = maker.removeprefix("builtins.").removesuffix("()")
    if "()" in name:
        return f"the result of `{name.rpartition('.')[2]}`"
    return f"{'an' if name[0] in 'aeio' else 'a'} `{name}`"


def fault_of(entry: Handle) -> str:
    """What is wrong with it, as the end of a sentence."""
    return _FAULTS.get(entry.kind, "cannot be pickled")


def advice_for(entry: Handle) -> str:
    if entry.managed:
        return (
            f"use a `multiprocessing.Manager().{entry.managed}()` if the processes share it; "
            "if not, make a new one in `__setstate__`"
        )
    return _ADVICE.get(entry.kind, "make it in the process that uses it")
