"""The one object through which rules ask about the project's code."""

from __future__ import annotations

import ast
from functools import cache, partial
from typing import TYPE_CHECKING

from safeify.analysis.model import Definition, Place
from safeify.semantic import arguments
from safeify.semantic.arguments import Binding
from safeify.semantic.attributes import Attribute, Attributes
from safeify.semantic.calls import Calls
from safeify.semantic.classes import Class, Classes
from safeify.semantic.copies import Copies
from safeify.semantic.effects import CallEffects
from safeify.semantic.files import File, Files, Site
from safeify.semantic.globals import Globals
from safeify.semantic.namespaces import Namespace
from safeify.semantic.origins import Origins
from safeify.semantic.pickling import Pickling
from safeify.semantic.references import References
from safeify.semantic.uses import Uses

if TYPE_CHECKING:
    from safeify.analysis.project import Project


class Model:
    """One version of one project. Each answer is worked out when it is first asked for."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.catalog = project.catalog
        self.files = Files(project)
        self.classes = Classes(self.files)
        self.attributes = Attributes(self.classes)
        self.calls = Calls(self.classes)
        references = References(self.classes, self.attributes)
        uses = Uses(self.classes, self.attributes, references, self.calls)
        self.uses, self.uses_of_all = uses.of, uses.of_all
        self.origins = Origins(self.classes, self.attributes, references, self.calls).of
        self.globals = Globals(self.files, references, uses)
        self.copies = Copies(self.files).of
        self.namespace = cache(partial(Namespace, self.files))
        self.pickling = cache(Pickling)

    def file(self, path: str) -> File:
        return self.files.get(path)

    def site(self, where: Place | Definition) -> Site:
        """The node at a place, or that of a definition."""
        return self.files.site(where)

    def cls(self, definition: Definition) -> Class:
        return self.classes.of(definition)

    def attribute(self, cls: Class, name: str) -> Attribute:
        """`name` is the key in `__dict__`, so mangled if it is private."""
        return self.attributes.of(cls, name)

    def bind(self, call: Site, function: Definition) -> Binding:
        return arguments.bind(call, self.site(function))

    def effects(self, call: Site) -> CallEffects:
        assert isinstance(call.node, ast.Call)
        return CallEffects(call.file, call.node)
