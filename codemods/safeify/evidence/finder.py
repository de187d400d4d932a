"""Finds, in the project, the files and definitions that a log or a trace speaks of."""

from __future__ import annotations

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from safeify.analysis.model import Definition
from safeify.analysis.project import Project
from safeify.semantic.attributes import AttributeAccess
from safeify.semantic.model import Model

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(?:[^/]+\.egg/)?")
_STANDARD_LIBRARY = re.compile(
    r"/lib(?:64)?/python\d[^/]*/|/Lib/|/lib/(?:multiprocessing|concurrent)/|/Python\d[^/]*/lib/"
)


class SourceFinder:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.model = Model(project)
        self.paths = [path for path in project.paths if path not in project.unreadable]
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in self.paths:
            self._by_name[path.rpartition("/")[2].lower()].append(path)

    def file_here(self, file: str) -> str | None:
        """The project's path for a file on this machine, or for an installed copy of one."""
        if not file or file.startswith("<"):
            return None
        file = os.path.realpath(file).replace(os.sep, "/")
        for path in self._by_name.get(file.rpartition("/")[2].lower(), ()):
            if os.path.realpath(self.project.workspace.root / path).replace(os.sep, "/") == file:
                return path
        return self._installed_copy(file)

    def file_elsewhere(self, file: str, function: str = "") -> str | None:
        """The project's path for a file of a checkout on any machine."""
        if _INSTALLED.match(file):
            return self._installed_copy(file) or self._bundled_copy(file, function)
        if _STANDARD_LIBRARY.search(file):
            return self.file_here(file)
        parts = file.lower().split("/")
        candidates = [
            path
            for path in self._by_name.get(parts[-1], ())
            if not function.isidentifier()
            or any(
                without_markup(each.name) == without_markup(function)
                for each in self.project.definitions(path)
            )
        ]
        shared = {path: _shared_tail(parts, path.lower().split("/")) for path in candidates}
        # The longest common tail; then a path that is all tail, as a checkout's would be.
        rank = {path: (count, count > path.count("/")) for path, count in shared.items()}
        best = [path for path in candidates if rank[path] == max(rank.values())]
        return best[0] if len(best) == 1 else None

    def _installed_copy(self, file: str) -> str | None:
        installed = _INSTALLED.match(file)
        if installed is None:
            return None
        module = file[installed.end() :].removesuffix(".py").removesuffix("/__init__")
        for path in self._by_name.get(file.rpartition("/")[2].lower(), ()):
            if self.project.module_name(path) == module.replace("/", "."):
                return path
        return None

    def _bundled_copy(self, file: str, function: str) -> str | None:
        """The project's path for a copy that another package bundles, as in `outer/_inner`."""
        parts = [part.lstrip("_") for part in file.removesuffix(".py").split("/")]
        for path in self._by_name.get(file.rpartition("/")[2].lower(), ()):
            own = [part.lstrip("_") for part in self.project.module_name(path).split(".")]
            # Any library has a `utils/data.py` with an `__iter__`, so ask for more than that.
            is_telling = len(own) > 2 and not function.startswith("__")
            names = (each.name for each in self.project.definitions(path))
            if is_telling and parts[-len(own) :] == own and function in names:
                return path
        return None

    @cached_property
    def definitions(self) -> list[Definition]:
        return [each for path in self.paths for each in self.project.definitions(path)]

    def around(self, path: str, line: int) -> Definition:
        """The innermost function or class that holds a line, or else the module."""
        module, *others = self.project.definitions(path)
        holding = [
            each
            for each in others
            if each.kind in ("function", "class") and each.place.line <= line <= each.end_line
        ]
        return max(holding, default=module)

    def function_at(
        self, path: str, name: str, line: int, inside: tuple[int, int] | None
    ) -> list[Definition]:
        """The functions whose code starts on a line, at their first decorator if they have one.

        Lambdas may share a line; `inside` is a position in the body of the one that is meant.
        """
        found = []
        for each in self.project.definitions(path):
            if each.kind == ("lambda" if name == "<lambda>" else "function"):
                node = self.project.node(each)
                decorators = getattr(node, "decorator_list", ())
                if min([each.place.line, *(item.lineno for item in decorators)]) == line:
                    found.append(each)
        if inside is not None and len(found) > 1:
            return [each for each in found if self._body_holds(each, inside)][-1:] or found
        return found

    def _body_holds(self, definition: Definition, position: tuple[int, int]) -> bool:
        node = self.project.node(definition)
        if not isinstance(node, ast.Lambda):
            return False
        start = (node.body.lineno, node.body.col_offset)
        return start <= position < (node.body.end_lineno or 0, node.body.end_col_offset or 0)

    def class_named(self, path: str, symbol: str, line: int) -> Definition | None:
        """The class with a qualified name. `line`, if not 0, is in it, and tells two apart."""
        definitions = self.project.definitions(path)
        classes = [each for each in definitions if each.kind == "class" and each.symbol == symbol]
        found = [each for each in classes if line <= each.end_line] or classes
        found = found or [each for each in definitions if self.makes_class(each, symbol)]
        if not found and line:  # A decorator may have renamed it.
            around = self.project.enclosing(self.around(path, line))
            found = [around] if around and around.kind == "class" else []
        return found[0] if found else None

    def makes_class(self, definition: Definition, name: str) -> bool:
        """Whether it is a call such as `namedtuple("Point", ...)`, for that name."""
        if definition.kind != "factory":
            return False
        call = self.project.node(definition)
        first = call.args[0] if isinstance(call, ast.Call) and call.args else None
        return definition.name == name or (isinstance(first, ast.Constant) and first.value == name)

    def lineage(self, cls: Definition) -> list[Definition]:
        """A class and its bases in the project. For any other definition, just itself."""
        if cls.kind != "class":
            return [cls]
        return [each for each in self.project.mro(cls) if isinstance(each, Definition)]

    def accesses(self, cls: Definition, attribute: str) -> list[AttributeAccess]:
        """Where a class's own code uses an attribute, given as it stands in `__dict__`."""
        if cls.kind != "class":
            return []
        return self.model.attribute(self.model.cls(cls), attribute).own

    def store_of(self, cls: Definition, attribute: str) -> tuple[str, int]:
        """The line that puts something in an attribute, or failing that the class's own."""
        stores = (each for each in self.accesses(cls, attribute) if each.kind == "store")
        best = min(stores, key=lambda each: isinstance(each.value, ast.Constant), default=None)
        return (best.site.path, best.site.line) if best else (cls.place.path, cls.place.line)


def installed_package(file: str) -> tuple[str, str] | None:
    """The name and the path of the installed package that a file is part of, if any."""
    installed = _INSTALLED.match(file)
    if installed is None:
        return None
    top = file[installed.end() :].partition("/")[0]
    return top.removesuffix(".py"), installed[0] + top


def is_standard(file: str) -> bool:
    """Whether a frame's file is part of Python itself."""
    return file.startswith("<") or bool(
        _STANDARD_LIBRARY.search(file) and not _INSTALLED.match(file)
    )


def without_markup(symbol: str) -> str:
    """A name without the parts that a web page or Markdown may have swallowed or changed."""
    return ".".join(part.strip("_*") for part in re.sub(r"<\w+>", "", symbol).split("."))


def listed(definitions: Iterable[Definition], limit: int = 5) -> str:
    names = [f"`{each.symbol}` ({each.place.path}:{each.place.line})" for each in definitions]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def _shared_tail(one: list[str], other: list[str]) -> int:
    longest = min(len(one), len(other))
    return max(count for count in range(1, longest + 1) if one[-count:] == other[-count:])
