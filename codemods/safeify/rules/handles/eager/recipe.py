"""Picks out of a method the statements that open some handles and set them up."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from safeify.rules.diagnosis import Refused
from safeify.rules.handles.attributes import HandleAttribute, Store, run_by
from safeify.rules.handles.eager.addresses import Address
from safeify.rules.handles.openings import is_empty_container
from safeify.rules.handles.safety import reopening
from safeify.rules.handles.wording import OPEN_IN_WORKER
from safeify.semantic import nodes
from safeify.semantic.classes import Method
from safeify.semantic.files import File, Site
from safeify.semantic.scopes import Variable
from safeify.sources.parsed import children

_COMPOUND = (ast.If, ast.For, ast.While, ast.Try, ast.With)


class NotRepeatable(Refused):
    """The statements that opened a handle cannot be run again by themselves."""


def handed_over(site: Site) -> NotRepeatable:
    return NotRepeatable(
        f"it is handed over already open, as `{ast.unparse(site.node)}` ({site.where}), so the "
        "class cannot open it again",
        OPEN_IN_WORKER,
    )


@dataclass(eq=False)
class Recipe:
    method: Method
    members: list[HandleAttribute]
    anchors: list[ast.stmt]  # the statements of one block that assign the members
    steps: list[ast.stmt] = field(default_factory=list)  # with all that they need, in order
    skipped: list[ast.stmt] = field(default_factory=list)  # unrelated ones in a `with` block
    # Calls and statements that the first handle got later on, and a new one gets at once.
    replay: list[ast.stmt | ast.expr] = field(default_factory=list)
    # The values that are not made again, since the handles tell their own paths.
    addressed: Mapping[ast.expr, Address] = field(default_factory=dict)
    locals: set[Variable] = field(default_factory=set)  # whose handles are opened by other means

    @property
    def file(self) -> File:
        return self.method.file

    @property
    def site(self) -> Site:
        """Where it first stores a member."""
        stores = (store for member in self.members for store in member.stores)
        inside = (s.site for s in stores if s.method == self.method and self.holds(s.site))
        return next(inside, self.file.site(self.anchors[0]))

    @property
    def keys(self) -> set[str]:
        return {member.key for member in self.members}

    def walk(self, *roots: ast.AST, without: tuple[ast.AST, ...] = ()) -> Iterator[ast.AST]:
        for node in roots:
            if node not in self.skipped and node not in without and node not in self.addressed:
                yield node
                yield from self.walk(*children(node), without=without)

    @cached_property
    def nodes(self) -> dict[ast.AST, None]:
        """All that the steps run, in source order."""
        return dict.fromkeys(self.walk(*self.steps))

    def holds(self, site: Site) -> bool:
        return site.node in self.nodes

    @cached_property
    def bound(self) -> set[Variable]:
        """The variables that the steps bind."""
        inside = self.walk(*self.steps, *self.replay)
        return {self.file.variable(node) for node in inside if nodes.bound_name(node)} | self.locals

    def shape(self, node: ast.AST, replaced: Mapping[ast.AST, str]) -> str:
        """A text that is the same for code that would be written the same."""
        if node in replaced or node in self.skipped:
            return replaced.get(node, "")
        values = (getattr(node, name, None) for name in ("id", "attr", "arg", "value"))
        plain = [value for value in values if not isinstance(value, ast.AST)]
        inner = [self.shape(child, replaced) for child in children(node)]
        return repr([type(node).__name__, *plain, *inner])

    def first_use(self) -> ast.stmt | None:
        """The first statement, after a member is assigned, that reads one and is not a step."""
        block = self.file.flow.block(self.anchors[0])
        later = (s for s in block[block.index(self.anchors[0]) :] if s not in self.steps)
        return next((s for s in later if _reads(self.method, s, self.members)), None)

    @property
    def is_used_too_soon(self) -> bool:
        """Whether a member is read before the last of the steps."""
        use = self.first_use()
        return use is not None and nodes.start(use) < nodes.start(self.steps[-1])

    @property
    def is_movable(self) -> bool:
        """Whether nothing else in the method needs what the steps do."""
        flow, method = self.file.flow, self.method
        stored = (
            method.attribute(n) for n in self.nodes if isinstance(getattr(n, "ctx", 0), ast.Store)
        )
        read_outside = (
            load
            for node in self.nodes
            if nodes.bound_name(node)
            for load in self.file.loads_after(node)
            if load not in self.nodes
        )
        return not (
            self.skipped
            or self.replay
            or self.addressed
            or any(isinstance(node, ast.Raise | ast.Import | ast.ImportFrom) for node in self.nodes)
            or set(stored) - self.keys - {None}
            or any(flow.block(step) is not flow.block(self.anchors[0]) for step in self.steps)
            or any(read_outside)
        )


def _reads(method: Method, statement: ast.stmt, members: list[HandleAttribute]) -> bool:
    has_self = any(method.file.flow.contains(statement, load) for load in method.self_loads)
    return has_self and any(member.is_read_by(method.site.at(statement)) for member in members)


def anchors_of(
    attribute: HandleAttribute, everyone: list[HandleAttribute]
) -> list[tuple[Method, ast.stmt]]:
    """The largest statements that do nothing but open what an attribute holds."""
    found = []
    for store in attribute.stores:
        statement = store.statement
        if isinstance(statement, ast.With | ast.For):
            raise Refused(
                f"a `with` or `for` statement binds it ({store.site.where})",
                "bind it to a local name there",
            )
        if isinstance(store.value, ast.BoolOp | ast.IfExp) and attribute.key in attribute.made_from:
            raise Refused(
                f"it is opened in an expression that tests it ({store.site.where})",
                "open it in an `if` statement, then run safeify again",
            )
        for _, outer in store.site.file.flow.path(statement, store.method.node):
            if isinstance(outer, _COMPOUND) and _belongs(
                store, statement, outer, attribute, everyone
            ):
                statement = outer
        found.append((store.method, statement))
    fillers = {store.method for store in attribute.stores if store.fills}
    for write in attribute.other_writes:
        if write.method and write.method in fillers and is_empty_container(write.file, write.value):
            found.append((write.method, write.site.statement))
    return list(dict.fromkeys(found))


def _belongs(
    store: Store,
    inner: ast.stmt,
    outer: ast.stmt,
    attribute: HandleAttribute,
    everyone: list[HandleAttribute],
) -> bool:
    if isinstance(outer, ast.With):
        opens = any(attribute.carries(store.site.at(item.context_expr)) for item in outer.items)
        return opens and inner in outer.body
    by_attribute = [[each.statement for each in one.stores] for one in everyone]
    if not _only_opens(store.method, outer, [s for each in by_attribute for s in each], everyone):
        return False
    if store.fills:
        return isinstance(outer, ast.For)
    leaves = set(_leaves(outer))
    return all(_always_runs([outer], each) for each in by_attribute if leaves & set(each))


def _always_runs(block: list[ast.stmt], wanted: list[ast.stmt]) -> bool:
    for statement in block:
        branches = []
        if isinstance(statement, ast.If):
            branches = [statement.body, statement.orelse]
        elif isinstance(statement, ast.Try | ast.With):
            branches = [statement.body, *(each.body for each in getattr(statement, "handlers", ()))]
        if statement in wanted or isinstance(statement, ast.Raise):
            return True
        if branches and all(_always_runs(branch, wanted) for branch in branches):
            return True
    return False


def _only_opens(
    method: Method, outer: ast.stmt, kept: list[ast.stmt], everyone: list[HandleAttribute]
) -> bool:
    """Whether all else in a statement sets the handles up, or binds locals of its own."""
    for leaf in _leaves(outer):
        if leaf in kept or isinstance(leaf, ast.Pass | ast.Raise | ast.Continue | ast.Import):
            continue
        if _configures(method, leaf, everyone):
            continue
        if not isinstance(leaf, ast.Assign) or {type(each) for each in leaf.targets} != {ast.Name}:
            return False
        firsts = (method.file.variable(target).bindings[0] for target in leaf.targets)
        if any(nodes.start(first) < nodes.start(outer) for first in firsts):
            return False
    return True


def _leaves(statement: ast.stmt) -> list[ast.stmt]:
    found = (node for node in nodes.descendants(statement) if isinstance(node, ast.stmt))
    return [node for node in found if not isinstance(node, _COMPOUND)]


def _configures(method: Method, statement: ast.stmt, members: list[HandleAttribute]) -> bool:
    """Whether a simple statement sets a handle up, itself or through a function."""
    settings = [use for member in members for use in reopening.settings_of(member)]
    if not settings or not isinstance(statement, ast.Expr | ast.Assign):
        return False
    if isinstance(statement, ast.Assign):
        return any(use.site.statement is statement for use in settings)
    below = run_by(members[0].model, method.site.at(statement))
    return any(use.when.statement is statement or use.when.inside in below for use in settings)


def make_recipe(
    method: Method,
    members: list[HandleAttribute],
    anchors: list[ast.stmt],
    addressed: Mapping[ast.expr, Address] | None = None,
) -> Recipe:
    anchors = sorted(dict.fromkeys(anchors), key=nodes.start)
    recipe = Recipe(method, members, anchors, addressed=addressed or {})
    stores = [store.statement for member in members for store in member.stores]
    kept = [
        leaf
        for anchor in recipe.anchors
        for leaf in _leaves(anchor)
        if not isinstance(anchor, ast.With) or leaf in stores or _configures(method, leaf, members)
    ]
    steps = [*recipe.anchors, *_settings_after(recipe)]
    kept += (leaf for step in steps if step not in recipe.anchors for leaf in _leaves(step))
    for statement in kept:
        for needed in _needed_by(recipe, statement):
            if needed not in kept:
                kept.append(needed)
                steps.append(_beside(recipe.file, needed, recipe.anchors[-1]))
    recipe.steps = sorted(dict.fromkeys(steps), key=nodes.start)
    for step in recipe.steps:
        _prune(recipe, step, kept)
    recipe.steps += _closing_locals(recipe)
    _check_shared_locals(recipe)
    return recipe


def _settings_after(recipe: Recipe) -> Iterator[ast.stmt]:
    """The statements that set the handles up at once. Later ones go into `recipe.replay`."""
    method, members = recipe.method, recipe.members
    block, is_used = recipe.file.flow.block(recipe.anchors[0]), False
    if not any(map(reopening.settings_of, members)):
        return
    for statement in (
        s for s in block[block.index(recipe.anchors[0]) :] if s not in recipe.anchors
    ):
        if all(_configures(method, leaf, members) for leaf in _leaves(statement)):
            # A method reads the attribute through the property, so it must run once that is set.
            is_used |= any(method.attribute(call.func) for call in nodes.calls_in(statement))
            if is_used:
                recipe.replay.append(statement)
            else:
                yield statement
        else:
            is_used = is_used or _reads(method, statement, members)


def _needed_by(recipe: Recipe, statement: ast.stmt) -> Iterator[ast.stmt]:
    """The earlier statements that make or change the handles in a statement's locals."""
    file, site = recipe.file, recipe.method.site
    kinds = [opening.entry for opening in recipe.members[0].openings]
    headers = getattr(statement, "items", None) or [getattr(statement, "iter", statement)]
    for name in (node for node in recipe.walk(*headers) if isinstance(node, ast.Name)):
        variable = file.variable(name)
        if not isinstance(name.ctx, ast.Load) or variable.scope.node is not recipe.method.node:
            continue
        bindings = file.flow.reaching(variable, name)
        yield from (file.statement(each) for each in bindings if isinstance(each, ast.alias))
        # `pair[0]` is no use without what opened `pair`.
        parts = [name]
        while getattr(outer := file.parent(parts[-1]), "value", None) is parts[-1] and isinstance(
            outer, ast.Subscript | ast.Attribute
        ):
            parts.append(outer)  # type: ignore[arg-type]
        if name in recipe.method.self_loads or not any(
            member.carries(site.at(part)) for member in recipe.members for part in parts
        ):
            continue
        if variable.parameter in bindings:
            raise handed_over(site.at(name))
        yield from map(file.statement, bindings)
        for load in (n for n in variable.loads if nodes.start(n) < nodes.start(statement)):
            is_current = not set(bindings).isdisjoint(file.flow.reaching(variable, load))
            if is_current and (file.added_to(load) or reopening.is_setting(site.at(load), kinds)):
                yield file.statement(load)


def _beside(file: File, statement: ast.stmt, anchor: ast.stmt) -> ast.stmt:
    """The statement, or the one around it, whose block leads to the anchor."""
    blocks = [file.flow.block(node) for node, _ in file.flow.path(anchor, file.tree)]
    around = (
        node for node in (statement, *file.ancestors(statement)) if isinstance(node, ast.stmt)
    )
    return next(node for node in around if any(file.flow.block(node) is block for block in blocks))


def _prune(recipe: Recipe, step: ast.stmt, kept: list[ast.stmt]) -> None:
    flow = recipe.file.flow
    if isinstance(step, ast.With):
        for child in step.body:
            if any(flow.contains(child, statement) for statement in kept):
                _prune(recipe, child, kept)
            else:
                recipe.skipped.append(child)
        return
    encloses = step not in recipe.anchors and flow.contains(step, recipe.anchors[-1])
    is_conditional = step not in recipe.steps and isinstance(step, _COMPOUND)
    if encloses or is_conditional or not _only_opens(recipe.method, step, kept, recipe.members):
        raise NotRepeatable(
            f"its opening is mixed with other work ({recipe.file.site(step).where})",
            "move the opening into a function that takes the path and returns the handle",
        )


def _closing_locals(recipe: Recipe) -> list[ast.stmt]:
    """Such as `file.close()`, once a map has been made from a local `file`."""
    file = recipe.file
    bound = {file.variable(node) for node in recipe.walk(*recipe.steps) if nodes.bound_name(node)}
    return [
        statement
        for statement in file.flow.block(recipe.anchors[0])
        if nodes.start(statement) > nodes.start(recipe.steps[-1])
        if isinstance(statement, ast.Expr) and nodes.called_name(statement.value) == "close"
        if all(each in bound or each.is_import for each in file.scopes.mentions([statement]))
    ]


def _check_shared_locals(recipe: Recipe) -> None:
    """`self.a = pair[0]` and `self.b = pair[1]` would each open the whole of `pair`."""
    file, root = recipe.file, recipe.members[0]
    for load in (load for each in recipe.bound for load in each.loads if load not in recipe.nodes):
        item = file.site(file.parent(load) or load)
        is_item = isinstance(getattr(item.node, "slice", None), ast.Constant)
        is_stored = ast.Attribute in map(type, nodes.targets_of(file, item.node))
        if is_item and is_stored and root.carries(item) and not root.carries(file.site(load)):
            raise NotRepeatable(
                f"the call that opens it also gives another handle ({item.where})",
                "open each with a call of its own, then run safeify again",
            )


def check_settings(members: list[HandleAttribute], recipes: list[Recipe]) -> None:
    """Every set-up call must be one that a new handle gets too."""
    settings = [use for member in members for use in reopening.settings_of(member)]
    run = [r.file.site(node) for r in recipes for node in (*r.steps, *r.replay)] if settings else []
    repeated = {node for each in recipes for node in each.walk(*each.steps, *each.replay)}
    below = run_by(members[0].model, *run)
    for use in settings:
        if use.when.node not in repeated and use.when.inside not in below:
            raise Refused(
                f"it is configured away from where it is opened ({use.site.where}), "
                "and a new handle would not be",
                "move that next to the open",
            )
