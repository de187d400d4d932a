"""Decorators on a nested function, and the wrappers that decorators return."""

from __future__ import annotations

import ast

from safeify.rewrite.edits import AddDecorator, Edit, InsertAfter, readable, ref
from safeify.rules.diagnosis import Fix, Refusal, Refused
from safeify.rules.hoisting.defaults import is_constant
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.traits import NAMES, traits_of
from safeify.semantic.nodes import (
    Def,
    Function,
    all_parameters,
    body_of,
    docstring,
    last_name,
    own_nodes,
)
from safeify.semantic.scopes import Variable


def has_wraps(function: ast.AST) -> bool:
    return any(last_name(node) == "wraps" for node in getattr(function, "decorator_list", []))


def decorators_move(source: Source, node: Def, captures: bool, reads_name: bool) -> bool:
    """True if the decorators go with the def; False if they are applied where it stood."""
    if all(_can_move(source, d, node, captures, reads_name) for d in node.decorator_list):
        return True
    for decorator in node.decorator_list:
        function = project_function(source, decorator)
        if last_name(decorator) == "wraps":
            continue
        shown = f"`@{ast.unparse(decorator)}` on line {decorator.lineno}"
        if function is None:
            raise Refused(
                f"{shown} runs each time the def does, and may return what cannot be pickled",
                "define the function at module level, and pass in what it captures",
            )
        other, definition = function
        if _wrappers(definition) and _decorated_by(other, definition, top_level_only=True):
            raise Refused(
                f"{shown} wraps it in a function that pickle finds only at module level",
                "define the function at module level, and pass in what it captures",
            )
    return False


def tested_decorator(source: Source, node: Def) -> str | None:
    """A doubt, if a test applies a decorator of the project that itself sends the function."""
    if not source.project.is_test(source.path):
        return None
    sends = {use.site.path for use in source.uses(node, parts=False) if use.kind == "send"}
    for decorator in node.decorator_list:
        found = project_function(source, decorator)
        home = found[0].path if found else source.path
        if home in sends and not source.project.is_test(home):
            return f"the test would hide that `@{last_name(decorator)}` fails on a nested function"
    return None


def _can_move(source: Source, decorator: ast.expr, node: Def, captures: bool, named: bool) -> bool:
    owner = source.owner(node)
    callee, arguments = decorator, []
    if isinstance(decorator, ast.Call):
        callee = decorator.func
        arguments = [*decorator.args, *(keyword.value for keyword in decorator.keywords)]
    if not source.is_static(callee, owner):
        return False
    if not all(is_constant(source, argument, owner) for argument in arguments):
        return False
    if function := project_function(source, decorator):
        other, definition = function
        if not _only_wraps(definition) or _hands_on(other, definition):
            return False
        return not captures or (not named and _only_forwards(other, definition))
    names = source.resolve(callee).library
    if source.effects.find("memoises", names, last_name(decorator)):
        return not captures and source.runs_once(node)
    is_compiled = source.effects.find("compiles", names) and not captures
    return bool(is_compiled or source.effects.find("only-wraps", names))


def _hands_on(source: Source, decorator: Def) -> bool:
    """Whether its wrapper gives the function away, which pickle would then not find by name."""
    (wrapper,) = _wrappers(decorator)
    wrapped = wrapped_function(source, wrapper)
    loads = (
        [n for n in wrapped.loads if source.file.function_around(n) is wrapper] if wrapped else []
    )
    uses = (use for load in loads for use in source.uses(load, parts=False))
    return any(use.kind == "send" for use in uses)


def project_function(source: Source, decorator: ast.expr) -> tuple[Source, Def] | None:
    callee = source.resolve(decorator.func if isinstance(decorator, ast.Call) else decorator)
    if len(callee.functions) != 1 or callee.unknown or callee.library:
        return None
    site = source.model.site(callee.functions[0])
    home = source if site.file is source.file else Source(source.context, site.path)
    return (home, site.node) if isinstance(site.node, Def) else None


def _wrappers(decorator: Def) -> list[Def]:
    """The innermost functions that it defines."""
    nested = [node for node in own_nodes(decorator) if isinstance(node, Def)]
    return [wrapper for node in nested for wrapper in _wrappers(node) or [node]]


def _only_wraps(decorator: Def) -> bool:
    """Whether it does nothing but define a wrapper and return it."""
    body = [node for node in decorator.body if node is not docstring(decorator)]
    if len(body) != 2 or not isinstance(body[0], Def) or not isinstance(body[1], ast.Return):
        return False
    if any(isinstance(node, ast.Nonlocal) for node in ast.walk(decorator)):
        return False
    return last_name(body[1].value) == body[0].name and (
        not _wrappers(body[0]) or _only_wraps(body[0])
    )


def _only_forwards(source: Source, decorator: Def) -> bool:
    """Whether its wrapper would not notice more leading arguments."""
    (wrapper,) = _wrappers(decorator)
    if not wrapper.args.vararg or wrapper.args.args or wrapper.args.posonlyargs:
        return False
    loads = source.scopes.variable(wrapper.args.vararg).loads
    wrapped = wrapped_function(source, wrapper)
    for load in loads:
        starred = source.file.parent(load)
        call = source.file.parent(starred) if isinstance(starred, ast.Starred) else None
        if not (isinstance(call, ast.Call) and call.args == [starred]):
            return False
        if wrapped is None or call.func not in wrapped.loads:
            return False
    return True


def wrapped_function(source: Source, wrapper: Function) -> Variable | None:
    """The parameter of an enclosing function that holds what a wrapper wraps."""
    candidates = [
        variable
        for variable, mentions in source.file.free_variables(wrapper, body_of(wrapper)).items()
        if isinstance(variable.scope.node, Def)
        and variable.only_binding in _first_parameter(variable.scope.node)
        and any(_may_be_function(source, mention) for mention in mentions)
    ]
    nearest = next(iter(source.enclosing_defs(wrapper)), None)
    return next((variable for variable in candidates if variable.scope.node is nearest), None)


def _may_be_function(source: Source, load: ast.AST) -> bool:
    return source.call_of(load) is not None or bool(source.resolve(load).functions)


def _first_parameter(function: Def) -> list[ast.arg]:
    return [arg for arg in all_parameters(function) if arg.arg not in ("self", "cls")][:1]


def _decorated_by(source: Source, decorator: Def, *, top_level_only: bool = False) -> str | None:
    """A place where the project rebinds a function's name to what the decorator returns."""
    for edge in source.model.calls.callers(source.definition(decorator)):
        site = source.model.files.site_near(edge.place)
        outer, is_nested = site.parent, site.file.function_around(site.node) is not None
        if site.node in getattr(outer, "decorator_list", ()) and isinstance(outer, Def):
            is_rebound = not (top_level_only and is_nested)
        elif isinstance(outer, ast.Assign) and isinstance(site.node, ast.Call):
            target = last_name(outer.targets[0])
            is_rebound = not is_nested and bool(target) and target in map(last_name, site.node.args)
        else:
            is_rebound = False
        if is_rebound:
            return site.where
    return None


def check_wrapper(source: Source, node: Function) -> None:
    """A decorator's wrapper must stay a function while it stands in for named functions."""
    if not (has_wraps(node) or wrapped_function(source, node)):
        return
    advice = "apply the decorator with `@` at module level, and send that function"
    for decorator in source.enclosing_defs(node):
        if place := _decorated_by(source, decorator):
            raise Refused(
                f"`{decorator.name}` also decorates the function at {place}, "
                "which pickle could no longer find by name",
                advice,
            )
    if has_wraps(node) and source.context.settings.everywhere:
        raise Refused(
            "it is a decorator's wrapper, which pickles by name wherever `@` applies it", advice
        )


def may_wrap_methods(source: Source, node: Function) -> bool:
    """Whether it is what a general decorator returns, which unseen users may put on a method."""
    wrapped = wrapped_function(source, node) if node.args.vararg and not node.args.args else None
    return wrapped is not None and any(map(source.call_of, wrapped.loads))


def add_wraps(source: Source, wrapper: ast.AST, stands_for: str) -> Fix | Refusal:
    """Give a wrapper the name under which pickle can find it."""
    wrapped = wrapped_function(source, wrapper) if isinstance(wrapper, Function) else None
    if wrapped is None or not isinstance(wrapper, Def):
        return Refusal(
            f"it stands in for `{stands_for}` without taking its name",
            "write the wrapper as a `def`, decorated with `functools.wraps` of what it wraps",
        )
    if has_wraps(wrapper):
        return Refusal(
            f"it stands in for `{stands_for}`, but wraps something with another name",
            f"give every decorator of `{stands_for}` a `functools.wraps`",
        )
    traits = traits_of(source, wrapper)
    reads = (need for key, need in traits.reads.items() if key in NAMES and need.what)
    doubt = next(
        (f"{need.where} reads its `{need.what}`, which would change" for need in reads), None
    )
    code = f"{ref('functools.wraps')}({wrapped.name})"
    edits: list[Edit] = [AddDecorator(source.path, wrapper, code, outermost=True)]
    if traits.signature or not _keeps_signature(source, wrapper, wrapped):
        own = f"del {wrapper.name}.__wrapped__  # Its signature is its own."
        edits.append(InsertAfter(source.path, wrapper, own, blank_before=1))
    summary = f"Add `@{readable(code)}`, so that pickle finds it as `{stands_for}`."
    return Fix(summary, tuple(edits), doubt=doubt)


def _keeps_signature(source: Source, wrapper: Def, wrapped: Variable) -> bool:
    """Whether a wrapper passes on just its own arguments, so that `inspect` may look through it."""
    own = [arg.arg for arg in all_parameters(wrapper)]
    calls = filter(None, map(source.call_of, wrapped.loads))
    passed = ([*call.args, *(keyword.value for keyword in call.keywords)] for call in calls)
    return all([ast.unparse(value).lstrip("*") for value in values] == own for values in passed)
