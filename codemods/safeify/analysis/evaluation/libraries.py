"""Values from outside the project, followed by name as far as the catalog knows them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from functools import cached_property

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.alternatives import without_substituted
from safeify.analysis.evaluation.builtins import ANY_MEMBER, Builtins
from safeify.analysis.evaluation.callers import function_of
from safeify.analysis.evaluation.command_lines import PARSE, open_options
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.holders import may_be_kept
from safeify.analysis.evaluation.parameters import is_keyword
from safeify.analysis.evaluation.values import (
    Arguments,
    Library,
    Origin,
    Value,
    Values,
    maker_of,
    merge,
)
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Module, Scope
from safeify.catalog.entries import Holder, Passthrough
from safeify.catalog.handles import Handle

IMPORT_HELPERS = re.compile(
    r"(optional|lazy|try|safe|soft)_?(import|load|module)|import_?(module|optional|or_?skip)", re.I
)
_LISTINGS = ("glob()", "iterdir()", "values()")
_STEM = re.compile(r"[A-Z]?[a-z]{3,}|^[A-Za-z]+")
_LAST_WORD = re.compile(r"\w+(\(\))?$")


class Libraries:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator
        self._catalog = evaluator.catalog
        self._prefixes = evaluator.catalog.prefixes
        self.builtins = Builtins(evaluator)
        self._named: dict[str, Values] = {}
        self._own: dict[Scope, str] | None = None

    def knows(self, name: str) -> bool:
        return self._catalog.canonical(name) in self._prefixes

    def words(self, name: str) -> list[str]:
        """The words with which a call of this canonical name can end."""
        spellings = [name, *self._spellings.get(name, ())]
        return list(dict.fromkeys(m[0] for s in spellings if (m := _LAST_WORD.search(s))))

    def possible_calls(self, names: list[str]) -> dict[tuple[Module, int], bool]:
        """The calls that, going by their words, may be of one of these canonical names.

        The value is False for a method such as `map` in a file that shows no sign of its owner.
        """
        program = self._ev.program
        meanings: dict[str, list[str]] = {}
        for name in names:
            for word in self.words(name):
                meanings.setdefault(word, []).extend([name, *self._spellings.get(name, ())])
        found: dict[tuple[Module, int], bool] = {}
        for word, spellings in meanings.items():
            files = program.files_calling(word)
            for path, is_likely in self._sift(files, word, spellings):
                module = program.module(path)
                for index in (i for name in files[path] for i in module.calls_by_word[name]):
                    found[module, index] = is_likely or found.get((module, index), False)
        return found

    def _sift(
        self, files: dict[str, list[str]], word: str, spellings: list[str]
    ) -> Iterator[tuple[str, bool]]:
        """The files whose call of a word may be the catalog's, each with whether that is likely."""
        if word[0].isupper() or any(spelling.startswith("*") for spelling in spellings):
            yield from ((path, True) for path in files)
            return
        program = self._ev.program
        owners = {s.removesuffix("()").rpartition(".")[0].rpartition(".")[2] for s in spellings}
        stems = {stem.lower() for owner in owners for stem in _STEM.findall(owner)}
        makers = [owner.removesuffix("()") for owner in owners if owner.endswith("()")]
        making = {path for maker in makers for path in program.files_calling(maker)}
        imports = (*owners, *(f"{owner}:{word}" for owner in owners))
        for path, called_as in files.items():
            receivers = program.receivers(path, word)
            if not receivers and len(makers) == len(owners) and called_as == [word]:
                continue  # a plain function, where the catalog has only methods
            is_named = any(stem in receiver.lower() for receiver in receivers for stem in stems)
            is_imported = any(entry.endswith(imports) for entry in program.words(path, "import"))
            yield path, is_named or is_imported or bool(receivers and path in making)

    @cached_property
    def passthrough_words(self) -> set[str]:
        return {word for name in self._catalog.passthroughs for word in self.words(name)}

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for alias, name in self._catalog.aliases.items():
            found.setdefault(name, []).append(alias)
        return found

    def named(self, name: str) -> Values:
        if name not in self._named:
            canonical = self._catalog.canonical(name)
            traced = self.is_module(canonical) or self._is_object(canonical)
            traced = traced or bool(self._ev.holders.kinds_kept_by(canonical))
            self._named[name] = {self._ev.make(Library, canonical, None, None, traced): None}
        return self._named[name]

    def imported_by(self, arguments: Arguments) -> Values:
        """The catalog's library that a call such as `optional_import("lmdb")` stands for."""
        given = arguments.call.arguments
        name = given[0][1] if given and given[0] and given[0][0] == f.CONST else None
        if type(name) is not str or not self.knows(name):
            return v.NOTHING
        word = arguments.frame.scope.module.word(arguments.call.callee)
        if not IMPORT_HELPERS.search(word):
            return v.NOTHING
        module = self._ev.variables.imported(arguments.path, name)
        member = dict(arguments.call.keywords).get("name", [f.CONST, None])
        if member and member[0] == f.CONST and member[1]:
            return self._ev.attributes.of_all(module, str(member[1]))
        return module if member and member[0] == f.CONST else v.ONLY_UNKNOWN

    def is_module(self, name: str) -> bool:
        return name in self._catalog.modules or self._ev.imports.is_imported_as_module(name)

    def _derive(self, source: Value, name: str, arguments: Arguments | None) -> Values:
        """The value called `name`, which is one attribute, item or call on from `source`."""
        name = self._catalog.aliases.get(name, name)
        if name in self._prefixes and (arguments or type(source) is not Library or source.source):
            return {self._ev.make(Library, name, arguments, source, True): None}
        if name.count(".") > limits.NAME_LENGTH or name.count("(") + name.count("[") > 2:
            return v.ONLY_OPAQUE
        return self.named(name)

    def attribute(self, owner: Library, name: str) -> Values:
        holder = self.holder_of(owner) if f"{owner.name}.{name}" not in self._prefixes else None
        if holder and owner.arguments and (name in holder.keeps or holder.keeps_rest == 0):
            given = self.chosen(owner.arguments, {name: holder.keeps.get(name, -1)})
            if given:
                return given
        found = self._derive(owner, f"{owner.name}.{name}", owner.arguments)
        is_parsed = owner.name.partition(".")[0] in self._catalog.words["data-parser"]
        is_data = is_parsed and owner.name.endswith((")", "]"))
        if is_data and name in ("keys", "values", "items"):
            return self._ev.attributes.of(v.OPAQUE, name)
        return self._bound(owner, found) if owner.traced and maker_of(owner) else found

    def inherited(self, base: str, name: str, receiver: Value | None) -> Values:
        if receiver is None:
            return self.named(f"{base}.{name}")
        if name == "__init__":
            return self.named(f"{base}().__init__")
        owner = self._catalog.aliases.get(base + "()", base + "()")
        return self._bound(receiver, self._derive(receiver, f"{owner}.{name}", None))

    def _bound(self, owner: Value, found: Values) -> Values:
        """Attributes that remember their object, which goes along if they are methods."""
        return {
            self._ev.make(Library, x.name, None, owner)
            if type(x) is Library and not (x.traced or x.source)
            else x: origin
            for x, origin in found.items()
        }

    def item(self, container: Library, origin: Origin | None) -> Values:
        holder = self.holder_of(container)
        if holder and container.name + "[]" not in self._prefixes:
            if holder.keeps_items or container.name.endswith(("List()", "Dict()")):
                ev = self._ev  # `parts = ModuleList(parts)`, in a loop, keeps itself.
                return ev.remember(ev.memo, (container,), v.NOTHING, self._kept_item, container)
            # A function such as `random_split` returns several holders.
            return v.ONLY_OPAQUE if _is_class(container.name) else {container: origin}
        return dict.fromkeys(
            self._derive(container, container.name + "[]", container.arguments), origin
        )

    def _kept_item(self, holder: Library) -> Values:
        return self._ev.containers.item(self._ev.holders.kept(holder), None)

    def each(self, iterable: Library, origin: Origin | None, unpacked: bool) -> Values:
        """Iterating over a library's object, unlike indexing it, seldom gives a part of it."""
        if unpacked or iterable.name.endswith("List()") or self._has_known_items(iterable):
            return self.item(iterable, origin)
        return self._pair(iterable, origin) or v.ONLY_OPAQUE

    def _pair(self, view: Library, origin: Origin | None) -> Values:
        """One of the `items()` of an object, if the catalog says what their values are."""
        values = view.name + "[][]"
        if not (view.arguments and values in self._catalog.aliases):
            return v.NOTHING
        frame, key = view.arguments.frame, ("pair", view)
        if key not in frame.memo:
            value = v.lazy(lambda: dict.fromkeys(self._derive(view, values, view.arguments)))
            frame.memo[key] = v.Box("sequence", [(0, None, frame), (1, value, frame)])
        return {frame.memo[key]: origin}

    def _has_known_items(self, iterable: Library) -> bool:
        return iterable.name + "[]" in self._catalog.aliases and iterable.name.endswith(_LISTINGS)

    def call(self, callee: Library, arguments: Arguments) -> Values:
        given = (key for key, expr in arguments.call.keywords if key and not _is_off(expr))
        name = (
            self._catalog.maker(callee.name, list(given))
            if arguments.call.keywords
            else callee.name
        )
        if name != callee.name:
            callee = self._ev.make(Library, name)
        if name == PARSE and (files := open_options(self._ev, arguments)):
            return self.named(name + "()") | files
        special = self.builtins.call(name, arguments)
        if special is None and (passthrough := self._catalog.passthroughs.get(name)):
            special = self._pass_through(passthrough, callee, arguments)
        if special is not None:
            is_listed = name in self._catalog.handles and v.Box in map(type, special)
            return self._unpicklable(special, name, arguments) if is_listed else special
        if name in self._prefixes or name + "()" in self._catalog.aliases:
            found = self._derive(callee, name + "()", arguments)
        elif (_is_class(name) or name.endswith(ANY_MEMBER)) and any(
            map(may_be_kept, arguments.parts)
        ):
            found = {self._ev.make(Library, name + "()", arguments, callee, True): None}
        else:
            return self._derive(callee, name + "()", None)
        verb = "opened" if name in self._catalog.handles and "open" in name.lower() else "made"
        note = f"{verb} by `{arguments.frame.scope.module.word(arguments.call.callee) or name}`"
        return v.step(found, arguments.path, arguments.line, note)

    def _unpicklable(self, iterators: Values, name: str, call: Arguments) -> Values:
        """The result of a call such as `itertools.cycle`, which has items and does not pickle."""
        items = self._ev.containers.each
        box = self._ev.containers.holding(call, "iterator", lambda: items(iterators), name)
        box.maker, box.made_at, box.made_in = name, call.place, call.frame.scope
        return v.start(box, call.path, call.line, f"made by `{name}`")

    def _pass_through(self, entry: Passthrough, callee: Library, arguments: Arguments) -> Values:
        ev = self._ev
        if entry.returns == "anything":
            return v.ONLY_UNKNOWN
        if entry.returns == "self":
            return {callee.source: None} if callee.source else v.ONLY_OPAQUE
        if entry.returns == "arguments" and len(arguments.parts) > 1:
            return {ev.make(_row, arguments): None}
        given = ev.parameters.argument(arguments, entry.position, "")[0]
        if entry.returns in ("argument", "arguments"):
            return given or v.ONLY_OPAQUE
        items = ev.containers.holding(arguments, "sequence", lambda: ev.containers.each(given))
        if entry.returns == "groups":
            return {ev.containers.holding(arguments, "iterator", lambda: {items: None}): None}
        return {items: None}

    def resource(self, value: Library) -> Handle | None:
        """The catalog's entry, if the value cannot be pickled or shared."""
        handles = self._catalog.handles
        callee = maker_of(value)
        if callee is not None:
            return handles.get(callee.name)
        if "(" in value.name or self._is_object(value.name):
            return handles.get(value.name) if value.traced else None
        return (
            handles.get("<module>") if not value.arguments and self.is_module(value.name) else None
        )

    def _is_object(self, name: str) -> bool:
        """Whether the name itself stands for a resource, as `sys.stdout` does."""
        entry = self._catalog.handles.get(name)
        return entry is not None and (entry.is_object or name.startswith(("sys.std", "sys.__std")))

    def mode_of(self, entry: Handle, call: Arguments | None) -> object:
        """The constant that a handle is opened with as its mode; None if that is not known."""
        if entry.mode is None or call is None:
            return None
        given = self._ev.briefly(self.chosen, call, {entry.mode.keyword: entry.mode.position})
        options = v.constants(given) if given else frozenset([entry.mode.default])
        return next(iter(options)) if options and len(options) == 1 else None

    def is_on_a_buffer(self, call: Arguments | None) -> bool:
        """Whether a handle is opened on memory, of which a forked worker has its own copy."""
        given = self._ev.briefly(self.chosen, call, {"": 0}) if call else v.NOTHING
        buffers = self._catalog.words["memory-buffer"]
        return bool(given) and all(type(x) is Library and x.name[:-2] in buffers for x in given)

    def is_made_harmless(self, entry: Handle) -> bool:
        """Whether the project gives the keyword that lets such objects cross after all."""
        ev = self._ev
        return any(
            any(
                key == keyword and not _is_off(given) for key, given in module.calls[index].keywords
            )
            and any(
                type(callee) is Library and callee.name == name
                for callee in ev.calls.callees(index, ev.any_frame(module.scope_of_call(index)))
            )
            for name, keyword in entry.unless_given.items()
            for module, index in self.possible_calls([name])
        )

    def holder_of(self, value: Library) -> Holder | None:
        callee = maker_of(value)
        return self._catalog.holders.get(callee.name) if callee else None

    def chosen(self, arguments: Arguments, positions: dict[str, int]) -> Values:
        found: Values = {}
        for keyword, position in positions.items():
            given = self._ev.parameters.argument(arguments, position, keyword)[0]
            merge(found, without_substituted(self._ev, given))
        return found

    def rest(self, arguments: Arguments, position: int, keywords: bool = True) -> Values:
        parts = self._ev.calls.shifted(arguments, position).parts
        return self._ev.containers.look_up(
            [p for p in parts if keywords or not is_keyword(p)], None
        )

    def base_arguments(self, instance: v.Instance) -> list[tuple[str, Arguments]]:
        """What the constructors of an instance's classes in the catalog are given."""
        ev = self._ev
        found: list[tuple[str, Arguments]] = []
        bases = ev.hierarchy.library_bases(instance.cls)
        owners = ev.hierarchy.own_classes(instance.cls)
        first = ev.hierarchy.before_library(instance.cls)
        above = list(itertools.takewhile(lambda owner: not self.name_of(owner.scope), owners))
        if not any("__init__" in owner.scope.names for owner in above if owner in first):
            sites = ev.callers.constructor_arguments(instance)[0]
            sure = [arguments for arguments, doubt in sites if doubt < v.SPECULATIVE]
            return [(base, arguments) for base in bases for arguments in sure]
        for owner in above:
            for arguments, callees in ev.callers.base_init_calls(owner, instance):
                for callee in callees:
                    init = function_of(callee)
                    name = self.name_of(init.parent) if init and init.parent else ""
                    if type(callee) is Library:
                        name = callee.name.removesuffix(".__init__").removesuffix("()")
                    if name in bases:
                        found.append((name, arguments))
        return found

    def subclasses(self, name: str, with_own: bool = False) -> list[v.Class]:
        """The project's subclasses of a catalog's class; `with_own`, that class too."""
        hierarchy = self._ev.hierarchy
        if "(" in name or not self.is_in_use(name):
            return []
        found = list(hierarchy.subclasses(name))
        for scope, known in self._own_entries().items():
            if known == name and scope.kind == "class":
                found += [hierarchy.class_of(scope)] * with_own + hierarchy.subclasses(scope)
        return found

    def is_in_use(self, name: str) -> bool:
        ev = self._ev
        return name.startswith("*") or any(
            library in ev.program.index("library") or ev.imports.may_provide(library)
            for library in self._catalog.libraries_of(name)
        )

    def may_be_called(self, name: str) -> bool:
        """Rules out `start` and `register`, which are costly to look at, by their class's name."""
        if not any(boundary.started_by for boundary in self._catalog.boundaries[name]):
            return self.is_in_use(name)
        owner = name.rpartition(".")[0].removesuffix("()")
        return self.is_in_use(name) and any(
            map(self._ev.program.files_mentioning, self.words(owner))
        )

    def name_of(self, scope: Scope) -> str:
        """The catalog's name for a class or function of the project, if it has one."""
        return self._own_entries().get(scope, "")

    def _own_entries(self) -> dict[Scope, str]:
        if self._own is None:
            self._own = {}
            self._find_own_entries(self._own)
        return self._own

    def _find_own_entries(self, own: dict[Scope, str]) -> None:
        """The project may be a library that the catalog describes, or have its own entries."""
        ev = self._ev
        for name in self._catalog.names:
            parts = name.replace("()", "").split(".")
            if not ev.imports.may_provide(parts[0]) or name.endswith(("()", "[]")):
                continue
            found = ev.variables.imported("", parts[0])
            for part in parts[1:]:
                owners: Values = {o: None for o in found if type(o) in (v.Package, v.Class)}
                found = ev.attributes.of_all(owners, part)
            for value in found:
                function = value.function if type(value) is v.Method else value
                if isinstance(function, v.Class | v.Function) and function.scope.name == parts[-1]:
                    own.setdefault(function.scope, name)


def _is_class(name: str) -> bool:
    return name.removesuffix("()").rpartition(".")[2][:1].isupper()


def _row(arguments: Arguments) -> v.Box:
    return v.Box("sequence", [part for part in arguments.parts if not is_keyword(part)])


def _is_off(argument: f.Expr) -> bool:
    return bool(argument) and argument[0] == f.CONST and argument[1] in (None, False)
