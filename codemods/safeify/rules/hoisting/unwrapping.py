"""A decorator sends the function that it wraps, whose name by then means the wrapper."""

from __future__ import annotations

import ast

from safeify.analysis.model import Definition, SentDefinition
from safeify.rewrite.annotations import is_annotated
from safeify.rewrite.edits import DropDecorator, InsertAfter, Rename, ref
from safeify.rules.context import Context
from safeify.rules.diagnosis import Fix, Refusal
from safeify.rules.hoisting.decorators import (
    add_wraps,
    has_wraps,
    project_function,
    wrapped_function,
)
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.traits import NAMES
from safeify.semantic import nodes

_STEP = ".__wrapped__"
_BY_HAND = "# Not written as a decorator: pickle must find the function under its own name."
_COMMENT = "# Let pickle find the undecorated function, which is sent to another process."


def is_found_through_wrapper(context: Context, sent: SentDefinition) -> bool:
    """Whether the statement after a function changes the name that pickle looks for."""
    site, name = context.model.site(sent.definition), sent.definition.name
    block = site.file.flow.block(site.node)
    following = [each for each in block if nodes.start(each) > nodes.start(site.node)]
    match following[:1]:
        case [ast.AugAssign(ast.Attribute(owner, "__qualname__"))]:
            return any(nodes.is_name(node, name) for node in nodes.descendants(owner))
    return False


def find_through_wrapper(source: Source, definition: Definition) -> Fix | Refusal:
    """Pickle follows a dotted name, and `functools.wraps` leaves the original as `__wrapped__`."""
    function = source.model.site(definition).node
    assert isinstance(function, nodes.Def)
    name, doubt = function.name, None
    for decorator in reversed(function.decorator_list):
        home, wrappers = _wrappers_made_by(source, decorator)
        if not wrappers or nodes.mangle(name, "A") != name:
            return Refusal(
                f"`@{ast.unparse(decorator)}` has bound its name to a wrapper, and the original "
                "is sent",
                "leave the function undecorated, and bind the wrapper to another name",
            )
        if bare := next((each for each in wrappers if not has_wraps(each)), None):
            is_nameless = not any(map(has_wraps, wrappers))
            by_hand = _decorate_by_hand(source, function) if is_nameless else None
            return by_hand or add_wraps(home, bare, name)
        if home.path in source.project.files_using("__qualname__"):
            doubt = f"{home.path} may read its `__qualname__`, which would change"
    depth = len(function.decorator_list)
    is_plain = depth == 1 and not is_annotated(source.file.tree)
    original = name + _STEP if is_plain else f"{ref('inspect.unwrap')}({name})"
    code = f'{_COMMENT}\n{original}.__qualname__ += "{_STEP * depth}"'
    gap = 2 if source.file.parent(function) is source.file.tree else 1
    edit = InsertAfter(source.path, function, code, blank_before=gap)
    return Fix(f"Have pickle look for it as `{name}{_STEP * depth}`.", (edit,), doubt=doubt)


def _decorate_by_hand(source: Source, function: nodes.Def) -> Fix | None:
    """The function takes a name of its own, if nothing reads that. A test keeps its decorator."""
    [decorator, *others], path, name = function.decorator_list, source.path, function.name
    if others or function not in source.top_level or source.project.is_test(path):
        return None
    uses = source.uses(function, parts=False)
    keys = {key for use in uses for key in use.keys}
    if not uses.complete or keys & {*NAMES, None} or any(use.kind == "inspect" for use in uses):
        return None
    hidden = source.context.free_name(path, f"_{name.lstrip('_')}")
    code = f"{_BY_HAND}\n{name} = {source.parsed.source(decorator)}({hidden})"
    edits = (
        DropDecorator(path, decorator),
        Rename(path, function, hidden),
        InsertAfter(path, function, code, blank_before=2),
    )
    return Fix(f"Call it `{hidden}`, and bind `{name}` to the wrapper.", edits)


def _wrappers_made_by(source: Source, decorator: ast.expr) -> tuple[Source, list[nodes.Def]]:
    """What a decorator of the project returns. Nothing, unless that is always a wrapper."""
    home, function = project_function(source, decorator) or (source, None)
    makers = [function] if function else []
    if function and isinstance(decorator, ast.Call):
        makers = _returned_defs(home, function)
    made = [_returned_defs(home, maker) for maker in makers]
    wrappers = [wrapper for each in made for wrapper in each]
    is_sure = all(made) and all(_wraps_its_argument(home, each) for each in wrappers)
    return home, wrappers if is_sure else []


def _returned_defs(source: Source, function: nodes.Def) -> list[nodes.Def]:
    """Its nested functions, if it returns nothing else."""
    found = []
    for value in nodes.returned(function):
        if not isinstance(value, ast.Name):
            return []
        found += source.file.flow.reaching(source.file.variable(value), value)
    defs = [node for node in found if isinstance(node, nodes.Def)]
    is_own = all(source.file.function_around(node) is function for node in defs)
    return defs if is_own and len(defs) == len(found) else []


def _wraps_its_argument(source: Source, wrapper: nodes.Def) -> bool:
    wrapped = wrapped_function(source, wrapper)
    match wrapper.decorator_list:
        case [ast.Call(args=[given]) as call] if wrapped and nodes.called_name(call) == "wraps":
            return given in wrapped.loads
    return wrapped is not None and not wrapper.decorator_list
