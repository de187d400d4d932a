"""Matches the arguments of a call to the parameters of a function."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field

from safeify.catalog.entries import Arguments
from safeify.semantic import nodes
from safeify.semantic.files import Site
from safeify.semantic.nodes import Function


@dataclass
class Binding:
    """What one call gives a function, by the parameters' names."""

    given: dict[str, ast.expr] = field(default_factory=dict)  # the receiver too
    defaults: dict[str, ast.expr] = field(default_factory=dict)  # of the rest, if `complete`
    rest: list[ast.expr] = field(default_factory=list)  # what goes into `*args`
    rest_keywords: dict[str, ast.expr] = field(default_factory=dict)  # into `**kwargs`
    # The parameters that the call leaves to a `*` or `**`, or leaves out.
    unfilled: list[str] = field(default_factory=list)
    complete: bool = True  # the call unpacks nothing
    fits: bool = True  # as far as can be seen, the call raises no TypeError

    def value(self, parameter: str) -> ast.expr | None:
        """The argument or the default. A default is a node of the function's own file."""
        return self.given.get(parameter) or self.defaults.get(parameter)

    def parameter_of(self, argument: ast.AST) -> str | None:
        return next((name for name, value in self.given.items() if value is argument), None)


def bind_arguments(
    function: Function,
    arguments: Sequence[ast.expr],
    keywords: Sequence[ast.keyword] = (),
    skip: int = 0,
) -> Binding:
    """Bind as Python does, but for the first `skip` parameters, which are bound already."""
    spec, binding = function.args, Binding()
    leading = nodes.positional_names(function)[skip:]
    for position, argument in enumerate(arguments):
        if isinstance(argument, ast.Starred):
            binding.complete = False
            break
        if position < len(leading):
            binding.given[leading[position]] = argument
        else:
            binding.rest.append(argument)
    only_by_position = [parameter.arg for parameter in spec.posonlyargs]
    named = [*leading, *(parameter.arg for parameter in spec.kwonlyargs)]
    for keyword in keywords:
        if keyword.arg is None:
            binding.complete = False
        elif keyword.arg in named and keyword.arg not in only_by_position:
            binding.fits &= keyword.arg not in binding.given
            binding.given[keyword.arg] = keyword.value
        else:
            binding.rest_keywords[keyword.arg] = keyword.value
    binding.unfilled = [name for name in named if name not in binding.given]
    if binding.complete:
        defaults = {parameter.arg: value for parameter, value in nodes.defaults(function)}
        binding.defaults = {name: defaults[name] for name in binding.unfilled if name in defaults}
        binding.fits &= len(binding.defaults) == len(binding.unfilled)
    binding.fits &= bool(spec.vararg or not binding.rest)
    binding.fits &= bool(spec.kwarg or not binding.rest_keywords)
    return binding


def bind(call: Site, callee: Site) -> Binding:
    """Bind a call to a function, method or constructor that it may run."""
    node, function = call.node, callee.node
    assert isinstance(node, ast.Call) and isinstance(function, Function)
    first = nodes.self_name(function) if isinstance(callee.parent, ast.ClassDef) else None
    owner = node.func.value if isinstance(node.func, ast.Attribute) else None
    is_named = nodes.called_name(node) == getattr(function, "name", None)
    is_class_method = "classmethod" in nodes.decorators(function)
    if first and owner and is_named and not is_class_method:
        resolved = call.file.resolve(owner)
        if resolved.classes and not resolved.instances:
            first = None  # as in `Base.method(self)`
    binding = bind_arguments(function, node.args, node.keywords, skip=bool(first))
    if first and is_named and owner:
        binding.given[first] = owner
    elif first and getattr(function, "name", None) == "__call__":
        binding.given[first] = node.func
    return binding


def argument(call: ast.Call, keyword: str, position: int = -1) -> ast.expr | None:
    """What a call gives one parameter of a library's function. -1 is for keywords only."""
    leading = call.args[: position + 1]
    is_placed = len(leading) > position >= 0 and ast.Starred not in map(type, leading)
    return nodes.keyword(call, keyword) or (leading[-1] if is_placed else None)


def first_argument(call: ast.Call, wanted: Arguments) -> ast.expr | None:
    """The first of a catalog entry's arguments that a call gives. `self` is the receiver."""
    if "self" in wanted:
        return call.func.value if isinstance(call.func, ast.Attribute) else None
    found = (argument(call, keyword, position) for keyword, position in wanted.items())
    return next(filter(None, found), None)
