"""Finds the code that would notice if a closure became a partial, or one shared function."""

from __future__ import annotations

from collections.abc import Iterator

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.evaluator import Evaluator
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.analysis.index.modules import Module, Scope
from safeify.analysis.model import Place, Use
from safeify.analysis.routes.modes import Mode
from safeify.analysis.routes.roots import Root
from safeify.analysis.routes.sending import Sender
from safeify.analysis.routes.workers import Workers
from safeify.findings import Step

_INSPECTS = (
    *("signature", "getfullargspec", "getargspec", "getsource", "getsourcelines", "getfile"),
    *("getdoc", "getmodule", "getclosurevars", "getcallargs", "get_type_hints", "get_annotations"),
    *(
        "isfunction",
        "isroutine",
        "iscoroutinefunction",
        "isgeneratorfunction",
        "isasyncgenfunction",
    ),
    *("wraps", "update_wrapper", "vars"),
)
_FUNCTION_TYPES = ("FunctionType", "LambdaType", "partial")
# A project with more files than this is searched only around the function.
_WHOLE_PROJECT = 150
_MOST_FILES = 40

Sighted = dict[Scope, list[Use]]


class Uses:
    def __init__(self, evaluator: Evaluator) -> None:
        self._ev = evaluator
        self._by_file: dict[str, Sighted] = {}
        # One for all deep copies, so that no object is searched twice.
        self._copier = Sender(evaluator, Workers(evaluator), ())

    def of(self, function: Scope, route_files: set[str]) -> list[Use]:
        paths = list(self._ev.program.facts)
        if len(paths) > _WHOLE_PROJECT:
            paths = self._files_around(function, route_files)
        found = [use for path in paths for use in self._in_file(path).get(function, ())]
        found += [
            Use("deepcopy", "deepcopy", route.start().path, route.start().line)
            for value, route in self._copier.reached.items()
            if isinstance(value, v.Function | v.Class) and value.scope is function
        ][:1]
        return sorted(set(found), key=lambda use: (use.path, use.line, use.kind, use.detail))

    def _files_around(self, function: Scope, route_files: set[str]) -> list[str]:
        """Its own file and those on its routes, its maker's callers, and what those call there."""
        ev = self._ev
        scopes = [function.parent or function]
        while scopes[0].is_local and scopes[0].parent:
            scopes.insert(0, scopes[0].parent)
        ev.budget.renew()
        if scopes[0].kind == "function":
            scopes += [caller.scope for caller in ev.callers.of(scopes[0])][:_MOST_FILES]
        paths = {function.module.path, *(scope.module.path for scope in scopes)}
        workers = Workers(ev)
        for scope in dict.fromkeys(scopes):
            for index in scope.calls:
                ev.budget.renew()
                arguments = ev.calls.arguments(index, ev.any_frame(scope))
                if function in self._functions(ev.containers.look_up(arguments.parts, None)):
                    callees = ev.calls.callees(index, arguments.frame)
                    paths.update(frame.scope.module.path for frame in workers.frames(callees))
        return sorted(paths | {path for path in route_files if path in ev.program.facts})

    def _in_file(self, path: str) -> Sighted:
        if path not in self._by_file:
            module = self._ev.program.module(path)
            found: Sighted = {}
            for expr, scope, use in self._suspects(module):
                self._ev.budget.renew()
                values = self._ev.evaluate(expr, self._ev.any_frame(scope))
                if use.kind == "deepcopy":
                    self._copy(values, use)
                    continue
                for function in self._functions(values):
                    found.setdefault(function, []).append(use)
            self._by_file[path] = found
        return self._by_file[path]

    @staticmethod
    def _functions(values: v.Values) -> list[Scope]:
        return [value.scope for value in values if isinstance(value, v.Function | v.Class)]

    def _copy(self, values: v.Values, use: Use) -> None:
        mode = Mode(at_start=True, in_test=True)
        route = (Step(use.path, use.line, "copied"),)
        self._copier.send([Root(Place(use.path, use.line, 0), values, mode, route)])

    def _suspects(self, module: Module) -> Iterator[tuple[Expr, Scope, Use]]:
        path = module.path
        for expr, name, line, index in module.inspections:
            yield (
                expr,
                module.scope(index),
                Use("identity" if name == "is" else "attribute", name, path, line),
            )
        for scope in module.scopes():
            for store in scope.other_stores:
                line = store.line
                yield store.owner, scope, Use("attribute-store", store.attribute, path, line)
                if self._is_class(store.owner, scope):
                    yield store.value, scope, Use("method", store.attribute, path, line)
            for name, bindings in scope.names.items() if scope.kind == "class" else ():
                for binding in bindings:
                    value = binding.value
                    is_def = value and value[0] == f.DEF and module.scope(value[1]).kind != "lambda"
                    if is_def and (decorators := module.scope(value[1]).decorators):
                        value, is_def = [f.CALL, decorators[-1]], False
                    if not is_def and module.word(value) != "staticmethod()":
                        yield value, scope, Use("method", name, path, binding.line)
        for index, call in module.all_calls():
            if call.arguments and (use := _use_by_call(module, call)):
                yield call.arguments[0], module.scope_of_call(index), use
            if module.word(call.callee) == "type" and len(call.arguments) == 3:
                members = [f.ITEM, call.arguments[2], None]
                self._ev.memo[id(members)] = members  # Memos go by identity, so it must live on.
                yield (
                    members,
                    module.scope_of_call(index),
                    Use("method", "type", path, call.span[0]),
                )

    def _is_class(self, expr: Expr, scope: Scope) -> bool:
        self._ev.budget.renew()
        owners = self._ev.evaluate(expr, self._ev.any_frame(scope))
        word = scope.module.word(expr)
        return (
            word in ("cls", "klass")
            or word[:1].isupper()
            or any(type(o) is v.Class for o in owners)
        )


def _use_by_call(module: Module, call: f.Call) -> Use | None:
    word, line = module.word(call.callee), call.span[0]
    second = call.arguments[1] if len(call.arguments) > 1 else None
    if word in _INSPECTS or (word == "isinstance" and module.word(second) in _FUNCTION_TYPES):
        return Use("inspected", word, module.path, line)
    if (
        word in ("getattr", "hasattr")
        and second
        and second[0] == f.CONST
        and second[1] != "__call__"
    ):
        is_special = str(second[1]).startswith("__")
        return Use("attribute", str(second[1]), module.path, line) if is_special else None
    if word in ("id", "deepcopy"):
        return Use("identity" if word == "id" else "deepcopy", word, module.path, line)
    return None
