"""Picks out of a method the statements that open some handles and set them up."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from safeify.rewrite.text import siblings
from safeify.rules import syntax
from safeify.rules.diagnosis import Refused
from safeify.rules.handles.family import Method
from safeify.rules.handles.held import Held, Site, filled_with, is_empty_container
from safeify.rules.handles.opening import where
from safeify.rules.handles.safety import reopening
from safeify.rules.handles.wording import OPEN_IN_WORKER
from safeify.sources.parsed import ParsedFile

_COMPOUND = (ast.If, ast.For, ast.While, ast.Try, ast.With)


@dataclass(eq=False)
class Recipe:
    method: Method
    members: list[Held]
    anchors: list[ast.stmt]  # the statements of one block that assign the members
    steps: list[ast.stmt] = field(default_factory=list)  # with all that they need, in order
    skipped: list[ast.stmt] = field(default_factory=list)  # unrelated ones in a `with` block
    # Calls and statements that the first handle got later on, and a new one gets at once.
    replay: list[ast.stmt | ast.expr] = field(default_factory=list)
    movable: bool = True  # the method can do without the steps

    @property
    def file(self) -> ParsedFile:
        return self.method.file

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    def walk(self, node: ast.AST) -> Iterator[ast.AST]:
        yield node
        for child in ast.iter_child_nodes(node):
            if child not in self.skipped:
                yield from self.walk(child)

    def nodes(self) -> Iterator[ast.AST]:
        for step in self.steps:
            yield from self.walk(step)

    def bound_names(self) -> set[str]:
        names = {
            n.id for n in self.nodes() if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        }
        return names | {n.arg for n in self.nodes() if isinstance(n, ast.arg)}

    def first_use(self) -> ast.stmt | None:
        """The first statement, after a member is assigned, that reads one and is not a step."""
        block = siblings(self.file, self.anchors[0])
        later = (s for s in block[block.index(self.anchors[0]) :] if s not in self.steps)
        family = self.members[0].family
        return next((s for s in later if family.touches(self.method, s, self.names)), None)


def anchors_of(held: Held, everyone: list[Held]) -> list[tuple[Method, ast.stmt]]:
    """The largest statements that do nothing but open what an attribute holds."""
    found = []
    for site in held.sites:
        statement = site.statement
        if isinstance(statement, ast.With):
            raise Refused(
                f"a `with` statement closes it ({where(site.file, statement)})",
                "bind it to a local name there",
            )
        if isinstance(site.value, ast.BoolOp | ast.IfExp) and held.name in held.mentions():
            raise Refused(
                f"it is opened in an expression that tests it ({where(site.file, statement)})",
                "open it in an `if` statement, then run safeify again",
            )
        for ancestor in site.file.ancestors(statement):
            if isinstance(ancestor, ast.ExceptHandler):
                continue
            if not isinstance(ancestor, _COMPOUND):
                break
            if _belongs_together(site, statement, ancestor, held, everyone):
                statement = ancestor
        found.append((site.method, statement))
    if any(site.fills for site in held.sites):
        found += [
            (access.method, access.file.statement(access.node))
            for access in held.other_stores
            if access.method
            and is_empty_container(access.value)
            and any(access.method == site.method for site in held.sites)
        ]
    return list(dict.fromkeys(found))


def _belongs_together(
    site: Site, inner: ast.stmt, outer: ast.stmt, held: Held, everyone: list[Held]
) -> bool:
    if isinstance(outer, ast.With):
        opens = any(held.carries(site.file, item.context_expr) for item in outer.items)
        return opens and inner in outer.body
    sites = [other.statement for one in everyone for other in one.sites]
    if not _only_opens(site.method, outer, sites, everyone):
        return False
    if site.fills:
        return isinstance(outer, ast.For)
    inside = [
        one for one in everyone if any(syntax.contains(outer, s.statement) for s in one.sites)
    ]
    return all(_always_runs([outer], [s.statement for s in one.sites]) for one in inside)


def _always_runs(block: list[ast.stmt], wanted: list[ast.stmt]) -> bool:
    for statement in block:
        branches = []
        if isinstance(statement, ast.If):
            branches = [statement.body, statement.orelse]
        elif isinstance(statement, ast.Try):
            branches = [statement.body, *(handler.body for handler in statement.handlers)]
        elif isinstance(statement, ast.With):
            branches = [statement.body]
        if statement in wanted or isinstance(statement, ast.Raise):
            return True
        if branches and all(_always_runs(branch, wanted) for branch in branches):
            return True
    return False


def _only_opens(
    method: Method, outer: ast.stmt, kept: list[ast.stmt], everyone: list[Held]
) -> bool:
    for leaf in _leaves(outer):
        if leaf in kept or isinstance(leaf, ast.Pass | ast.Raise | ast.Continue | ast.Import):
            continue
        if any(_configures(method, leaf, one) for one in everyone):
            continue
        if not isinstance(leaf, ast.Assign) or not all(
            isinstance(t, ast.Name) for t in leaf.targets
        ):
            return False
        for name in syntax.names_in(leaf, ast.Store):
            earlier = syntax.start(syntax.bindings(method.node, name)[0]) < syntax.start(outer)
            if earlier or name in syntax.parameter_names(method.node):
                return False
    return True


def _leaves(statement: ast.stmt) -> list[ast.stmt]:
    found = (n for n in ast.walk(statement) if isinstance(n, ast.stmt))
    return [node for node in found if not isinstance(node, _COMPOUND)]


def settings_of(held: Held) -> list[tuple[ParsedFile, ast.stmt, ast.AST, syntax.Point]]:
    """Each statement that configures the handle, with the function and place that lead to it."""
    kinds = [opening.entry for opening in held.openings]
    return [
        (use.file, use.file.statement(use.node), use.scope, use.order[0])
        for use in held.uses
        if reopening.is_setting(held.project, use.file, use.node, kinds)
    ]


def _configures(method: Method, statement: ast.stmt, held: Held) -> bool:
    """Whether a simple statement sets the handle up, itself or through a function."""
    if not isinstance(statement, ast.Expr | ast.Assign):
        return False
    for _, setting, scope, point in settings_of(held):
        if setting is statement:
            return True
        if isinstance(statement, ast.Expr):
            if scope is method.node and syntax.start(statement) <= point <= syntax.end(statement):
                return True
            called = held.family.reached(held.family.called_by(method, statement))
            if scope is not method.node and any(scope is other.node for other in called):
                return True
    return False


def make_recipe(method: Method, members: list[Held], anchors: list[ast.stmt]) -> Recipe:
    recipe = Recipe(method, members, sorted(dict.fromkeys(anchors), key=syntax.start))
    file = recipe.file
    kept = [
        leaf
        for anchor in recipe.anchors
        for leaf in _leaves(anchor)
        if not isinstance(anchor, ast.With)
        or any(leaf is site.statement for member in members for site in member.sites)
        or any(_configures(method, leaf, member) for member in members)
    ]
    recipe.steps = list(recipe.anchors)
    _add_settings(recipe, kept)
    for statement in kept:
        for needed in _needed_by(recipe, statement):
            if needed not in kept:
                kept.append(needed)
                recipe.steps.append(_beside(file, needed, recipe.anchors[-1]))
    recipe.steps = sorted(dict.fromkeys(recipe.steps), key=syntax.start)
    for step in recipe.steps:
        _prune(recipe, step, kept)
    _check_shared_locals(recipe)
    recipe.steps += _closing_locals(recipe)
    if recipe.skipped or recipe.replay or not _stands_alone(recipe):
        recipe.movable = False
    return recipe


def _add_settings(recipe: Recipe, kept: list[ast.stmt]) -> None:
    method, members = recipe.method, recipe.members
    block = siblings(recipe.file, recipe.anchors[0])
    used = False
    for statement in block[block.index(recipe.anchors[0]) :]:
        if statement in recipe.anchors:
            continue
        leaves = _leaves(statement)
        if all(any(_configures(method, leaf, member) for member in members) for leaf in leaves):
            # A method reads the attribute through the property, so it must run once that is set.
            if used or members[0].family.called_by(method, statement):
                used = True
                recipe.replay.append(statement)
            else:
                recipe.steps.append(statement)
                kept += leaves
        elif members[0].family.touches(method, statement, recipe.names):
            used = True


def _check_shared_locals(recipe: Recipe) -> None:
    """`self.a = pair[0]` and `self.b = pair[1]` would each open the whole of `pair`."""
    file, inside, bound = recipe.file, set(recipe.nodes()), recipe.bound_names()
    for node in ast.walk(recipe.method.node):
        if isinstance(node, ast.Subscript) and node not in inside:
            is_item = getattr(node.value, "id", None) in bound and isinstance(
                node.slice, ast.Constant
            )
            is_stored = any(isinstance(t, ast.Attribute) for t in syntax.targets_of(file, node))
            held = recipe.members[0]
            if (
                is_item
                and is_stored
                and held.carries(file, node)
                and not held.carries(file, node.value)
            ):
                raise Refused(
                    f"the call that opens it also gives another handle ({where(file, node)})",
                    "open each with a call of its own, then run safeify again",
                )


def _closing_locals(recipe: Recipe) -> list[ast.stmt]:
    """Such as `file.close()`, once a map has been made from a local `file`."""
    block, bound = siblings(recipe.file, recipe.anchors[0]), recipe.bound_names()
    return [
        statement
        for statement in block
        if syntax.start(statement) > syntax.start(recipe.steps[-1])
        and isinstance(statement, ast.Expr)
        and syntax.last_name(statement.value) == "close"
        and {*syntax.names_in(statement)} - {"os"} <= bound
    ]


def check_settings(recipes: list[Recipe]) -> None:
    """Every set-up call must be one that a new handle gets too."""
    for member in recipes[0].members:
        for file, setting, scope, _ in settings_of(member):
            if not any(_covers(recipe, setting, scope, member) for recipe in recipes):
                raise Refused(
                    f"it is configured away from where it is opened ({where(file, setting)}), "
                    "and a new handle would not be",
                    "move that next to the open",
                )


def _covers(recipe: Recipe, setting: ast.stmt, scope: ast.AST, member: Held) -> bool:
    statements = [s for s in (*recipe.nodes(), *recipe.replay) if isinstance(s, ast.stmt)]
    leaves = [leaf for statement in statements for leaf in _leaves(statement)]
    if setting in leaves:
        return True
    family = member.family
    called = family.reached(m for leaf in leaves for m in family.called_by(recipe.method, leaf))
    if any(scope is method.node for method in called):
        return True
    elsewhere = not syntax.contains(recipe.method.node, setting)
    return scope is recipe.method.node and elsewhere and len(leaves) > 1


def _needed_by(recipe: Recipe, statement: ast.stmt) -> Iterator[ast.stmt]:
    """The earlier statements that make or change the handles in a statement's locals."""
    file, function, held = recipe.file, recipe.method.node, recipe.members[0]
    headers = (
        [item.context_expr for item in statement.items]
        if isinstance(statement, ast.With)
        else [statement]
    )
    for name in (n for part in headers for n in ast.walk(part) if isinstance(n, ast.Name)):
        if not isinstance(name.ctx, ast.Load) or name.id == recipe.method.me:
            continue
        yield from _imports_of(function, name.id)
        if not any(
            member.carries(file, part)
            for member in recipe.members
            for part in _with_parts(file, name)
        ):
            continue
        mentions = [
            node
            for node in ast.walk(function)
            if isinstance(node, ast.Name) and node.id == name.id
            if syntax.start(file.statement(node)) < syntax.start(statement)
        ]
        for node in sorted(mentions, key=syntax.start, reverse=True):
            earlier = file.statement(node)
            kinds = [opening.entry for opening in held.openings]
            if isinstance(node.ctx, ast.Store):
                yield earlier
                if syntax.contains(file.parent(earlier) or earlier, statement):
                    break
            elif filled_with(file, node) or reopening.is_setting(held.project, file, node, kinds):
                yield earlier
        else:
            if name.id in syntax.parameter_names(function):
                raise passed_in(file, name)


def _with_parts(file: ParsedFile, node: ast.expr) -> Iterator[ast.expr]:
    """A variable, and what is taken out of it. `pair[0]` is no use without what opened `pair`."""
    yield node
    outer = file.parent(node)
    if isinstance(outer, ast.Subscript | ast.Attribute) and outer.value is node:
        yield from _with_parts(file, outer)


def _imports_of(function: ast.AST, name: str) -> Iterator[ast.stmt]:
    for node in ast.walk(function):
        if isinstance(node, ast.Import | ast.ImportFrom) and any(
            (alias.asname or alias.name).partition(".")[0] == name for alias in node.names
        ):
            yield node


def passed_in(file: ParsedFile, node: ast.expr) -> Refused:
    return Refused(
        f"it is handed over already open, as `{file.source(node)}` ({where(file, node)}), so "
        "the class cannot open it again",
        OPEN_IN_WORKER,
    )


def _beside(file: ParsedFile, statement: ast.stmt, anchor: ast.stmt) -> ast.stmt:
    """The statement, or the one round it, whose block leads to the anchor."""
    for candidate in (statement, *file.ancestors(statement)):
        assert isinstance(candidate, ast.stmt | ast.ExceptHandler)
        if isinstance(candidate, ast.stmt) and any(
            syntax.contains(other, anchor) for other in siblings(file, candidate)
        ):
            return candidate
    raise AssertionError("a method's body leads to all its statements")


def _prune(recipe: Recipe, step: ast.stmt, kept: list[ast.stmt]) -> None:
    if isinstance(step, ast.With):
        for child in step.body:
            if any(syntax.contains(child, statement) for statement in kept):
                _prune(recipe, child, kept)
            else:
                recipe.skipped.append(child)
        return
    encloses = step not in recipe.anchors and syntax.contains(step, recipe.anchors[-1])
    inside_with = isinstance(recipe.file.parent(step), ast.With) and step not in recipe.steps
    conditional = inside_with and isinstance(step, _COMPOUND)
    if encloses or conditional or not _only_opens(recipe.method, step, kept, recipe.members):
        raise Refused(
            f"its opening is mixed with other work ({where(recipe.file, step)})",
            "move the opening into a function that takes the path and returns the handle",
        )


def _stands_alone(recipe: Recipe) -> bool:
    """Whether nothing else in the method needs what the steps do."""
    method, inside = recipe.method, set(recipe.nodes())
    for node in inside:
        if isinstance(node, ast.Raise | ast.Import | ast.ImportFrom):
            return False
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            name = syntax.attribute_of(node, method.me)
            if name is not None and name not in recipe.names:
                return False
    if any(
        siblings(recipe.file, step) is not siblings(recipe.file, recipe.anchors[0])
        for step in recipe.steps
    ):
        return False
    for name in recipe.bound_names():
        outside = [
            n for n in ast.walk(method.node) if getattr(n, "id", "") == name and n not in inside
        ]
        later = [n for n in outside if syntax.start(n) > syntax.start(recipe.steps[0])]
        first = min(later, key=syntax.start, default=None)
        private = all(
            any(isinstance(a, syntax.Comprehension) for a in recipe.file.ancestors(n))
            for n in inside
            if getattr(n, "id", "") == name
        )
        if first is not None and isinstance(getattr(first, "ctx", None), ast.Load) and not private:
            return False
    return True
