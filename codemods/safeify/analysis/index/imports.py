"""Finds the file that an import means, without knowing `sys.path`."""

from __future__ import annotations

import enum
import posixpath
import sys
from collections.abc import Collection
from functools import cached_property

from safeify.analysis.index.program import Program, shared_folders

_SOURCE_ROOTS = ("src", "python", "lib")


class _Home(enum.IntEnum):
    """Where a folder that could provide an import stands, the likeliest first."""

    ABOVE = enum.auto()
    ROOT_AS_PACKAGE = enum.auto()
    ON_THE_PATH = enum.auto()
    NAMESPACE_ABOVE = enum.auto()
    BESIDE = enum.auto()
    ELSEWHERE = enum.auto()
    PACKAGE_ABOVE = enum.auto()
    NAMESPACE_ELSEWHERE = enum.auto()
    PACKAGE_ELSEWHERE = enum.auto()


class Imports:
    """A module of the project is known by its *stem*: its path, less `.py` or `/__init__.py`."""

    def __init__(self, program: Program, root_name: str, libraries: Collection[str]) -> None:
        self._program = program
        self._root_name = root_name
        self._libraries = {*libraries, *sys.stdlib_module_names}
        self._files: dict[str, str] = {}
        self._stems: set[str] = {""}
        # For each name that could be imported, the folders in which it stands.
        self._homes: dict[str, list[str]] = {}
        self._resolved: dict[tuple[str, str], str | None] = {}
        self._folders: dict[str, frozenset[str]] = {}
        self._standing_in: dict[str, bool] = {}
        self._imported: dict[str, list[str]] = {}
        for path in program.facts:
            stem = stem_of(path)
            if stem not in self._files or path.endswith("__init__.py"):
                self._files[stem] = path
            while stem not in self._stems:
                self._stems.add(stem)
                stem, _, name = stem.rpartition("/")
                self._homes.setdefault(name, []).append(stem)

    def file(self, stem: str) -> str | None:
        """None for a namespace package."""
        return self._files.get(stem)

    def submodule(self, stem: str, name: str) -> str | None:
        child = posixpath.join(stem, name)
        return child if child in self._stems else None

    def submodules(self, stem: str) -> list[str]:
        return sorted(s for s in self._files if s != stem and posixpath.dirname(s) == stem)

    def resolve(self, importer: str, module: str) -> str | None:
        """The stem of a dotted name, as imported in a file; None if it is not the project's."""
        key = (posixpath.dirname(importer) if module.startswith(".") else importer, module)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(importer, module)
        return self._resolved[key]

    def _resolve(self, importer: str, module: str) -> str | None:
        name = module.lstrip(".")
        relative = name.replace(".", "/")
        if name != module:
            folder = importer
            for _ in range(len(module) - len(name)):
                folder = posixpath.dirname(folder)
            stem = posixpath.join(folder, relative).rstrip("/")
            return stem if stem in self._stems else None
        first, _, rest = relative.partition("/")
        ranked = [
            (rank, -shared_folders(home + "/", importer), len(home), posixpath.join(home, relative))
            for home in self._homes.get(first, ())
            if posixpath.join(home, relative) in self._stems
            and (rank := self._rank(importer, home, first)) is not None
        ]
        if first == self._root_name and self._is_package("") and rest in self._stems:
            ranked.append((_Home.ROOT_AS_PACKAGE, 0, 0, rest))
        return min(ranked)[-1] if ranked else None

    def _rank(self, importer: str, home: str, name: str) -> _Home | None:
        """Why `home` may be the entry of `sys.path` that provides `name`; None if it cannot be."""
        above = not home or importer.startswith(home + "/")
        beside = posixpath.dirname(importer) == home
        stem = posixpath.join(home, name)
        is_library = name in self._libraries
        is_source_root = posixpath.basename(home) in _SOURCE_ROOTS
        if not importer:  # A name in the catalog or the settings.
            return _Home.ABOVE if not self._is_package(home) and self._is_provided(stem) else None
        if self._files.get(stem) == importer and not importer.endswith("__init__.py"):
            return None
        if not above and not is_library and posixpath.basename(home) in self._path_words(importer):
            return _Home.ON_THE_PATH
        if not self._is_package(home) or (is_source_root and self._is_package(stem)):
            if is_library and stem not in self._files:
                return _Home.NAMESPACE_ABOVE if above and self._stands_in(stem) else None
            if above:
                if is_library and not beside and home and not self._is_package(stem):
                    return None
                return _Home.ABOVE if stem in self._files else _Home.NAMESPACE_ABOVE
            if is_library and not (is_source_root and self._is_package(stem)):
                return None
            return _Home.ELSEWHERE if stem in self._files else _Home.NAMESPACE_ELSEWHERE
        # A folder that is a package is on the path only for the scripts in it, or by an edit.
        if is_library and (home or name in sys.stdlib_module_names or stem not in self._files):
            return None
        if above:
            is_script = beside and not self._is_package(stem) and not is_source_root
            return _Home.BESIDE if is_script else _Home.PACKAGE_ABOVE
        return _Home.PACKAGE_ELSEWHERE if self._edits_path(importer) else None

    def _stands_in(self, folder: str) -> bool:
        """Whether a bare folder with a library's name has all that is imported by that name."""
        home, name = posixpath.split(folder)
        if folder not in self._standing_in:
            entries = (entry.partition(":") for entry in self._program.index("import"))
            wanted = [
                module if module != name else f"{name}.{member}"
                for module, _, member in entries
                if module.partition(".")[0] == name
            ]
            self._standing_in[folder] = name not in sys.stdlib_module_names and all(
                posixpath.join(home, module.replace(".", "/")) in self._files for module in wanted
            )
        return self._standing_in[folder]

    def _edits_path(self, path: str) -> bool:
        return not {"sys", "site"}.isdisjoint(self._program.words(path, "library"))

    def _path_words(self, importer: str) -> frozenset[str]:
        """The folders that a file, or one that it imports from beside it, may add to the path."""
        if importer not in self._folders:
            folder = posixpath.dirname(importer)
            names = self._program.words(importer, "library")
            files = [importer, *(self._files.get(posixpath.join(folder, name)) for name in names)]
            self._folders[importer] = frozenset(
                word for file in files if file for word in self._program.words(file, "folder")
            )
        return self._folders[importer]

    def may_provide(self, library: str) -> bool:
        """Whether the project may itself be the library of this name."""
        return library in self._homes or library == self._root_name

    def _is_provided(self, stem: str) -> bool:
        is_library = posixpath.basename(stem) in self._libraries
        return self._is_package(stem) or not is_library or (stem in self._files and "/" not in stem)

    def _is_package(self, stem: str) -> bool:
        return self._files.get(stem, "").endswith("__init__.py")

    def is_in_package(self, path: str) -> bool:
        return self._is_package(posixpath.dirname(path))

    def module_name(self, path: str) -> str:
        stem = stem_of(path)
        home = posixpath.dirname(stem)
        while home and self._is_package(home):
            home = posixpath.dirname(home)
        name = stem[len(home) :].strip("/").replace("/", ".")
        return f"{self._root_name}.{name}".strip(".") if not home and self._is_package("") else name

    def imported_by(self, path: str) -> list[str]:
        """The files that a file imports, with the packages above them."""
        if path not in self._imported:
            files: set[str | None] = set()
            for entry in self._program.words(path, "import"):
                module, _, name = entry.partition(":")
                stem = self.resolve(path, module)
                if stem is not None:
                    stems = [self.submodule(stem, name) if name else None, stem]
                    for _ in range(module.lstrip(".").count(".")):
                        stem = posixpath.dirname(stem)
                        stems.append(stem)
                    files.update(self._files.get(s) for s in stems if s is not None)
            self._imported[path] = sorted(file for file in files if file and file != path)
        return self._imported[path]

    def importers(self, path: str) -> list[str]:
        naming = self._files_by_imported_word
        others = naming.get(posixpath.basename(stem_of(path)), set())
        if path.endswith("__init__.py"):
            others = others | naming.get("", set()) if stem_of(path) else set(self._program.facts)
        return sorted(other for other in others if path in self.imported_by(other))

    @cached_property
    def _files_by_imported_word(self) -> dict[str, set[str]]:
        """A relative import has the empty word."""
        found: dict[str, set[str]] = {}
        for entry, paths in self._program.index("import").items():
            for word in entry.replace(":", ".").split("."):
                found.setdefault(word, set()).update(paths)
        return found

    def closure(self, path: str) -> set[str]:
        """A file, and all that importing it can import."""
        reached, pending = {path}, [path]
        while pending:
            fresh = [file for file in self.imported_by(pending.pop()) if file not in reached]
            reached.update(fresh)
            pending += fresh
        return reached

    @cached_property
    def _module_names(self) -> set[str]:
        return {entry.partition(":")[0] for entry in self._program.index("import")}

    def is_imported_as_module(self, name: str) -> bool:
        return name in self._module_names


def stem_of(path: str) -> str:
    folder, _, name = path.rpartition("/")
    if not name.endswith((".py", ".pyw")):
        return path + ".script"  # No import finds a notebook, or a script without a suffix.
    return folder if name == "__init__.py" else posixpath.splitext(path)[0]
