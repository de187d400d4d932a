"""Whether a worker can tell the copy that it is handed from the objects that its import made."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from safeify.rules.comparisons import compared_with, comparisons, is_told_by_identity
from safeify.rules.startup.workers import Launch, Workers
from safeify.semantic import nodes
from safeify.semantic.files import Site
from safeify.semantic.references import Global
from safeify.semantic.values import Use


def identity_doubts(workers: Workers, read: Site, name: str, in_place: bool) -> Iterator[str]:
    """For one read of the global `name`. With `in_place`, only its contents are copies."""
    model = workers.model
    uses = model.uses(read, "here")
    if any(use.kind == "return" for use in uses):
        uses = model.uses(read, "process")
    pairs: list[tuple[Site, Site]] = []  # the object that is looked for, and the other side
    for use in (each for each in uses if not each.inside and (each.part or not in_place)):
        if use.name == "is" and _is_told_apart(use.site):
            yield f"{use.site.where} compares `{name}` by identity, which a copy loses"
        pairs += ((use.site, use.site.at(other)) for other in _other_sides(use))
    for outer in itertools.islice(read.file.ancestors(read.node), 2):
        for key, holder, how in comparisons(model, read.at(outer)):
            if holder is read.node and how in ("in", "key"):
                pairs.append((read.at(key), read.at(key)))
    for subject, other in pairs:
        values = (subject, other, *_set_on_its_class(workers, other))
        is_at_risk = any(is_told_by_identity(model, each.resolve()) for each in values)
        if is_at_risk and (kept := _only_imported(workers, other)):
            yield (
                f"{subject.where} compares what `{name}` holds with the worker's own `{kept}`, "
                "and a copy is another object"
            )


def alias_doubts(workers: Workers, launch: Launch, variable: Global) -> Iterator[str]:
    """Two globals may have one object, which workers change. A copy would part them."""
    variables = workers.model.globals
    read = {each.origin for each, _ in workers.reads(launch)}
    for site in (each.site for each in variables.writes(variable) if each.kind == "bind"):
        value = nodes.assigned_value(site.file, site.node)
        for option in site.file.alternatives(value) if value else ():
            found = variables.references.at(site.at(nodes.root_of(option)))
            if not found or found.site.node is not option or found.origin == variable:
                continue
            pairs = itertools.product(launch.entries, (variable, found.origin))
            writes = (w for entry, each in pairs for w in workers.own_writes(launch, entry, each))
            if found.origin in read and any(write.is_change for write in writes):
                yield (
                    f"`{variable.name}` may be the object of `{found.origin.name}`, which workers "
                    "change, and they would have two"
                )


def _other_sides(use: Use) -> list[ast.expr]:
    if isinstance(outer := use.site.parent, ast.Match):
        patterns = (node for case in outer.cases for node in nodes.descendants(case.pattern))
        return [node.value for node in patterns if isinstance(node, ast.MatchValue)]
    return compared_with(use) if use.kind == "compare" else []


def _set_on_its_class(workers: Workers, side: Site) -> Iterator[Site]:
    """What is stored in `Level.QUIET`, as a class's own instances are after its body."""
    variables, node = workers.model.globals, side.node
    if isinstance(node, ast.Attribute) and (
        found := variables.references.at(side.at(nodes.root_of(node)))
    ):
        for write in (w for w in variables.writes(found.origin) if w.part == (node.attr,)):
            if value := getattr(write.site.statement, "value", None):
                yield write.site.at(value)


def _only_imported(workers: Workers, side: Site) -> str | None:
    """A global that an expression draws on and only an import sets, so no hand-over brings it."""
    model, variables = workers.model, workers.model.globals
    names = (side.at(node) for node in nodes.descendants(side.node) if isinstance(node, ast.Name))
    for name in names:
        is_global = variables.references.at(name) is not None
        for site in [name] if is_global else [each.site for each in model.origins(name)]:
            found = variables.references.at(site) if isinstance(site.node, ast.Name) else None
            if found and _is_fixed(workers, found.origin, found.site):
                return found.origin.name
    return None


def _is_fixed(workers: Workers, variable: Global, read: Site) -> bool:
    variables = workers.model.globals
    if variables.kind(variable) not in ("data", "object", "class"):
        return False
    # A container that the parent changes gets copies too. Any other object stays itself.
    stays = is_told_by_identity(workers.model, read.resolve())
    writes = (w for w in variables.writes(variable) if w.kind == "bind" or not stays)
    is_fixed = all(workers.order.runs_on_import(write.site) for write in writes)
    return is_fixed and not nodes.call_of(read.file, read.node)


def _is_told_apart(side: Site) -> bool:
    """Whether the other side of an `is` may be something that pickle does not find by name."""
    test = side.parent
    if not isinstance(test, ast.Compare):
        return False
    other = test.comparators[0] if test.left is side.node else test.left
    resolved = side.file.resolve(other)
    is_member = isinstance(other, ast.Attribute) and side.file.resolve(other.value).classes
    is_single = isinstance(other, ast.Constant) and nodes.string(other) is None
    return not (resolved.classes or resolved.functions or is_member or is_single)
