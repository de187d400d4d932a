"""Whether the file that a call removes may be the one that another call opens."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

from safeify.rules import syntax
from safeify.rules.handles.family import Family
from safeify.rules.handles.timing import Moment
from safeify.sources.parsed import ParsedFile


@dataclass(frozen=True)
class Event:
    file: ParsedFile
    call: ast.Call
    temporary: bool = False  # the call makes something that is removed when its holder ends


def _variables(node: ast.AST) -> set[str]:
    """The names, `self.x` and literal paths that an expression is made from."""
    called = {part for call in syntax.calls_in(node) for part in syntax.chain(call.func)}
    found = set()
    for part in ast.walk(node):
        if isinstance(part, ast.Attribute) and syntax.attribute_of(part, "self"):
            found.add(f"self.{part.attr}")
        elif isinstance(part, ast.Name) and part.id != "self":
            is_library = part.id in ("os", "shutil", "pathlib", "tempfile")
            is_function = part in called and any(c.func is part for c in syntax.calls_in(node))
            found.update([] if is_library or is_function else [part.id])
        elif isinstance(part, ast.Constant) and isinstance(part.value, str) and len(part.value) > 3:
            found.add(repr(part.value))
    return found


def sources(moment: Moment) -> set[str]:
    """The variables that the opened path may come from."""
    found = _variables(getattr(moment.node, "value", None) or moment.node)
    for ancestor in moment.file.ancestors(moment.node):
        if isinstance(ancestor, ast.Lambda):  # What it is passed with supplies its parameters.
            found |= _variables(syntax.receiving_call(moment.file, ancestor) or ancestor)
    known = 0
    while known < len(found):
        known = len(found)
        for node in ast.walk(moment.scope):
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
                loop = getattr(moment.file.parent(node), "iter", None)
                value = loop or syntax.assigned_value(moment.file, node)
                if value and _variables(node) & found:
                    found |= _variables(value)
                elif isinstance(value, ast.Name) and value.id in found:
                    found |= _variables(node)
    return found


def targets(moment: Moment, event: Event) -> set[str]:
    """The variables that name what is removed."""
    if event.temporary:
        holders = syntax.targets_of(moment.file, moment.node) if moment.node is event.call else []
        return {name for holder in holders for name in _variables(holder)}
    if moment.node is not event.call or not isinstance(moment.node, ast.Call):
        return _variables(moment.node)
    # In `os.remove(join(folder, "other"))`, the literal says which of the folder's files goes.
    variables = _variables(moment.node)
    return {name for name in variables if name[0] in "'\""} or variables


def removes_another_setting(event: Event, opens: list[Moment]) -> bool:
    """`args.checkpoint` is not `args.data`, though both paths come from `args`."""
    if event.temporary or syntax.last_name(event.call) == "rmtree":
        return False
    removal = Moment(event.file, event.call, syntax.scope_of(event.file, event.call))
    return bool(_fields(removal)) and any(
        marks(removal) and not any(marks(removal) & marks(moment) for moment in opens)
        for marks in (_fields, _suffixes)
    )


def _ingredients(moment: Moment) -> list[ast.AST]:
    """The nodes that an expression is made from, through locals and loops."""
    parts = [moment.node]
    names: set[str] = set()
    for part in parts:
        for name in sorted(syntax.names_in(part) - names):
            names.add(name)
            bound = syntax.bindings(moment.scope, name)
            for store in [store for store in bound if syntax.start(store) < syntax.start(part)][
                -1:
            ]:
                loop = getattr(moment.file.parent(store), "iter", None)
                parts += filter(None, [loop or syntax.assigned_value(moment.file, store)])
    return [node for part in parts for node in ast.walk(part)]


def _suffixes(moment: Moment) -> set[str]:
    texts = (str(getattr(n, "value", "")) for n in _ingredients(moment) if syntax.is_text(n))
    return {suffix for text in texts for suffix in re.findall(r"\.[a-z]\w*$", text)}


def _fields(moment: Moment) -> set[str]:
    """The attributes of parameters that an expression is made from."""
    given = syntax.parameter_names(moment.scope) if isinstance(moment.scope, syntax.Def) else []
    return {
        node.attr
        for node in _ingredients(moment)
        if isinstance(node, ast.Attribute) and not syntax.method_call(moment.file, node.value)
        if syntax.last_name(node.value) in {*given} - {"self"}
    }


def is_own_file(family: Family, event: Event, file: ParsedFile, statement: ast.AST) -> bool:
    """Whether another method of the class removes, or made as temporary, what it opens."""
    if not family.method_at(event.file, event.call):
        return False
    scope = syntax.scope_of(event.file, event.call)
    removed = targets(Moment(event.file, event.call, scope), event)
    opened = sources(Moment(file, statement, syntax.scope_of(file, statement)))
    return any(name.startswith("self.") for name in removed & opened)
