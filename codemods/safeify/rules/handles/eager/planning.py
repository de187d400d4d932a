"""Chooses the form in which handles that are opened ahead of use are opened again."""

from __future__ import annotations

import ast
from dataclasses import replace

from safeify.rules.diagnosis import Refused
from safeify.rules.handles import sharing
from safeify.rules.handles.attributes import HandleAttribute, called, related_sets
from safeify.rules.handles.eager import (
    addresses,
    containers,
    layout,
    position,
    recipe,
    restoring,
    resuming,
)
from safeify.rules.handles.eager.group import Group
from safeify.rules.handles.eager.inputs import Inputs
from safeify.rules.handles.eager.recipe import NotRepeatable, Recipe
from safeify.rules.handles.openings import Opening, fork_policy
from safeify.rules.handles.safety import first_open, reopening
from safeify.rules.handles.safety.files import FileEvents
from safeify.rules.handles.safety.repeatability import Gap, Repetition
from safeify.rules.handles.wording import KEEP_PATHS, MOVED, OPEN_IN_WORKER
from safeify.rules.handles.wrappers import position_of
from safeify.semantic.arguments import first_argument
from safeify.semantic.classes import Method

Anchors = list[tuple[Method, ast.stmt]]


class Planner:
    def __init__(self, events: FileEvents, held: set[str]) -> None:
        """`held` are the keys of all the class's attributes that hold handles."""
        self._events, self._held = events, held

    def plan(self, related: list[HandleAttribute]) -> list[Group]:
        """The groups for attributes that are made from one another."""
        by_block: dict[object, Group] = {}
        anchors: dict[HandleAttribute, Anchors] = {}
        for attribute in related:
            if not (attribute.stores and all(attribute.is_own(s.method) for s in attribute.stores)):
                raise Refused("it is not opened by an assignment in the class", OPEN_IN_WORKER)
            layout.check_layout(attribute)
            for write in (each for each in attribute.other_writes if each.by_name and each.method):
                if write.value and attribute.carries(write.site.at(write.value)):
                    raise Refused(
                        f"a handle is also set by name ({write.site.where})",
                        "assign it to the attribute there, then run safeify again",
                    )
            anchors[attribute] = recipe.anchors_of(attribute, related)
            is_assignable = layout.is_assignable(attribute)
            is_alone = is_assignable or containers.is_filled_in_passing(
                attribute, anchors[attribute]
            )
            key = attribute if is_alone else frozenset(_block(*each) for each in anchors[attribute])
            by_block.setdefault(key, Group([], is_assignable=is_assignable)).members.append(
                attribute
            )
        groups = list(by_block.values())
        for group in groups:
            self._complete(
                group, [each for member in group.members for each in anchors[member]], related
            )
        if any(map(position_of, related)):
            resuming.resume(groups, position.reading(related), self._events)
            for group in groups:
                if any(each.replay for each in group.recipes):
                    self._prepare(group, group.recipes)
        for group in groups:
            _prime_headers(group, related)
            if len(groups) == 1 and restoring.is_enough(group):
                group.is_plain = True
            elif not group.is_plain:
                self._keep_plain_if_needed(group)
        return groups

    def _complete(self, group: Group, anchors: Anchors, related: list[HandleAttribute]) -> None:
        root, events = group.root, self._events
        openings = list({o.site: o for each in related for o in each.openings}.values())
        group.is_shared = bool(sharing.needing_opener(group.members))
        group.policy = fork_policy(openings)
        # What is made from a handle that is opened again must be made again too.
        follows = all(
            o.entry.kind == "derived" and o.entry.mode and not o.entry.position for o in openings
        )
        if group.policy == "use" and (follows or sharing.needing_opener(related)):
            group.policy = "drop"
        group.is_optional = layout.is_optional(root, group.is_assignable)
        stores = [store.site for member in group.members for store in member.stores]
        group.is_relative = any(map(events.directory_change, stores))
        if containers.is_filled_in_passing(root, anchors):
            if group.is_assignable or group.is_optional:
                raise Refused("the collection cannot be built again as it was", KEEP_PATHS)
            recipe.check_settings(group.members, [])
            group.is_careful = True
            if len(related) == 1 and (address := restoring.common_address(group)):
                containers.check_unchanged(root, [])
                group.address, group.is_plain = address, True
            return
        self._find_recipes(group, anchors)
        recipe.check_settings(group.members, group.recipes)
        for member in group.members:
            containers.check_unchanged(member, group.recipes)
        group.is_careful = group.is_careful or not all(
            each.is_movable
            and (
                _is_used_at_once(each)
                or first_open.can_wait(group.members, each.site, openings, events)
            )
            for each in group.recipes
        )
        group.is_careful |= root.model.project.settings.keep_first_open

    def _find_recipes(self, group: Group, anchors: Anchors) -> None:
        """The author's own code if it is shown to repeat, or else the handles' own paths."""
        try:
            gaps = self._prepare(group, _recipes(group, anchors, {}))
            obstacle = None
        except NotRepeatable as error:
            gaps, obstacle = [], error
        if gaps or obstacle:
            stores = [
                (member, store)
                for member in group.members
                if not member.nested and member.made_from.isdisjoint(self._held)
                for store in member.stores
            ]
            told = {s.value: addresses.address_of(m, s.site.at(s.value)) for m, s in stores}
            found = {value: address for value, address in told.items() if address}
            if found and len(found) == len(told):
                flat = [(s.method, s.statement) for member in group.members for s in member.stores]
                gaps, obstacle = self._prepare(group, _recipes(group, flat, found)), None
                group.doubts += (d for each in stores for d in addresses.handed_over_doubts(*each))
        if obstacle:
            raise obstacle
        group.doubts += (gap.clause for gap in gaps if gap.is_doubt)
        group.is_careful = bool(gaps)

    def _prepare(self, group: Group, recipes: list[Recipe]) -> list[Gap]:
        """Gives a group its recipes and their inputs. Returns what is not shown to repeat."""
        group.recipes, group.inputs, gaps = recipes, {}, list[Gap]()
        for each in recipes:
            # The property can tell that nothing was opened by the absence of a saved path.
            is_sure = each.anchors[0] in each.method.node.body and each.method.is_constructor
            save_path = group.is_relative or group.is_optional or not is_sure
            inputs = Inputs(each, self._held, save_path=save_path, save_all=len(recipes) > 1)
            group.inputs[each] = inputs
            gaps += Repetition(group.root, each.site, self._events).gaps(inputs.late, self._held)
            if group.is_relative and not each.addressed and _has_unsaved_path(each, inputs):
                moved = self._events.directory_change(each.site) or each.site
                gaps.append(Gap(MOVED.format(moved.where)))
            if group.root.is_pointer:
                group.doubts += reopening.check_pointer(group.members, each.site, inputs.late)
        return gaps

    def _keep_plain_if_needed(self, group: Group) -> None:
        reasons = list(filter(None, map(layout.needs_plain_attribute, group.members)))
        if not reasons:
            return
        first = group.recipes[0] if group.is_simple else None
        is_sure = (
            first and first.method.is_constructor and first.anchors[0] in first.method.node.body
        )
        is_alone = group.root.made_from.isdisjoint(self._held) and not group.root.cls.has_slots
        if first and is_sure and is_alone and group.policy != "keep" and not first.is_used_too_soon:
            group.is_plain = True
        else:
            group.doubts.append(reasons[0])

    def merged(self, groups: list[Group]) -> list[Group]:
        """Plain handles that one block opens share their new code, even if they are unrelated."""
        found: list[Group] = []
        for group in groups:
            if twin := next((each for each in found if restoring.are_alike(each, group)), None):
                found[found.index(twin)] = replace(twin, members=[*twin.members, *group.members])
                continue
            mate = next((other for other in found if _can_share(other, group)), None)
            if mate:
                members, first = [*mate.members, *group.members], mate.recipes[0]
                both = recipe.make_recipe(
                    first.method, members, first.anchors + group.recipes[0].anchors
                )
                if both.is_movable and not both.is_used_too_soon:
                    policy = min(mate.policy, group.policy, key=("keep", "drop", "use").index)
                    is_careful = mate.is_careful or group.is_careful
                    whole = replace(mate, members=members, policy=policy, is_careful=is_careful)
                    self._prepare(whole, [both])
                    found[found.index(mate)] = whole
                    continue
            found.append(group)
        return found


def _recipes(
    group: Group, anchors: Anchors, addressed: dict[ast.expr, addresses.Address]
) -> list[Recipe]:
    by_block: dict[ast.stmt, Anchors] = {}
    for anchor in anchors:
        by_block.setdefault(_block(*anchor), []).append(anchor)
    return [
        recipe.make_recipe(chosen[0][0], group.members, [s for _, s in chosen], addressed)
        for chosen in by_block.values()
    ]


def _block(method: Method, statement: ast.stmt) -> ast.stmt:
    """A block is known by its first statement."""
    return method.file.flow.block(statement)[0]


def _is_used_at_once(steps: Recipe) -> bool:
    """Whether the very next statement always reads a handle, and so opens them all."""
    block, flow = steps.file.flow.block(steps.steps[-1]), steps.file.flow
    following = block[block.index(steps.steps[-1]) + 1 :][:1]
    reads = (
        read.node
        for member in steps.members
        for read in member.reads
        if read.method == steps.method
    )
    return len(following) > 0 and any(
        steps.file.statement(read) is following[0] and flow.always_follows([read], steps.steps[-1])
        for read in reads
    )


def _has_unsaved_path(steps: Recipe, inputs: Inputs) -> bool:
    """Whether it opens more files than it saves paths, which can be made absolute."""
    openings: list[Opening] = [o for member in steps.members for o in member.openings]
    on_disk = [each for each in openings if each.entry.path and not each.entry.remote]
    own = {each.site for each in on_disk if steps.holds(each.site)}
    is_derived = not own and not steps.members[0].made_from.isdisjoint(inputs.held)
    saved = sum(each.role == "path" for each in inputs.saved)
    return bool(on_disk) and not is_derived and saved < max(1, len(own))


def _can_share(first: Group, second: Group) -> bool:
    members = [*first.members, *second.members]
    if not (first.is_simple and second.is_simple) or first.is_plain != second.is_plain:
        return False
    is_limited = any(o.entry.once_per_process for member in members for o in member.openings)
    blocks = {
        _block(each.recipes[0].method, each.recipes[0].anchors[0]) for each in (first, second)
    }
    return (
        len(blocks) == 1
        and len(related_sets(members)) > 1
        and (first.policy == second.policy or not is_limited)
    )


def _prime_headers(group: Group, related: list[HandleAttribute]) -> None:
    """A reader that has taken in its header must do so again, ahead of any seek."""
    seek = next((use for each in related for use in each.uses if called(use) == "seek"), None)
    for member in group.members if seek else ():
        for opening in member.found:
            entry, call = opening.entry, opening.call
            if not (seek and call and entry.header) or first_argument(call, entry.header):
                continue
            header = next(iter(entry.header))
            first = group.recipes[0].first_use() if len(group.recipes) == 1 else None
            read = [m for m in group.members if any(r.site.statement is first for r in m.reads)]
            if read != [member]:
                raise Refused(
                    f"a new reader would take the row after a seek ({seek.site.where}) "
                    "for its header",
                    f"pass it `{header}`, then run safeify again",
                )
            group.headers[member.key] = header
