"""Catalog entries for what a library call does, besides giving a result."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

Does = Literal[
    # To objects.
    "adds",  # puts its last argument into its receiver
    "mutates",  # changes its receiver; what adds does so too
    "removes-item",  # takes something out of its receiver, and so mutates it
    "fills",  # mutates its receiver, if its result is dropped
    "may-mutate",  # has a name that suggests a change, even where its result is used
    "closes",  # ends the use of its receiver
    "gets-item",  # gives the item or attribute of its receiver that its first argument names
    "gives-values",  # gives its receiver's items
    "gives-view",  # gives an object that shares its receiver's data
    "mutates-argument",  # changes its first argument, or those that `keywords` names
    "reads-argument",  # neither keeps nor changes what it is given
    "iterates",  # goes through its arguments
    "passes-items",  # gives a collection of its arguments' items
    "picks-item",  # gives one of its first argument's items
    "compares",  # tells objects apart, by equality or identity
    "introspects",  # looks at the kind of its argument, or at a function's name or signature
    "calls-argument",  # runs the functions that it is given
    "asks-hook",  # gives what it cannot encode, at any depth, to the function in `keywords`
    "binds-arguments",  # makes a callable from a function and some of its arguments
    "copies-argument",  # makes a shallow copy
    "deep-copies",  # copies all that its argument holds, as pickling it would
    "pickles",  # sends its first argument through the standard pickler
    "compiles",  # reads the source of its argument's class or function
    "makes-immutable",  # gives a number, a string, a tuple or a path
    "declares-field",  # stands for a field in the body of a dataclass
    "copies",  # makes an object that lives in one process
    "shares",  # makes an object whose pickled copies all reach the same data
    "views",  # makes a view of shared memory, which pickle turns into a private copy
    "keeps-memory",  # gives another face of the same shared memory, and never a copy
    "alters-view",  # changes an array's shape or flags in place, and not its memory
    "stays-behind",  # makes an object that cannot be pickled, and that only a hand-over would send
    "points",  # is or makes a C type whose values are addresses in one process
    # To functions and classes.
    "reads-signature",  # and sees through a partial
    "copies-names",  # gives a wrapper the name and the docstring of a function
    "tests-callable",  # gives the same answer for a function and for a partial
    "tests-yielding",  # asks for a generator or coroutine function; sees through partials from 3.8
    "only-wraps",  # is a decorator that keeps no state, and passes every argument on
    "pickles-by-name",  # can itself be sent, in place of a lambda that only calls it
    "makes-class",
    "makes-type",  # gives an object for annotations, which pickle looks up by its name
    "loads-module",  # from a path, under a name that the caller chooses
    # To files.
    "opens",  # takes a mode, which may be a writer's
    "writes-file",
    "changes-files",  # makes, moves or removes some
    "copies-file",  # over the file that its second argument names
    "removes",  # takes away the file that it is given
    "temporary",  # makes a file that is removed when its holder ends
    "changes-directory",
    "reads-file",
    "lists-files",
    "locates",  # depends on the working directory
    "joins-paths",  # gives a path that is made of its operands, in their order
    # To an open handle that it is given, or is called on.
    "seeks",
    "reads-on",  # reads from where the handle stands
    "drains",  # reads all that is left
    "keeps-offset",  # leaves the handle where it stands
    "writes-to",
    "locks-file",
    "configures",  # changes how it behaves from then on
    "opens-pointer",  # is a function of a C library that opens a file
    # From call to call.
    "varies",  # gives another result each time
    "measures",  # varies, and mostly serves for timing or to tell processes apart
    "drifts",  # is the same in all processes, and may be different later
    "seeds",
    "draws",
    "makes-generator",  # which varies unless it is given a seed
    # To the process, and beyond it.
    "once",  # is seen from outside, or fails the second time
    "outputs",  # sends something out of its receiver, and leaves that as it was
    "sets-up",  # configures the process that runs it
    "computes",  # does nothing else, and is cheap
    "repeats",  # gives every process the same result from the same files, and leaves no trace
    "may-exit",  # ends the program if the user asks for help, or gets something wrong
    "makes-folder",  # and fails if it is there, unless it is given `exist_ok`
    "redone-by-fork",  # seeds a generator that each forked process seeds afresh
    "imports",  # runs the module that its first argument names
    "discards",  # names a file that throws away what is written to it
    "sets-start-method",
    "gets-start-method",
    "looks-up",  # gives the same object whenever it is given the same name
    "tells-platform",
    "gets-context",  # for the start method that it is given
    "wears",  # makes an object that reading changes, as an iterator or a `defaultdict`
    "makes-set",  # whose order differs from process to process
    "ignores-order",  # gives the same result whatever the order of its argument or receiver
    "inspects",  # looks at its argument, and neither keeps nor iterates it
    "exits",  # never returns
    "suppresses",  # is a context manager that swallows errors
    "identifies-process",  # tells a worker from its parent
    "gives-process",  # gives something that differs from one process to the next, such as its id
    "hooks-fork",  # has a function run in each forked child
    "starts-thread",
    "patches",  # replaces an attribute for a while, as a test does
    "memoises",  # is a decorator that keeps the results of a function
    "makes-container",  # gives an empty one if it has no arguments
]

# Each kind on the left is also of the kind on the right.
_IMPLIED: dict[Does, Does] = {
    "adds": "mutates",
    "removes-item": "mutates",
    "passes-items": "iterates",
}
_SPECIAL_METHODS = {"len": "__len__", "next": "__next__", "str": "__str__", "repr": "__repr__"}


@dataclass(frozen=True)
class Effect:
    """In a name, `*` stands for part of a word, and `**` for any text."""

    does: Does
    call: tuple[str, ...] = ()  # canonical names
    method: tuple[str, ...] = ()  # last words, whatever they are called on
    unless: tuple[str, ...] = ()  # canonical names
    generators: tuple[str, ...] = ()  # the global random generators that it seeds or draws from
    keywords: tuple[str, ...] = ()  # the arguments that it concerns, if not the first
    fewest_arguments: int = 0
    most_arguments: int | None = None

    def covers(self, names: Iterable[str], word: str, arguments: int | None) -> bool:
        most = self.most_arguments
        if arguments is not None and (
            arguments < self.fewest_arguments or (most is not None and arguments > most)
        ):
            return False
        if any(map(_pattern(self.unless).fullmatch, names)):
            return False
        by_word = bool(word and _pattern(self.method).fullmatch(word))
        return by_word or any(map(_pattern(self.call).fullmatch, names))


class EffectsOfACall(dict[Does, Effect | None]):
    """The entry of each kind that covers one callee, looked up when it is first asked for."""

    def __init__(self, find: Callable[[Does], Effect | None]) -> None:
        self._find = find

    def __missing__(self, does: Does) -> Effect | None:
        found = self[does] = self._find(does)
        return found


class Effects:
    def __init__(self, entries: Iterable[Effect]) -> None:
        self._entries: dict[Does, list[Effect]] = {}
        for entry in entries:
            self._entries.setdefault(entry.does, []).append(entry)
        for special, general in _IMPLIED.items():
            self._entries.setdefault(general, []).extend(self._entries.get(special, ()))
        self.of = functools.cache(self._of)

    def _of(self, names: tuple[str, ...], word: str, arguments: int | None) -> EffectsOfACall:
        def first(does: Does) -> Effect | None:
            entries = self._entries.get(does, ())
            return next((entry for entry in entries if entry.covers(names, word, arguments)), None)

        return EffectsOfACall(first)

    def find(
        self, does: Does, names: tuple[str, ...] = (), word: str = "", arguments: int | None = None
    ) -> Effect | None:
        """The first entry for a callee with any of these canonical names, or this last word."""
        return self.of(names, word, arguments)[does]

    def method(self, does: Does, word: str) -> bool:
        return self.find(does, word=word) is not None

    def special_method(self, word: str) -> str | None:
        """The special method of its argument that a function runs: `__len__` for `len`."""
        iterates = self.find("iterates", (f"builtins.{word}",), word)
        return _SPECIAL_METHODS.get(word) or ("__iter__" if iterates else None)

    def calls(self, does: Does) -> list[str]:
        return [name for entry in self._entries.get(does, ()) for name in entry.call]


def matches(patterns: tuple[str, ...], names: Iterable[str]) -> bool:
    """Whether any of some canonical names fits a pattern with `*` and `**`."""
    return any(map(_pattern(patterns).fullmatch, names))


@functools.cache
def _pattern(names: tuple[str, ...]) -> re.Pattern[str]:
    escaped = (re.escape(name).replace(r"\*\*", ".*").replace(r"\*", r"\w*") for name in names)
    return re.compile("|".join(escaped) or "(?!)")
