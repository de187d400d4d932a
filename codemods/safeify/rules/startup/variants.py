"""A function that the main guard defines in more than one way: each way gets a name of its own."""

from __future__ import annotations

import ast
import builtins
import itertools

from safeify.analysis.found import Found
from safeify.rewrite.edits import Edit, ReplaceStatement
from safeify.rewrite.edits.functions import CopyFunction
from safeify.rules.context import Context
from safeify.rules.diagnosis import Fix
from safeify.rules.startup.workers import Workers, is_definition
from safeify.semantic import nodes
from safeify.semantic.files import File
from safeify.semantic.references import Global
from safeify.semantic.values import RESULT, Use, first_key

_SUMMARY = "Define each version above the guard under a name of its own, and choose by assignment."


def name_apart(context: Context, workers: Workers, variable: Global) -> Fix | None:
    """Pickle then finds each version, and the choice is a value that can be handed over."""
    file = workers.model.file(variable.path)
    bindings = file.global_named(variable.name).bindings
    late = [node for node in bindings if is_definition(node) and not file.runs_on_import(node)]
    functions = [node for node in late if isinstance(node, nodes.Def)]
    if len(bindings) < 2 or not late or functions != late:
        return None
    if not all(_can_move(workers, file, function) for function in functions):
        return None
    originals = (node for node in bindings if isinstance(node, nodes.Def) and node not in late)
    uses_of = (workers.model.uses(file.site(node), "here") for node in originals)
    if any(use.kind == "store" for uses in uses_of for use in uses):
        return None  # The first version is kept, and pickle cannot find that one either.
    edits: list[Edit] = []
    for function in functions:
        name = context.free_name(file.path, _name_for(file, function))
        uses = workers.model.uses(file.site(function))
        if any(_takes_qualified_name(workers, use) for use in uses) or _loses_attributes(uses):
            return None
        is_asked = any(u.kind == "inspect" or first_key(u.part) == "__name__" for u in uses)
        edits += [
            CopyFunction(
                file.path,
                function,
                name,
                above=file.top_statement(function),
                was_redefinition=True,
                old_name=function.name if is_asked or not uses.complete else None,
            ),
            ReplaceStatement(file.path, function, f"{function.name} = {name}", with_comments=True),
        ]
    return Fix(_SUMMARY, tuple(edits))


def _takes_qualified_name(workers: Workers, use: Use) -> bool:
    """That name must change, since pickle goes by it."""
    call = workers.model.effects(use.site.at(use.call)) if use.call else None
    is_copied = call is not None and use.value.is_itself and call.does("copies-names")
    return is_copied or (not use.inside and first_key(use.part) == "__qualname__")


def _loses_attributes(uses: Found[Use]) -> bool:
    """Whether some are set on it, and it may reach workers by another way than its hand-over."""
    own = [use for use in uses if first_key(use.part) != RESULT]
    travels = any(use.kind in ("send", "escape", "store") for use in own if not use.part)
    return any(use.changes for use in own) and (travels or not uses.complete)


def _can_move(workers: Workers, file: File, function: nodes.Def) -> bool:
    """Whether its `def` gives the same function if it runs once, above the guard."""
    guard, site = file.top_statement(function), file.site(function)
    if file.scopes.around(function).kind != "module" or not file.flow.is_main_only(function):
        return False
    if function.decorator_list or file.flow.repeats(function, guard):
        return False
    annotations = (nodes.descendants(each) for each in nodes.annotations_of(function))
    names = (node for node in itertools.chain(*annotations) if isinstance(node, ast.Name))
    return (
        all(nodes.is_literal(default) for _, default in nodes.defaults(function))
        and all(_is_ready(file, name, guard) for name in names)
        # Workers that are already running find an earlier version under its name.
        and not any(workers.order.precedes(workers.site(each), site) for each in workers.launches)
    )


def _is_ready(file: File, name: ast.Name, guard: ast.stmt) -> bool:
    bindings = file.variable(name).bindings
    is_above = all(file.runs_on_import(b) and nodes.end(b) < nodes.start(guard) for b in bindings)
    return is_above if bindings else hasattr(builtins, name.id)


def _name_for(file: File, function: nodes.Def) -> str:
    """`_log_if_quiet`, after the test that chooses it."""
    stem = f"_{function.name.strip('_')}"
    for test, holds in file.flow.conditions(function)[:-1][:1]:
        word = nodes.last_name(test) if isinstance(test, ast.Name | ast.Attribute) else ""
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
            word = nodes.string(test.comparators[0]) or ""
        if word.isidentifier():
            return f"{stem}_{'if' if holds else 'unless'}_{word.strip('_').lower()}"
    return stem
