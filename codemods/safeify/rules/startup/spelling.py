"""How the module that holds an initializer names the globals of the project's other modules."""

from __future__ import annotations

import ast
import itertools
import posixpath
from dataclasses import dataclass, replace
from functools import cache

from safeify.rewrite.edits import Import
from safeify.rewrite.names import identifiers
from safeify.rules.context import Context
from safeify.rules.diagnosis import Refused
from safeify.rules.startup.workers import Launch, Workers
from safeify.semantic import nodes
from safeify.semantic.references import Global


@dataclass(frozen=True)
class Spelling:
    code: str
    top_import: Import | None = None
    local_import: str | None = None  # a statement, for a module that cannot be imported on top
    doubt: str | None = None

    def dot(self, name: str) -> Spelling:
        code = f'vars({self.code})["{name}"]' if _is_private(name) else f"{self.code}.{name}"
        return replace(self, code=code)


def _is_private(name: str) -> bool:
    """Whether the body of a class would mangle it."""
    return nodes.mangle(name, "A") != name


class Speller:
    """Names things in the file `path`, for the workers of one launch."""

    def __init__(self, context: Context, workers: Workers, launch: Launch, path: str) -> None:
        self._context = context
        self._workers = workers
        self._project = context.project
        self._launch = launch
        self.file = context.model.file(path)
        self.module = cache(self._module)

    def variable(self, variable: Global, *, by_any_name: bool = False) -> Spelling:
        """With `by_any_name`, a name that `from ... import` gave its object will do."""
        if variable.path == self.file.path:
            name = variable.name
            site = self._workers.site(self._launch)
            in_class = any(isinstance(n, ast.ClassDef) for n in site.file.ancestors(site.node))
            return Spelling(f'globals()["{name}"]' if in_class and _is_private(name) else name)
        references = self._context.model.globals.references
        for name, statement, _ in self._imports() if by_any_name else ():
            is_taken = isinstance(statement, ast.ImportFrom)
            if is_taken and references.origin(Global(self.file.path, name)) == variable:
                return Spelling(name)
        own = Global(self.file.path, variable.name)
        is_starred = not self.file.global_named(own.name).bindings
        if by_any_name and is_starred and references.origin(own) == variable:
            return Spelling(own.name)
        return self.module(variable.path).dot(variable.name)

    def _imports(self) -> list[tuple[str, ast.stmt, ast.alias]]:
        """The names that only top-level imports bind, and that are there for the launch."""
        file, site = self.file, self._workers.site(self._launch)
        is_deferred = site.file is not file or file.function_around(site.node) is not None
        return [
            (name, statement, alias)
            for statement in file.tree.body
            if isinstance(statement, ast.Import | ast.ImportFrom)
            and (is_deferred or statement.lineno < site.line)
            for alias in statement.names
            if (name := nodes.bound_name(alias)) and file.global_named(name).is_import
        ]

    def _module(self, path: str) -> Spelling:
        project, home = self._project, self.file.path
        roots = self._context.model.calls.roots(self._workers.site(self._launch).inside)
        if self._workers.is_run_as_script(path, self._launch):
            raise self._out_of_reach(path)
        for name, statement, alias in self._imports():
            dotted = name if isinstance(statement, ast.ImportFrom) or alias.asname else alias.name
            if project.modules_named(home, *dotted.split(".")) == (path,):
                return Spelling(dotted)
        if not project.importers(path):
            raise self._out_of_reach(path)
        source, doubt = self._source(path)
        if direct := self._source_in_an_import(path):
            source, doubt = direct, None
        package, _, stem = source.rpartition(".")
        package = (
            source[: len(package) + 1] if not package.strip(".") and "." in source else package
        )
        name = self._free_name(stem)
        alias_name = name if name != stem else None
        imports = self._workers.imported_by
        is_loaded = path in imports(home) and not self._workers.order.late_imports(path)
        if (is_loaded and home not in imports(path)) or direct:
            if alias_name and direct and self._can_import_in_full(direct, path):
                return Spelling(direct, top_import=Import(home, direct))
            edit = Import(home, package or stem, stem if package else None, alias_name)
            return Spelling(name, top_import=edit, doubt=doubt)
        if not all(path in imports(root.place.path) for root in roots if root.kind == "module"):
            doubt = f"{path} is not shown to be imported by every program that starts these workers"
        written = f"from {package} import {stem}" if package else f"import {stem}"
        return Spelling(name, None, f"{written} as {name}" if alias_name else written, doubt)

    def _source_in_an_import(self, path: str) -> str | None:
        """The module's name, if a `from ... import` at the top of the file has loaded it."""
        stem = posixpath.basename(path).removesuffix(".py")
        for statement in self.file.tree.body:
            if isinstance(statement, ast.ImportFrom) and statement.module:
                source = "." * statement.level + statement.module
                if statement.module.rpartition(".")[2] == stem and self._is_only(stem, path):
                    return source
            elif not isinstance(statement, ast.Import | ast.ImportFrom | ast.Expr):
                break
        return None

    def _can_import_in_full(self, source: str, path: str) -> bool:
        """Whether `import package.module` binds a free name, from which the module is found."""
        top, *rest = source.split(".")
        is_free = top and not any(
            self.file.scopes.names_variable(node) for node in self.file.scopes.with_word(top)
        )
        return bool(is_free) and len(rest) == 1 and self._project.module_name(path) == source

    def _is_only(self, stem: str, path: str) -> bool:
        """Whether it is the one module of its name that the file imports, and none hides it."""
        project = self._project
        imported = project.imports(self.file.path)
        named = [each for each in imported if posixpath.basename(each) == f"{stem}.py"]
        package = posixpath.join(posixpath.dirname(path), "__init__.py")
        is_hidden = package in project.paths and stem in project.global_kinds(package)
        return named == [path] and not is_hidden

    def _free_name(self, stem: str) -> str:
        """A name for a module. Every launch in the file gives it the same one."""
        taken = identifiers(self.file.parsed)
        names = (stem + "_module" * count for count in itertools.count())
        return next(name for name in names if name not in taken)

    def _out_of_reach(self, path: str) -> Refused:
        return Refused(
            f"it belongs to the script {path}, and the workers are made in {self._launch.where}",
            "pass it to the task as an argument, or move it to a module that both import",
        )

    def _source(self, path: str) -> tuple[str, str | None]:
        """The module's name in an import here, relative or not, and any doubt that this works."""
        project, home = self._project, self.file.path
        dotted = project.module_name(path)
        top = dotted.partition(".")[0]
        is_known = any(
            top in self._imported_absolutely(p) for p in (home, *project.importers(path))
        )
        own = project.module_name(home).split(".")
        own = own if posixpath.basename(home) == "__init__.py" else own[:-1]
        is_relative = any(getattr(node, "level", 0) for node in self.file.tree.body)
        is_inside = own[:1] == [top] and "." in dotted
        if is_inside and (is_relative or not (is_known or project.has_main_guard(home))):
            parts = dotted.split(".")
            shared = len(posixpath.commonprefix([own, parts[:-1]]))
            return "." * (len(own) - shared + 1) + ".".join(parts[shared:]), None
        return dotted, None if is_known else f"{path} is not shown to be importable as `{dotted}`"

    def _imported_absolutely(self, path: str) -> set[str]:
        """The top-level packages that a file imports by their full names."""
        found: set[str] = set()
        for node in self._context.model.file(path).parsed.walk_naming("import"):
            if isinstance(node, ast.Import):
                found.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                found.add(node.module.partition(".")[0])
        return found
