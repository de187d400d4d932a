"""Hands out the names of what is hoisted, so that none is taken twice."""

from __future__ import annotations

import ast
import builtins
import keyword
from collections import defaultdict
from functools import cached_property

from safeify.rewrite.names import identifiers
from safeify.rules.hoisting.methods import method_name
from safeify.rules.hoisting.naming import Rivals, candidates, count_rivals
from safeify.rules.hoisting.source import Source
from safeify.semantic.classes import Class
from safeify.semantic.nodes import Function
from safeify.semantic.scopes import Variable


class Names:
    """Hands out the module-level names of one file, for one round."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._given: set[str] = set()
        self._special = {"__getattr__", "__dir__", *source.context.submodules(source.path)}
        self._helpers: dict[str, str] = {}
        self._methods: dict[Class, set[str]] = defaultdict(set)
        # A function can be in several plans, of which one is applied. It needs only one name.
        self.chosen: dict[tuple[ast.AST, bool], str] = {}

    def can_keep(self, name: str, leaving: Variable | None, at: ast.AST) -> bool:
        """Whether a name is free at module level once the variable `leaving` is gone."""
        source = self._source
        if self._is_taken(name) or (name.startswith("__") and not name.endswith("__")):
            return False
        for scope in source.scopes.around(at).chain():
            other = scope.variables.get(name)
            if not other and scope.kind == "module" and source.scopes.lookup(name, scope).loads:
                return False  # It would hide a builtin, or what `import *` gives.
            if other and other is not leaving and (scope.kind != "class" or other.loads):
                return False
        return name.startswith("_") or not self._is_star_imported(name)

    def _is_taken(self, name: str) -> bool:
        return name in self._given or name in self._special

    def reserve(self, name: str, leaving: Variable | None, at: ast.AST) -> bool:
        """Let a definition keep its own name at module level, if that is free."""
        if (at, False) not in self.chosen and self.can_keep(name, leaving, at):
            self.chosen[at, False] = self.keep(name)
        return self.chosen.get((at, False)) == name

    def keep(self, name: str) -> str:
        self._given.add(name)
        return name

    def new(self, wanted: list[str], leaving: Variable | None = None) -> str:
        """The first of the wanted names that is free, or else the first with a number."""
        source = self._source
        for name in wanted:
            if leaving and leaving.name == name:
                if self.can_keep(name, leaving, leaving.bindings[0]):
                    return self.keep(name)
            elif not self._is_taken(name) and name not in identifiers(source.parsed):
                return self.keep(source.context.free_name(source.path, name))
        return self.keep(source.context.free_name(source.path, wanted[0]))

    def public(self, names: list[str]) -> list[str]:
        """Those of some names that can do without their underscore."""
        bare = (name.lstrip("_") for name in names)
        usable = (n for n in bare if n.isidentifier() and not keyword.iskeyword(n))
        return [n for n in usable if not (hasattr(builtins, n) or self._is_star_imported(n))]

    def candidates(self, node: Function) -> list[str]:
        return candidates(self._source, node, self._rivals)

    @cached_property
    def _rivals(self) -> Rivals:
        return count_rivals(self._source)

    def for_method(self, cls: Class, node: Function) -> str:
        """The name of a function that becomes a method."""
        name = method_name(self._source, cls, self.candidates(node), self._methods[cls])
        self._methods[cls].add(name)
        return name

    def for_helper(self, wanted: str) -> str:
        """The name of a helper that several fixes may define."""
        if wanted not in self._helpers:
            self._helpers[wanted] = self.new([wanted])
        return self._helpers[wanted]

    def helper_in_scope(self, wanted: str, docstring: str, user: ast.stmt) -> str | None:
        """The name under which an earlier run has defined or imported a helper class."""
        source = self._source
        for name in (wanted, f"{wanted}_2"):
            variable = source.scopes.lookup(name, source.scopes.module)
            binding = variable.only_binding
            is_ours = isinstance(binding, ast.ClassDef) and ast.get_docstring(binding) == docstring
            module = getattr(source.file.parent(binding), "module", "") if binding else ""
            is_shared = (module or "").endswith("_partials")
            if (is_ours or is_shared) and source.is_settled(variable, user):
                return name
        return None

    def _is_star_imported(self, name: str) -> bool:
        """A new public name would replace that of a module that imports `*` from this one."""
        source = self._source
        if "__all__" in source.scopes.module.variables:
            return False
        project = source.project
        return any(
            project.may_import_name(path, "*") and name in identifiers(project.file(path))
            for path in project.importers(source.path)
        )
