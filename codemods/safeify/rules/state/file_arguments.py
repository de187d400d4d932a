"""An open file among the arguments of a process: the worker is sent its name, and opens it.

The parent's own `open` stays, so the file is made, emptied or found missing when it was before.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass

from safeify.analysis.model import Resource
from safeify.rewrite.edits import AddElement, Edit, InsertBefore, ReplaceExpression, ref
from safeify.rewrite.edits.methods import AddFunction, NewMethod
from safeify.rewrite.text import starts_line
from safeify.rules.context import Context
from safeify.rules.diagnosis import Fix
from safeify.semantic import nodes
from safeify.semantic.arguments import argument
from safeify.semantic.files import Site
from safeify.semantic.model import Model
from safeify.semantic.references import Global

_OPENED_TWICE = "# The worker opens its own; this open makes a bad path fail here."


@dataclass(frozen=True)
class _Send:
    """`Process(target=target, args=(..., file, ...))`."""

    call: Site
    target: ast.expr
    arguments: ast.Tuple | ast.List
    file: ast.Name
    function: Site  # what the target is
    parameters: list[ast.arg]  # those of the function that take the arguments


def pass_by_name(context: Context, resource: Resource) -> Fix | None:
    """The fix, if a variable takes the file from `open` to the start of some processes."""
    model, opened = context.model, context.model.site(resource.made_at)
    file, call = opened.file, opened.node
    if not (isinstance(call, ast.Call) and file.is_builtin(call.func, "open")):
        return None
    mode = nodes.string(argument(call, "mode", 1) or ast.Constant("r"))
    options = [given for given in call.keywords if given.arg not in ("file", "mode")]
    is_plain = len(call.args) < 3 and all(k.arg and nodes.is_literal(k.value) for k in options)
    match nodes.targets_of(file, call):
        case [ast.Name() as variable] if mode and "+" not in mode and is_plain:
            loads = file.loads_after(variable)
        case _:
            return None
    sends = [send for load in loads if (send := _send(model, opened.at(load)))]
    own = [load for load in loads if all(load is not send.file for send in sends)]
    if not sends or any(len(file.values_at(send.file)) != 1 for send in sends):
        return None
    scope = file.function_around(call) or file.tree
    is_alone = len(sends) == 1 and not _repeats_without(sends[0].call, call, scope)
    writes = [load for load in own if _member(opened, load) not in ("close", "name", "closed")]
    if ("r" in mode and (writes or not is_alone)) or not _are_done_first(opened, writes, sends):
        return None  # The processes rely on sharing one position in the file.

    if "r" not in mode:
        mode = mode.replace("x", "w")
        mode = mode if is_alone and not writes else mode.replace("w", "a")
    opening = ", ".join([f'"{mode}"', *map(ast.unparse, options)])
    edits = tuple(edit for send in sends for edit in _edits(context, send, opening))
    if not writes and starts_line(file.parsed, opened.statement):
        edits += (InsertBefore(opened.path, opened.statement, _OPENED_TWICE, below_comments=True),)
    doubts = (_doubt(model, send, call, appends="a" in mode) for send in sends)
    summary = "Send the file's name, and open it again in the worker."
    return Fix(summary, edits, doubt=next(filter(None, doubts), None))


def _send(model: Model, load: Site) -> _Send | None:
    file, display = load.file, load.parent
    call = nodes.receiving_call(file, display) if display else None
    if not (call and isinstance(display, ast.Tuple | ast.List) and isinstance(load.node, ast.Name)):
        return None
    for entry in model.effects(load.at(call)).boundaries:
        if not (entry.at_start and entry.passes in entry.sends and len(entry.runs) == 1):
            continue
        given = {key: argument(call, key, position) for key, position in entry.sends.items()}
        target, passed = given.pop(entry.runs[0]), given.pop(entry.passes or "")
        if not target or passed is not display or any(given.values()):
            continue
        found = file.resolve(target)
        function = model.site(found.functions[0]) if len(found.functions) == 1 else None
        if function and isinstance(function.node, nodes.Def) and not found.unknown:
            is_bound = isinstance(function.parent, ast.ClassDef) and nodes.self_name(function.node)
            parameters = nodes.positional(function.node)[bool(is_bound) :][: len(display.elts)]
            is_named = nodes.last_name(target) == function.node.name
            is_spread = ast.Starred in map(type, display.elts)
            if is_named and not is_spread and len(parameters) == len(display.elts):
                return _Send(load.at(call), target, display, load.node, function, parameters)
    return None


def _repeats_without(send: Site, opening: ast.Call, scope: ast.AST) -> bool:
    """Whether a loop starts several workers with one open file."""
    flow = send.file.flow
    around = (node for node in send.file.ancestors(send.node) if flow.contains(node, opening))
    return flow.repeats(send.node, next(around, scope))


def _member(opened: Site, load: ast.Name) -> str:
    return getattr(opened.file.parent(load), "attr", "")


def _are_done_first(opened: Site, uses: list[ast.Name], sends: list[_Send]) -> bool:
    """Whether the parent only writes, and has flushed it all before any worker starts."""
    flow = opened.file.flow
    flushes = [load for load in uses if _member(opened, load) == "flush"]
    return all(
        _member(opened, load) in ("write", "writelines", "flush")
        and not flow.may_follow(load, send.call.node)
        and any(
            flow.dominates(flush, send.call.node) and not flow.may_follow(load, flush)
            for flush in flushes
        )
        for load in uses
        for send in sends
    )


def _edits(context: Context, send: _Send, opening: str) -> list[Edit]:
    path, file = send.call.path, send.call.file
    index = [*send.arguments.elts].index(send.file)
    names = [parameter.arg for parameter in send.parameters]
    parameters = [(parameter.arg, _type(send, parameter)) for parameter in send.parameters]
    location = next(name for name in ("path", "file_path", "file_name_") if name not in names)
    parameters[index] = location, "str"
    name = context.free_name(path, f"_{nodes.last_name(send.target).strip('_')}_with_file")
    edits: list[Edit] = [
        ReplaceExpression(path, send.target, name),
        ReplaceExpression(path, send.file, f"{send.file.id}.name"),
    ]
    callee, root = ast.unparse(send.target), nodes.root_of(send.target)
    is_global = isinstance(root, ast.Name) and file.variable(root).is_global
    kind = context.model.globals.kind(Global(path, nodes.last_name(root))) if is_global else None
    if kind not in ("function", "import", "class") or nodes.last_name(root) in names:
        edits.append(AddElement(path, send.arguments, callee, position=0))
        callee = next(name for name in ("target", "function", "target_") if name not in names)
        parameters.insert(0, (callee, f"{ref('typing.Callable')}[..., object]"))
    body = (
        "# An open file cannot be sent to another process, so this one gets its name.",
        f"with open({location}, {opening}) as {names[index]}:",
        f"    {callee}({', '.join(names)})",
    )
    function = NewMethod(name, body, tuple(parameters))
    return [*edits, AddFunction(path, function, file.top_statement(send.call.node))]


def _type(send: _Send, parameter: ast.arg) -> str:
    """A parameter's type, where the sender's file can name it."""
    if parameter.annotation and send.function.file is send.call.file:
        return nodes.string(parameter.annotation) or ast.unparse(parameter.annotation)
    return ref("typing.Any")


def _doubt(model: Model, send: _Send, opening: ast.Call, *, appends: bool) -> str | None:
    """What stands in the way of showing that the worker opens the same file, to the same effect."""
    file, flow = send.call.file, send.call.file.flow
    code = file.function_around(send.call.node) or file.tree
    later = [
        node
        for node in nodes.own_nodes(code)
        if isinstance(node, ast.Call) and flow.may_follow(node, opening)
    ]
    joins = [call for call in later if nodes.called_name(call) == "join" and not call.args]
    if not joins:
        return "the file may be moved or removed before the worker opens it"
    meanwhile = [file.site(call) for call in later if nodes.start(call) < nodes.start(joins[-1])]
    below = model.calls.below_sites(meanwhile)
    for site in (*meanwhile, *(model.site(visit.function) for visit in below if not visit.guessed)):
        for call in map(site.at, nodes.calls_in(site.node)):
            if model.effects(call).does("removes", "changes-files", "changes-directory"):
                return f"{call.where} may move or remove the file before the worker opens it"
    parameter = send.parameters[[*send.arguments.elts].index(send.file)]
    uses = model.uses(send.function.at(parameter), parts=False)
    if appends and any(use.kind == "method" and use.name in ("seek", "truncate") for use in uses):
        return "the worker moves about in a file that it would now append to"
    if any(use.value.detached and use.value.is_itself for use in uses):
        return "the worker keeps the file, which would now be closed as its target returns"
    return None
