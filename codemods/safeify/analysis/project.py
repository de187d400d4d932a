"""The analysis as the rules see it: one project, and questions about it."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from typing import Concatenate, ParamSpec, TypeVar

from safeify import limits
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.facts.extract import Facts
from safeify.analysis.found import Found
from safeify.analysis.index.imports import Imports
from safeify.analysis.index.modules import is_test_path
from safeify.analysis.index.program import Program
from safeify.analysis.index.summary import Summary
from safeify.analysis.loading import Progress, facts_of, load_facts
from safeify.analysis.model import Call, Crossings, Definition, Place, Resolved, Sighting
from safeify.analysis.questions import Questions
from safeify.analysis.reads import Reads
from safeify.analysis.routes.search import Search
from safeify.analysis.routes.sightings import following_calls
from safeify.analysis.stack import with_deep_stack
from safeify.analysis.summaries import Summaries
from safeify.analysis.syntax import Syntax
from safeify.catalog.loading import load_catalog
from safeify.sources.configs import Target
from safeify.sources.parsed import ParsedFile
from safeify.sources.reading import UnreadableSource, decode
from safeify.sources.snapshot import Snapshot, take_snapshot
from safeify.sources.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")

_UNANSWERED = object()
_ABOUT_VALUES: set[str] = set()


def load_project(
    workspace: Workspace,
    snapshot: Snapshot | None = None,
    *,
    jobs: int = 1,
    use_cache: bool = False,
    progress: Progress | None = None,
) -> Project:
    snapshot = snapshot or take_snapshot(workspace)
    loaded = load_facts(snapshot, workspace.root if use_cache else None, jobs, progress)
    facts = {path: found for path, found in loaded.items() if isinstance(found, Facts)}
    broken = {path: found for path, found in loaded.items() if not isinstance(found, Facts)}
    unreadable = dict(sorted((snapshot.unreadable | broken).items()))
    return Project(workspace, snapshot.sources, Program(facts), unreadable, snapshot.config_targets)


def _searches(method: Callable[Concatenate[Project, P], T]) -> Callable[Concatenate[Project, P], T]:
    """Give a question its own budget and a deep stack, and answer it once."""
    name = method.__name__

    @functools.wraps(method)
    def ask(self: Project, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (name, args, *kwargs.items()) if kwargs else (name, args)
        answer = self._answers.get(key, _UNANSWERED)
        if answer is _UNANSWERED:
            self._evaluator.budget.renew()
            answer = self._answers[key] = with_deep_stack(lambda: method(self, *args, **kwargs))
        return answer  # type: ignore[return-value]

    return ask


def _about_values(method: Callable[P, T]) -> Callable[P, T]:
    """Mark a question of what an expression is, or what a call runs. Its answers outlast a fix."""
    _ABOUT_VALUES.add(method.__name__)
    return method


def _names_any(item: object, paths: Container[str]) -> bool:
    """Whether a question or an answer has a place in one of some files."""
    if isinstance(item, Definition):
        return item.place.path in paths
    if isinstance(item, tuple | list):
        return any(_names_any(part, paths) for part in item)
    return isinstance(item, str) and item in paths


class Project:
    """Paths are POSIX and relative to the root. Callers must not change the lists that they get."""

    def __init__(
        self,
        workspace: Workspace,
        sources: Mapping[str, bytes],
        program: Program,
        unreadable: dict[str, UnreadableSource],
        targets: tuple[Target, ...],
    ) -> None:
        self.workspace = workspace
        self.settings = workspace.settings
        self.catalog = load_catalog(workspace.settings.catalog)
        self.unreadable = unreadable
        self.paths = tuple(program.facts)
        self._sources = sources
        self._program = program
        self._targets = targets
        self._texts: dict[str, str] = {}
        self._files: dict[str, ParsedFile] = {}
        self._texts_read: set[str] = set()
        self._is_copied = False
        self.sightings: Sequence[Sighting] = ()
        self._only_sighted = False
        self._answers: dict[tuple[object, ...], object] = {}
        self._imports = Imports(program, workspace.root.name, self.catalog.libraries)
        self._evaluator = Evaluator(program, self._imports, self.catalog, self.settings, targets)
        self._syntax = Syntax(program, self.file)
        self._questions = Questions(self._evaluator, self._syntax)
        self._summaries = Summaries(self._evaluator, self._syntax)

    def with_texts(self, texts: Mapping[str, str], *, same_values: bool = False) -> Project:
        """The project after some edits, in memory. Sightings follow their definitions' names.

        `same_values` promises that the edits give no new value to the code of other files. What
        is known about that code's expressions and calls is then kept.
        """
        facts = {**self._program.facts, **{path: facts_of(text) for path, text in texts.items()}}
        edited = self._copy(Program(facts, self._program))
        edited._texts.update(texts)
        edited._files = {path: file for path, file in self._files.items() if path not in texts}
        if same_values:
            edited._answers = {
                key: answer
                for key, answer in self._answers.items()
                if key[0] in _ABOUT_VALUES and not _names_any((key, answer), texts)
            }
        kept = edited._syntax.relocate(self.sightings, self._syntax)
        edited.sightings = tuple(following_calls(kept, self.file, edited.file))
        edited._only_sighted = self._only_sighted
        return edited

    def with_sightings(self, sightings: Sequence[Sighting], only: bool) -> Project:
        """The project with more roots; with `only`, with just those and what travels with them."""
        sighted = self._copy(self._program)
        sighted._files = self._files
        sighted.sightings, sighted._only_sighted = tuple(sightings), only
        return sighted

    def _copy(self, program: Program) -> Project:
        copy = Project(self.workspace, self._sources, program, self.unreadable, self._targets)
        copy._texts = dict(self._texts)
        self._is_copied = True
        return copy

    def reads(self) -> Reads | None:
        """All that has been read of it. None once a copy may have read more."""
        if self._is_copied:
            return None
        reads = self._program.reads()
        files = reads["files"]
        for path, file in self._files.items():
            read = files.setdefault(path, {})
            read["words"] = [*read.get("words", ()), *file.bodies.asked]
            read["fragments"] = list(file.searched_for)
            read["unparsed"] = [function.lineno for function in file.bodies.unparsed()]
            read["text"] = file.was_text_read
        for path in self._texts_read:
            files[path] = {"text": True}
        return reads

    @cached_property
    def crossings(self) -> Crossings:
        search = Search(self._evaluator, self._questions.value_of)
        return with_deep_stack(lambda: search.run(self.sightings, self._only_sighted))

    def has_file(self, path: str) -> bool:
        return path in self._program.facts

    def raw(self, path: str) -> bytes:
        """The bytes that were read, before any edit."""
        self._texts_read.add(path)
        return self._sources[path]

    def text(self, path: str) -> str:
        """As it is now, without parsing it."""
        self._texts_read.add(path)
        return self._text(path)

    def _text(self, path: str) -> str:
        return self._texts[path] if path in self._texts else decode(self._sources[path])

    def file(self, path: str) -> ParsedFile:
        if path not in self._files:
            extents = self._program.module(path).extents() if self.has_file(path) else []
            bodies = [extent.body for extent in extents if extent.body]
            self._files[path] = ParsedFile(path, self._text(path), bodies)
        return self._files[path]

    def module_name(self, path: str) -> str:
        return self._imports.module_name(path)

    def imports(self, path: str) -> list[str]:
        return self._imports.imported_by(path)

    @_searches
    def importers(self, path: str) -> list[str]:
        return self._imports.importers(path)

    @_searches
    def files_using(self, word: str) -> list[str]:
        """The files that have a word as an attribute, an imported name or a short string."""
        return self._program.files_mentioning(word)

    @_searches
    def files_changing(self, word: str) -> frozenset[str]:
        """The files that store to or into something of a name, starting from no local."""
        return frozenset(self._program.files("changed", word))

    @_searches
    def files_passing(self, word: str) -> frozenset[str]:
        """The files that give a call something of a name, starting from no local."""
        return frozenset(self._program.files("passed", word))

    @_searches
    def files_reaching(self, word: str) -> frozenset[str]:
        """The files that have a word as an attribute of something that they may import."""
        return frozenset(self._program.files("reached", word))

    def names_for(self, path: str, word: str) -> list[str]:
        """A word, and the other names that imports and assignments give it in a file."""
        return [name for name, home in self._program.other_names(word) if home in (None, path)]

    def may_import_name(self, path: str, name: str) -> bool:
        """Whether a file takes a name, or all names, from some module."""
        imports = self._program.facts[path].words.get("import", "") + " "
        return f":{name} " in imports or ":* " in imports

    def is_test(self, path: str) -> bool:
        return is_test_path(path)

    def has_main_guard(self, path: str) -> bool:
        return "script" in self._program.words(path, "trait")

    @_searches
    def global_origin(self, path: str, name: str) -> tuple[str, str] | None:
        """The file that binds a global, following imports, and its name there."""
        return self._evaluator.variables.home(path, name)

    @_searches
    def global_kinds(self, path: str) -> Mapping[str, str]:
        """What binds each global: an `import`, `function`, `class`, `constant`, an `object` of
        the project's classes, or other `data`. A `late` one is bound by a function, or under
        the main guard."""
        return self._questions.global_kinds(path)

    def is_under_main_guard(self, call: Place) -> bool:
        module = self._program.module(call.path)
        return self._questions.is_guarded(module, self._syntax.call(call).block)

    def around_call(self, call: Place) -> Definition | None:
        """The function, class body or module that makes a call. None if no call is there."""
        return self._questions.around_call(call)

    def may_outlive_caller(self, call: Place) -> bool:
        """Whether a call's result, itself or through one local, may be returned or stored
        anywhere but in a local or a plain attribute of `self`."""
        return self._questions.may_outlive_caller(call)

    def summary(self, definition: Definition) -> Summary:
        """What the own code of a function, class body or module mentions. Nothing is parsed."""
        return self._summaries.of(definition)

    def code_with(self, path: str, *words: str) -> list[Definition]:
        """The code of a file that may have one of some words. Nothing is parsed."""
        module = self._program.module(path)
        scopes = (scope for word in words for scope in module.scopes_mentioning(word))
        return [scope.definition for scope in dict.fromkeys(scopes)]

    def summaries_with(self, path: str, *words: str) -> list[Summary]:
        """The summaries of `code_with`."""
        return list(map(self.summary, self.code_with(path, *words)))

    @_searches
    @_about_values
    def implicit_calls(
        self, definition: Definition, receiver: Definition | None, only: str | None
    ) -> list[Call]:
        """The special methods that its syntax runs, as `data[i]` does; or `only` those so named."""
        return self._summaries.implicit_calls(definition, receiver, only)

    @_searches
    def properties_named(self, name: str) -> list[Definition]:
        """The getters of the project's properties that have a name."""
        return self._summaries.properties_named(name)

    def module(self, path: str) -> Definition:
        return self._program.module(path).top.definition

    def is_decorated(self, definition: Definition) -> bool:
        return bool(self._syntax.scope(definition).decorators)

    def children(self, definition: Definition) -> list[Definition]:
        """The functions, lambdas and classes that stand directly in it."""
        return [child.definition for child in self._syntax.scope(definition).children]

    def children_named(self, definition: Definition, name: str) -> list[Definition]:
        return [child.definition for child in self._syntax.scope(definition).children_named(name)]

    def definitions(self, path: str) -> list[Definition]:
        """The module first, then every function, lambda, class and call that makes a class."""
        return self._syntax.definitions(path)

    def members(self, cls: Definition) -> frozenset[str]:
        """The names that a class's own body binds, without parsing its file."""
        return frozenset(self._syntax.scope(cls).names if cls.kind == "class" else ())

    def definition(self, path: str, node: ast.AST) -> Definition:
        return self._syntax.definition(path, node)

    def node(self, definition: Definition) -> ast.AST:
        return self._syntax.node(definition)

    def node_at(self, place: Place) -> ast.AST:
        return self._syntax.node_at(place)

    def enclosing(self, definition: Definition) -> Definition | None:
        return self._syntax.enclosing(definition)

    @_searches
    def mro(self, cls: Definition) -> list[Definition | str]:
        """A string is the canonical name of a library's class, or "?" for an unresolved base."""
        return self._questions.mro(cls)

    @_searches
    def subclasses(self, cls: Definition) -> list[Definition]:
        return self._questions.subclasses(cls)

    @_searches
    @_about_values
    def resolve(self, path: str, expr: ast.AST) -> Resolved:
        """All that an expression of `file(path)` may be, over all of the project's callers."""
        return self._questions.resolve(path, expr)

    @_searches
    @_about_values
    def instances_at_a_glance(self, path: str, expr: ast.AST) -> tuple[Definition, ...]:
        """The classes that a short search finds for an expression. For asking about thousands."""
        self._evaluator.budget.renew(limits.CALLEE)
        return self._questions.resolve(path, expr).instances

    @_searches
    @_about_values
    def resolve_in_call(self, call: Place, part: int | str | None = None) -> Resolved:
        """As `resolve`, with no parse: a call's function, or an argument by position or keyword."""
        return self._questions.resolve_in_call(call, part)

    @_searches
    def modules_named(self, path: str, *words: str) -> tuple[str, ...]:
        """The project's modules that a dotted name may be, at the end of a file."""
        return self._questions.modules_named(path, words)

    @_searches
    def callers(self, function: Definition) -> list[Call]:
        """For `__init__`, constructions too. A decorator counts as a call, at its own place."""
        return self._questions.callers(function)

    @_searches
    def has_unknown_callers(self, function: Definition) -> bool:
        """Whether `callers` may be incomplete: its search was cut short, or the function (for
        `__init__`, its class) is used as a value. The project's own users are not counted."""
        return self._questions.has_unknown_callers(function)

    @_searches
    def may_reach(
        self,
        call: Place,
        ways: tuple[tuple[Definition, Place, bool], ...],
        *,
        by_name: bool = False,
    ) -> bool:
        """False if what a call passes down keeps it from all the marked places among `ways`.
        Those are all the places that lead there, each with the code that it is in."""
        return self._questions.may_reach(call, ways, by_name)

    @_searches
    def is_made_elsewhere(self, method: Definition, script: str) -> bool:
        """Whether only code that a script never loads makes the objects that have a method."""
        return self._questions.is_made_elsewhere(method, script)

    @_searches
    def would_send(self, path: str, name: str, attribute: str | None = None) -> Crossings:
        """What pickle would meet in a global, or in one attribute of it, shared objects too."""
        return self._questions.would_send(path, name, attribute)

    @_searches
    def held_by(self, path: str, expr: ast.AST) -> Found[Definition]:
        """The classes and functions that a deep copy of an expression reaches."""
        return self._questions.held_by(path, expr)

    @_searches
    @_about_values
    def calls_in(self, definition: Definition, receiver: Definition | None = None) -> list[Call]:
        """The calls in its own body, when `self` is of the class `receiver`."""
        return self._questions.calls_in(definition, receiver)

    @_searches
    def calls_to(self, *names: str, outliving: bool = False) -> list[Call]:
        """With `outliving`, only those of which `may_outlive_caller` holds."""
        return self._questions.calls_to(names, outliving)
