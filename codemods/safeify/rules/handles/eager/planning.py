"""Plans the lazy properties for handles that are opened ahead of use."""

from __future__ import annotations

import ast
import re
from dataclasses import replace

from safeify.rewrite.text import siblings
from safeify.rules import syntax
from safeify.rules.diagnosis import Refused
from safeify.rules.handles import closing, layout, sharing
from safeify.rules.handles.eager import containers, position
from safeify.rules.handles.eager.group import Group
from safeify.rules.handles.eager.recipe import Recipe, anchors_of, check_settings, make_recipe
from safeify.rules.handles.family import PICKLING, Method
from safeify.rules.handles.held import Held, related_sets
from safeify.rules.handles.opening import Opening, fork_policy, where
from safeify.rules.handles.safety import reopening
from safeify.rules.handles.safety.surroundings import Surroundings
from safeify.rules.handles.timing import Timing
from safeify.rules.handles.wording import OPEN_IN_WORKER
from safeify.rules.handles.wrappers import position_of

_KEEPER = re.compile(r"_?[A-Z]\w*|iter|enumerate|zip|map|filter|islice|chain|partial|open|reader")


def check_reopening(related: list[Held], *, needs_sites: bool = True) -> list[Opening]:
    """Refuse what no way of opening again would make right. Gives all the opens."""
    project = related[0].project
    openings = list({o.node: o for held in related for o in held.openings}.values())
    for opening in openings:
        reopening.check_opening(project, opening)
    for held in related:
        if needs_sites and not (
            held.sites and all(held.family.inherits(s.method) for s in held.sites)
        ):
            raise Refused("it is not opened by an assignment in the class", OPEN_IN_WORKER)
        for site in held.sites:
            if syntax.last_name(site.value) == "enter_context":
                raise Refused(
                    f"an exit stack keeps it too ({where(site.file, site.statement)})",
                    "close it in a `close()` method instead, then run safeify again",
                )
        reopening.check_uses(held, openings)
        if position_of(held):
            _check_keepers(held, {other.name for other in related})
    return openings


def _check_keepers(held: Held, renewed: set[str]) -> None:
    """An object that was given the old handle would not follow the new one's position."""
    for use in held.uses:
        file, parent = use.file, use.file.parent(use.node)
        taker = syntax.receiving_call(file, use.node)
        is_lazy = isinstance(parent, ast.comprehension) and parent.iter is use.node
        keeper = file.parent(parent) if parent and is_lazy else taker
        if not (
            isinstance(keeper, ast.GeneratorExp) or _KEEPER.fullmatch(syntax.last_name(keeper))
        ):
            continue
        assert keeper
        for target in syntax.targets_of(file, keeper):
            if isinstance(target, ast.Attribute) and target.attr not in renewed:
                raise Refused(
                    f"`{target.attr}` ({where(file, target)}) would go on using the old handle",
                    "make it in the method that uses it, then run safeify again",
                )


class Planner:
    def __init__(self, timing: Timing, surroundings: Surroundings, keep_first_open: bool) -> None:
        self.timing = timing
        self.surroundings = surroundings
        self.keep_first_open = keep_first_open

    def plan(self, related: list[Held]) -> list[Group]:
        """The groups for attributes that are made from one another."""
        openings = check_reopening(related)
        reading = self._reading(related)
        by_block: dict[object, Group] = {}
        anchors: dict[Held, list[tuple[Method, ast.stmt]]] = {}
        for held in related:
            layout.check_layout(held)
            anchors[held] = anchors_of(held, related)
            assignable = layout.is_assignable(held)
            key = held if assignable else frozenset(_block(*anchor) for anchor in anchors[held])
            group = by_block.setdefault(key, Group([], assignable=assignable))
            group.members.append(held)
        groups = list(by_block.values())
        for group in groups:
            self._complete(group, anchors, openings)
            _prime_headers(group, related)
        if reading and reading.onward:
            self._restore_position(groups, reading, openings)
        for group in groups:
            group.in_place = group.in_place or not all(r.movable for r in group.recipes)
        return groups

    def _complete(
        self,
        group: Group,
        anchors: dict[Held, list[tuple[Method, ast.stmt]]],
        openings: list[Opening],
    ) -> None:
        root, family = group.members[0], group.family
        group.shared = bool(sharing.needing_opener(group.members))
        group.policy = fork_policy(root.project, openings)
        # What is made from a handle that is opened again must be made again too.
        follows = all(
            o.entry.kind == "derived" and not o.entry.position and o.entry.mode for o in openings
        )
        if group.policy == "use" and (follows or sharing.needing_opener([*anchors])):
            group.policy = "drop"
        group.optional = layout.is_optional(
            root, group.assignable
        ) or layout.may_be_pickled_as_none(group)
        statements = [(method, s) for member in group.members for method, s in anchors[member]]
        if any(
            containers.is_filled_in_passing(member, anchors[member]) for member in group.members
        ):
            group.in_place = True
        else:
            for block in dict.fromkeys(_block(*anchor) for anchor in statements):
                chosen = [(method, s) for method, s in statements if _block(method, s) is block]
                group.recipes.append(
                    make_recipe(chosen[0][0], group.members, [s for _, s in chosen])
                )
            check_settings(group.recipes)
            for member in group.members:
                containers.check_unchanged(member, group.recipes)
        for recipe in group.recipes:
            if root.is_pointer:
                _check_pointer(recipe)
        for method, statement in statements:
            if self.surroundings.is_removed_later(family, method.file, statement, openings):
                group.in_place = True
            if self.surroundings.error_is_caught(method.file, statement):
                group.in_place = True
        creates = any(o.entry.creates and reopening.can_write(root.project, o) for o in openings)
        if self.keep_first_open or creates or _needs_first_open(group):
            group.in_place = True

    def _reading(self, related: list[Held]) -> position.Reading | None:
        uses = [
            (use, found)
            for held in related
            if (found := position_of(held))
            for use in held.uses
            if not (use.method and use.method.name in (*PICKLING, "__setstate__"))
        ]
        return position.reading(related[0].family, related[0].sites[0], uses) if uses else None

    def is_sequential(self, related: list[Held]) -> bool:
        reading = self._reading(related)
        return bool(reading and any(move.effect == "steps" for move in reading.onward))

    def _restore_position(
        self, groups: list[Group], reading: position.Reading, openings: list[Opening]
    ) -> None:
        group, root = groups[0], groups[0].members[0]
        steps = [move for move in reading.onward if move.effect == "steps"]
        if not (steps or reading.opening or reading.is_moved):
            return
        first = (steps or reading.onward)[0].use
        lost = Refused(
            f"it is read from where it last stood ({where(first.file, first.node)}), and a new "
            "handle would start again",
            "seek before each read, or open it in the method that reads it",
        )
        spot = position_of(root)
        unbuffered = (spot is not None and spot.unbuffered) or any(
            isinstance(o.node, ast.Call)
            and getattr(syntax.argument(o.node, "buffering", 2), "value", 1) == 0
            for o in openings
        )
        if root.nested or (steps and (unbuffered or sharing.is_sent_per_task(root))):
            raise lost
        if root.passage.inherited and (meanwhile := self._moved_meanwhile(reading)):
            raise Refused(
                f"the parent reads on ({meanwhile}) while its workers start, which moves the "
                "position that a forked one would go on from",
                "seek before each read, or open it in the method that reads it",
            )
        binary = all(_is_binary(opening) for opening in openings)
        iterates = any(move.iterates for move in [*reading.opening, *reading.onward])
        alone = len(groups) == 1 and len(group.members) == 1 and not group.assignable
        if alone and spot and spot.tell and (binary or not iterates) and not layout.has_slots(root):
            group.keeps_position = True
            return
        moved = reading.is_moved or any(map(self._in_parent, steps))
        if len(groups) > 1 or len(group.recipes) != 1 or moved:
            raise lost
        recipe = group.recipes[0]
        for move in reading.opening:
            call = syntax.method_call(move.use.file, move.use.node)
            call = call or syntax.receiving_call(move.use.file, move.use.node)
            statement = move.use.file.statement(move.use.node)
            simple = isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign | ast.Assert)
            repeated = any(
                isinstance(a, syntax.Comprehension) for a in move.use.file.ancestors(move.use.node)
            )
            direct = syntax.attribute_of(move.use.node, recipe.method.me)
            in_block = statement in siblings(recipe.file, recipe.anchors[0])
            if not (call and simple and direct and in_block) or repeated or move.effect == "drains":
                raise lost
            recipe.replay.append(call)
            recipe.movable = False

    def _moved_meanwhile(self, reading: position.Reading) -> str | None:
        for move in reading.onward:
            for moment in self.timing.moments(move.use.file, move.use.node).found:
                if self.timing.has_workers_running(moment):
                    return where(moment.file, moment.node)
        return None

    def _in_parent(self, move: position.Move) -> bool:
        scope = move.use.scope
        return isinstance(scope, ast.Module) or self.timing.in_parent(
            self.timing.project.definition(move.use.file.path, scope)
        )


def merged(groups: list[Group]) -> list[Group]:
    """Plain handles that one block opens share a process check, even if they are unrelated."""
    found: list[Group] = []
    for group in (replace(g, backing={}, saved=[]) for g in groups):
        mate = next((other for other in found if _can_share(other, group)), None)
        if mate is None:
            found.append(group)
            continue
        members = [*mate.members, *group.members]
        first, second = mate.recipes[0], group.recipes[0]
        recipe = make_recipe(first.method, members, [*first.anchors, *second.anchors])
        use = recipe.first_use()
        if not recipe.movable or (use and syntax.start(use) < syntax.start(recipe.steps[-1])):
            found.append(group)
            continue
        policy = min(mate.policy, group.policy, key=("keep", "drop", "use").index)
        found[found.index(mate)] = Group(members, [recipe], policy)
    return found


def _can_share(first: Group, second: Group) -> bool:
    for group in (first, second):
        special = group.optional or group.assignable or group.keeps_position or group.shared
        if (
            special
            or group.primed
            or group.in_place
            or len(group.recipes) != 1
            or group.policy == "close"
        ):
            return False
        if any(access.deletes for member in group.members for access in member.other_stores):
            return False
    if len(related_sets([*first.members, *second.members])) == 1:
        return False
    if first.policy != second.policy and any(
        opening.entry.once_per_process
        for g in (first, second)
        for m in g.members
        for opening in m.openings
    ):
        return False
    blocks = [
        _block(group.recipes[0].method, group.recipes[0].anchors[0]) for group in (first, second)
    ]
    return blocks[0] is blocks[1]


def _block(method: Method, statement: ast.stmt) -> ast.stmt:
    """A block is known by its first statement."""
    return siblings(method.file, statement)[0]


def _is_binary(opening: Opening) -> bool:
    texts = [getattr(node, "value", None) for node in ast.walk(opening.node)]
    return opening.entry.mapped or any(t in ("rb", "r+b") for t in texts if isinstance(t, str))


def _prime_headers(group: Group, related: list[Held]) -> None:
    """A reader that has taken in its header must do so again, ahead of any seek."""
    seek = next((use for held in related for use in held.uses if use.called == "seek"), None)
    for member in group.members if seek else ():
        for opening in (o for o in member.found if o.entry.header and isinstance(o.node, ast.Call)):
            assert seek and isinstance(opening.node, ast.Call)
            if syntax.first_argument(opening.node, opening.entry.header):
                continue
            header = next(iter(opening.entry.header))
            first = group.recipes[0].first_use() if len(group.recipes) == 1 else None
            read = {n.attr for n in group.recipes[0].method.attributes(first)} if first else set()
            if read & set(group.names) != {member.name}:
                raise Refused(
                    f"a new reader would take the row after a seek ({where(seek.file, seek.node)}) "
                    "for its header",
                    f"pass it `{header}`, then run safeify again",
                )
            group.primed.append((member.name, header))


def _check_pointer(recipe: Recipe) -> None:
    family = recipe.members[0].family
    statements = [*recipe.steps, *recipe.replay]
    helpers = family.reached(m for s in statements for m in family.called_by(recipe.method, s))
    calls = [
        call for part in [*statements, *(m.node for m in helpers)] for call in syntax.calls_in(part)
    ]
    is_text = all(
        syntax.last_name(o.node).endswith("char_p") for m in recipe.members for o in m.found
    )
    if not is_text:
        reopening.check_pointer(family.project, recipe.file, calls)


def _needs_first_open(group: Group) -> bool:
    """Whether the project could tell a handle that was never opened from one that was closed."""
    closers = closing.find_closers(group)
    strays = closing.stray_reads(group, closers)
    if strays and not (group.optional and strays == closing.presence_tests(group, closers)):
        return True
    covered = [statement for closer in closers for statement in closer.statements]
    return any(
        syntax.last_name(use.file.parent(use.node)) in ("closed", "is_open", "isOpened")
        and not any(syntax.contains(statement, use.node) for statement in covered)
        for member in group.members
        for use in member.uses
    )
