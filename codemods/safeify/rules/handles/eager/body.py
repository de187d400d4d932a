"""The code that opens a group's handles again, and the statements that save what it needs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.rewrite.edits import (
    DeleteStatement,
    Edit,
    InsertAfter,
    InsertBefore,
    Rename,
    ReplaceExpression,
    ReplaceStatement,
    ref,
)
from safeify.rewrite.edits.code import Code, Excerpt, joined
from safeify.rewrite.edits.reopening import DropAnnotation, WriteCode
from safeify.rules.handles.change import ClassChange
from safeify.rules.handles.eager.group import Group
from safeify.rules.handles.eager.inputs import Input, member_pairs
from safeify.rules.handles.eager.recipe import Recipe
from safeify.semantic import nodes

_INPUTS_SAVED_APART = 2


class SavedNames:
    """Names the attributes that hold a group's inputs. Its recipes share those of one role."""

    def __init__(self, change: ClassChange) -> None:
        self._change = change
        self.by_role: dict[tuple[str, int], str] = {}

    def name(self, stem: str, role: str, index: int = 0) -> str:
        if (role, index) not in self.by_role:
            says_both = set(stem.split("_")) < set(role.split("_"))
            wanted = f"_{role}" if says_both else f"_{stem}_{'source' if role == stem else role}"
            self.by_role[role, index] = self._change.free_name(wanted, f"_{stem}_saved_{role}")
        return self.by_role[role, index]

    def forget(self) -> None:
        """Gives back the names so far, which turn out not to be needed."""
        self._change.release(*self.by_role.values())
        self.by_role.clear()


class Body:
    """One recipe, in terms of the attributes that are saved for it."""

    def __init__(
        self,
        group: Group,
        recipe: Recipe,
        names: SavedNames,
        backing: dict[str, str],
        callees: dict[ast.AST, str],
    ) -> None:
        """`backing` gives each member's new name, and `callees` the functions to call instead."""
        self.recipe, self._group, self._backing = recipe, group, backing
        self._names, self._callees = names, callees
        self._path, self._me = recipe.file.path, recipe.method.self_name
        self.inputs = group.inputs[recipe]
        self.saved_as = {each.node: self._name(each) for each in self.inputs.saved}
        # The statements that save each input, by the statement that they go above or below.
        self.saves_before: list[tuple[ast.stmt, Code]] = list(self._saves())
        self.saves_after: list[tuple[ast.stmt, Code]] = []
        self._replaced: dict[ast.AST, str] = {
            node: f"self.{name}" for node, name in {**self.inputs.stored, **self.saved_as}.items()
        }
        self._save_addresses()
        self._replaced |= {n: callees[n] for n in self.inputs.late if n in callees}
        self.members = [
            node
            for node in recipe.walk(*recipe.steps, without=tuple(self._replaced))
            if isinstance(node, ast.Attribute) and recipe.method.attribute(node) in backing
        ]

    def _identity(self, found: Input) -> object:
        """Inputs that are sure to be equal are saved once."""
        node = found.node
        if isinstance(node, ast.Name) and self.recipe.file.variable(node).only_binding:
            return node.id
        return found if nodes.calls_in(node) else (ast.dump(node), found.statement)

    def _name(self, found: Input) -> str:
        twins = [
            each for each in self.inputs.saved if self._identity(each) == self._identity(found)
        ]
        found = next((twin for twin in twins if twin.role == "path"), twins[0])
        mates = dict.fromkeys(
            self._identity(each) for each in self.inputs.saved if each.role == found.role
        )
        return self._names.name(
            self._stem(found.statement), found.role, [*mates].index(self._identity(found))
        )

    def _stem(self, statement: ast.stmt) -> str:
        """Of the member that a statement assigns, or else of the group."""
        stored = (m for m in self._group.members if any(s.statement is statement for s in m.stores))
        return next(stored, self._group).stem

    def _saves(self) -> Iterator[tuple[ast.stmt, Code]]:
        first = {name: node for node, name in reversed(self.saved_as.items())}
        for each in (
            each for each in self.inputs.saved if first[self.saved_as[each.node]] is each.node
        ):
            code = (
                self._absolute(each)
                if self._group.is_relative and each.role == "path"
                else each.code
            )
            yield each.statement, (f"{self._me}.{self.saved_as[each.node]} = ", code)

    def _absolute(self, path: Input) -> Code:
        file, node = self.recipe.file, path.node
        texts = filter(None, map(nodes.string, nodes.descendants(node)))
        if any("file:" in text or "://" in text for text in texts):
            return path.code
        is_path = any(name.startswith("pathlib.") for name in file.resolve(node).library)
        if not (is_path or nodes.method_call(file, node)):
            return f"{ref('os.path.abspath')}(", path.code, ")"
        is_simple = isinstance(node, ast.Name | ast.Attribute | ast.Call)
        return (path.code, ".absolute()") if is_simple else ("(", path.code, ").absolute()")

    def _save_addresses(self) -> None:
        for index, member in enumerate(self._group.members):
            for store in (s for s in member.stores if self.recipe.holds(s.site)):
                if address := self.recipe.addressed.get(store.value):
                    names = [
                        self._names.name(member.stem, role, -1 - index) for role in address.roles
                    ]
                    handle = f"{self._me}.{self._backing[member.key]}"
                    values = address.of(handle, absolute=self._group.is_relative)
                    for name, value in zip(names, values, strict=True):
                        self.saves_after.append((store.statement, f"{self._me}.{name} = {value}"))
                    self._replaced[store.value] = address.opening(
                        *(f"self.{name}" for name in names)
                    )

    def saving_in_place(self) -> Iterator[Edit]:
        """The edits that save the inputs, where the steps stay in their method."""
        path = self._path
        for at, code in self.saves_before:
            yield WriteCode(path, InsertBefore, at, code, below_comments=True)
        for node, name in self.saved_as.items():
            yield ReplaceExpression(path, node, f"{self._me}.{name}")
        yield from (WriteCode(path, InsertAfter, at, code) for at, code in self.saves_after)

    @property
    def has_many_inputs(self) -> bool:
        """Whether one partial would read better than an attribute for each of a call's inputs."""
        group, recipe = self._group, self.recipe
        call = getattr(recipe.steps[0], "value", None) if len(recipe.steps) == 1 else None
        is_alone = group.is_simple and len(group.members) == 1 and not group.is_relative
        if not (is_alone and isinstance(call, ast.Call)) or recipe.addressed or recipe.replay:
            return False
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        # What was not to be saved may not pickle.
        are_data = all(each in self.saved_as or nodes.is_literal(each) for each in given)
        is_many = len(set(self.saved_as.values())) > _INPUTS_SAVED_APART
        return is_many and are_data and not self._callees and is_plain_call(recipe, call)

    @property
    def saves_too_late(self) -> bool:
        """Whether a handle is used before all the inputs of its group are there."""
        use = self.recipe.first_use()
        return use is not None and any(
            nodes.start(at) > nodes.start(use) for at, _ in self.saves_before
        )

    @property
    def shape(self) -> list[str]:
        """The same for recipes whose code would be written the same."""
        recipe = self.recipe
        return [recipe.shape(part, self._replaced) for part in (*recipe.steps, *recipe.replay)]

    def opening(self) -> tuple[Excerpt, ...]:
        """The steps. An import is left out if only the shared opener needs it now."""
        recipe = self.recipe
        late = recipe.walk(*recipe.steps, *recipe.replay, without=tuple(self._replaced))
        read = {node.id for node in late if isinstance(node, ast.Name)}
        return tuple(
            self._excerpt(step)
            for step in recipe.steps
            if not (imported := _only_imports(step)) or not imported.isdisjoint(read)
        )

    def replay(self) -> tuple[Excerpt, ...]:
        return tuple(map(self._excerpt, self.recipe.replay))

    def _excerpt(self, part: ast.stmt | ast.expr) -> Excerpt:
        return Excerpt(part, tuple(self._edits(part)))

    def _edits(self, node: ast.AST) -> Iterator[Edit]:
        """What changes in the copy of a part of the steps."""
        recipe, path = self.recipe, self._path
        if isinstance(node, ast.stmt) and node in recipe.skipped:
            yield DeleteStatement(path, node, with_comments=True)
        elif isinstance(node, ast.expr) and node in self._replaced:
            yield ReplaceExpression(path, node, self._replaced[node])
        elif isinstance(node, ast.stmt) and (pairs := member_pairs(recipe, node)):
            targets, values = (
                joined([*map(self._excerpt, each)], ", ") for each in zip(*pairs, strict=True)
            )
            yield WriteCode(path, ReplaceStatement, node, (targets, " = ", values))
        elif isinstance(node, ast.Name) and node in recipe.method.self_loads:
            yield from [Rename(path, node, "self")] if node.id != "self" else ()
        elif isinstance(node, ast.Attribute) and _is_stranger(recipe, node):
            yield ReplaceExpression(path, node, "_")
        else:
            key = recipe.method.attribute(node)
            if isinstance(node, ast.Attribute) and key and node in self.members:
                yield Rename(path, node, self._backing[key])
            if isinstance(node, ast.AnnAssign) and recipe.method.attribute(node.target):
                yield DropAnnotation(path, node)
            for child in ast.iter_child_nodes(node):
                yield from self._edits(child) if child is not getattr(node, "annotation", 0) else ()


def as_partial(call: ast.Call) -> Code:
    given: list[Code] = [Excerpt(call.func), *map(Excerpt, call.args)]
    given += [(f"{each.arg}=" if each.arg else "**", Excerpt(each.value)) for each in call.keywords]
    return f"{ref('functools.partial')}(", joined(given, ", "), ")"


def is_plain_call(recipe: Recipe, call: ast.Call) -> bool:
    """Whether a call opens a handle from plain data, so that a partial can stand for it."""
    root, site = recipe.members[0], recipe.file.site(call)
    inner = (node for node in nodes.descendants(call)[1:] if isinstance(node, ast.expr))
    is_limited = any(entry.once_per_process for entry in root.kinds)
    return not (
        is_limited
        or recipe.method.attribute(call.func)
        or any(root.carries(site.at(n)) for n in inner)
    )


def _is_stranger(recipe: Recipe, node: ast.Attribute) -> bool:
    """Whether a step sets an attribute that is no member, which a later open must leave alone."""
    key = recipe.method.attribute(node)
    return (
        isinstance(node.ctx, ast.Store)
        and key is not None
        and key not in recipe.keys
        and node in recipe.nodes
    )


def _only_imports(step: ast.stmt) -> set[str | None]:
    """The names that a step imports, if that is all that it does, guarded or not."""
    first, *rest = step.body + step.orelse if isinstance(step, ast.Try) else [step]
    return (
        set(map(nodes.bound_name, first.names))
        if isinstance(first, ast.Import) and not rest
        else set()
    )
