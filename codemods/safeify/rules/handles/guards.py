"""Recognises a handle that is opened on first use or in each process, by the tests around it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from safeify.rules.handles.attributes import HandleAttribute, Store, local_values, run_by
from safeify.rules.handles.openings import named_for
from safeify.semantic import nodes
from safeify.semantic.attributes import accesses_in
from safeify.semantic.classes import Method
from safeify.semantic.files import Site


@dataclass(frozen=True)
class Guard:
    """A test that decides whether to open."""

    method: Method
    statement: ast.stmt
    part: ast.expr | None  # the part of an `if` test that asks; None for a `try`
    key: str  # of the attribute that it asks about: a handle, or a flag
    opens_if_true: bool

    @property
    def asks_presence(self) -> bool:
        """Whether it asks if there is such an attribute, and not what its value is."""
        words = map(nodes.last_name, nodes.descendants(self.part)) if self.part else ["hasattr"]
        return not {"hasattr", "__dict__"}.isdisjoint(words)


def guards_of(store: Store, related: list[HandleAttribute]) -> list[Guard]:
    """The tests in a store's method or, if it has none, those around the calls of that method."""
    model, cls = related[0].model, related[0].cls
    keys = {attribute.key for attribute in related} | flags_set_by(store.method)
    found = _guards_around(store.method, store.statement, keys)
    methods = [] if found else [store.method]
    for method in methods:
        for call in model.attribute(cls, nodes.mangle(method.name, method.owner.name)).own:
            assert call.method
            around = _guards_around(call.method, call.site.statement, keys)
            found += around
            is_private = call.method.name.startswith("_") and not nodes.is_dunder(call.method.name)
            if is_private and not around and call.method not in methods:
                methods.append(call.method)
    return found


def flags_set_by(method: Method) -> set[str]:
    """The attributes that a method makes true, such as `_opened`."""
    return {a.name for a in accesses_in(method) if getattr(a.value, "value", None) is True}


def _guards_around(method: Method, statement: ast.stmt, keys: set[str]) -> list[Guard]:
    file = method.file
    for handler in (n for n in file.ancestors(statement) if isinstance(n, ast.ExceptHandler)):
        attempt = file.statement(handler)
        for access in accesses_in(method):
            is_tried = any(file.flow.contains(each, access.node) for each in nodes.body_of(attempt))
            if is_tried and access.kind == "read" and access.name in keys:
                return [Guard(method, attempt, None, access.name, True)]
    for test, holds in file.flow.conditions(statement):
        for part, key, means_unset in _questions(method, test, keys):
            owner = file.statement(test)
            if means_unset == holds and isinstance(owner, ast.If):
                return [Guard(method, owner, part, key, holds)]
    return []


def _questions(method: Method, test: ast.expr, keys: set[str]) -> list[tuple[ast.expr, str, bool]]:
    """The parts of a test that ask whether an attribute is set, and whether true means unset."""
    subject, means_unset = test, False
    match test:
        case ast.BoolOp(_, values):
            return [found for value in values for found in _questions(method, value, keys)]
        case ast.UnaryOp(ast.Not(), operand):
            return [(test, key, not unset) for _, key, unset in _questions(method, operand, keys)]
        case ast.Compare(left, [ast.In() | ast.NotIn() as operator], [right]):
            subject = left if nodes.last_name(right) == "__dict__" else right
            means_unset = isinstance(operator, ast.NotIn)
        case ast.Compare(left, [operator], [right]):
            subject = right if nodes.is_none(left) else left
            means_unset = isinstance(operator, ast.Is | ast.Eq)
    parts = local_values(method.file, subject)[:1] if isinstance(subject, ast.Name) else [subject]
    named = (method.attribute(n) or nodes.string(n) for p in parts for n in nodes.descendants(p))
    return [(test, key, means_unset) for key in named if key and key in keys][:1]


def checks_process(site: Site) -> bool:
    """Whether some code asks which process it is in, or has something done in each forked one."""
    return any(
        named_for(site.file, "gives-process", call) or named_for(site.file, "hooks-fork", call)
        for call in nodes.calls_in(site.node)
    )


def knows_its_process(related: list[HandleAttribute]) -> bool:
    """Whether the class already opens the handle again in another process."""
    stores = (store for attribute in related for store in attribute.stores if store.fills)
    keys = (s.site.at(getattr(s.site.parent, "slice", s.statement)) for s in stores)
    return any(process_tests(related)) or any(_asks_process(related[0], key) for key in keys)


def process_tests(related: list[HandleAttribute]) -> Iterator[Site]:
    """The tests of the process that lead to a new handle, or to forgetting the old one."""
    for method in _methods_if_checked(related[0]):
        for node in nodes.own_nodes(method.node):
            if isinstance(node, ast.If) and _asks_process(related[0], method.site.at(node.test)):
                block = method.file.flow.block(node)
                rest = block[block.index(node) :] if isinstance(node.body[-1], ast.Return) else []
                if any(_renews(related, method.site.at(part)) for part in rest or [node]):
                    yield method.site.at(node.test)


def has_fork_hook(related: list[HandleAttribute]) -> bool:
    """Whether the class has each forked child run a method that renews the handle."""
    methods = _methods_if_checked(related[0])
    hooks = {
        nodes.last_name(node)
        for method in methods
        for call in nodes.calls_in(method.node)
        if named_for(method.file, "hooks-fork", call)
        for node in nodes.descendants(call)
    }
    bodies = (m.site.at(part) for m in methods if m.name in hooks for part in m.node.body)
    return any(_renews(related, body) for body in bodies)


def _methods_if_checked(attribute: HandleAttribute) -> list[Method]:
    """Most classes never ask which process they are in, and need no closer look."""
    methods = [method for cls in attribute.cls.relatives for method in cls.own_methods]
    return methods if any(checks_process(method.site) for method in methods) else []


def _asks_process(attribute: HandleAttribute, test: Site) -> bool:
    model = attribute.model
    names = (node for node in nodes.descendants(test.node) if isinstance(node, ast.Name))
    asked = [test, *(test.at(value) for name in names for value in local_values(test.file, name))]
    # A getter with a check of its own answers with a handle; a predicate, with the check itself.
    for function in (model.site(edge.callee) for edge in model.calls.made_by(test)):
        if isinstance(function.node, nodes.Function):
            asked += map(function.at, filter(None, nodes.returned(function.node)))
    return any(map(checks_process, asked))


def _renews(related: list[HandleAttribute], code: Site) -> bool:
    """Whether some code replaces or empties one of the attributes."""
    functions = run_by(related[0].model, code)
    return any(
        (access.file is code.file and code.file.flow.contains(code.node, access.node))
        or access.site.inside in functions
        for attribute in related
        for access in attribute.accesses
        if access.kind != "read"
        or access.file.added_to(access.node)
        or nodes.last_name(nodes.method_call(access.file, access.node)) == "clear"
    )


def opened_together(sets: list[list[HandleAttribute]]) -> list[list[HandleAttribute]]:
    """Joins the sets of handles that one test opens."""
    joined: list[list[HandleAttribute]] = []
    for related in sets:
        if mate := next((other for other in joined if _share_a_guard(other, related)), None):
            mate += related
        else:
            joined.append([*related])
    return joined


def _share_a_guard(first: list[HandleAttribute], second: list[HandleAttribute]) -> bool:
    stores = [[store for each in related for store in each.stores] for related in (first, second)]
    if any(store.fills or store.method.is_constructor for each in stores for store in each):
        return False
    blocks = [{s.site.file.flow.block(s.statement)[0] for s in each} for each in stores]
    return blocks[0] == blocks[1] and any(guards_of(store, first + second) for store in stores[0])
