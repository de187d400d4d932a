"""Makes the edits that turn a group's attributes into properties."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import Literal

from safeify.rewrite.edits import (
    DeleteStatement,
    InsertAfter,
    InsertBefore,
    Rename,
    ReplaceStatement,
    ref,
)
from safeify.rewrite.edits.code import Code, joined
from safeify.rewrite.edits.reopening import (
    PID,
    AddProperties,
    Declare,
    Handles,
    Member,
    ResetHandles,
    WriteCode,
)
from safeify.rules.diagnosis import Refused
from safeify.rules.handles.change import ClassChange
from safeify.rules.handles.eager import containers, layout, releasing
from safeify.rules.handles.eager.body import Body, SavedNames, as_partial, is_plain_call
from safeify.rules.handles.eager.group import Group
from safeify.rules.handles.eager.recipe import Recipe
from safeify.rules.handles.eager.types import type_of
from safeify.rules.handles.openings import is_empty_container
from safeify.rules.handles.safety.files import FileEvents
from safeify.rules.handles.safety.first_open import has_threads
from safeify.semantic import nodes


def name_handles(change: ClassChange, group: Group, kinds: list[str] | None = None) -> Handles:
    """Finds free names for what a group's properties need. `kinds` are the members' types."""
    free, stem = change.free_name, group.stem
    members = []
    for index, each in enumerate(group.members):
        suffix = "opened" if each.name.endswith("handle") else "handle"
        kind = (
            kinds[index] if kinds else type_of(each, optional=group.is_optional) * change.is_typed
        )
        # `_db` behind `__db` would read as a slip.
        backing = free(*[f"_{each.stem}"] * (each.name == each.stem), f"_{each.stem}_{suffix}")
        members.append(Member(each.name, backing, kind, group.headers.get(each.key, "")))
    return Handles(
        tuple(members),
        pid=free(f"_{stem}_pid") if group.policy != "use" else None,
        inherited=free(f"_inherited_{stem}") if group.policy == "keep" else None,
        position=free(f"_{stem}_position") if group.keeps_position else None,
        tell=free(f"_tell_{stem}") if group.keeps_position else None,
    )


def release_of(group: Group) -> Literal["", "close", "forget"]:
    if group.policy == "close":
        return "close"
    reuses = any(o.entry.reuses_open for member in group.members for o in member.openings)
    reuses &= group.policy != "use"
    # Another thread could find the attribute empty, which is worse than a shared descriptor.
    return "forget" if reuses and not has_threads(group.root) else ""


class Conversion:
    def __init__(
        self, change: ClassChange, group: Group, events: FileEvents, held: set[str]
    ) -> None:
        self.change, self.group, self.edits = change, group, change.edits
        self._events, self._held = events, held
        self._saved = SavedNames(change)
        self._callees = change.shared_callees(group.members)
        self._by_node = {site.node: name for site, name in self._callees.items()}
        self._is_lazy = not group.is_careful
        self._declared: set[str] = set()  # the backing attributes whose type is written

    def make_edits(self) -> None:
        change, group = self.change, self.group
        after = change.place_below_opening(group.members)
        self.handles = name_handles(change, group)
        self._backing = dict(zip(group.keys, self.handles.backing, strict=True))
        opening, then = self._convert_recipes() if group.recipes else (self._convert_fillings(), ())
        for site, name in self._callees.items():
            change.replace(site, name)
        if len(group.members) > 1:
            self._name_opener()
        handles = self.handles
        options = release_of(group), self._is_lazy, group.is_assignable
        self.edits.append(AddProperties(change.path, after, handles, opening, then, *options))
        releasing.convert_clearings(change, group, handles)
        releasing.guard_closers(change, group, handles)
        releasing.leave_out_of_pickles(change, group, handles)
        self._declare()

    def _name_opener(self) -> str:
        stem = self.group.stem
        name = self.handles.opener or self.change.free_name(f"_open_{stem}", f"_ensure_{stem}")
        self.handles = replace(self.handles, opener=name)
        return name

    def _convert_recipes(self) -> tuple[tuple[Code, ...], tuple[Code, ...]]:
        group = self.group
        bodies = [
            Body(group, each, self._saved, self._backing, self._by_node) for each in group.recipes
        ]
        if any(body.shape != bodies[0].shape for body in bodies) or bodies[0].has_many_inputs:
            return self._convert_to_partials(), ()
        stays = any(not body.recipe.is_movable or body.saves_too_late for body in bodies)
        # One short statement is plainer where it stood than behind a call.
        first, *others = bodies[0].recipe.steps
        is_short = not others and first.lineno == first.end_lineno
        stays |= group.is_careful and is_short
        self._is_lazy = not (stays or group.is_careful)
        if group.is_optional:
            self._choose_switch(bodies[0], stays)
        if not (stays or self._is_lazy):
            self._name_opener()
        for body in bodies:
            if stays:
                self._keep_in_place(body)
            else:
                self._move(body.recipe, body.saves_before)
        return bodies[0].opening(), bodies[0].replay()

    def _choose_switch(self, body: Body, stays: bool) -> None:
        """The saved path says whether there is anything to open, if the steps test nothing else."""
        path = self._saved.by_role.get(("path", 0))
        tests = (node.test for node in body.recipe.nodes if isinstance(node, ast.If | ast.IfExp))
        asked = {body.saved_as.get(getattr(test, "left", test)) for test in tests}
        if path and asked <= {path} and not (stays or self.change.is_typed):
            self.handles = replace(self.handles, switch=path, switch_is_path=True)
        else:
            self._add_flag()

    def _add_flag(self) -> None:
        self.handles = replace(
            self.handles, switch=self.change.free_name(f"_{self.group.stem}_wanted")
        )

    def _arming(self, recipe: Recipe) -> list[str]:
        """Statements that make the property answer with a new handle from now on."""
        group, handles, method = self.group, self.handles, recipe.method
        me, writers = method.self_name, (write.method for write in group.root.other_writes)
        is_first = method.name == "__init__" and not any(
            w and (w.name == "__init__") for w in writers
        )
        lines = (
            [f"{me}.{handles.switch} = True"]
            if handles.switch and not handles.switch_is_path
            else []
        )
        lines += [f'{me}.__dict__.pop("{group.root.name}", None)'] * (
            group.is_assignable and not is_first
        )
        return lines + [f"{me}.{handles.position} = 0"] * (
            group.keeps_position and not method.is_constructor
        )

    def _move(self, recipe: Recipe, saves: list[tuple[ast.stmt, Code]]) -> None:
        """Takes the steps out of their method, which only saves their inputs now."""
        handles, path, me = self.handles, recipe.file.path, recipe.method.self_name
        use, flow = recipe.first_use(), recipe.file.flow
        last = [s for s in recipe.steps if not use or nodes.start(s) < nodes.start(use)][-1]
        self._callees = {
            site: name for site, name in self._callees.items() if not recipe.holds(site)
        }
        for step in recipe.steps:
            lines = [code for at, code in saves if flow.contains(step, at)]
            if step is last:
                then = [*self._arming(recipe), *[f"{me}.{handles.opener}()"] * (not self._is_lazy)]
                declares = tuple(self._undeclared())
                if use and self._is_lazy:  # Or the use would look like one of None.
                    lines.append(f"# `{me}.{self.group.root.name}` is opened on first use.")
                self.edits.append(
                    ResetHandles(path, step, tuple(lines), me, handles, declares, tuple(then))
                )
            elif lines:
                self.edits.append(
                    WriteCode(path, ReplaceStatement, step, joined(lines), with_comments=True)
                )
            else:
                self.edits.append(DeleteStatement(path, step, with_comments=True))

    def _undeclared(self) -> list[str]:
        """The backing attributes that still need a type. The class's defaults have theirs."""
        has_defaults = self.group.is_optional or self.group.keeps_position
        is_needed = self.change.is_typed and not has_defaults
        found = [name for name in self.handles.backing if is_needed and name not in self._declared]
        self._declared.update(found)
        return found

    def _keep_in_place(self, body: Body) -> None:
        recipe, handles = body.recipe, self.handles
        path, me, flow = recipe.file.path, recipe.method.self_name, recipe.file.flow
        stamped = recipe.anchors[0]
        if isinstance(stamped, ast.With):
            stores = (s.statement for member in recipe.members for s in member.stores)
            stamped = min((s for s in stores if flow.contains(stamped, s)), key=nodes.start)
        if release_of(self.group) == "forget" and (names := self._undeclared()):
            kinds = {each.backing: each.backing_type for each in handles.members}
            declared = tuple((f"{me}.{name}", kinds[name], "") for name in names)
            self.edits.append(Declare(path, InsertBefore, recipe.steps[0], declared))
        self.edits += body.saving_in_place()
        for node in body.members:
            # Once the process is noted, the property answers without opening anything.
            if isinstance(node.ctx, ast.Store) or nodes.end(node) <= nodes.end(stamped):
                self.edits.append(
                    Rename(path, node, self._backing[recipe.method.attribute(node) or ""])
                )
        if lines := [f"{me}.{handles.pid} = {PID}"] * bool(handles.pid) + self._arming(recipe):
            self.edits.append(InsertAfter(path, stamped, "\n".join(lines)))

    def _convert_to_partials(self) -> tuple[Code, ...]:
        """Each place that opens the handle saves the call itself."""
        group, root = self.group, self.group.root
        self._saved.forget()
        opener = self._saved.name(root.stem, "opener", -1)
        if group.is_optional:
            self._add_flag()
        if group.is_careful:
            self._name_opener()
        for recipe in group.recipes:
            step, call = recipe.steps[0], getattr(recipe.steps[0], "value", None)
            is_alone = len(recipe.steps) == len(group.members) == 1 and recipe.is_movable
            if (
                not (is_alone and isinstance(call, ast.Call))
                or group.is_relative
                or not is_plain_call(recipe, call)
            ):
                raise Refused(
                    f"it is opened in several different ways ({recipe.site.where})",
                    "move the choice into one function that returns the handle",
                )
            saving = f"{recipe.method.self_name}.{opener} = ", as_partial(call)
            self._move(recipe, [(step, saving)])
        return (f"self.{self.handles.backing[0]} = self.{opener}()",)

    def _convert_fillings(self) -> tuple[Code, ...]:
        root, handles = self.group.root, self.handles
        fillings = containers.fillings(root, self._held, self._events, self._by_node)
        record = self._saved.name(root.stem, "sources")
        for each in fillings:
            self.group.doubts += each.doubts
            store = each.store
            self.edits.append(
                WriteCode(store.site.path, InsertAfter, store.statement, each.noting(record))
            )
        is_list, anything = fillings[0].key is None, ref("typing.Any")
        kind = f"list[{anything}]" if is_list else f"dict[{anything}, {anything}]"
        fillers = {each.store.method for each in fillings}
        for write in root.other_writes:
            if (
                write.method
                and isinstance(write.node, ast.Attribute)
                and is_empty_container(write.file, write.value)
            ):
                me, path = write.method.self_name, write.site.path
                # A type checker infers the items from the code that adds them, in the same method.
                is_declared = bool(self._undeclared()) and write.method not in fillers
                lines = [(f"{me}.{record}", kind * is_declared, "[]" if is_list else "{}")]
                lines += [(f"{me}.{handles.pid}", "", PID)] if handles.pid else []
                self.edits.append(Rename(path, write.node, handles.backing[0]))
                self.edits.append(Declare(path, InsertAfter, write.site.statement, tuple(lines)))
        return ((f"self.{handles.backing[0]} = ", fillings[0].rebuilding(record)),)

    def _declare(self) -> None:
        """Gives defaults to what an instance may lack, as one from an old pickle does."""
        change, group, handles = self.change, self.group, self.handles
        for each in handles.members:
            declared = layout.declaration(change.cls, each.name)
            is_field = change.is_typed and each.name in change.cls.fields and group.is_optional
            if (
                is_field
                and isinstance(declared, ast.AnnAssign)
                and isinstance(declared.target, ast.Name)
            ):
                self.edits.append(Rename(change.path, declared.target, each.backing))
                continue
            self.edits += [DeleteStatement(change.path, declared)] if declared else []
            if group.is_optional or group.keeps_position:
                change.set_default(
                    each.backing,
                    kind=each.backing_type * (change.is_typed and not change.cls.generator),
                )
        if group.is_optional and handles.pid:
            change.set_default(handles.pid, handles.no_pid)
        if handles.switch:
            change.set_default(handles.switch, handles.switched_off)
        if handles.position:
            change.set_default(handles.position, "0")
        change.old_slots += (member.name for member in group.members)
        change.new_slots += [*handles.transient, *self._saved.by_role.values()]
