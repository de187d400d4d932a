"""Handles that stay plain attributes: `__getstate__` drops them, and `__setstate__` opens them."""

from __future__ import annotations

import ast
from dataclasses import replace

from safeify.rewrite.edits import InsertBefore, ReplaceExpression, ReplaceStatement, ref
from safeify.rewrite.edits.code import Code, Suite, joined
from safeify.rewrite.edits.methods import names_tuple
from safeify.rewrite.edits.reopening import AddOpener, WriteCode
from safeify.rules.classes import can_restore
from safeify.rules.handles import closing, wording
from safeify.rules.handles.attributes import HandleAttribute
from safeify.rules.handles.change import ClassChange
from safeify.rules.handles.eager import addresses
from safeify.rules.handles.eager.body import Body, SavedNames, as_partial
from safeify.rules.handles.eager.group import Group
from safeify.semantic import nodes

_LINES_WRITTEN_TWICE = 3  # More get a method of their own.


def is_enough(group: Group) -> bool:
    """Whether only pickling is at fault, and a copy can tell when there is something to open."""
    if not _only_pickling_fails(group) or len(group.recipes) != 1:
        return False
    [recipe], cls = group.recipes, group.root.cls
    is_limited = any(o.entry.once_per_process for each in group.members for o in each.openings)
    if group.keeps_position or group.headers or recipe.method.owner is not cls:
        return False
    # A worker that builds such an object on import could not then open its copy's.
    if is_limited and not recipe.first_use():
        return False
    imported = (nodes.bound_name(node) for node in recipe.nodes if isinstance(node, ast.alias))
    if any(name and recipe.file.global_named(name).bindings for name in imported):
        return False  # A linter would object to one more import that hides the module's.
    writes = [
        [write for write in member.other_writes if not recipe.holds(write.site)]
        for member in group.members
    ]
    are_cleared_together = len({frozenset(w.method for w in each) for each in writes}) == 1
    return (
        are_cleared_together
        and all(write.clears and write.kind == "store" for each in writes for write in each)
        and not (group.is_optional and cls.has_slots)
        and can_restore(group.root.model, cls)
    )


def _only_pickling_fails(group: Group) -> bool:
    """Whether a forked worker can use the handles, and every instance has their attributes."""
    model, cls = group.root.model, group.root.cls
    return (
        group.policy == "use"
        and not (group.is_shared or group.is_assignable)
        and all(model.attribute(cls, key).always_set for key in group.keys)
    )


def common_address(group: Group) -> addresses.Address | None:
    """For a list or dict that holds only open handles, if each tells how to open it again."""
    root = group.root
    if not _only_pickling_fails(group) or group.is_relative or closing.closing_calls(root):
        return None
    if not _display(root) or root.name != root.key or not can_restore(root.model, root.cls):
        return None
    found = set()
    for store in root.stores:
        is_one = isinstance(store.site.parent, ast.Subscript)
        is_one |= nodes.last_name(store.site.parent) == "append"
        if not (store.fills and is_one) or any(addresses.handed_over_doubts(root, store)):
            return None
        found.add(addresses.address_of(root, store.site.at(store.value)))
    return found.pop() if len(found) == 1 else None


def _display(attribute: HandleAttribute) -> str | None:
    """`[]` or `{}`, if it always starts as the same one of them."""
    starts = {ast.unparse(write.value) if write.value else "" for write in attribute.other_writes}
    return starts.pop() if starts in ({"[]"}, {"{}"}) else None


def are_alike(first: Group, second: Group) -> bool:
    """Whether one loop can send the containers of both."""
    is_same = first.address is not None and first.address == second.address
    return is_same and _display(first.root) == _display(second.root)


def make_edits(change: ClassChange, group: Group) -> None:
    if group.address:
        _send_addresses(change, group, group.address)
        return
    [recipe], saved = group.recipes, SavedNames(change)
    body = Body(group, recipe, saved, {each.key: each.name for each in group.members}, {})
    is_long = sum(nodes.end(s)[0] - s.lineno + 1 for s in recipe.steps) > _LINES_WRITTEN_TWICE
    # A type checker takes an attribute's type from where it is first assigned.
    can_move = recipe.is_movable and not (recipe.is_used_too_soon or change.is_typed)
    if group.policy == "use" and body.has_many_inputs:
        saved.forget()
        opening = _save_as_partial(change, group, saved)
    elif group.policy != "use" or (is_long and can_move):
        opening = _move_to_method(change, group, body)
    else:
        change.edits += body.saving_in_place()
        opening = [replace(step, comments=False) for step in (*body.opening(), *body.replay())]
    change.new_slots += saved.by_role.values()
    if not any(member.senders for member in group.members):
        return
    if not group.is_optional:
        change.reset.update(dict.fromkeys(group.keys, "None"))
        change.restore += opening
        return
    dropped = ", ".join(f'state["{key}"]' for key in group.keys)
    change.adjust.append(f"if self.{group.root.name} is not None:\n    del {dropped}")
    change.restore.append(Suite(f'if "{group.root.key}" not in self.__dict__', tuple(opening)))


def _save_as_partial(change: ClassChange, group: Group, saved: SavedNames) -> list[Code]:
    """Has the one call kept whole. Returns the statement that makes it again."""
    [recipe], [store] = group.recipes, group.root.stores
    assert isinstance(store.value, ast.Call)
    name = saved.name(group.root.stem, "factory")
    factory, path = f"{recipe.method.self_name}.{name}", recipe.file.path
    saving = f"{factory} = ", as_partial(store.value)
    change.edits.append(WriteCode(path, InsertBefore, store.statement, saving, below_comments=True))
    change.edits.append(ReplaceExpression(path, store.value, f"{factory}()"))
    return [f"self.{group.root.name} = self.{name}()"]


def _move_to_method(change: ClassChange, group: Group, body: Body) -> list[Code]:
    """Has the steps run by a new method. Returns the statements that call it."""
    recipe, is_hooked = body.recipe, group.policy != "use"
    opener = change.free_name(f"_open_{group.stem}", f"_reopen_{group.stem}")

    def calling(me: str) -> list[Code]:
        hook = f"{ref('multiprocessing.util:register_after_fork')}({me}, type({me}).{opener})"
        return [f"{me}.{opener}()", *[hook] * is_hooked]

    for step in recipe.steps:
        lines = [code for at, code in body.saves_before if recipe.file.flow.contains(step, at)]
        lines += calling(recipe.method.self_name) if step is recipe.steps[-1] else []
        change.edits.append(
            WriteCode(recipe.file.path, ReplaceStatement, step, joined(lines), with_comments=True)
        )
    after = change.place_below_opening(group.members)
    docstring = wording.HOOKED_OPENER if is_hooked else wording.OPENER
    change.edits.append(
        AddOpener(change.path, after, opener, body.opening(), change.is_typed, docstring)
    )
    return calling("self")


def _send_addresses(change: ClassChange, group: Group, address: addresses.Address) -> None:
    told = address.of("handle", absolute=False)
    sent, roles = (", ".join(each) for each in (told, address.roles))
    sent, opened = f"({sent})" if len(told) > 1 else sent, address.opening(*address.roles)

    def mapped(item: str, variables: str, container: str) -> str:
        if _display(group.root) == "[]":
            return f"[{item} for {variables} in {container}]"
        variables = f"({variables})" if "," in variables else variables
        return f"{{key: {item} for key, {variables} in {container}.items()}}"

    # To a type checker, the attribute holds handles throughout.
    if len(group.members) == 1 and not change.is_typed:
        held = f"self.{group.root.name}"
        change.adjust.append(f'state["{group.root.key}"] = {mapped(sent, "handle", held)}')
        change.restore.append(f"{held} = {mapped(opened, roles, held)}")
        return
    loop, held = f"for attr in {names_tuple(group.keys)}:\n    ", "getattr(self, attr)"
    source = held if change.is_typed else "state[attr]"
    change.adjust.append(f"{loop}state[attr] = {mapped(sent, 'handle', source)}")
    change.restore.append(
        f"{loop}handles = {mapped(opened, roles, held)}\n    setattr(self, attr, handles)"
    )
