"""What a module's own code binds each of its globals to."""

from __future__ import annotations

import ast
from functools import cache

from safeify.semantic import nodes
from safeify.semantic.files import File, Files
from safeify.semantic.references import Global, References
from safeify.semantic.values import WHOLE, Part


class GlobalValues:
    def __init__(self, files: Files, references: References) -> None:
        self._files = files
        self._project = files.project
        self._references = references
        self.root = cache(self._root)
        self.is_inert = cache(self._is_inert)
        self.has_inert_items = cache(self._has_inert_items)
        self.inert_members = cache(self._inert_members)

    def kind(self, variable: Global) -> str | None:
        """What binds it: see `Project.global_kinds`. Nothing is parsed."""
        return self._project.global_kinds(variable.path).get(variable.name)

    def binders(self, variable: Global) -> list[ast.AST]:
        """What binds a variable in its module's own code, and not in a function."""
        file = self._files.get(variable.path)
        bindings = file.global_named(variable.name).bindings
        return [node for node in bindings if file.scopes.around(node).code.kind == "module"]

    def is_definition(self, variable: Global) -> bool:
        """Whether it is a function or a class."""
        kind = self.kind(variable)
        binders = self.binders(variable) if kind == "late" else []
        return kind in ("function", "class") or any(
            isinstance(node, nodes.DefOrClass) for node in binders
        )

    def _values(self, variable: Global) -> list[ast.expr | None]:
        file = self._files.get(variable.path)
        return [nodes.assigned_value(file, node) for node in self.binders(variable)]

    def is_immutable(self, variable: Global) -> bool:
        """Whether it is plainly a number, a string, a tuple or a path."""
        values, effects = self._values(variable), self._project.catalog.effects
        return bool(values) and all(
            effects.method("makes-immutable", nodes.called_name(value))
            or isinstance(value, ast.Constant | ast.JoinedStr | ast.BinOp | ast.Tuple)
            for value in values
        )

    def _is_inert(self, variable: Global) -> bool:
        """Whether nothing in its object can change: it is a literal or a bare `object()`."""
        if self.kind(variable) not in ("object", "data"):
            return self.kind(variable) == "constant"
        file, values = self._files.get(variable.path), self._values(variable)
        return bool(values) and all(_is_inert(file, value) for value in values)

    def _has_inert_items(self, variable: Global) -> bool:
        """Whether it starts as a display of numbers, text and tuples of them."""
        file, values = self._files.get(variable.path), self._values(variable)
        rows = [getattr(value, "values", None) or getattr(value, "elts", None) for value in values]
        return bool(rows) and all(row and all(_is_inert(file, x) for x in row) for row in rows)

    def _inert_members(self, variable: Global) -> set[str]:
        """The attributes of a class that are inert too, and that no code stores into."""
        file = self._files.get(variable.path)
        cls = file.global_named(variable.name).only_binding
        if not isinstance(cls, ast.ClassDef):
            return set()
        members = file.scopes.opened_by(cls).variables.items()
        values = {name: file.only_value(each) for name, each in members}
        inert = {
            n for n, v in values.items() if _is_inert(file, v) or nodes.called_name(v) == "auto"
        }
        return inert - self._references.stored_on(*variable)

    def _root(self, variable: Global) -> tuple[Global, Part]:
        """The variable that its object was first bound to, and which part of that it is."""
        part: Part = WHOLE
        seen = {variable}
        while self.kind(variable) in ("data", "object") and (source := self._alias_of(variable)):
            if source[0] in seen or self.kind(source[0]) not in ("data", "object", "class", "late"):
                break
            variable, part = source[0], (*source[1], *part)
            seen.add(variable)
        return variable, part

    def _alias_of(self, variable: Global) -> tuple[Global, Part] | None:
        """For `rate = cfg.train["rate"]`, `cfg` and those keys."""
        file = self._files.get(variable.path)
        binding = file.global_named(variable.name).only_binding
        value = nodes.assigned_value(file, binding) if binding else None
        first = getattr(file.parent(binding), "targets", [binding])[0] if binding else None
        if isinstance(first, ast.Name) and first is not binding:  # `cfg = __C = Config()`
            return Global(variable.path, first.id), WHOLE
        steps = list(nodes.chain(value))[::-1] if value else []
        reference = self._references.at(file.site(steps[0])) if steps else None
        if not reference or reference.kind != "load" or ast.Call in map(type, steps):
            return None
        rest = steps[steps.index(reference.site.node) + 1 :]  # type: ignore[arg-type]
        keys = (
            getattr(step, "attr", None) or nodes.string(getattr(step, "slice", None))
            for step in rest
        )
        return reference.origin, tuple(keys)

    def bound_with(self, variable: Global) -> list[Global]:
        """`_C`, for the `cfg` of `cfg = _C = Config()`."""
        file = self._files.get(variable.path)
        binding = file.global_named(variable.name).only_binding
        first, *others = getattr(binding and file.parent(binding), "targets", [None])
        names = (node.id for node in others if isinstance(node, ast.Name) and first is binding)
        return [Global(variable.path, name) for name in names]


def _is_inert(file: File, value: ast.expr | None) -> bool:
    if isinstance(value, ast.Call):
        return file.is_builtin(value.func, "object")
    parts = nodes.descendants(value) if value else []
    is_flat = not any(isinstance(part, ast.List | ast.Set | ast.Dict) for part in parts)
    return nodes.is_literal(value) and is_flat
