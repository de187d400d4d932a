"""Decides where the helpers that fixes need are defined: once in a file, or once in a package."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import posixpath
import re
from collections import defaultdict
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from safeify.rewrite.edits import AppendToBody, CreateModule, Edit, Import, InsertBefore
from safeify.rewrite.edits.functions import AppendFunction, ShareFunction
from safeify.rewrite.edits.helpers import DefineHelper
from safeify.rewrite.names import identifiers
from safeify.rules.diagnosis import Diagnosis, Fix

if TYPE_CHECKING:
    from safeify.analysis.project import Project

_DOCSTRING = '"""Helpers that let objects be sent to worker processes."""'
_SHARED_DOCSTRING = '"""Functions that several modules here send to worker processes."""'
COPIES_TO_SHARE = 3
_TOOL_MODULES = ("utils", "util", "helpers", "misc", "common", "fn", "functional")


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
    if len(paths) < COPIES_TO_SHARE:
        return edits
    first = sharing[0]
    assert first.function
    source = project.file(first.path)
    if home := _tool_module(project, paths, first.name):
        module: Edit = AppendFunction(home, source, first.function)
    elif may_create(project, home := _home(paths, first)):
        module = ShareFunction(home, _SHARED_DOCSTRING, source, first.function)
    else:
        return edits
    return edits | {n: [module, _import(project, n.path, home, n.name)] for n in sharing}


def _tool_module(project: Project, users: list[str], name: str) -> str | None:
    """The package's module of small functions, if some files load it already, and it needs none."""

    def loaded_with(path: str) -> set[str]:
        near = _imported_on_load(project, path)
        return near.union(*(_imported_on_load(project, each) for each in near))

    package = project.module_name(users[0]).partition(".")[0]
    for path in sorted(set.intersection(*map(loaded_with, users))):
        top, *_, last = [*project.module_name(path).split("."), _stem(path)]
        if top != package or last not in _TOOL_MODULES or path not in project.workspace.targets:
            continue
        file, needed = project.file(path), [path]
        # The packages above it have begun to load by then, and do not do so again.
        above = {f"{folder}/__init__.py" for folder in PurePosixPath(path).parents}
        for each in needed:
            needed += sorted(set(project.imports(each)) - above - set(needed))
        ends_in_code = isinstance(file.tree.body[-1], ast.FunctionDef | ast.ClassDef)
        # The function reads builtins, which the module's own names could hide.
        hides = {name, "__all__"} & identifiers(file) or any(
            hasattr(builtins, each) and not each.startswith("__")
            for each in project.global_kinds(path)
        )
        has_star = project.may_import_name(path, "*")
        if ends_in_code and not (hides or has_star) and set(users).isdisjoint(needed):
            return path
    return None


def _imported_on_load(project: Project, path: str) -> set[str]:
    """The project's files that one imports, but for those that it may import on demand."""
    tree = project.file(path).tree
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    later = " ".join(ast.unparse(node) for node in imports if node not in tree.body)
    return {each for each in project.imports(path) if _stem(each) not in re.findall(r"\w+", later)}


def _stem(path: str) -> str:
    return posixpath.basename(path).removesuffix(".py")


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
    if is_needed and may_create(project, home):
        return [CreateModule(home, f"{_DOCSTRING}\n\n\n{helper.code}")]
    return None


def may_create(project: Project, home: str) -> bool:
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
    folder = posixpath.commonpath([posixpath.dirname(each) for each in (path, home)])
    level = posixpath.relpath(path, folder or ".").count("/") + 1
    module = posixpath.relpath(home, folder or ".").removesuffix(".py").replace("/", ".")
    if getattr(_own_import(project, path), "level", 0):
        return Import(path, "." * level + module, name)
    parts = project.module_name(path).split(".") + [""] * path.endswith("/__init__.py")
    return Import(path, ".".join([*parts[:-level], module]), name)
