"""Turns the expression that made a value into code that a copy can run on arrival."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator

from safeify.rewrite.edits import Edit, ref
from safeify.rewrite.edits.methods import ExtendMethod, ExtractVariable
from safeify.rules.classes import assignment
from safeify.rules.diagnosis import Refused
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess, accesses_in
from safeify.semantic.classes import Class
from safeify.semantic.model import Model
from safeify.semantic.references import Global

_ADVICE = "leave it out in `__getstate__`, and make a new one in `__setstate__`"


class Rebuilder:
    """For one class. What the copy could not work out again, the original saves on itself."""

    def __init__(self, model: Model, home: Class) -> None:
        self._model = model
        self._home = home
        self._edits: list[Edit] = []
        self._saved: set[str] = set()
        # For an expression whose value goes into several attributes, the first of them.
        self.made_as: dict[ast.expr, str] = {}

    def take_edits(self) -> tuple[Edit, ...]:
        """The edits that the code made since the last call depends on."""
        edits, self._edits = self._edits, []
        return tuple(edits)

    def code(self, store: AttributeAccess, node: ast.expr) -> str:
        """Code that makes a store's value again. Raises `Refused`."""
        if factory := self._home.factory_of(node):
            is_lambda = isinstance(factory, ast.Lambda)
            made = self.code(store, factory.body if isinstance(factory, ast.Lambda) else factory)
            return made if is_lambda else f"{made}()"
        inputs = self._inputs(store, node, node, is_argument=False)
        stand_ins = {id(part): ast.Name(self._stand_in(store, part)) for part in inputs}
        return ast.unparse(copy.deepcopy(node, stand_ins))  # The memo puts them in.

    def reads_locals(self, store: AttributeAccess, node: ast.expr) -> bool:
        """Whether an expression reads a variable of the storing method, other than `self`."""
        own = store.method.self_loads if store.method else []
        return any(
            not variable.is_global and not variable.is_import and mentions[0] not in own
            for variable, mentions in store.file.free_variables(node, [node]).items()
        )

    def kept_as(self, store: AttributeAccess, name: ast.Name) -> str | None:
        """The attribute in which the storing method keeps a local, never to change it."""
        if not store.method or not store.file.variable(name).only_binding:
            return None
        for other in accesses_in(store.method):
            is_sure = other.site.statement in store.method.node.body
            is_kept = nodes.is_name(other.value, name.id) and other.name != store.name
            if is_kept and is_sure and self.is_stable(other.name):
                return f"self.{self._home.spell(other.name)}"
        return None

    def is_stable(self, attribute: str) -> bool:
        """Whether an attribute is set once at most, by a constructor."""
        writes = self._model.attribute(self._home, attribute).writes
        if self._model.namespace(self._home).is_set_later:
            return False
        return writes.complete and len(writes) < 2 and all(w.in_constructor for w in writes)

    def _inputs(
        self, store: AttributeAccess, whole: ast.expr, node: ast.AST, *, is_argument: bool
    ) -> Iterator[ast.expr]:
        """The names, attributes of `self` and impure arguments that an expression depends on."""
        is_own = store.method and store.method.attribute(node)
        is_impure = is_argument and self._must_be_saved(store, node)
        if isinstance(node, ast.Name):
            is_inner = store.file.flow.contains(whole, store.file.variable(node).scope.node)
            yield from [] if is_inner else [node]
        elif isinstance(node, ast.expr) and (is_own or is_impure):
            yield node
        else:
            for child in ast.iter_child_nodes(node):
                is_given = child is not node.func if isinstance(node, ast.Call) else is_argument
                yield from self._inputs(store, whole, child, is_argument=is_given)

    def _must_be_saved(self, store: AttributeAccess, node: ast.AST) -> bool:
        """Whether a part of an argument may give something else by the time that a copy arrives."""
        if not isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
            return False
        if not isinstance(node, ast.Call):
            found = store.file.resolve(node)
            is_library = any("(" not in name for name in found.library)
            is_fixed = is_library or found.functions or found.classes
            return not is_fixed and self._can_save(store, node)
        call = self._model.effects(store.site.at(node))
        if call.does("binds-arguments") or any(entry.kind == "lock" for entry in call.handles):
            return False
        return self._can_save(store, node) or not call.does("computes")

    def _stand_in(self, store: AttributeAccess, part: ast.expr) -> str:
        """The code that gives the copy one input."""
        name = store.method.attribute(part) if store.method else None
        if name and (name == store.name or self.is_stable(name)):
            return f"self.{self._home.spell(name)}"
        if not isinstance(part, ast.Name):
            return self._save(store, part)
        if store.method and part in store.method.self_loads:
            return "self"
        variable = store.file.variable(part)
        is_home = variable.is_global and store.file.path == self._home.path
        if variable.is_import and not is_home and (spelt := self._library_name(store, part)):
            return spelt
        if not variable.is_global:
            return self.kept_as(store, part) or self._save(store, part)
        # A fresh worker has only what importing the module binds.
        if self._model.globals.kind(Global(store.file.path, part.id)) == "late":
            return self._save(store, part)
        if is_home or not variable.bindings:
            return part.id
        raise Refused(f"`{part.id}` belongs to {store.file.path}", _ADVICE)

    def _library_name(self, store: AttributeAccess, name: ast.Name) -> str | None:
        resolved = store.file.resolve(name)
        if len(resolved.library) != 1 or resolved.unknown:
            return None
        library = resolved.library[0]
        return ref(library if "." in library else f"{library}:")

    def _save(self, store: AttributeAccess, part: ast.expr) -> str:
        """Have the original keep an input in a new attribute, and return the code that reads it."""
        source, method, home = ast.unparse(part), store.method, self._home
        if not method or not self._can_save(store, part):
            raise Refused(f"it is made from `{source}`, which the copy does not have", _ADVICE)
        name = self._free_attribute(store, part)
        if isinstance(part, ast.Call):  # It is evaluated once, as before.
            self._edits.append(ExtractVariable(home.path, part, f"{method.self_name}.{name}"))
        else:
            saving, variables = (assignment(home, name, source),), (("self", method.self_name),)
            statement = store.file.statement(part)
            self._edits.append(
                ExtendMethod(home.path, method.node, saving, variables, before=statement)
            )
        return f"self.{name}"

    def _can_save(self, store: AttributeAccess, part: ast.expr) -> bool:
        """Whether the input pickles, and can be evaluated ahead of its statement."""
        file, home, found = store.file, self._home, store.file.resolve(part)
        if not store.method or file.path != home.path:
            return False
        is_local = any("<" in each.symbol for each in (*found.functions, *found.classes))
        makers = (name.removesuffix("()") for name in found.library)
        if is_local or found.modules or any(name in self._model.catalog.handles for name in makers):
            return False
        if home.has_slots or (isinstance(part, ast.Name) and file.variable(part).is_import):
            return False
        if isinstance(part, ast.Name):
            return True
        around = (outer for _, outer in file.flow.path(part, file.statement(part)))
        lazy = ast.IfExp | ast.BoolOp | ast.Lambda | nodes.Comprehension
        is_guarded = isinstance(part, ast.Call) and (home.is_frozen or home.has("__setattr__"))
        return not is_guarded and not any(isinstance(outer, lazy) for outer in around)

    def _free_attribute(self, store: AttributeAccess, part: ast.expr) -> str:
        stem, outer = self._home.spell(store.name).strip("_"), store.file.parent(part)
        key = nodes.string(part.slice) if isinstance(part, ast.Subscript) else None
        wanted = (key or nodes.last_name(part)).strip("_").lower()
        if isinstance(part, ast.Call) or not wanted.isidentifier():
            wanted = f"{stem}_{outer.arg if isinstance(outer, ast.keyword) else 'argument'}"
        name = f"_{wanted}"
        while name in self._saved or self._is_taken(name):
            name = f"_{stem}_{wanted}" if name == f"_{wanted}" else f"{name}_"
        self._saved.add(name)
        return name

    def _is_taken(self, name: str) -> bool:
        is_member = any(name in cls.names for cls in self._home.relatives)
        return is_member or bool(self._model.attribute(self._home, name).accesses)
