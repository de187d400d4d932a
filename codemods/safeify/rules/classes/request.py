"""What a rule asks of a class's pickling methods, and what it gets back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from safeify.rewrite.edits import Edit
from safeify.rewrite.edits.code import Code

_LISTED_CHARACTERS = 24  # With more, the sentence would not fit on a line.


@dataclass(frozen=True)
class StateChange:
    """Attributes are named as in `__dict__`, so mangled if private. Code calls the object `self`.

    The fields take effect in the order in which they stand here.
    """

    # As it is sent:
    reset: Mapping[str, str] = field(default_factory=dict)  # attribute = expression to send
    omit: tuple[str, ...] = ()  # absent in the copy; the original need not have them
    adjust: tuple[str, ...] = ()  # statements that change the dict `state`
    # As it arrives, once the copy has its state:
    rebuild: Mapping[str, str] = field(default_factory=dict)  # left out, then set to this
    restore: tuple[Code, ...] = ()  # statements
    reason: str = ""  # a comment for a new `__getstate__`
    # `copy.copy` goes on sharing every attribute, where the project copies these objects.
    keep_copies: bool = False
    # `copy.deepcopy` could copy what is now left out, and goes on doing so where it is used.
    keep_deep_copies: bool = False
    # Changes to the class's own `__slots__`, if it has any.
    add_slots: tuple[str, ...] = ()
    remove_slots: tuple[str, ...] = ()

    @classmethod
    def merge(cls, changes: Iterable[StateChange]) -> StateChange:
        changes = list(changes)
        return cls(
            reset={name: value for each in changes for name, value in each.reset.items()},
            omit=tuple(name for each in changes for name in each.omit),
            adjust=tuple(code for each in changes for code in each.adjust),
            rebuild={name: value for each in changes for name, value in each.rebuild.items()},
            restore=tuple(code for each in changes for code in each.restore),
            reason=next((each.reason for each in changes if each.reason), ""),
            keep_copies=any(each.keep_copies for each in changes),
            keep_deep_copies=any(each.keep_deep_copies for each in changes),
        )

    @property
    def changes_what_is_sent(self) -> bool:
        return bool(self.reset or self.omit or self.adjust or self.rebuild)

    @property
    def purpose(self) -> str:
        """A sentence that says why a new `__getstate__` is there. Empty if its code shows that."""
        blanked = (name for name, value in self.reset.items() if value == "None")
        names = [f"`{name}`" for name in dict.fromkeys((*self.rebuild, *blanked, *self.omit))]
        if self.reason or not names:
            return self.reason
        listed = " and ".join(names)
        if len(names) > 2 or len(listed) > _LISTED_CHARACTERS:
            return "Leave out what cannot be pickled for a worker process."
        return f"Leave out {listed}, which cannot be pickled for a worker."

    @property
    def overrides(self) -> dict[str, str] | None:
        """The entries that replace those of the state, if the change needs no statements."""
        if self.omit or self.adjust:
            return None
        return {**dict.fromkeys(self.rebuild, "None"), **self.reset}

    def sending_statements(self, *, deleting: bool = False) -> list[str]:
        """Statements that make the change to a dict called `state`."""
        left_out = [name for name in self.rebuild if name not in (*self.reset, *self.omit)]
        form = 'del state["{}"]' if deleting else 'state["{}"] = None'
        return [
            *map(form.format, left_out),
            *(f'state["{name}"] = {value}' for name, value in self.reset.items()),
            *(f'state.pop("{name}", None)' for name in self.omit),
            *self.adjust,
        ]


@dataclass(frozen=True)
class StateEdits:
    """The parts of a `Fix`."""

    edits: tuple[Edit, ...]
    claims: frozenset[str]
    doubt: str | None = None
