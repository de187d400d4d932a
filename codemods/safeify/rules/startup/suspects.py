"""Rules out most code from its text and its facts, so that few files need to be parsed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING

from safeify.analysis.model import Definition
from safeify.rules.startup.aliases import Aliases, Variable
from safeify.rules.startup.mutators import changing_methods, outputs

if TYPE_CHECKING:
    from safeify.analysis.project import Project

_PARTS = r"(?:\.\w+|\[[^\n=]*\])"
_ASSIGNED = r" *(?:[-+*/|]?=(?!=))"
_CHANGED = rf"{_PARTS}+{_ASSIGNED}|{_PARTS}*\.(?:{changing_methods().pattern})\("
# What may follow a name, by what the name is bound to, where code changes its object.
_SIGNS = {
    "constant": re.compile(_ASSIGNED),
    "function": re.compile(rf"{_ASSIGNED}|{_CHANGED}"),
    "class": re.compile(rf"{_ASSIGNED}|{_CHANGED}"),
    "data": re.compile(rf"{_ASSIGNED}|{_CHANGED}"),
    "object": re.compile(rf"{_ASSIGNED}|{_CHANGED}|\.\w+\("),
}
_CHANGES_ITS_CLASS = re.compile(rf"\bcls(?:{_CHANGED})|return cls\.\w+\n|setattr\(cls\b")
# The text of a line before a name, and then what follows the name.
_GIVEN_FOR_EFFECT = re.compile(r"\s*([\w.]+)\((?:.*[ ,(=])?"), re.compile(rf"{_PARTS}*[,)]")
_CALLED_FOR_EFFECT = re.compile(r"\s*(?:\w+\.)*"), re.compile(rf"{_PARTS}*\.(\w+)\(")
_HANDED_ON = re.compile(r".*(?:= |return )(?:\w+\.)*"), re.compile(r" *(?:[#\r\n]|\Z)")
_OPENED = re.compile(r".*(?:setattr|vars)\(|.*namespace="), re.compile(r"[,)]")
_TAKEN_APART = re.compile(rf"{_PARTS}*(?:[,):\r\n]|\.(?:items|values|get)\()")
_SHARED = ("Lock", "Semaphore", "Condition", "Event", "Barrier", "Queue", "Value", "Array")
_SETATTR = re.compile(rb"(?:setattr|vars)\((\w+)[,)]")
_SETTINGS = re.compile(r"conf|cfg|setting|param|opt|arg|flag|const|glob|state|shared|env", re.I)
_DOTTED = re.compile(r"[A-Za-z_][\w.]*")
_LOCAL_IMPORT = re.compile(r"^\s+(?:from [\w.]+ )?import ", re.MULTILINE)
_LOCAL_IMPORTS = re.compile(r"\n[ \t]+(?:from \S+ )?import (.*)")
_WORD = re.compile(r"\w+")


class Suspects:
    def __init__(self, project: Project, writers: set[str] | None = None) -> None:
        """`writers` are the only files in which to look for writes, beside a variable's own."""
        self._writers = writers
        self._project = project
        self._text = cache(self._decode)
        self._lines = cache(self._split)
        self.aliases = Aliases(project)
        self._origin = cache(project.global_origin)
        self._imported_late = cache(self._find_imported_late)
        self.reads_a_written_global = cache(self._reads_a_written_global)
        self.possible_writers = cache(self._possible_writers)
        self.namespace_writers = cache(self._namespace_writers)
        self.is_written = cache(self._is_written)

    def text_of(self, function: Definition) -> str:
        lines = self._lines(function.place.path)
        return "\n".join(lines[function.place.line - 1 : function.end_line])

    def _decode(self, path: str) -> str:
        return self._project.text(path)

    def _split(self, path: str) -> list[str]:
        return self._text(path).split("\n")

    def _reads_a_written_global(self, function: Definition) -> bool:
        return any(map(self.is_written, self._variables_in(function)))

    def _variables_in(self, function: Definition) -> Iterator[Variable]:
        """All the project's globals that a function may read."""
        project, path = self._project, function.place.path
        text, own = self.text_of(function), project.global_kinds(path)
        chains = [chain.split(".") for chain in dict.fromkeys(_DOTTED.findall(text))]
        for name in dict.fromkeys(chain[0] for chain in chains):
            if origin := self._origin(path, name):
                yield origin
        if "." in function.symbol and any(chain[0] in ("self", "cls") for chain in chains):
            yield path, function.symbol.partition(".")[0]
        for chain in chains:
            if own.get(chain[0]) == "import":
                yield from self._through_modules(path, chain)
        if _LOCAL_IMPORT.search(text):
            words = sorted({word for chain in chains for word in chain})
            for module in project.imports(path):
                is_package = module.endswith("__init__.py") and "from ." in text
                if not is_package and project.module_name(module).rpartition(".")[2] not in words:
                    continue
                yield from filter(None, (self._origin(module, word) for word in words))

    def _through_modules(self, path: str, chain: list[str]) -> Iterator[Variable]:
        """The globals that a dotted name, which starts with a module, passes through."""
        for length in range(1, len(chain)):
            modules = self._project.modules_named(path, *chain[:length])
            if not modules and length > 1:
                return
            word = chain[length]
            yield from (self._origin(module, word) or (module, word) for module in modules)

    def _is_written(self, variable: Variable) -> bool:
        """Whether code may set or change it after its module is imported."""
        home, name = variable
        kind, text = self._project.global_kinds(home).get(name), self._text(home)
        if kind == "import":
            return False
        if kind is None:
            return bool(self.namespace_writers(home))
        if kind == "late" or self.possible_writers(variable):
            return True
        if kind == "constant":
            return bool(self.namespace_writers(home))
        if kind in ("function", "class"):
            named = self._project.children_named(self._project.module(home), name)
            return kind == "class" and any(map(_CHANGES_ITS_CLASS.search, map(self.text_of, named)))
        root = self.aliases.target(variable)[0]
        if (root != variable and self.is_written(root)) or self.aliases_of(variable, home):
            return True
        made = text.partition(f"\n{name} = ")[2][:80].partition("(")[0]
        return made.endswith(_SHARED) or bool(self.namespace_writers(home))

    def aliases_of(self, variable: Variable, path: str) -> list[Variable]:
        """A file's other names for an object, or for its parts."""
        named = ((path, name) for name in self.aliases.in_file(path))
        return [v for v in named if v != variable and self.aliases.target(v)[0] == variable]

    def _namespace_writers(self, home: str) -> list[str]:
        """The files that may set a module's globals by computed names."""
        project, text = self._project, self._text(home)
        found = [home] if "globals()" in text or "modules[__name__]" in text else []
        stem = project.module_name(home).rpartition(".")[2]
        is_settings = bool(_SETTINGS.search(stem))
        if not is_settings and stem.encode() not in self._given_to_setattr:
            return found
        for path in project.importers(home) if self._writers is None else sorted(self._writers):
            text = self._text(path)
            names = "|".join(map(re.escape, [stem, *aliases_in(text, stem)]))
            used = re.finditer(rf"[(=, ]({names})(?:[,)]|\.__dict__|\.__setattr__)", text)
            if any(home in project.modules_named(path, each) for each in {m[1] for m in used}):
                found.append(path)
        return found

    @cached_property
    def _given_to_setattr(self) -> set[bytes]:
        project = self._project
        paths = project.paths if self._writers is None else self._writers
        return {name for path in paths for name in _SETATTR.findall(project.raw(path))}

    def _possible_writers(self, variable: Variable) -> list[str]:
        home, name = variable
        kind = self._project.global_kinds(home).get(name, "late")
        sign = _SIGNS.get(kind, _SIGNS["object"])
        others = self._project.files_using(name) if self._writers is None else sorted(self._writers)
        paths = dict.fromkeys([home, *others])
        return [path for path in paths if self._shows(path, variable, sign, kind)]

    def _shows(self, path: str, variable: Variable, sign: re.Pattern[str], kind: str) -> bool:
        text, name = self._text(path), variable[1]
        if any(self._origin(path, alias) == variable for alias in aliases_in(text, name)):
            return True
        is_object = kind in ("data", "object", "late")
        is_script = "__main__" in text
        may_be_bare = path == variable[0] or self._project.may_import_name(path, name)
        for position in _positions(text, name, "" if may_be_bare else "."):
            before, end = text[position - 1 : position], position + len(name)
            if not (before.isalnum() or before == "_"):
                found = sign.match(text, end)
                rebinds = found and found[0].lstrip(" -+*/|") == "="
                # A bare name is rebound only by `global`, which makes its kind `late`.
                changes = found if before == "." or not rebinds else None
                line = text[text.rfind("\n", 0, position) + 1 : position]
                if not changes and kind == "class":
                    changes = _fits(_OPENED, line, text, end)
                elif not changes and is_object:
                    used = _TAKEN_APART.match(text, end) if is_script else None
                    changes = used or _may_change(line, text, end)
                if changes and self._may_mean(path, text, position, variable):
                    return True
        return False

    def _may_mean(self, path: str, text: str, position: int, variable: Variable) -> bool:
        """Whether the name at a position can be the variable, and not a namesake."""
        if text[position - 1 : position] == ".":
            line = text[text.rfind("\n", 0, position) + 1 : position]
            chain = next(reversed(_DOTTED.findall(line)), "").rstrip(".").split(".")
            if chain[0] in ("self", "cls"):
                return False
            if chain[0] in self._imported_late(path):
                return True
            is_import = self._project.global_kinds(path).get(chain[0]) == "import"
            return is_import and variable in self._through_modules(path, [*chain, variable[1]])
        name = variable[1]
        return self._origin(path, name) == variable or name in self._imported_late(path)

    def _find_imported_late(self, path: str) -> set[str]:
        """The words of a file's indented imports."""
        return set(_WORD.findall(" ".join(_LOCAL_IMPORTS.findall(self._text(path)))))


def _positions(text: str, name: str, after: str) -> Iterator[int]:
    position = text.find(after + name)
    while position >= 0:
        yield position + len(after)
        position = text.find(after + name, position + len(name))


def _may_change(line: str, text: str, end: int) -> re.Match[str] | None:
    """Whether a mention hands an object to code that may change it. `line` is what precedes it."""
    if (called := _fits(_CALLED_FOR_EFFECT, line, text, end)) and not outputs(called[1]):
        return called
    given = _GIVEN_FOR_EFFECT[0].fullmatch(line)
    if given and not outputs(given[1].rpartition(".")[2]):
        return _GIVEN_FOR_EFFECT[1].match(text, end)
    return _fits(_HANDED_ON, line, text, end) or _fits(_OPENED, line, text, end)


def _fits(
    around: tuple[re.Pattern[str], re.Pattern[str]], line: str, text: str, end: int
) -> re.Match[str] | None:
    after = around[1].match(text, end)
    return after if after and around[0].fullmatch(line) else None


def aliases_in(text: str, name: str) -> list[str]:
    return re.findall(rf"{name} as (\w+)", text) if f"{name} as " in text else []
