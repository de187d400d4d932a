"""Works out the imports that moved code needs in its new module."""

from __future__ import annotations

import ast

from safeify.rewrite.edits import Import
from safeify.rules.diagnosis import Refused
from safeify.rules.not_importable.destination import Destination
from safeify.rules.not_importable.selection import Selection, is_unconditional
from safeify.semantic import nodes
from safeify.semantic.files import File
from safeify.semantic.scopes import Variable
from safeify.sources.entry_points import is_notebook

# What a module can hold of a `try` or an `if` that chooses between imports.
_ONLY_IMPORTS = ast.Import | ast.ImportFrom | ast.Try | ast.If | ast.Pass | ast.Raise


def imports_for(selection: Selection, destination: Destination) -> list[Import | ast.stmt]:
    """Plain imports, and the file's own statements where an import has a fallback."""
    file, path = selection.file, destination.path
    aliases = [node for node in nodes.own_nodes(file.tree) if isinstance(node, ast.alias)]
    every = [as_edit(file, alias, path) for alias in aliases]
    needed: list[Import | ast.stmt] = [each for each in every if each.module == "__future__"]
    for variable in selection.imported:
        is_there = all(destination.is_source_of(file, each) for each in variable.bindings)
        if not is_there or variable.name == destination.name:
            needed += _imports_of(selection, variable, path)
    for variable in selection.unbound:
        if variable.name == "display" and is_notebook(file.path):
            needed.append(Import(path, "IPython.display", "display"))
        elif not nodes.is_dunder(variable.name):
            starred = [each for each in every if each.name == "*"]
            if not starred:
                raise Refused(
                    f"it reads `{variable.name}` on line {variable.loads[0].lineno}, "
                    "which nothing in this file binds",
                    f"import or define `{variable.name}`, and run again",
                )
            needed += starred
    return list(dict.fromkeys(needed))


def as_edit(file: File, alias: ast.AST, path: str) -> Import:
    """An import of the file, for the file at `path`."""
    statement = file.parent(alias)
    assert isinstance(alias, ast.alias)
    if isinstance(statement, ast.ImportFrom):
        return Import(
            path, "." * statement.level + (statement.module or ""), alias.name, alias.asname
        )
    return Import(path, alias.name, None, alias.asname)


def bound_object(each: Import) -> str:
    """What an import binds: `a` for `import a.b`, `a.b` for `from a import b`."""
    if each.name or each.alias:
        return ".".join(filter(None, [each.module, each.name]))
    return each.module.partition(".")[0]


def _imports_of(selection: Selection, variable: Variable, path: str) -> list[Import | ast.stmt]:
    file = selection.file
    bindings = selection.own_bindings(variable)
    imports = list(dict.fromkeys(as_edit(file, alias, path) for alias in bindings))
    objects = set(map(bound_object, imports))
    if len(objects) == 1 and any(_always_runs(file, variable, alias) for alias in bindings):
        inside = (node for each in selection.statements for node in nodes.descendants(each))
        chains = {nodes.dotted(node) for node in inside}
        used = [each for each in imports if not (each.name or each.alias) and each.module in chains]
        return [*(used or imports[:1])]
    holder, *others = {file.top_statement(alias) for alias in bindings}
    parts = (node for node in nodes.descendants(holder) if isinstance(node, ast.stmt))
    # What its tests read, such as `sys` in `if sys.platform == ...`.
    tested = [
        each
        for each in file.scopes.mentions([holder])
        if each.bindings and not file.flow.contains(holder, each.bindings[0])
    ]
    is_plain = all(isinstance(part, _ONLY_IMPORTS) for part in parts)
    if others or not is_plain or not all(each.is_import for each in tested):
        raise Refused(
            f"what `{variable.name}` means depends on which of its imports ran, "
            f"such as that on line {nodes.line_of(bindings[-1])}",
            f"import `{variable.name}` once, or inside the function, and run again",
        )
    return [*(as_edit(file, each.bindings[0], path) for each in tested), holder]


def _always_runs(file: File, variable: Variable, alias: ast.AST) -> bool:
    """Whether the program has the import, as far as it runs at all."""
    if is_unconditional(file, file.statement(alias)):
        return True
    later = file.tree.body[file.tree.body.index(file.top_statement(alias)) + 1 :]
    return bool(later) and file.flow.is_bound(variable, later[0])
