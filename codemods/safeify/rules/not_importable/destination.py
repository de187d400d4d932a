"""Chooses the module that takes a file's definitions, and says how that file imports it."""

from __future__ import annotations

import ast
import itertools
import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from safeify.rules.diagnosis import Refused
from safeify.semantic import nodes
from safeify.semantic.files import File
from safeify.semantic.model import Model
from safeify.sources.entry_points import WORKER_MODULE_MARK, is_notebook
from safeify.sources.notebooks.script import written_files

_LONGEST_STEM = 30


@dataclass(frozen=True)
class Destination:
    path: str
    existing: File | None
    # The packages that the file imports it from: `pkg`, `.`, or an empty string for none. There
    # are two where only the way in which the program is started decides.
    packages: tuple[str, ...] = ("",)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path).removesuffix(".py")

    @property
    def dotted(self) -> str:
        return _joined(self.packages[0], self.name)

    def import_of(self, names: list[str]) -> str:
        listed = ", ".join(names)
        return self._either(
            [f"from {_joined(p, self.name)} import {listed}" for p in self.packages]
        )

    def import_of_module(self) -> str:
        return self._either([f"from {p} " * bool(p) + f"import {self.name}" for p in self.packages])

    @staticmethod
    def _either(imports: list[str]) -> str:
        return (
            "if __package__:\n    {}\nelse:\n    {}".format(*imports) if imports[1:] else imports[0]
        )

    def is_source_of(self, file: File, binding: ast.AST) -> bool:
        """Whether a binding imports this module, or a name from it."""
        statement = file.parent(binding)
        if not (self.existing and isinstance(binding, ast.alias)):
            return False
        module = getattr(statement, "module", None) or ""
        return self.name in (module.rpartition(".")[2], binding.name)


def _joined(package: str, name: str) -> str:
    return f"{package.removesuffix('.')}.{name}" if package else name


def find_destination(model: Model, file: File, reserved: set[str]) -> Destination:
    """The module that an earlier fix made for the file, or else a new one with a free name.

    `reserved` gathers the paths that other files take in this round.
    """
    project, folder = model.project, posixpath.dirname(file.path)
    names = _names(file.path)
    first = next(names)
    packages = packages_for(model, file)
    _check_not_written(model, file, first)
    for path in project.imports(file.path):
        if posixpath.dirname(path) == folder:
            existing = Destination(path, model.file(path), packages)
            is_ours = (ast.get_docstring(model.file(path).tree) or "").startswith(
                WORKER_MODULE_MARK
            )
            if is_ours or (is_notebook(file.path) and existing.name == first):
                return existing

    beside = {
        name.partition(".")[0].lower() for name in os.listdir(project.workspace.root / folder)
    }
    taken = beside | _words(file)
    if (package := posixpath.join(folder, "__init__.py")) in project.paths:
        taken |= project.global_kinds(package).keys()  # the submodule would replace that attribute
    paths = (
        posixpath.join(folder, f"{n}.py") for n in itertools.chain([first], names) if n not in taken
    )
    path = next(path for path in paths if path not in reserved and path not in project.paths)
    reserved.add(path)
    return Destination(path, None, packages)


def _names(path: str) -> Iterator[str]:
    """`study_workers` for `01 Study.ipynb`, `workers` for a `__main__.py`, and then others."""
    if is_notebook(path):
        stem = posixpath.splitext(posixpath.basename(path))[0]
        plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode().lower()
        words = re.sub(r"[^a-z0-9]+", "_", plain).lstrip("0123456789_").rstrip("_")
        if len(words) > _LONGEST_STEM:
            words = words[: _LONGEST_STEM + 1].rsplit("_", 1)[0]
        last = f"{words or 'notebook'}_workers"
    else:
        yield from ("workers", "tasks")
        last = "worker_tasks"
    yield last
    yield from (f"{last}_{number}" for number in itertools.count(2))


def _words(file: File) -> set[str]:
    """The file's variables, and the modules that it imports from."""
    found = {variable.name for variable in file.scopes.mentions([file.tree])}
    imports = (node for node in nodes.descendants(file.tree) if isinstance(node, ast.ImportFrom))
    return found | {(node.module or "").partition(".")[0] for node in imports}


def _check_not_written(model: Model, file: File, name: str) -> None:
    folder = posixpath.dirname(file.path)
    for path in filter(is_notebook, model.project.paths):
        if posixpath.dirname(path) == folder and f"{name}.py" in map(
            posixpath.normpath, written_files(model.project.text(path))
        ):
            where = "a cell" if path == file.path else f"a cell of {path}"
            raise Refused(
                f"{where} writes `{name}.py` with `%%writefile`, and would overwrite the move",
                "put the definition in that cell and import it, or write another file there",
            )


def packages_for(model: Model, file: File) -> tuple[str, ...]:
    """Import as the file imports its other neighbours, which shows how it is started."""
    if is_notebook(file.path):
        return ("",)
    project, folder = model.project, posixpath.dirname(file.path)
    package = project.module_name(file.path).rpartition(".")[0] or posixpath.basename(folder)
    beside = {
        path.removeprefix(f"{folder}/").partition("/")[0].removesuffix(".py")
        for path in project.imports(file.path)
        if path.startswith(f"{folder}/") or not folder
    }
    for statement in file.tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            module = getattr(statement, "module", None) or statement.names[0].name
            if getattr(statement, "level", 0):
                return (".",)
            if package and f"{module}.".startswith(f"{package}."):
                return (package,)
            if module.partition(".")[0] in beside:
                return ("",)
    if file.is_in_package and all(map(str.isidentifier, package.split("."))):
        return (package,)
    return (".", "")  # `python -m app` needs the first, and `python app` the second
