"""Whether a function object is done with before a variable that it reads can change."""

from __future__ import annotations

import ast

from safeify.rules.hoisting.scopes import Variable
from safeify.rules.hoisting.source import Source
from safeify.rules.syntax import Def, all_parameters, last_name, positional

_DEEPEST = 4
_KEEP_NOTHING = ("len", "isinstance", "callable", "print")
_EXHAUST = ("list", "tuple", "set", "dict", "sorted", "sum", "min", "max", "any", "all", "next")
_WRAP = ("map", "filter", "enumerate", "zip", "iter", "partial", "tqdm", "islice")


def parameter_for(function: Def, call: ast.Call, argument: ast.AST, bound: bool) -> ast.arg | None:
    """The parameter that receives a positional argument or an `ast.keyword`."""
    if isinstance(argument, ast.keyword):
        return next((arg for arg in all_parameters(function) if arg.arg == argument.arg), None)
    if argument not in call.args or any(isinstance(arg, ast.Starred) for arg in call.args):
        return None
    leading = positional(function)
    skipped = bound and bool(leading) and leading[0].arg in ("self", "cls")
    index = call.args.index(argument) + skipped
    return leading[index] if index < len(leading) else None


class Lifetime:
    def __init__(self, source: Source, capture: Variable, lingers: bool, depth: int = 0) -> None:
        self._source = source
        self._capture = capture
        self._lingers = lingers
        self._depth = depth

    def is_brief(self, site: ast.AST) -> bool:
        if isinstance(site, Def):
            variable = self._source.scopes.variable(site)
            return not site.decorator_list and self._uses_are_brief(variable, site)
        return self._is_consumed(site)

    def _is_consumed(self, node: ast.AST, holder: bool = False) -> bool:
        """`holder` says that the value is not the function, but something that keeps it."""
        source = self._source
        parent = source.file.parent(node)
        if source.call_of(node):
            return not self._lingers
        if isinstance(parent, ast.Tuple | ast.List | ast.Dict):
            outer = source.file.parent(parent)
            is_argument = isinstance(outer, ast.Call | ast.keyword)
            return is_argument and self._is_sent(parent)
        if isinstance(parent, ast.IfExp):
            return self._is_consumed(parent, holder)
        if isinstance(parent, ast.Call | ast.keyword):
            return self._is_sent(node) or self._is_used_up(node, holder)
        if isinstance(parent, ast.Attribute):
            return holder and parent.attr == "start"
        if isinstance(parent, ast.For):
            inside = (source.flow.contains(parent, node) for node in self._capture.bindings)
            return holder and not any(inside)
        if isinstance(parent, ast.comprehension):
            return holder and not isinstance(source.file.parent(parent), ast.GeneratorExp)
        if variable := source.assigned_variable(node):
            return self._uses_are_brief(variable, source.file.statement(node), holder)
        return False

    def _call_taking(self, node: ast.AST) -> tuple[ast.Call, ast.AST]:
        parent = self._source.file.parent(node)
        argument = parent if isinstance(parent, ast.keyword) else node
        call = self._source.file.parent(argument)
        if not isinstance(call, ast.Call):  # a keyword of a class statement
            call = ast.Call(ast.Constant(None), [], [])
        return call, argument

    def _is_sent(self, node: ast.AST) -> bool:
        """A worker gets a copy, which no later binding reaches."""
        call, _ = self._call_taking(node)
        entries = last_name(call) and self._source.boundaries(call)
        if not entries:
            return False
        is_kept = last_name(call)[:1].isupper()  # a process, pool or loader that starts later
        return self._is_consumed(call, holder=True) if is_kept else True

    def _is_used_up(self, node: ast.AST, holder: bool) -> bool:
        source = self._source
        call, argument = self._call_taking(node)
        name = last_name(call)
        if source.is_builtin(call.func, *_KEEP_NOTHING):
            return True
        if source.is_builtin(call.func, *_EXHAUST):
            is_key = isinstance(argument, ast.keyword) and argument.arg == "key" and name != "dict"
            return not self._lingers and (holder or is_key)
        if not name:
            return False
        callee = source.resolve(call.func)
        if name in _WRAP and not callee.functions:
            return self._is_consumed(call, holder=name != "partial")
        if len(callee.functions) != 1 or callee.unknown or self._depth >= _DEEPEST:
            return False
        other = source.other(callee.functions[0].place.path)
        function = source.project.node(callee.functions[0])
        if not isinstance(function, ast.FunctionDef) or function.decorator_list:
            return False
        if any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in ast.walk(function)):
            return False
        parameter = parameter_for(function, call, argument, isinstance(call.func, ast.Attribute))
        inner = Lifetime(other, self._capture, self._lingers, self._depth + 1)
        return parameter is not None and inner._uses_are_brief(
            other.scopes.variable(parameter), None, holder
        )

    def _uses_are_brief(
        self, variable: Variable, binding: ast.stmt | None, holder: bool = False
    ) -> bool:
        source = self._source
        if variable.scope.kind == "class" or self._depth >= _DEEPEST:
            return False
        if binding and variable.scope is not source.scopes.around(binding):
            return False
        deeper = Lifetime(source, self._capture, self._lingers, self._depth + 1)
        uses = [
            load
            for load in variable.loads
            if not (isinstance(binding, Def) and source.flow.contains(binding, load))
        ]
        if holder and binding:
            # Once a process has started, it has its copy.
            block = source.flow.block(binding)
            uses = [
                use
                for use in uses
                if source.file.statement(use) in block[block.index(binding) :]
                and last_name(source.file.parent(use)) == "start"
            ][:1] or uses
        return all(
            self._runs_in_place(use, variable)
            and not (binding and source.flow.rebinding_between(self._capture, binding, use))
            and deeper._is_consumed(use, holder)
            for use in uses
        )

    def _runs_in_place(self, use: ast.AST, variable: Variable) -> bool:
        for scope in self._source.scopes.around(use).chain():
            if scope is variable.scope:
                return True
            if not isinstance(scope.node, ast.ListComp | ast.SetComp | ast.DictComp):
                break
        return False
