"""`local-function`, `lambda` and `local-class`: definitions that pickle cannot find by name."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterator
from typing import TypeVar

from safeify.analysis.model import Definition, Passage, SentDefinition, SentMethod
from safeify.rewrite.text import too_large
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal
from safeify.rules.helpers import place_helpers
from safeify.rules.hoisting.class_checks import LocalClass
from safeify.rules.hoisting.classes import Classes
from safeify.rules.hoisting.decorators import add_wraps
from safeify.rules.hoisting.functions import Functions
from safeify.rules.hoisting.invented import invented_modules
from safeify.rules.hoisting.misnamed import bind_with_partial, unmangle
from safeify.rules.hoisting.names import Names
from safeify.rules.hoisting.rebuilding import pickles_itself
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.unsent import stays_in_its_script
from safeify.rules.hoisting.unwrapping import find_through_wrapper, is_found_through_wrapper
from safeify.semantic.nodes import Function

_RULES = {"function": "local-function", "lambda": "lambda"}
_Sent = TypeVar("_Sent", SentDefinition, SentMethod)


def diagnose(context: Context) -> list[Diagnosis]:
    return place_helpers(context.project, list(_diagnose_all(context)))


def _diagnose_all(context: Context) -> Iterator[Diagnosis]:
    crossings, targets = context.project.crossings, context.project.workspace.targets
    for path, sent in itertools.groupby(crossings.definitions, lambda s: s.definition.place.path):
        if path not in targets:
            continue
        if reason := too_large(context.project.text(path)):
            refusal = Refusal(reason, "move its data, or this code, to a file of its own")
            yield from (_describe(each, refusal) for each in sent)
            continue
        with context.isolated(path):
            yield from _diagnose_file(Source(context, path))
    replaced = [s for s in crossings.replaced if not is_found_through_wrapper(context, s)]
    yield from _each(context, replaced, _replaced)
    yield from _each(context, crossings.private_methods, _private)
    yield from _each(context, crossings.misbound, _misbound)
    yield from invented_modules(context)


def _each(
    context: Context, hazards: list[_Sent], diagnose_one: Callable[[Context, _Sent], Diagnosis]
) -> Iterator[Diagnosis]:
    for sent in hazards:
        with context.isolated(f"{sent.definition.place.path}:{sent.definition.place.line}"):
            yield diagnose_one(context, sent)


def _replaced(context: Context, sent: SentDefinition) -> Diagnosis:
    definition = sent.definition
    return _diagnosis(
        definition,
        sent.passage,
        f"`{definition.name}` is sent to another process, but its name means a wrapper.",
        f"Can't pickle <function {definition.symbol}>: it's not the same object",
        find_through_wrapper(Source(context, definition.place.path), definition),
    )


def _private(context: Context, method: SentMethod) -> Diagnosis:
    definition = method.definition
    return _diagnosis(
        definition,
        method.passage,
        f"The private method `{definition.name}` is sent to another process, "
        "which looks it up without the class's prefix.",
        f"AttributeError: object has no attribute '{definition.name}'",
        unmangle(Source(context, definition.place.path), context.project.node(definition)),
    )


def _misbound(context: Context, method: SentMethod) -> Diagnosis:
    return _diagnosis(
        method.definition,
        method.passage,
        f"`{method.definition.name}` is sent to another process as a bound method, "
        "which is looked up by a name that its class lacks.",
        f"AttributeError: object has no attribute '{method.definition.name}'",
        bind_with_partial(context, method),
    )


def _diagnose_file(source: Source) -> Iterator[Diagnosis]:
    names = Names(source)
    classes: dict[LocalClass, Passage] = {}
    functions: dict[Function, Passage] = {}
    for node, sent in source.sent.items():
        if stays_in_its_script(source.context, sent):
            continue
        if sent.stands_for:
            yield _describe(sent, add_wraps(source, node, sent.stands_for.symbol))
        elif isinstance(node, Function):
            functions[node] = sent.passage
        elif isinstance(node, LocalClass) and not pickles_itself(node):
            classes[node] = sent.passage
    # Classes go first, so that the functions which use them need not capture them.
    staying: dict[ast.AST, Refusal] = {}
    for cls, remedy in Classes(source, names).remedies(classes).items():
        if isinstance(remedy, Refusal):
            staying[cls] = remedy
        yield _describe(source.sent[cls], remedy)
    remedies = Functions(source, names, staying).remedies(functions)
    # Once a lambda inside another is fixed, the outer one may have a standard equivalent.
    for function in sorted(remedies, key=lambda node: not _is_in_lambda(source, node)):
        yield _describe(source.sent[function], remedies[function])


def _is_in_lambda(source: Source, node: Function) -> bool:
    return isinstance(source.scopes.around(node).node, ast.Lambda)


def _describe(sent: SentDefinition, remedy: Fix | Refusal) -> Diagnosis:
    definition = sent.definition
    what = {"lambda": "A lambda", "function": f"The nested function `{definition.name}`"}.get(
        definition.kind, f"The class `{definition.name}`"
    )
    problem = f"{what} is sent to another process, and pickle cannot find it by name."
    error = f"Can't pickle local object '{definition.symbol}'"
    if sent.stands_for:
        problem = (
            f"`{sent.stands_for.symbol}` is sent to another process, but a decorator has "
            f"replaced it with `{definition.name}`, which pickle cannot find by name."
        )
    elif definition.kind in ("function", "class") and "<locals>" not in definition.symbol:
        problem = (
            f"`{definition.name}` is sent to another process, but importing its module does not "
            "define it, so only a forked worker has it."
        )
        error = f"AttributeError: Can't get attribute '{definition.name}'"
    elif "<locals>" not in definition.symbol:
        error = f"Can't pickle: attribute lookup {definition.name} failed"
    return _diagnosis(definition, sent.passage, problem, error, remedy)


def _diagnosis(
    definition: Definition, passage: Passage, problem: str, error: str, remedy: Fix | Refusal
) -> Diagnosis:
    rule = _RULES.get(definition.kind, "local-class")
    path, line = definition.place.path, definition.place.line
    return Diagnosis(
        rule, path, line, definition.end_line, definition.symbol, problem, error, passage, remedy
    )
