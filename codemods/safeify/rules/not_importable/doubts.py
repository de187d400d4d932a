"""The conditions under which moved code behaves as it did."""

from __future__ import annotations

import ast
import builtins
import posixpath
from collections.abc import Iterator

from safeify.catalog.conventions import built_in
from safeify.rules.not_importable.imports import as_edit
from safeify.rules.not_importable.selection import Selection
from safeify.rules.startup.workers import Workers
from safeify.semantic import nodes
from safeify.semantic.files import File
from safeify.sources.entry_points import is_notebook
from safeify.sources.notebooks.magics import Effect, magic_effect
from safeify.sources.notebooks.script import tool_reading, written_files


def doubts(selection: Selection, workers: Workers, first: ast.stmt) -> Iterator[str]:
    """Each condition that cannot be shown. The module is first imported at `first`."""
    yield from _knows_its_module(selection)
    yield from _runs_unseen(selection, workers)
    yield from _computes_on_import(selection)
    yield from _imports_too_early(selection, first)
    yield from runs_on_a_cluster(selection.file)
    if is_notebook(selection.file.path):
        yield from _relies_on_the_notebook(selection, first)
        yield from _empties_a_cell(selection)


def runs_on_a_cluster(file: File) -> Iterator[str]:
    """Such a library sends what `__main__` defines by value, and what a module defines by name."""
    for alias in (node for node in nodes.own_nodes(file.tree) if isinstance(node, ast.alias)):
        library = as_edit(file, alias, "").module.partition(".")[0]
        if library in built_in("cluster-library"):
            yield f"`{library}` may send the code to machines that lack a new module"


def _empties_a_cell(selection: Selection) -> Iterator[str]:
    """A notebook's reader expects to see, and to edit, the objects that it sets up."""
    for statement in selection.statements:
        for variable in selection.names_bound_by(statement) if selection.builds(statement) else ():
            yield f"the notebook would no longer show how `{variable.name}` is set up"


def _knows_its_module(selection: Selection) -> Iterator[str]:
    file = selection.file
    for variable in selection.unbound:
        if nodes.is_dunder(variable.name):
            yield f"it reads `{variable.name}`, which is another in the new module"
    for variable in selection.shared:
        if hasattr(builtins, variable.name):
            yield f"it may use the builtin `{variable.name}` before the file binds that name"
    for call in _namespace_calls(selection):
        if selection.holds(call):
            yield f"line {call.lineno} reaches globals by a computed name"
        elif selection.shared and not file.function_around(call):
            yield f"line {call.lineno} may rebind `{selection.shared[0].name}` by a computed name"


def _namespace_calls(selection: Selection) -> list[ast.Call]:
    file = selection.file
    calls = (nodes.call_of(file, load) for load in file.global_named("globals").loads)
    readers = (call for call in file.scope_readers if nodes.called_name(call) in ("eval", "exec"))
    return [*filter(None, calls), *readers]


def _runs_unseen(selection: Selection, workers: Workers) -> Iterator[str]:
    """Shared values are handed over only to the code that a worker is seen to run."""
    file = selection.file
    for root in selection.roots if selection.shared else ():
        methods = (each for each in nodes.body_of(root) if nodes.bound_name(each) == "__call__")
        called = root if isinstance(root, nodes.Def) else next(methods, None)
        seen = (run.function for launch in workers.launches for run in workers.runs(launch))
        if isinstance(called, nodes.Def) and file.definition(called) not in seen:
            for variable in Selection(selection.model, file, [root]).shared[:1]:
                yield (
                    f"it is not seen what calls `{nodes.bound_name(root)}` in a worker, "
                    f"so `{variable.name}` could not be handed over"
                )


def _computes_on_import(selection: Selection) -> Iterator[str]:
    for node in nodes.executed(selection.statements):
        if isinstance(node, ast.Call) and not selection.is_repeatable(node):
            decorators = getattr(selection.file.parent(node), "decorator_list", ())
            if node not in decorators:
                yield (
                    f"each worker would call `{nodes.dotted(node.func)}` on line {node.lineno} "
                    "again, which may give another result"
                )


def _imports_too_early(selection: Selection, first: ast.stmt) -> Iterator[str]:
    """The module makes all its imports at once, where the file made some after setting up."""
    file, body = selection.file, selection.file.tree.body
    written = {posixpath.splitext(path)[0] for path in written_files(file.parsed.text)}
    for variable in selection.imported:
        alias = variable.bindings[0]
        library = as_edit(file, alias, "").module.partition(".")[0]
        between = body[body.index(first) : body.index(file.top_statement(alias)) + 1]
        if between and not nodes.is_standard(library):
            set_up = next((n for n in nodes.executed(between) if _sets_up(selection, n)), None)
            if set_up:
                yield f"`{library}` would be imported before line {nodes.line_of(set_up)} has run"
            elif library in written:
                yield f"`{library}` might be imported before `%%writefile` has written it"


def _sets_up(selection: Selection, node: ast.AST) -> bool:
    """Whether it may install a library, or change where one is found or how it starts."""
    file = selection.file
    if isinstance(node, ast.Call):
        if effect := magic_effect(node):
            return effect is not Effect.NONE
        effects = selection.model.effects(file.site(node))
        if effects.does("sets-up", "changes-directory", "changes-files"):
            return True
        is_change = effects.changes_receiver() or (effects.is_for_effect and effects.does("once"))
    else:
        is_change = isinstance(getattr(node, "ctx", None), ast.Store)
    root = nodes.root_of(node) if isinstance(node, ast.expr) else node
    is_libraries = isinstance(root, ast.Name) and root is not node and file.variable(root).is_import
    return is_change and is_libraries


def _relies_on_the_notebook(selection: Selection, first: ast.stmt) -> Iterator[str]:
    file = selection.file
    for statement in file.tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            module = as_edit(file, statement.names[0], "").module
            if module.startswith("google.colab"):
                yield "the notebook runs on Colab, which does not load the files beside it"
    for call in nodes.calls_in(file.tree):
        effect = magic_effect(call)
        if call.lineno < first.lineno and (
            effect is Effect.CHANGES_DIRECTORY
            or selection.model.effects(file.site(call)).does("changes-directory")
        ):
            yield f"line {call.lineno} leaves the folder in which the module would be found"
        if effect is Effect.BINDS_NAMES and selection.shared:
            yield f"the magic on line {call.lineno} may rebind `{selection.shared[0].name}` unseen"
    bindings = (each for variable in selection.shared for each in variable.bindings)
    for node in (*selection.statements, *bindings):
        if tool := tool_reading(file.parsed.text, nodes.line_of(node)):
            yield f"{tool} works on the cell that holds line {nodes.line_of(node)}"
