"""What a call of a library does, going by the catalog and by its arguments."""

from __future__ import annotations

import ast
from functools import cached_property

from safeify.catalog.effects import Does, Effect
from safeify.catalog.entries import Boundary
from safeify.catalog.handles import Handle
from safeify.semantic import nodes
from safeify.semantic.files import File, Site

_MODE_LETTERS = frozenset("rwaxbt+")


class CallEffects:
    """A call of the project's own function does nothing by itself: look at what it runs."""

    def __init__(self, file: File, node: ast.Call) -> None:
        self.file, self.node = file, node
        self.catalog = file.project.catalog
        self.callee = file.callee(node)
        self.is_own = bool(self.callee.functions)
        self.word = nodes.called_name(node)
        count = len(node.args) + len(node.keywords)
        self._effects = self.catalog.effects.of(
            self.callee.library, "" if self.is_own else self.word, count
        )

    @property
    def site(self) -> Site:
        return Site(self.file, self.node)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The canonical names of what it calls; for a class, those of its bases in libraries."""
        lineages = map(self.file.project.mro, self.callee.classes)
        bases = (base for lineage in lineages for base in lineage if isinstance(base, str))
        known = (b for b in bases if b in self.catalog.boundaries or b in self.catalog.holders)
        return (*self.callee.library, *known)

    @property
    def boundaries(self) -> list[Boundary]:
        return [entry for name in self.names for entry in self.catalog.boundaries.get(name, ())]

    @property
    def inherited_boundaries(self) -> list[Boundary]:
        """Those whose constructor it calls as `super().__init__(...)`."""
        bases = (name.removesuffix("().__init__") for name in self.names if "__init__" in name)
        return [entry for base in bases for entry in self.catalog.boundaries.get(base, ())]

    @property
    def handles(self) -> list[Handle]:
        """The kinds of handle or other resource that it makes."""
        return [self.catalog.handles[name] for name in self.names if name in self.catalog.handles]

    @property
    def is_for_effect(self) -> bool:
        """Whether its result is dropped."""
        return isinstance(self.file.parent(self.node), ast.Expr)

    @property
    def operands(self) -> list[ast.expr]:
        """The object that it is called on, unless that is imported, and then its arguments."""
        receiver = getattr(self.node.func, "value", None)
        steps = list(nodes.chain(receiver)) if isinstance(receiver, ast.expr) else []
        root = steps[-1] if steps and ast.Call not in map(type, steps) else None
        is_imported = isinstance(root, ast.Name) and self.file.variable(root).is_import
        given = [*self.node.args, *(keyword.value for keyword in self.node.keywords)]
        return given if is_imported else [*steps[:1], *given]

    def find(self, does: Does) -> Effect | None:
        return self._effects[does]

    def does(self, *kinds: Does) -> bool:
        return any(map(self._effects.__getitem__, kinds))

    def keyword(self, *names: str) -> ast.expr | None:
        return next((given.value for given in self.node.keywords if given.arg in names), None)

    def constants(self, node: ast.expr) -> frozenset[object]:
        """The constants that one of its arguments may be."""
        if isinstance(node, ast.Constant):
            return frozenset([node.value])
        return self.file.resolve(node).constants

    def changes_receiver(self) -> bool:
        """Whether it changes the object that it is called on."""
        if getattr(self.keyword("inplace"), "value", False) is True:
            return True
        if self.does("mutates"):
            # `frame.add(1)` gives a new object. What works in place returns nothing, or an item.
            parent = self.file.parent(self.node)
            is_plain = any(name.startswith(("builtins.", "collections.")) for name in self.names)
            is_dropped = isinstance(parent, ast.Expr | ast.Lambda)
            return is_dropped or is_plain or self.does("gets-item", "removes-item")
        is_count = isinstance(getattr(next(iter(self.node.args), None), "value", None), int)
        return self.is_for_effect and not is_count and self.does("fills")

    def changes_argument(self, argument: ast.AST) -> bool:
        if self.keyword("out") is argument:
            return not self.is_own
        effect = self.find("mutates-argument")
        if effect and effect.keywords:
            return self.keyword(*effect.keywords) is argument or self.node.args[1:2] == [argument]
        return effect is not None and self.node.args[:1] == [argument]

    def is_output(self) -> bool:
        """Whether it sends something out, and leaves its receiver and arguments as they were."""
        return self.does("outputs", "once", "writes-file")

    def overwrites_a_file(self) -> bool:
        return self.does("writes-file") or not self._mode_letters().isdisjoint("wx")

    def changes_a_file(self) -> bool:
        writes = self.does("writes-file", "changes-files")
        return writes or not self._mode_letters().isdisjoint("wxa+")

    def _mode_letters(self) -> set[str]:
        """The letters of all the modes that it is known to open a file in."""
        if not self.does("opens"):
            return set()
        # In `open("a")` the one argument is a file's name, and in `path.open("a")` a mode.
        may_be_method = isinstance(self.node.func, ast.Attribute) and (
            not self.names or any("(" in name for name in self.names)
        )
        given = [*self.node.args[0 if may_be_method else 1 : 2], self.keyword("mode", "filemode")]
        values = (value for node in given if node for value in self.constants(node))
        # An archive's mode goes on to name its compression, as in "w:gz".
        modes = (v.replace("|", ":").partition(":")[0] for v in values if isinstance(v, str))
        return {c for mode in modes if len(mode) < 4 and set(mode) <= _MODE_LETTERS for c in mode}


def is_bookkeeping(file: File, value: ast.expr, _seen: tuple[ast.AST, ...] = ()) -> bool:
    """Whether a time or a process's number is only compared, subtracted, noted or printed."""
    parent, statement = file.parent(value), file.statement(value)
    effects = file.project.catalog.effects
    if isinstance(parent, ast.Compare) or isinstance(getattr(parent, "op", None), ast.Sub):
        return True
    if isinstance(parent, ast.Subscript):
        return parent.slice is value
    if isinstance(parent, ast.Call) and effects.method("gets-item", nodes.last_name(parent)):
        return True
    if isinstance(parent, ast.Tuple):
        return is_bookkeeping(file, parent, _seen)
    if isinstance(statement, ast.Expr):
        return effects.method("outputs", nodes.last_name(statement.value))
    targets = nodes.targets_of(file, value)
    code = file.function_around(value)
    return bool(targets) and all(
        is_bookkeeping(file, load, (*_seen, target))
        for target in targets
        if isinstance(target, ast.Name) and target not in _seen
        for load in file.loads_after(target)
        if code is None or file.flow.contains(code, load)
    )
