"""Opens a handle again by the path that it tells itself, whatever code first made it."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator
from dataclasses import dataclass

from safeify.rewrite.edits import ref
from safeify.rules.handles.attributes import HandleAttribute, Store, run_by
from safeify.rules.handles.openings import Opening, can_import, handle_kinds
from safeify.rules.handles.safety.reopening import is_setting
from safeify.rules.handles.wrappers import position_of
from safeify.semantic import nodes
from safeify.semantic.files import Site


@dataclass(frozen=True)
class Address:
    """How to read from a handle what opens it again."""

    callee: str
    arguments: tuple[str, ...]  # the constants that follow the path
    attributes: tuple[str, ...]  # the handle's path and, for a member of a file, its key

    @property
    def roles(self) -> list[str]:
        return ["path", "name"][: len(self.attributes)]

    def of(self, handle: str, *, absolute: bool) -> list[str]:
        """The code of the values to save."""
        path, *key = (f"{handle}.{attribute}" for attribute in self.attributes)
        return [f"{ref('os.path.abspath')}({path})" if absolute else path, *key]

    def opening(self, path: str, *key: str) -> str:
        call = f"{ref(self.callee)}({', '.join([path, *self.arguments])})"
        return call + "".join(f"[{each}]" for each in key)


def address_of(attribute: HandleAttribute, value: Site) -> Address | None:
    """None unless every handle that a value may be is opened in the same way, but for its path."""
    model, ways = attribute.model, set[tuple[str, str]]()
    assert isinstance(value.node, ast.expr)
    for option in map(value.at, value.file.alternatives(value.node)):
        resolved, kinds = option.resolve(), handle_kinds(option)
        is_other = resolved.unknown or resolved.instances or resolved.constants
        if is_other or not kinds or len(kinds) != len(resolved.library):
            return None
        ways.update((entry.path_attribute, entry.key_attribute) for entry in kinds)
    if len(ways) != 1 or not min(ways)[0]:
        return None
    made = (origin.site for each in attribute.found for origin in model.origins(each.site))
    roots = [
        Opening(model, site, entry)
        for site in dict.fromkeys(made)
        if isinstance(site.node, ast.Call)
        for entry in model.effects(site).handles
        if entry.kind == "handle"
    ]
    calls = {(root.callee, _constant_arguments(root)) for root in roots}
    if len(calls) != 1 or not all(_is_left_as_opened(attribute, root) for root in roots):
        return None
    callee, arguments = calls.pop()
    home = attribute.cls.file
    is_loaded = roots[0].site.path in model.project.imports(home.path)
    if not can_import(roots[0].site.file if is_loaded else home, callee):
        return None  # The library may be optional.
    return (
        None if arguments is None else Address(callee, arguments, tuple(filter(None, ways.pop())))
    )


def _constant_arguments(opening: Opening) -> tuple[str, ...] | None:
    call, path = opening.call, opening.path
    if not (call and path) or nodes.has_unpacking(call) or "self" in opening.entry.path:
        return None
    found = []
    for keyword, node in (
        *(("", each) for each in call.args),
        *((f"{k.arg}=", k.value) for k in call.keywords),
    ):
        resolved = opening.site.file.resolve(node)
        if node is path.node:
            continue
        if len(resolved.constants) != 1 or resolved.unknown or resolved.library:
            return None
        [value] = resolved.constants
        found.append(keyword + (json.dumps(value) if isinstance(value, str) else repr(value)))
    return tuple(found)


def _is_left_as_opened(attribute: HandleAttribute, root: Opening) -> bool:
    """Whether the function that opens it neither sets it up nor reads from it."""
    uses = (u for u in attribute.model.uses(root.site, "here", parts=False) if u.value.is_itself)
    if position_of(attribute):
        return all(use.kind in ("store", "return", "test") for use in uses)
    return not any(is_setting(use.site, [root.entry]) for use in uses)


def handed_over_doubts(attribute: HandleAttribute, store: Store) -> Iterator[str]:
    """The doubt, if code other than the class's own may open what it stores."""
    body = map(store.site.at, store.method.node.body)
    own = {store.method.definition, *run_by(attribute.model, *body)}
    if any(opening.site.inside not in own for opening in attribute.found):
        yield (
            f"it is handed over already open ({store.site.where}), and a caller may pass one that "
            "has no path, or go on to use it"
        )
