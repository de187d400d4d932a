"""A place in a module, a class or a function's memo where a handle is kept."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from safeify.rules.handles.openings import Opening, named_for
from safeify.semantic import nodes
from safeify.semantic.classes import Class
from safeify.semantic.files import File, Site
from safeify.semantic.model import Model
from safeify.semantic.references import Global


@dataclass(frozen=True)
class Cache:
    # A dict of handles; one handle opened on first use; a function's memo; one opened on import.
    kind: Literal["keyed", "single", "memoised", "eager"]
    opening: Opening
    site: Site  # the statement that stores the handle
    name: str
    cls: Class | None = None

    @property
    def file(self) -> File:
        return self.site.file

    @property
    def function(self) -> nodes.Function | None:
        return self.file.function_around(self.site.node)

    @property
    def symbol(self) -> str:
        return f"{self.cls.name}.{self.name}" if self.cls else self.name

    @cached_property
    def references(self) -> list[Site]:
        """Every place in the project that names it."""
        model = self.opening.model
        if self.cls:
            found = [access.site for access in model.attribute(self.cls, self.name).accesses]
        else:
            found = [
                each.site for each in model.globals.references.to(Global(self.file.path, self.name))
            ]
        return sorted(found, key=lambda site: (site.path, nodes.start(site.node)))

    @property
    def mentions(self) -> list[Site]:
        """Those in the functions of its own file."""
        own = (site for site in self.references if site.file is self.file)
        return [site for site in own if self.file.function_around(site.node)]


def caches_of(opening: Opening) -> Iterator[Cache]:
    """The long-lived places that a new handle goes to."""
    model, pending = opening.model, [opening.site]
    for made in pending:
        uses = [use for use in model.uses(made, "here", parts=False) if use.value.is_itself]
        if any(use.kind == "enter" for use in uses):
            continue
        for use in (use for use in uses if use.site.inside == made.inside):
            site, file = use.site, use.site.file
            function = file.function_around(site.node)
            if use.kind == "return" and function:
                if any(named_for(file, "memoises", word) for word in nodes.decorators(function)):
                    yield Cache("memoised", opening, site.at(site.statement), site.inside.name)
                    continue
                places = (
                    e.place
                    for e in model.calls.edges_to(site.inside)
                    if e.kind == "call" and not e.guessed
                )
                calls = [
                    model.site(place) for place in places if model.project.may_outlive_caller(place)
                ]
                pending += [call for call in calls if call not in pending]
            elif use.kind == "store":
                is_default = use.call is not None and nodes.last_name(use.call) == "setdefault"
                targets = (
                    [use.call.func]
                    if use.call and is_default
                    else nodes.targets_of(file, site.node)
                )
                for target in targets:
                    is_keyed = is_default or isinstance(target, ast.Subscript)
                    place = getattr(target, "value", target) if is_keyed else target
                    yield from _cache_at(model, opening, site.at(place), is_keyed)


def _cache_at(model: Model, opening: Opening, place: Site, is_keyed: bool) -> Iterator[Cache]:
    node, file, statement = place.node, place.file, place.at(place.statement)
    function = file.function_around(node)
    kind: Literal["keyed", "single"] = "keyed" if is_keyed else "single"
    if isinstance(node, ast.Name):
        scope = file.variable(node).scope
        if function is None and not is_keyed:
            cls = model.cls(file.definition(scope.node)) if scope.kind == "class" else None
            yield Cache("eager", opening, statement, node.id, cls)
        elif function and scope.kind == "module":
            yield Cache(kind, opening, statement, node.id)
    elif isinstance(node, ast.Attribute) and (method := model.classes.method_around(place)):
        cls, owner = method.owner, file.resolve(node.value)
        is_shared = (
            is_keyed and method.attribute(node) and not model.attribute(cls, node.attr).own_stores
        )
        is_on_class = cls.definition in owner.classes and not owner.instances
        if isinstance(cls.member(node.attr), ast.Assign | ast.AnnAssign) and (
            is_on_class or is_shared
        ):
            yield Cache(kind, opening, statement, node.attr, cls)
