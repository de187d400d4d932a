"""Which module-level variable a name means, and where the project names such a variable."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from safeify import limits
from safeify.analysis.found import Found, nearest
from safeify.analysis.model import Definition
from safeify.semantic import nodes
from safeify.semantic.attributes import Attributes
from safeify.semantic.classes import Classes
from safeify.semantic.files import File, Site
from safeify.semantic.scopes import Variable

_NAMESPACE = ("__dict__", "__setattr__")  # the attributes through which any other can be set


class Global(NamedTuple):
    """A module-level variable."""

    path: str
    name: str


class Reference(NamedTuple):
    """A place that names a global: `RATE`, `settings.RATE`, or `cls` for a class."""

    # A `module` is the module's own object or dict, as `globals()` is. Its name is empty.
    kind: Literal["load", "bind", "module"]
    site: Site
    binding: Global  # the variable that this code looks up or sets
    origin: Global  # the same, followed through `from` imports


class References:
    def __init__(self, classes: Classes, attributes: Attributes) -> None:
        self._classes = classes
        self._attributes = attributes
        self._files = classes.files
        self._project = classes.files.project
        self.to = cache(self._to)
        self.stored_on = cache(self._find_stored_on)
        self._starring = cache(self._find_starring)
        self.paths_naming = cache(self._paths_naming)

    def origin(self, variable: Global) -> Global:
        """The variable that an imported name was taken from; else the variable itself."""
        return Global(*self._project.global_origin(*variable) or variable)

    def at(self, site: Site) -> Reference | None:
        """The reference that starts at a name, or that a binding makes."""
        file, node = site.file, site.node
        if not file.scopes.names_variable(node):
            return None
        variable = file.variable(node)
        own = Global(file.path, variable.name)
        if not isinstance(node, ast.Name) or not isinstance(node.ctx, ast.Load):
            return Reference("bind", site, own, own) if variable.is_global else None
        if namespace := _own_namespace(file, node):
            whole = Global(file.path, "")
            return Reference("module", site.at(namespace), whole, whole)
        if variable.is_import or self._may_be_imported(file, variable):
            return self._through_import(site, variable)
        if variable.is_global:
            return Reference("load", site, own, own if variable.bindings else self.origin(own))
        return self._to_own_class(site, variable) if variable.parameter else None

    def _may_be_imported(self, file: File, variable: Variable) -> bool:
        """Whether it comes by `import *`, by an import with a fallback, or from `m = module`."""
        if not variable.bindings:
            return self._project.may_import_name(file.path, "*")
        if value := file.only_value(variable):
            start = nodes.root_of(value)
            is_dotted = isinstance(value, ast.Name | ast.Attribute) and isinstance(start, ast.Name)
            return (
                is_dotted and file.variable(start).is_import and bool(file.resolve(value).modules)
            )
        return not variable.is_global and isinstance(variable.bindings[0], ast.alias)

    def _through_import(self, site: Site, variable: Variable) -> Reference | None:
        file, node, words = site.file, site.node, [variable.name]
        binding = Global(file.path, variable.name) if variable.is_global else None
        while True:
            if variable.is_global and len(variable.bindings) < 2:
                modules = self._project.modules_named(file.path, *words)
            else:
                modules = file.resolve(node).modules
            if len(modules) != 1:
                break
            outer = file.parent(node)
            if not isinstance(outer, ast.Attribute) or outer.attr in _NAMESPACE:
                whole = Global(modules[0], "")
                return Reference("module", site.at(node), whole, whole)
            words.append(outer.attr)
            node, binding = outer, Global(modules[0], outer.attr)
            if not isinstance(outer.ctx, ast.Load):
                return Reference("bind", site.at(node), binding, self.origin(binding))
        binding = binding or self._source_of(site, variable.bindings[0])
        return binding and Reference("load", site.at(node), binding, self.origin(binding))

    def _source_of(self, use: Site, alias: ast.AST) -> Global | None:
        """The variable that a `from` import in a function takes."""
        statement = use.file.parent(alias)
        if not isinstance(statement, ast.ImportFrom) or not isinstance(alias, ast.alias):
            return None
        if not statement.level and f"{statement.module}.{alias.name}" in use.resolve().library:
            return None  # One of the project's modules may have the library's name as its last.
        for path in self._project.imports(use.path):
            is_named = f".{self._project.module_name(path)}".endswith(f".{statement.module}")
            if is_named or (not statement.module and path.endswith("__init__.py")):
                return Global(path, alias.name)
        return None

    def _to_own_class(self, site: Site, parameter: Variable) -> Reference | None:
        """`cls`, or the `self` of `self.x` for an `x` that no instance has of its own."""
        method = self._classes.method_around(site)
        if not method or site.node not in method.self_loads:
            return None
        cls = method.owner
        if "." in cls.definition.symbol:
            return None
        name = method.attribute(site.parent)
        owner = (cls.definer(name) if name else None) or cls
        if name and isinstance(owner.member(name), nodes.DefOrClass):
            return None
        if method in cls.own_methods:
            is_shared = name and (owner.member(name) or name in self.stored_on(cls.path, cls.name))
            if not (name and is_shared) or self._attributes.of(cls, name).own_stores:
                return None
        variable = Global(owner.path, owner.name)
        return Reference("load", site, variable, variable)

    def _find_stored_on(self, path: str, name: str) -> set[str]:
        """The words of the code that stores into a class."""
        project = self._project
        changing = project.files_changing(name) | project.files_changing("cls")
        paths = filter(changing.__contains__, self.paths_naming(Global(path, name)))
        summaries = (s for p in paths for s in project.summaries_with(p, name, "cls"))
        changes = (summary.changed for summary in summaries)
        return {word for changed in changes if {name, "cls"} & changed for word in changed}

    def _paths_naming(self, variable: Global) -> Found[str]:
        """The files that may name a variable, its own first. Nothing is parsed."""
        project, (home, name) = self._project, variable
        mentioning = (p for p in project.files_using(name) if self._can_reach(p, variable))
        named = dict.fromkeys([*self._starring(home), *mentioning])
        paths = [path for path in named if self._may_refer(path, variable)]
        is_bound = name in project.global_kinds(home)
        most = limits.FILES_FOR_A_GLOBAL if is_bound else limits.MENTIONS_OF_UNBOUND
        if len(paths) > most:
            paths.sort(key=lambda path: path != home and path not in project.files_changing(name))
        return nearest(paths, most)

    def _find_starring(self, home: str) -> list[str]:
        """A module, and those that may take all of its names with `import *`."""
        project, starring = self._project, [home]
        for path in starring:
            starring += [
                other
                for other in project.importers(path)
                if other not in starring and project.may_import_name(other, "*")
            ]
        return starring

    def _can_reach(self, path: str, variable: Global) -> bool:
        """Whether a file imports a module that has the variable, or a package above its own."""
        project = self._project
        modules = project.imports(path)
        if has_a_star := project.may_import_name(path, "*"):
            modules = [each for module in modules for each in (module, *project.imports(module))]
        return any(
            self.origin(Global(module, variable.name)) == self.origin(variable)
            or module == variable.path
            or (
                module.endswith("__init__.py")
                and variable.path.startswith(posixpath.dirname(module))
                and (has_a_star or not project.may_import_name(path, variable.name))
            )
            for module in modules
        )

    def _to(self, variable: Global) -> Found[Reference]:
        """Every reference to a variable, under the names that imports give it too."""
        found: list[Reference] = []
        names, complete = [variable], True
        for named in names:
            paths = self.paths_naming(named)
            complete &= paths.complete
            for path in paths:
                file = self._files.get(path)
                renamed = _imported_as(file, named.name)
                exported = (Global(path, name) for name in renamed)
                names += [v for v in exported if v not in names and self.origin(v) == variable]
                references = (self.at(file.site(n)) for n in _roots(file, named.name, renamed))
                found += [r for r in references if r and variable in (r.binding, r.origin)]
        return Found(tuple(dict.fromkeys(found)), complete)

    def binding(self, variable: Global) -> Iterator[Reference]:
        """The places in other files that assign to a variable, as an attribute of its module."""
        for path in sorted(self._project.files_changing(variable.name)):
            if path != variable.path and self._can_reach(path, variable):
                file = self._files.get(path)
                found = (self.at(file.site(node)) for node in _roots(file, variable.name, ()))
                yield from (r for r in found if r and (r.kind, r.binding) == ("bind", variable))

    def _may_refer(self, path: str, variable: Global) -> bool:
        """False for a file that has the name only as an attribute of local objects."""
        project, (home, name) = self._project, variable
        if path == home or project.may_import_name(path, name):
            return True
        return path in project.files_reaching(name)

    def to_module(self, home: str) -> Iterator[Reference]:
        """The places that may hand on a module's own object or dict, or store into it."""
        for code, words in self._code_with_module(home):
            site = self._files.site(code)
            for node in nodes.executed(nodes.body_of(site.node)):
                if isinstance(node, ast.Name | ast.Attribute) and nodes.last_name(node) in words:
                    reference = self.at(site.at(nodes.root_of(node)))
                    if reference and reference.binding == Global(home, ""):
                        yield reference

    def _code_with_module(self, home: str) -> Iterator[tuple[Definition, set[str]]]:
        """The code that may use a module as a value, with the words in which it may do so."""
        project = self._project
        for code in project.code_with(home, "globals", "modules"):
            summary = project.summary(code)
            words = {"globals"} & summary.names
            if words := words | ({"sys"} if "modules" in summary.attributes else set()):
                yield code, words
        stem = project.module_name(home).rpartition(".")[2]
        package = posixpath.join(posixpath.dirname(home), "__init__.py")
        starring = self._starring(package)[1:] if project.has_file(package) else []
        for path in dict.fromkeys([*project.importers(home), *starring]):
            spellings = project.names_for(path, stem)
            given = [word for word in spellings if path in project.files_passing(word)]
            for code in project.code_with(path, *given, *_NAMESPACE):
                summary = project.summary(code)
                chains = [chain for chain, _ in summary.passed]
                if not summary.attributes.isdisjoint(_NAMESPACE):
                    chains += [(name,) for name in summary.names]
                words = {
                    chain[-1]
                    for chain in chains
                    if chain[-1] == stem
                    or (chain[-1] in spellings and home in project.modules_named(path, *chain))
                }
                yield from [(code, words)] if words else ()


def _imported_as(file: File, name: str) -> list[str]:
    aliases = (node for node in file.scopes.with_word(name) if isinstance(node, ast.alias))
    return [alias.asname for alias in aliases if alias.name == name and alias.asname]


def _roots(file: File, name: str, renamed: list[str] | tuple[()]) -> Iterator[ast.AST]:
    """The nodes from which a reference to a variable of some name may start."""
    for node in (each for word in (name, *renamed) for each in file.scopes.with_word(word)):
        if isinstance(node, ast.Attribute) and node.attr == name:
            yield nodes.root_of(node)
        elif (nodes.bound_name(node) or getattr(node, "id", None)) in (name, *renamed):
            yield node
        if isinstance(node, ast.ClassDef) and node.name == name:
            for method in (each for each in node.body if isinstance(each, nodes.Def)):
                for first in nodes.positional(method)[:1]:
                    yield from file.variable(first).loads


def _own_namespace(file: File, name: ast.Name) -> ast.expr | None:
    """The `globals()` or `sys.modules[__name__]` that starts with a name."""
    if name.id == "globals":
        return nodes.call_of(file, name) if file.is_builtin(name, "globals") else None
    attribute = file.parent(name) if name.id == "sys" else None
    match attribute and file.parent(attribute):
        case ast.Subscript(ast.Attribute(attr="modules"), ast.Name("__name__")) as item:
            return item
    return None
