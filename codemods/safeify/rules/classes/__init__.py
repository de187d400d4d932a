"""Writes and extends the methods that decide how a class is pickled, for any rule."""

from safeify.rules.classes.change import (
    can_restore,
    change_state,
    doubt_about_new_attributes,
    state_claim,
)
from safeify.rules.classes.new_methods import assignment
from safeify.rules.classes.request import StateChange, StateEdits

__all__ = [
    "StateChange",
    "StateEdits",
    "assignment",
    "can_restore",
    "change_state",
    "doubt_about_new_attributes",
    "state_claim",
]
