"""Decides where the helpers that fixes need are defined: once in a file, or once in a package."""

from __future__ import annotations

import ast
import dataclasses
import posixpath
from collections import defaultdict
from typing import TYPE_CHECKING

from safeify.rewrite.edits import AppendToBody, CreateModule, Edit, Import, InsertBefore
from safeify.rewrite.edits.functions import ShareFunction
from safeify.rewrite.edits.helpers import DefineHelper
from safeify.rewrite.names import identifiers
from safeify.rules.diagnosis import Diagnosis, Fix

if TYPE_CHECKING:
    from safeify.analysis.project import Project

_DOCSTRING = '"""Helpers that let objects be sent to worker processes."""'
_COPIES_TO_SHARE = 3


def place_helpers(project: Project, diagnoses: list[Diagnosis]) -> list[Diagnosis]:
    """The diagnoses, with each `DefineHelper` turned into the edits that carry it out."""
    fixes = dict.fromkeys(d.remedy for d in diagnoses if isinstance(d.remedy, Fix))
    wanted: dict[tuple[str, str, str], list[DefineHelper]] = defaultdict(list)
    for edit in (edit for fix in fixes for edit in fix.edits):
        if isinstance(edit, DefineHelper):
            package = project.module_name(edit.path).partition(".")[0]
            wanted[package, edit.name, edit.code].append(edit)
    placed: dict[Edit, list[Edit]] = {}
    for needs in wanted.values():
        placed.update(_place(project, needs))
    changed: dict[object, Fix] = {
        fix: dataclasses.replace(
            fix, edits=tuple(new for edit in fix.edits for new in placed.get(edit, [edit]))
        )
        for fix in fixes
        if any(isinstance(edit, DefineHelper) for edit in fix.edits)
    }
    return [
        dataclasses.replace(d, remedy=changed[d.remedy]) if d.remedy in changed else d
        for d in diagnoses
    ]


def _place(project: Project, needs: list[DefineHelper]) -> dict[Edit, list[Edit]]:
    helper = needs[0]
    if helper.function:
        return _place_function(project, needs)
    first_users: dict[str, ast.stmt] = {}
    for need in sorted(needs, key=lambda need: need.above.lineno):
        first_users.setdefault(need.path, need.above)
    edits: dict[str, list[Edit]] = {
        path: [InsertBefore(path, above, helper.code, blank_before=2, blank_after=2)]
        for path, above in first_users.items()
    }
    sharing = [path for path in edits if _own_import(project, path)]
    if sharing:
        home = _home(sharing, helper)
        definition = _definition(project, home, helper, is_needed=len(sharing) > 1)
        if definition is not None:
            for path in sharing:
                edits[path] = [*definition, _import(project, path, home, helper.name)]
    return {need: edits[need.path] for need in needs}


def _place_function(project: Project, needs: list[DefineHelper]) -> dict[Edit, list[Edit]]:
    """Each file keeps its own copy of the author's function, unless there would be many."""
    edits: dict[Edit, list[Edit]] = {need: [need.function] for need in needs if need.function}
    sharing = [need for need in needs if _own_import(project, need.path)]
    paths = sorted({need.path for need in sharing})
    if len(paths) >= _COPIES_TO_SHARE and _may_create(project, home := _home(paths, needs[0])):
        first = sharing[0]
        assert first.function
        module = ShareFunction(home, _DOCSTRING, project.file(first.path), first.function)
        edits |= {need: [module, _import(project, need.path, home, need.name)] for need in sharing}
    return edits


def _home(paths: list[str], helper: DefineHelper) -> str:
    folder = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    return posixpath.join(folder, f"{helper.module}.py")


def _definition(
    project: Project, home: str, helper: DefineHelper, *, is_needed: bool
) -> list[Edit] | None:
    """The edits that make the shared module define it. None if that module is not to be used."""
    workspace = project.workspace
    if home in project.paths:
        tree = project.file(home).tree
        if ast.get_docstring(tree) != _DOCSTRING.strip('"'):
            return None  # It is somebody else's.
        if any(getattr(statement, "name", None) == helper.name for statement in tree.body):
            return []
        return [AppendToBody(home, tree, helper.code)] if home in workspace.targets else None
    if is_needed and _may_create(project, home):
        return [CreateModule(home, f"{_DOCSTRING}\n\n\n{helper.code}")]
    return None


def _may_create(project: Project, home: str) -> bool:
    """False for a run that was given single files, whose caller does not expect a new one."""
    workspace, folder = project.workspace, posixpath.dirname(home)
    inside = (path for path in workspace.files if path.startswith(f"{folder}/"))
    may_write = bool(folder) and all(path in workspace.targets for path in inside)
    module, package = posixpath.basename(home).removesuffix(".py"), f"{folder}/__init__.py"
    # Importing a module binds its name in its package, and a folder of that name would hide it.
    is_taken = package in project.paths and module in identifiers(project.file(package))
    exists = any((workspace.root / folder / name).exists() for name in (module, f"{module}.py"))
    return may_write and not is_taken and not exists


def _own_import(project: Project, path: str) -> ast.Import | ast.ImportFrom | None:
    """An import from the file's own package, which shows that one more will work."""
    package, _, rest = project.module_name(path).partition(".")
    for statement in project.file(path).tree.body if rest else ():
        if isinstance(statement, ast.Import | ast.ImportFrom):
            module = getattr(statement, "module", statement.names[0].name) or ""
            if getattr(statement, "level", 0) or module.partition(".")[0] == package:
                return statement
    return None


def _import(project: Project, path: str, home: str, name: str) -> Import:
    """In the form, relative or absolute, that the file uses for its own package."""
    level = path.count("/") - home.count("/") + 1
    module = posixpath.basename(home).removesuffix(".py")
    if getattr(_own_import(project, path), "level", 0):
        return Import(path, "." * level + module, name)
    parts = project.module_name(path).split(".") + [""] * path.endswith("/__init__.py")
    return Import(path, ".".join([*parts[:-level], module]), name)
