"""The project's files, found by the words that they use. It notes which words it is asked for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from safeify.analysis.facts.extract import Facts
from safeify.analysis.index.modules import Module, Scope
from safeify.analysis.index.watched import EVERY, Watched
from safeify.analysis.reads import FileReads, Reads

# An index of every word costs about as much as this many scans.
_MOST_SCANS = 40


class Program:
    def __init__(self, facts: Mapping[str, Facts], earlier: Program | None = None) -> None:
        self.facts = facts
        self._indexes: dict[str, Watched[list[str]]] = {}
        self._scanned: dict[str, set[str]] = defaultdict(set)  # by kind, without its index
        self._listed: dict[str, set[str]] = defaultdict(set)  # by file, the kinds of its words
        self._scans = 0
        self._names: dict[str, list[tuple[str, str | None]]] = {}
        self._modules: dict[str, Module] = {
            path: module
            for path, module in (earlier._modules if earlier else {}).items()
            if facts.get(path) is module.facts
        }

    def module(self, path: str) -> Module:
        module = self._modules.get(path)
        if module is None:
            module = self._modules[path] = Module(path, self.facts[path])
        return module

    def words(self, path: str, kind: str) -> list[str]:
        self._listed[path].add(kind)
        return self.facts[path].words.get(kind, "").split()

    def reads(self) -> Reads:
        """What has been read of the facts. Any file's imports may have been, too."""
        index = {kind: set(words) for kind, words in self._scanned.items()}
        for kind, watched in self._indexes.items():
            index.setdefault(kind, set()).update(watched.asked)
        files: dict[str, FileReads] = {p: {"kinds": list(k)} for p, k in self._listed.items()}
        for path, module in self._modules.items():
            words, scopes = module.reads()
            files.setdefault(path, {}).update({"words": list(words), "scopes": scopes})
        return {"index": {kind: list(words) for kind, words in index.items()}, "files": files}

    def index(self, kind: str) -> Mapping[str, list[str]]:
        """For each word of one kind, the files that have it."""
        if kind not in self._indexes:
            index: dict[str, list[str]] = {}
            for path, facts in self.facts.items():
                for word in facts.words.get(kind, "").split():
                    if word in index:
                        index[word].append(path)
                    else:
                        index[word] = [path]
            self._indexes[kind] = Watched(index, list)
        return self._indexes[kind]

    def files(self, kind: str, word: str) -> list[str]:
        return self.index(kind).get(word, [])

    def modules(self, kind: str, word: str) -> list[Module]:
        return [self.module(path) for path in self.files(kind, word)]

    def files_mentioning(self, word: str) -> list[str]:
        """Scans the files until it has been asked often enough to pay for an index."""
        self._scans += 1
        if self._scans > _MOST_SCANS:
            return self.files("mention", word)
        self._scanned["mention"].add(word)
        padded = f" {word} "
        return [
            path
            for path, facts in self.facts.items()
            if word in (text := facts.words.get("mention", "")) and padded in f" {text} "
        ]

    @cached_property
    def starring(self) -> list[str]:
        """The files with an `import *`."""
        return [path for path, facts in self.facts.items() if ":*" in facts.words.get("import", "")]

    def may_import(self, path: str, name: str) -> bool:
        """Whether a file imports a name, or all names, or reads an attribute of that name."""
        self._scanned["mention"].add(name)
        words = self.facts[path].words
        return f" {name} " in f" {words.get('mention', '')} " or ":*" in words.get("import", "")

    def other_names(self, word: str) -> list[tuple[str, str | None]]:
        """`word` and its aliases, each with the one file where it holds, or None for all."""
        if word not in self._names:
            names: list[tuple[str, str | None]] = [(word, None)]
            seen = set(names)
            for name, only_in in names:
                for path, alias, reach in self._aliases.get(name, ()):
                    entry = (alias, path if reach == "here" else None)
                    if only_in in (None, path) and entry not in seen and (alias, None) not in seen:
                        seen.add(entry)
                        names.append(entry)
            self._names[word] = names
        return self._names[word]

    @cached_property
    def _aliases(self) -> dict[str, list[tuple[str, str, str]]]:
        found: dict[str, list[tuple[str, str, str]]] = {}
        self._scanned["alias"].add(EVERY)
        for path, facts in self.facts.items():
            for entry in facts.words.get("alias", "").split():
                word, alias, reach = entry.split(":")
                found.setdefault(word, []).append((path, alias, reach))
        return found

    def receivers(self, path: str, method: str) -> list[str]:
        """What a file calls the objects whose method of this name it calls."""
        self._scanned["method"].add(method)
        text = self.facts[path].words.get("method", "")
        return [after.partition(" ")[0] for after in f" {text}".split(f" {method}:")[1:]]

    def files_calling(self, word: str) -> dict[str, list[str]]:
        """By file, the names under which `word` may be called there."""
        found: dict[str, list[str]] = {}
        for name, only_in in self.other_names(word):
            for path in [only_in] if only_in else self.files("call", name):
                found.setdefault(path, []).append(name)
        return found

    def calls_named(self, word: str) -> Iterator[tuple[Module, int]]:
        for path, names in self.files_calling(word).items():
            module = self.module(path)
            for name in names:
                for index in module.calls_by_word[name]:
                    yield module, index

    def classes_named(self, name: str) -> list[Scope]:
        return [cls for module in self.modules("class", name) for cls in module.classes_named(name)]


def shared_folders(one: str, other: str) -> int:
    """How many leading folders two paths have in common."""
    count = 0
    for mine, theirs in zip(one.split("/")[:-1], other.split("/")[:-1], strict=False):
        if mine != theirs:
            break
        count += 1
    return count
