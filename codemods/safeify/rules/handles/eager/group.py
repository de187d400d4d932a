"""Handles that are opened together, and share one process check."""

from __future__ import annotations

from dataclasses import dataclass, field

from safeify.rules.handles.attributes import HandleAttribute
from safeify.rules.handles.eager.addresses import Address
from safeify.rules.handles.eager.inputs import Inputs
from safeify.rules.handles.eager.recipe import Recipe


@dataclass(eq=False)
class Group:
    members: list[HandleAttribute]
    recipes: list[Recipe] = field(default_factory=list)  # none for a container filled in passing
    inputs: dict[Recipe, Inputs] = field(default_factory=dict)
    policy: str = "drop"  # what a forked child does with the inherited handles
    is_careful: bool = False  # the first open stays where it was
    is_optional: bool = False  # the attribute can be None
    is_assignable: bool = False  # it can be given a value that was opened elsewhere, or no handle
    is_relative: bool = False  # the working directory may change after the open
    is_shared: bool = False  # it is opened through the module's shared opener
    # It stays a plain attribute, which `__setstate__` renews, and after a fork a hook if need be.
    is_plain: bool = False
    address: Address | None = None  # by which each handle in its lists or dicts is sent
    keeps_position: bool = False
    headers: dict[str, str] = field(default_factory=dict)  # for a member, what to read on it
    doubts: list[str] = field(default_factory=list)

    @property
    def root(self) -> HandleAttribute:
        return self.members[0]

    @property
    def stem(self) -> str:
        """A word for all its members, for the names of what they share."""
        if all(member.made_from & set(self.keys) for member in self.members[1:]):
            return self.root.stem
        files = {
            o.site for each in self.members for o in each.openings if o.entry.kind != "derived"
        }
        is_local = not any(o.entry.remote for member in self.members for o in member.openings)
        return "file" if len(files) == 1 and is_local else "handles"

    @property
    def keys(self) -> list[str]:
        return [member.key for member in self.members]

    @property
    def is_simple(self) -> bool:
        """Whether one block opens it, and nothing else needs to be known about it."""
        is_special = self.is_optional or self.is_assignable or self.keeps_position or self.is_shared
        is_deleted = any(member.other_writes for member in self.members if not member.nested)
        is_movable = len(self.recipes) == 1 and self.recipes[0].is_movable
        return is_movable and not (
            is_special or is_deleted or self.headers or self.policy == "close"
        )
