"""The code that reaches an instance's attributes without naming them, as `vars(obj)` does."""

from __future__ import annotations

import ast
from functools import cached_property

from safeify import limits
from safeify.analysis.found import Found, nearest
from safeify.semantic import nodes
from safeify.semantic.classes import CONSTRUCTORS, COPYING_METHODS, Class
from safeify.semantic.files import File, Files, Site

_PICKS_ONE = ("get", "pop", "setdefault", "update")


class Namespace:
    """That of the instances of a class and its subclasses, as the files near the class use it."""

    def __init__(self, files: Files, cls: Class) -> None:
        self._files, self._cls = files, cls
        self._family = {each.definition for each in (cls, *cls.subclasses)}

    @cached_property
    def dicts(self) -> list[Site]:
        """Each `__dict__` or `vars()` of an instance."""
        return self._on_instances("vars", "__dict__")

    @cached_property
    def listing(self) -> Site | None:
        """Where code goes through all the attributes, and so would meet a new, private one."""
        for site in [*self.dicts, *self._on_instances("dir")]:
            is_picked = isinstance(site.parent, ast.Subscript | ast.Compare)
            is_picked |= nodes.last_name(site.parent) in _PICKS_ONE
            is_picked |= not isinstance(getattr(site.node, "ctx", ast.Load()), ast.Load)
            if not (is_picked or site.inside.name in COPYING_METHODS or _is_choosy(site)):
                return site
        return None

    @cached_property
    def setters(self) -> list[Site]:
        """The places that set attributes by computed names, other than to fill a copy."""
        calls = (s for s in self._on_instances("setattr") if not _has_literal_name(s.node))
        found = [*calls, *filter(_is_updated, self.dicts)]
        return [site for site in found if site.inside.name not in COPYING_METHODS]

    @property
    def is_set_later(self) -> bool:
        """Whether one of the setters runs once the object is made."""
        return any(site.inside.name not in CONSTRUCTORS for site in self.setters)

    def setter_of(self, name: str) -> Site | None:
        """One of the setters, if code near the class spells a name as a keyword or a string."""
        for file in map(self._files.get, self._near if self.setters else ()):
            for node in file.parsed.walk_naming(name):
                is_keyword = isinstance(node, ast.keyword) and node.arg == name
                is_key = nodes.string(node) == name
                if (is_keyword or is_key) and file.site(node).inside.name not in COPYING_METHODS:
                    return self.setters[0]
        return None

    def _on_instances(self, *words: str) -> list[Site]:
        found = []
        for file in self._files_with(*words):
            for node in file.parsed.walk_naming(*words):
                match node:
                    case ast.Attribute(owner, word) | ast.Call(ast.Name(word), [owner, *_]):
                        instances = file.resolve(owner).instances if word in words else ()
                        found += [] if self._family.isdisjoint(instances) else [file.site(node)]
        return found

    def _files_with(self, *words: str) -> list[File]:
        def has(path: str) -> bool:
            summaries = self._files.project.summaries_with(path, *words)
            return any(w in each.names or w in each.attributes for each in summaries for w in words)

        return [self._files.get(path) for path in filter(has, self._near)]

    @cached_property
    def _near(self) -> Found[str]:
        """The class's files, those on its routes, the helpers that these import, and its users."""
        project = self._files.project
        homes = sorted({each.path for each in self._cls.relatives})
        sent = (each for each in project.crossings.classes if each.definition in self._family)
        own = [*homes, *(step.path for each in sent for step in each.passage.route)]
        helpers = (
            other for path in own if project.has_file(path) for other in project.imports(path)
        )
        users = (other for path in homes for other in project.importers(path))
        paths = list(filter(project.has_file, dict.fromkeys([*own, *helpers, *users])))
        return nearest(paths, limits.FILES_FOR_A_NAMESPACE)


def _is_choosy(mapping: Site) -> bool:
    """Whether its statement skips private names, or asks for what no string or number has."""
    for call in nodes.calls_in(mapping.statement):
        word, given = nodes.called_name(call), nodes.string(call.args[-1]) if call.args else None
        if word == "startswith" and given == "_":
            return True
        if word == "hasattr" and given and not any(hasattr(each, given) for each in (str, int)):
            return True
    return False


def _has_literal_name(call: ast.AST) -> bool:
    return any(map(nodes.string, getattr(call, "args", ())[1:2]))


def _is_updated(mapping: Site) -> bool:
    is_update = nodes.last_name(nodes.method_call(mapping.file, mapping.node)) == "update"
    return is_update or bool(mapping.file.added_to(mapping.node))
