"""Turns the expression that made a value into one that a copy can evaluate on arrival."""

from __future__ import annotations

import ast
import builtins
import copy

from safeify.rewrite.edits import Edit, ref
from safeify.rewrite.edits.methods import ExtendMethod, ExtractVariable
from safeify.rules import syntax
from safeify.rules.classes import ClassShape
from safeify.rules.classes.stores import Store, stores_of
from safeify.rules.context import Context
from safeify.rules.diagnosis import Refusal
from safeify.rules.state.held import factory_of, local_values

_PURE_CALLS = ("range", "len", "min", "max", "int", "partial", "cpu_count")
_ADVICE = "leave it out in `__getstate__`, and make a new one in `__setstate__`"


class Workshop:
    """The edits that one class's recipes need, beside those of its pickling methods."""

    def __init__(self, context: Context, home: ClassShape) -> None:
        self.context = context
        self.home = home
        self.edits: list[Edit] = []
        self.saved: set[str] = set()

    def recipe(self, store: Store, node: ast.expr) -> str | Refusal:
        """Code that makes the value again. Arguments that were locals get saved on `self`."""
        if factory := factory_of(node):
            if isinstance(factory, ast.Lambda):
                return self.recipe(store, factory.body)
            made = self.recipe(store, factory)
            return made if isinstance(made, Refusal) else f"{made}()"
        stand_ins = {}
        for part in _parts(node, store, _bound_inside(node)):
            new = self._stand_in(store, part)
            if isinstance(new, Refusal):
                return new
            stand_ins[id(part)] = ast.Name(new)
        return ast.unparse(copy.deepcopy(node, stand_ins))  # The memo puts them in.

    def kept_as(self, store: Store, name: str) -> str | None:
        """The attribute in which the storing method keeps a local, never to change it."""
        if not store.method or _assignments(store, name) > 1:
            return None
        for other in stores_of(store.owner):
            same = other.method == store.method and syntax.is_name(other.value, name)
            sure = other.statement in store.method.node.body
            if (
                same
                and sure
                and other.attribute != store.attribute
                and self.is_stable(other.attribute)
            ):
                return f"self.{self.home.spell(other.attribute)}"
        return None

    def is_stable(self, attribute: str) -> bool:
        """Whether an attribute keeps the value that its constructor gives it."""
        family = (self.home, *self.home.subclasses)
        stores = {s for each in family for s in stores_of(each) if s.attribute == attribute}
        return all(store.in_constructor for store in stores)

    def _stand_in(self, store: Store, part: ast.expr) -> str | Refusal:
        if isinstance(part, ast.Call):
            return self._save(store, part)
        if isinstance(part, ast.Attribute):
            assert store.method
            attribute = store.method.attribute(part) or part.attr
            stable = self.is_stable(attribute) or attribute == store.attribute
            return f"self.{self.home.spell(attribute)}" if stable else self._save(store, part)
        assert isinstance(part, ast.Name)
        if store.method and part.id == store.method.self_name:
            return "self"
        if _is_local(store, part.id):
            return (
                self.kept_as(store, part.id)
                or self._library_name(store, part)
                or self._save(store, part)
            )
        if store.owner.path == self.home.path or hasattr(builtins, part.id):
            return part.id
        return self._library_name(store, part) or Refusal(
            f"`{part.id}` belongs to {store.owner.path}", _ADVICE
        )

    def _library_name(self, store: Store, name: ast.Name) -> str | None:
        """A module or class that the method imports, as the class's own module spells it."""
        resolved = self.home.project.resolve(store.owner.path, name)
        if len(resolved.library) != 1 or resolved.unknown or "(" in resolved.library[0]:
            return None
        if store.method and not _is_imported(store, name.id) and _is_local(store, name.id):
            return None
        library = resolved.library[0]
        return ref(library if "." in library else f"{library}:")

    def _save(self, store: Store, part: ast.expr) -> str | Refusal:
        file, source = store.owner.file, ast.unparse(part)
        refusal = Refusal(f"it is made from `{source}`, which the copy does not have", _ADVICE)
        resolved = self.home.project.resolve(store.owner.path, part)
        handles = self.home.project.catalog.handles
        unsendable = any("<" in each.symbol for each in (*resolved.functions, *resolved.classes))
        if (
            unsendable
            or resolved.modules
            or any(n.removesuffix("()") in handles for n in resolved.library)
        ):
            return refusal
        if not store.method or store.owner.path != self.home.path or self.home.has_slots:
            return refusal
        if isinstance(part, ast.Name) and _is_imported(store, part.id):
            return refusal
        statement = file.statement(part)
        conditional = any(
            isinstance(node, ast.IfExp | ast.BoolOp | ast.Lambda | ast.comprehension)
            for node in file.ancestors(part)
        )
        if isinstance(part, ast.Call) and conditional:
            return refusal
        name = self._free_attribute(store, part)
        method, path = store.method, self.home.path
        if isinstance(part, ast.Call):  # It is evaluated once, as before.
            if self.home.is_frozen or self.home.definer("__setattr__"):
                return refusal
            self.edits.append(ExtractVariable(path, part, f"{method.self_name}.{name}"))
        else:
            saving = (self.home.assignment(name, source),)
            variables = (("self", method.self_name),)
            self.edits.append(ExtendMethod(path, method.node, saving, variables, before=statement))
        return f"self.{name}"

    def _free_attribute(self, store: Store, part: ast.expr) -> str:
        parent = store.owner.file.parent(part)
        stem = self.home.spell(store.attribute).strip("_")
        if isinstance(part, ast.Name):
            wanted = part.id.strip("_")
        else:
            wanted = f"{stem}_{parent.arg if isinstance(parent, ast.keyword) else 'argument'}"
        texts = [each.file.text for each in (*self.home.lineage, *self.home.subclasses)]
        name = f"_{wanted}"
        while name in self.saved or any(f".{name}" in text for text in texts):
            name = f"_{stem}_{wanted}" if name == f"_{wanted}" else f"{name}_"
        self.saved.add(name)
        return name


def _parts(
    node: ast.AST, store: Store, bound: set[str], *, argument: bool = False
) -> list[ast.expr]:
    """The names, attributes of `self` and impure arguments that an expression depends on."""
    if isinstance(node, ast.Name):
        return [] if node.id in bound else [node]
    if isinstance(node, ast.Attribute) and store.method and store.method.attribute(node):
        return [node]
    if isinstance(node, ast.Call):
        makes_state = syntax.called_name(node).endswith("Lock")
        if argument and not makes_state and syntax.called_name(node) not in _PURE_CALLS:
            return [node]
        values = [*node.args, *(item.value for item in node.keywords)]
        inside = [part for value in values for part in _parts(value, store, bound, argument=True)]
        return [*_parts(node.func, store, bound), *inside]
    children = ast.iter_child_nodes(node)
    return [part for child in children for part in _parts(child, store, bound, argument=argument)]


def _bound_inside(node: ast.expr) -> set[str]:
    names = {
        n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    }
    return names | {n.arg for n in ast.walk(node) if isinstance(n, ast.arg)}


def _assignments(store: Store, name: str) -> int:
    """How many times the storing method binds a name."""
    count = 0
    for node in ast.walk(store.method.node) if store.method else ():
        count += isinstance(node, ast.arg) and node.arg == name
        count += isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
        count += (
            isinstance(node, syntax.Def | ast.ClassDef)
            and node.name == name
            and bool(store.method and node is not store.method.node)
        )
    return count


def _is_imported(store: Store, name: str) -> bool:
    nodes = syntax.own_nodes(store.method.node) if store.method else ()
    return any(
        isinstance(node, ast.alias) and (node.asname or node.name.partition(".")[0]) == name
        for node in nodes
    )


def _is_local(store: Store, name: str) -> bool:
    return bool(_assignments(store, name) or local_values(store, name)) or _is_imported(store, name)
