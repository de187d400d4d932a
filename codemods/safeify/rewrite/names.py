"""How a file spells a library's name at some place, and the import that this needs."""

from __future__ import annotations

import ast
import bisect
import itertools
import re
from collections import defaultdict
from functools import lru_cache

from safeify.rewrite.ranges import Import
from safeify.semantic.nodes import AnyImport, DefOrClass, bound_name
from safeify.sources.parsed import ParsedFile


@lru_cache(maxsize=64)
def identifiers(file: ParsedFile) -> frozenset[str]:
    """Every name that the code binds or reads, in any scope. Attributes are not names."""
    read = (node.id for node in ast.walk(file.tree) if isinstance(node, ast.Name))
    return frozenset((*read, *_binders(file)))


@lru_cache(maxsize=64)
def _binders(file: ParsedFile) -> dict[str, list[ast.AST]]:
    found: dict[str, list[ast.AST]] = defaultdict(list)
    for node in ast.walk(file.tree):
        for name in (
            node.names if isinstance(node, ast.Global) else filter(None, [bound_name(node)])
        ):
            found[name].append(node)
    return dict(found)


def _visible_binders(file: ParsedFile, name: str, at: ast.AST) -> list[ast.AST]:
    """What may bind `name` for code at `at`, or anywhere inside it."""
    around = {at, *file.ancestors(at)}
    visible = []
    for binder in _binders(file).get(name, []):
        scopes = [
            node
            for node in file.ancestors(binder)
            if isinstance(node, DefOrClass | ast.Lambda | ast.Module)
        ]
        inside = at in scopes and not isinstance(at, ast.Module)
        if scopes[0] in around or inside or isinstance(binder, ast.Global):
            visible.append(binder)
    return visible


def _imported(file: ParsedFile, binder: ast.AST) -> str | None:
    """The dotted name of what an import binds."""
    if not isinstance(binder, ast.alias):
        return None
    statement = file.parent(binder)
    if isinstance(statement, ast.ImportFrom):
        return None if statement.level else f"{statement.module}.{binder.name}"
    return binder.name if binder.asname else bound_name(binder)


def _imports_in_effect(file: ParsedFile, at: ast.AST) -> list[ast.alias]:
    """The module's unconditional imports that have run by the time `at` can."""
    around = [at, *file.ancestors(at)]
    imports, running = _top_level(file)
    if len(around) < 2:
        return [alias for statement in imports for alias in statement.names]
    # Code in a definition waits for the next statement that runs something.
    deferred = any(isinstance(node, DefOrClass) for node in around)
    line = getattr(around[-2], "lineno", 0)
    if deferred:
        index = bisect.bisect_left(running, line)
        line = running[index] if index < len(running) else len(file.lines) + 1
    return [alias for node in imports if node.lineno <= line for alias in node.names]


@lru_cache(maxsize=64)
def _top_level(file: ParsedFile) -> tuple[list[AnyImport], list[int]]:
    """The module's imports, and the lines of its statements that neither import nor define."""
    body = file.tree.body
    imports = [node for node in body if isinstance(node, AnyImport)]
    return imports, [node.lineno for node in body if not isinstance(node, AnyImport | DefOrClass)]


def _split(dotted: str) -> tuple[str, str, str]:
    """The module to import, a dot, and the rest."""
    match = re.fullmatch(r"(os(?=\.path\b)|.+?(?=\.[A-Z])|.+(?=\.)|.+)\.?(.*)", dotted)
    assert match is not None
    return match[1], ".", match[2]


def spell(file: ParsedFile, dotted: str, at: ast.AST) -> tuple[str, Import | None]:
    module, _, rest = dotted.partition(":") if ":" in dotted else _split(dotted)
    dotted = f"{module}.{rest}" if rest else module
    if module == "builtins" and not _visible_binders(file, rest, at):
        return rest, None

    spellings = []
    for alias in _imports_in_effect(file, at):
        name, meaning = bound_name(alias), _imported(file, alias)
        if not (name and meaning) or not f"{dotted}.".startswith(f"{meaning}."):
            continue
        loaded = alias.name if isinstance(file.parent(alias), ast.Import) else meaning
        if f"{loaded}.".startswith(f"{module}.") and all(
            _imported(file, binder) == meaning for binder in _visible_binders(file, name, at)
        ):
            spellings.append(name + dotted[len(meaning) :])
    if spellings:
        return min(spellings, key=len), None

    def is_free(name: str) -> bool:
        # A second import of a name, even in another scope, is a redefinition to pyflakes.
        binders = _binders(file).get(name, [])
        return not _visible_binders(file, name, at) and not any(
            isinstance(binder, ast.alias) for binder in binders
        )

    member = rest.partition(".")[0]
    by_member = Import(file.path, module, member)
    imports_members = any(
        isinstance(node, ast.ImportFrom) and node.module == module and not node.level
        for node in _top_level(file)[0]
    )
    member_is_free = bool(member) and member not in identifiers(file)
    if imports_members and member_is_free:
        return rest, by_member
    if is_free(module.partition(".")[0]):
        return dotted, Import(file.path, module)
    if member_is_free:
        return rest, by_member
    stem = "_" + module.replace(".", "_")
    candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    name = next(name for name in candidates if name not in identifiers(file))
    return name + dotted[len(module) :], Import(file.path, module, alias=name)
