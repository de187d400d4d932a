"""Handles that are opened together, and share one process check."""

from __future__ import annotations

from dataclasses import dataclass, field

from safeify.rules.handles.eager.recipe import Recipe
from safeify.rules.handles.family import Family
from safeify.rules.handles.held import Held


@dataclass(eq=False)
class Group:
    members: list[Held]
    recipes: list[Recipe] = field(default_factory=list)
    policy: str = "drop"  # what a forked child does with the inherited handles
    in_place: bool = False  # the first open stays where it was
    optional: bool = False  # the attribute can be None
    assignable: bool = False  # it can be given a value that was opened elsewhere, or is no handle
    keeps_position: bool = False
    primed: list[tuple[str, str]] = field(default_factory=list)  # a member, and what to read on it
    shared: bool = False  # opened through the module's shared opener

    # The names of new attributes, and the code that opens; all are set as the edits are made.
    backing: dict[str, str] = field(default_factory=dict)
    pid: str | None = None
    switch: str | None = None  # None while there is nothing to open
    inherited: str | None = None
    position: str | None = None
    tell: str | None = None
    saved: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    replay: list[str] = field(default_factory=list)
    getpid: str = "os.getpid"

    @property
    def family(self) -> Family:
        return self.members[0].family

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @property
    def stem(self) -> str:
        return self.members[0].name.strip("_")

    @property
    def first(self) -> str:
        return self.backing[self.members[0].name]

    @property
    def transient(self) -> list[str]:
        """The attributes that belong to one process."""
        return [*self.backing.values(), *filter(None, [self.pid, self.inherited])]

    def reserve_names(self) -> None:
        free, stem = self.family.free_attribute, self.stem
        for name in self.names:
            suffix = "opened" if name.endswith("handle") else "handle"
            self.backing[name] = free(f"_{name.strip('_')}", f"_{name.strip('_')}_{suffix}")
        if self.policy != "use":
            self.pid = free(f"_{stem}_pid")
        if self.policy == "keep":
            self.inherited = free(f"_inherited_{stem}")
        if self.keeps_position:
            self.position, self.tell = free(f"_{stem}_position"), free(f"_tell_{stem}")

    def is_open(self, me: str, getpid: str, *, may_be_unset: bool = False) -> str:
        """A test that reading the attribute here would open nothing."""
        name = self.pid or self.first
        value = f'getattr({me}, "{name}", None)' if may_be_unset else f"{me}.{name}"
        test = f"{value} == {getpid}()" if self.pid else f"{value} is not None"
        return f'"{self.names[0]}" in {me}.__dict__ or {test}' if self.assignable else test
