"""The open files among the options that `argparse` parses."""

from __future__ import annotations

from collections.abc import Iterator

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.values import Arguments, Part, Values
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope

PARSE = "argparse.ArgumentParser().parse_args"


def open_options(ev: Engine, parse: Arguments) -> Values:
    """The fields of the result of `parse_args` that hold a file; nothing if none does."""
    return ev.settle(ev.memo, (PARSE, parse.place), v.NOTHING, _open_options, ev, parse)


def _open_options(ev: Engine, parse: Arguments) -> Values:
    module = parse.frame.scope.module
    parts: list[Part] = [
        part
        for scope in _builders(ev, parse.frame.scope)
        for part in _files_in(ev, scope)
        # As in `args.output = args.output.name`.
        if not any(
            store.attribute == part[0]
            for each in module.scopes_mentioning(str(part[0]))
            for store in each.other_stores
        )
    ]
    note = "among the options from `parse_args`"
    return v.start(v.Box("fields", parts), parse.path, parse.line, note) if parts else v.NOTHING


def _builders(ev: Engine, scope: Scope) -> list[Scope]:
    """The code that adds the options: that which parses them, its helpers, or else its module."""
    frame = ev.any_frame(scope)
    words = zip(scope.calls, scope.called_words, strict=True)
    helpers = (index for index, word in words if "pars" in word.lower() and word != "parse_args")
    callees = (x for index in helpers for x in ev.briefly(ev.calls.callees, index, frame))
    scopes = [scope, *(callee.scope for callee in callees if type(callee) is v.Function)]
    return [each for each in scopes if "add_argument" in each.called_words] or [scope.module.top]


def _files_in(ev: Engine, scope: Scope) -> Iterator[Part]:
    module = scope.module
    for index, word in zip(scope.calls, scope.called_words, strict=True):
        call = module.calls[index]
        given = dict(call.keywords) if word == "add_argument" else {}
        is_file = module.word(given.get("type")) == "FileType()"
        is_standard = module.word(given.get("default")) in ("stdout", "stderr")
        if (is_file or is_standard) and (name := _destination(call)):
            yield name, given["type" if is_file else "default"], ev.any_frame(scope)


def _destination(call: f.Call) -> str:
    """The attribute that an option is stored in."""
    given = [dict(call.keywords).get("dest"), *call.arguments]
    names = [x[1] for x in given if x and x[0] == f.CONST and type(x[1]) is str]
    names.sort(key=lambda name: name.startswith("-") and not name.startswith("--"))
    return str(names[0]).lstrip("-").replace("-", "_") if names else ""
