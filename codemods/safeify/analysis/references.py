"""Whether a function or class is used other than by calling it, so that unseen code may call it."""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.callers import function_of
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.analysis.index.modules import Module, Scope

# These leave a definition to be called by its name alone.
_PLAIN_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "abstractmethod", "override", "final", "dataclass"}
)


def is_used_as_value(ev: Evaluator, target: Scope) -> bool:
    """Whether it is passed, stored, returned or decorated, or may be: doubt counts as a use."""
    if target.kind == "lambda" or not target.decorator_words <= _PLAIN_DECORATORS:
        return True
    parent = target.parent
    name = f.mangle(target.name, parent.name) if parent and target.is_method else target.name
    for module in _modules_naming(ev, target, name):
        for word in _names_in(module, name):
            for scope in module.scopes_mentioning(word):
                for expr in scope.operands_by_word.get(word, ()):
                    if _may_be(ev, expr, scope, target) or ev.budget.was_cut:
                        return True
    return False


def _modules_naming(ev: Evaluator, target: Scope, name: str) -> list[Module]:
    program, home = ev.program, target.module.path
    if target.is_local and not target.is_method:
        return [target.module]
    paths = [home, *program.files_mentioning(name)]
    paths += [p for p in program.starring if not target.is_method and ev.variables.home(p, name)]
    return [program.module(path) for path in dict.fromkeys(paths)]


def _names_in(module: Module, name: str) -> list[str]:
    """The name, and those that the module imports it as."""
    is_imported = f":{name}" in module.facts.words.get("import", "")
    renamed = (
        alias
        for scope in (module.scopes_mentioning(name) if is_imported else ())
        for alias, bindings in scope.names.items()
        for binding in bindings
        if (value := binding.value) and value[0] == f.FROM and value[2] == name
    )
    return list(dict.fromkeys([name, *renamed]))


def _may_be(ev: Evaluator, expr: Expr, scope: Scope, target: Scope) -> bool:
    if expr[0] == f.CONST:  # as in `getattr(job, "run")`
        return bool(target.is_method)
    values = ev.evaluate(expr, ev.any_frame(scope))
    is_unresolved = expr[0] == f.ATTR and v.UNKNOWN in values
    return is_unresolved or any(function_of(value) is target for value in values)
