"""Lists and dicts of handles that are filled one at a time, among other work."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from safeify.rewrite.edits import Edit, Rename, ReplaceExpression, ref
from safeify.rewrite.edits.code import Code, Excerpt, joined
from safeify.rewrite.edits.reopening import WriteCode
from safeify.rules.diagnosis import Refused
from safeify.rules.handles.attributes import HandleAttribute, Store, local_values
from safeify.rules.handles.eager import addresses
from safeify.rules.handles.eager.inputs import Inputs
from safeify.rules.handles.eager.recipe import NotRepeatable, Recipe, handed_over
from safeify.rules.handles.openings import is_empty_container, named_for
from safeify.rules.handles.safety.files import FileEvents
from safeify.rules.handles.safety.repeatability import Repetition
from safeify.rules.handles.wording import KEEP_PATHS
from safeify.semantic import nodes
from safeify.semantic.classes import Method


def is_filled_in_passing(
    attribute: HandleAttribute, anchors: list[tuple[Method, ast.stmt]]
) -> bool:
    """Whether its statements cannot simply be run again, as a loop that only opens can."""
    holders = {method.file.parent(statement) for method, statement in anchors}
    starts = (is_empty_container(m.file, getattr(s, "value", None)) for m, s in anchors)
    return any(store.fills for store in attribute.stores) and (len(holders) > 1 or not any(starts))


def check_unchanged(attribute: HandleAttribute, recipes: list[Recipe]) -> None:
    """A container that is built again must come out the same."""
    filled = {store.site for store in attribute.stores}
    for access in attribute.accesses if attribute.nested else ():
        site, method = access.site, access.method
        closes = method and named_for(site.file, "closes", method.name)
        if closes or site in filled or any(recipe.holds(site) for recipe in recipes):
            continue
        uses = attribute.model.uses(site, "here", parts=False) if access.kind == "read" else ()
        if access.kind == "update" or any(use.changes for use in uses):
            raise Refused(
                f"the collection is changed after it is filled ({site.where})", KEEP_PATHS
            )


@dataclass
class Filling:
    """How one element is opened, and what must be noted to open it again."""

    store: Store
    key: ast.expr | None  # None for a list
    element: Code = ""  # in terms of the variables
    shape: str = ""  # the same for elements that are opened in the same way
    values: dict[str, Code] = field(default_factory=dict)  # by their variables
    doubts: list[str] = field(default_factory=list)

    def noting(self, record: str) -> Code:
        owner, values = f"{self.store.method.self_name}.{record}", [*self.values.values()]
        noted = ("(", joined(values, ", "), ")") if len(values) > 1 else joined(values or ["None"])
        if self.key is None:
            return f"{owner}.append(", noted, ")"
        return f"{owner}[", Excerpt(self.key), "] = ", noted

    def rebuilding(self, record: str) -> Code:
        """An expression that opens all the elements again, from what was noted in `record`."""
        variables = ", ".join(self.values) or "_"
        if self.key is None:
            return "[", self.element, f" for {variables} in self.{record}]"
        variables = f"({variables})" if len(self.values) > 1 else variables
        return "{key: ", self.element, f" for key, {variables} in self.{record}.items()}}"


def fillings(
    attribute: HandleAttribute, held: set[str], events: FileEvents, callees: dict[ast.AST, str]
) -> list[Filling]:
    """`callees` gives the functions to call in the place of some others."""
    check_unchanged(attribute, [])
    starts = [write.value for write in attribute.other_writes if not write.clears]
    found = [
        _Element(attribute, store, held, events, callees).filling for store in attribute.stores
    ]
    is_plain = all(
        value and ast.unparse(value) in ("[]", "{}", "list()", "dict()") for value in starts
    )
    if not starts or not is_plain or len({(each.shape, each.key is None) for each in found}) > 1:
        raise Refused("the collection is filled in several ways", KEEP_PATHS)
    return found


class _Element:
    """Works out the filling for one store."""

    def __init__(
        self,
        attribute: HandleAttribute,
        store: Store,
        held: set[str],
        events: FileEvents,
        callees: dict[ast.AST, str],
    ) -> None:
        self._attribute, self._store, self._held = attribute, store, held
        self._events, self._callees, self._file = events, callees, store.site.file
        parent = store.site.parent
        key = parent.slice if isinstance(parent, ast.Subscript) else None
        if not store.fills or (key is None and nodes.last_name(parent) != "append"):
            raise Refused("the collection is filled in several ways", KEEP_PATHS)
        if key is not None:
            self._check_repeats(key)
        self._is_relative = events.directory_change(store.site) is not None
        self.filling = Filling(store, key)
        try:
            self.filling.element = self._replayed(store.value)
            obstacle = None
        except NotRepeatable as error:
            obstacle = error
        if obstacle or self.filling.doubts:
            replayed, self.filling = self.filling, Filling(store, key)
            if not self._fill_by_address(store.value):
                if obstacle:
                    raise obstacle
                self.filling = replayed

    def _variable(self, role: str, code: Code, node: ast.AST | None = None) -> str:
        values, taken = self.filling.values, ("key", "self")
        for name, other in values.items():
            if isinstance(other, Excerpt) and node and ast.dump(other.node) == ast.dump(node):
                return name
        while role in values or role in taken:
            role += "_"
        values[role] = code
        return role

    def _replayed(self, value: ast.expr) -> Code:
        """The author's own expression, with a variable for each of its inputs."""
        attribute, store, file, path = self._attribute, self._store, self._file, self._file.path
        if isinstance(value, ast.Name):
            sources = local_values(file, value)
            if len(sources) != 1 or not file.flow.dominates(sources[0], value):
                raise handed_over(file.site(value))
            if (
                nodes.assigned_value(file, file.flow.reaching(file.variable(value), value)[0])
                is None
            ):
                raise handed_over(file.site(value))
            return self._replayed(sources[0])
        names = (n for n in nodes.descendants(value) if isinstance(n, ast.Name))
        handles = [name for name in names if attribute.carries(file.site(name))]
        recipe = Recipe(store.method, [attribute], [store.statement], replay=[value])
        recipe.locals = {file.variable(name) for name in handles}
        inputs = Inputs(recipe, self._held, save_path=self._is_relative)
        edits: list[Edit] = [
            ReplaceExpression(path, n, f"self.{a}") for n, a in inputs.stored.items()
        ]
        replaced: dict[ast.AST, str] = dict(inputs.stored.items())
        for each in inputs.saved:
            self._check_repeats(each.node)
            is_moved = self._is_relative and each.role == "path"
            code = (f"{ref('os.path.abspath')}(", each.code, ")") if is_moved else each.code
            replaced[each.node] = self._variable(each.role, code, each.node)
            edits.append(ReplaceExpression(path, each.node, replaced[each.node]))
        callees = (n for n in inputs.late if isinstance(n, ast.expr) and n in self._callees)
        edits += [ReplaceExpression(path, node, self._callees[node]) for node in callees]
        edits += [
            WriteCode(path, ReplaceExpression, name, self._replayed(name)) for name in handles
        ]
        selves = (
            n for n in store.method.self_loads if isinstance(n, ast.Name) and n in inputs.late
        )
        edits += [Rename(path, node, "self") for node in selves if node.id != "self"]
        gaps = Repetition(attribute, store.site, self._events).gaps(inputs.late, self._held)
        self.filling.doubts += (gap.clause for gap in gaps if gap.is_doubt)
        self.filling.shape += recipe.shape(value, replaced)
        return Excerpt(value, tuple(edits))

    def _fill_by_address(self, value: ast.expr) -> bool:
        """Note the paths that the new element tells: a handle, or a tuple that has some."""
        attribute, store, parts = self._attribute, self._store, list[Code]()
        items = value.elts if isinstance(value, ast.Tuple) else [value]
        for item in items:
            site = self._file.site(item)
            if not attribute.carries(site):
                self._check_repeats(item)
                parts.append(self._variable(nodes.last_name(item) or "item", Excerpt(item), item))
            elif address := addresses.address_of(attribute, site):
                added = f"{store.method.self_name}.{attribute.name}"
                key = self.filling.key
                added += f"[{ast.unparse(key) if key else -1}]"
                added += f"[{items.index(item)}]" * (item is not value)
                values = address.of(getattr(item, "id", added), absolute=self._is_relative)
                parts.append(address.opening(*map(self._variable, address.roles, values)))
            else:
                return False
        self.filling.element = parts[0] if len(items) == 1 else ("(", joined(parts, ", "), ")")
        self.filling.shape = repr(parts)
        self.filling.doubts += addresses.handed_over_doubts(attribute, store)
        return True

    def _check_repeats(self, node: ast.expr) -> None:
        """It is evaluated a second time, after the element has been added."""
        file, model = self._file, self._attribute.model
        calls = (model.effects(file.site(call)) for call in nodes.calls_in(node))
        is_pure = all(
            call.does("makes-immutable", "joins-paths") or call.word in ("strip", "replace")
            for call in calls
        )
        variables = file.free_variables(node, [node])
        if not is_pure or any(
            file.flow.rebinding_between(variable, node, self._store.site.node)
            for variable in variables
            if file.statement(node) is not self._store.statement
        ):
            raise NotRepeatable(
                f"`{ast.unparse(node)}` ({file.site(node).where}) may differ the second time",
                "put it in a local variable first, then run safeify again",
            )
