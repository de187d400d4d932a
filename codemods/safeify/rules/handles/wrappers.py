"""A project's own class around a handle, which may write but is known to read where it is held."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.catalog.effects import Does
from safeify.catalog.handles import Position
from safeify.rules.handles.attributes import HandleAttribute
from safeify.rules.handles.openings import named_for
from safeify.semantic import nodes
from safeify.semantic.classes import Class, Method
from safeify.semantic.files import Site
from safeify.semantic.model import Model

_MODE_PARAMETERS = ("mode", "flag")
_READ_MODES = ("r", "rb", "rt")


def position_of(attribute: HandleAttribute) -> Position | None:
    """How the handle remembers where it has read to, if it does."""
    if attribute.wrappers:
        return _position_of_class(attribute.model, attribute.model.cls(attribute.wrappers[0]))
    if attribute.is_pointer:
        return Position()
    return next((entry.position for entry in attribute.kinds if entry.position), None)


def _position_of_class(model: Model, wrapper: Class) -> Position:
    """Judged by the names of the functions that each method calls."""

    def does(method: Method, effect: Does) -> bool:
        below = model.calls.below(method.definition, wrapper.definition)
        own = (model.site(visit.function) for visit in below if visit.receiver)
        return any(named_for(s.file, effect, call) for s in own for call in nodes.calls_in(s.node))

    methods = list(wrapper.methods())
    sets = tuple(method.name for method in methods if does(method, "seeks"))
    readers = (m for m in methods if does(m, "reads-on") and not does(m, "opens-pointer"))
    advances = tuple(method.name for method in readers if method.name not in sets)
    return Position(advances=advances, sets=sets, neutral=("close",))


def reading_holders(attribute: HandleAttribute) -> Iterator[tuple[Method, ast.expr, Site]]:
    """Each `self.x = Wrapper(..., "r")`, of a class whose mode is its constructor's argument."""
    model, cls = attribute.model, attribute.cls
    for constructor in filter(None, (c.own_method("__init__") for c in (cls, *cls.subclasses))):
        modes = [
            name for name in nodes.parameter_names(constructor.node) if name in _MODE_PARAMETERS
        ]
        for edge in model.calls.edges_to(constructor.definition) if modes else ():
            call = model.files.site_near(edge.place)
            if edge.guessed or not isinstance(call.node, ast.Call):
                continue
            mode = model.bind(call, constructor.definition).value(modes[0])
            method = model.classes.method_around(call)
            if method and nodes.string(mode) in _READ_MODES:
                targets = nodes.targets_of(call.file, call.node)
                yield from ((method, each, call) for each in targets if method.attribute(each))
