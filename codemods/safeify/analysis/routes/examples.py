"""A library's tests show what its users give to its datasets, where nothing else in it does."""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.evaluation.values import Values
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.analysis.index.modules import Module, is_test_path

_MOST_FILES = 3


def closures_given_to(ev: Evaluator, cls: v.Class) -> Values:
    """The library's closures in a test's `Dataset(factory())` or `Dataset().step(factory())`."""
    found: Values = {}
    name = cls.scope.name
    paths = [] if ev.budget.is_scarce else ev.program.files("call", name)
    for path in [path for path in paths if is_test_path(path)][:_MOST_FILES]:
        module = ev.program.module(path)
        for index, call in module.all_calls():
            given = call.arguments + [value for _, value in call.keywords]
            made = [expr for expr in given if expr and expr[0] == f.CALL]
            first = _first_callee(module, index) if made else None
            if module.word(first) != name:
                continue
            frame = ev.any_frame(module.scope_of_call(index))
            if cls in ev.evaluate(first, frame):
                values = (value for expr in made for value in ev.evaluate(expr, frame))
                found.update(dict.fromkeys(filter(_is_librarys_closure, values)))
    return found


def _first_callee(module: Module, index: int) -> Expr:
    """`a` for `a().b().c()`."""
    callee = module.calls[index].callee
    while callee and callee[0] == f.ATTR and callee[1] and callee[1][0] == f.CALL:
        callee = module.calls[callee[1][1]].callee
    return callee


def _is_librarys_closure(value: v.Value) -> bool:
    return type(value) is v.Function and value.scope.is_local and not value.scope.module.is_test
