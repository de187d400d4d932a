"""What the words of some code say about the globals that it reads or stores into.

These answers come from the facts, and so tell the searches which code they need not parse.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache

from safeify.analysis.model import Definition
from safeify.analysis.project import Project
from safeify.semantic.references import Global, References


class Mentions:
    def __init__(
        self, project: Project, references: References, is_open: Callable[[str], bool]
    ) -> None:
        """`is_open` tells whether code gives a module globals under names that it computes."""
        self._project = project
        self._references = references
        self._is_open = is_open
        self.globals_of = cache(lambda function: tuple(dict.fromkeys(self._globals_of(function))))
        self.is_stored_into = cache(self._is_stored_into)

    def _is_stored_into(self, variable: Global) -> bool:
        """Whether any code may store to it or into it, where it is named."""
        project, (home, name) = self._project, variable
        is_class = project.global_kinds(home).get(name) == "class"
        if is_class and home in project.files_changing("cls"):
            return True
        changing = project.files_changing(name)
        passing = project.files_passing(name) if is_class else frozenset()
        paths = self._references.paths_naming(variable) if changing or passing else ()
        return not changing.isdisjoint(paths) or any(
            self._may_give_to_setter(path, name) for path in paths if path in passing
        )

    def _may_give_to_setter(self, path: str, word: str) -> bool:
        """Whether code passes a name to a function that stores into one of its variables."""
        project = self._project
        spellings = project.names_for(path, word)
        named = (
            variable
            for code in project.code_with(path, *spellings)
            if any(words[-1] in spellings for words, _ in project.summary(code).passed)
            for variable in self.globals_of(code)
        )
        return any(
            function.kind == "function" and project.summary(function).changed
            for home, name in named
            for function in project.children_named(project.module(home), name)
        )

    def _globals_of(self, function: Definition) -> Iterator[Global]:
        """Those that its own code may name."""
        project, path = self._project, function.place.path
        summary, kinds = project.summary(function), project.global_kinds(path)
        has_a_star = project.may_import_name(path, "*")
        modules: list[str] = []
        for name in sorted(summary.names | summary.declared):
            if origin := project.global_origin(path, name):
                yield from (Global(path, name), Global(*origin))
            elif kinds.get(name) == "late" or self._is_open(path):
                yield Global(path, name)
            if kinds.get(name) == "import" or (has_a_star and name not in kinds):
                modules += project.modules_named(path, name)
        if "." in function.symbol and not summary.names.isdisjoint(("self", "cls")):
            outer = project.children_named(project.module(path), function.symbol.partition(".")[0])
            bases = (
                base for cls in outer for base in project.mro(cls) if not isinstance(base, str)
            )
            yield from (Global(base.place.path, base.name) for base in bases)
        words = summary.attributes | summary.changed
        if summary.imports:
            modules += project.imports(path)
            words |= summary.names
        for module in modules:
            named = words if self._is_open(module) else words & project.global_kinds(module).keys()
            yield from (self._references.origin(Global(module, word)) for word in sorted(named))
            inner = (m for word in sorted(words) for m in self._submodules(module, word))
            modules += [each for each in inner if each not in modules]

    def _submodules(self, module: str, word: str) -> Iterator[str]:
        """The project's modules that an attribute of a module may be."""
        if self._project.global_kinds(module).get(word) == "import":
            yield from self._project.modules_named(module, word)
        elif module.endswith("__init__.py"):
            stem = module.removesuffix("__init__.py") + word
            yield from filter(self._project.has_file, (f"{stem}.py", f"{stem}/__init__.py"))
