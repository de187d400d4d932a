"""Collects all the edits to one class into one fix."""

from __future__ import annotations

import ast
import itertools

from safeify.analysis.model import Definition
from safeify.rewrite.annotations import is_annotated
from safeify.rewrite.edits import Edit, InsertBefore, ReplaceExpression
from safeify.rewrite.edits.code import Code
from safeify.rewrite.edits.reopening import Declare
from safeify.rules.classes import StateChange, change_state, doubt_about_new_attributes
from safeify.rules.context import Context
from safeify.rules.diagnosis import Fix, Refusal
from safeify.rules.handles import sharing, wording
from safeify.rules.handles.attributes import HandleAttribute
from safeify.rules.handles.sharing import SharedOpeners
from safeify.semantic import nodes
from safeify.semantic.classes import Class, Method
from safeify.semantic.files import Site


class ClassChange:
    def __init__(self, context: Context, cls: Class, openers: SharedOpeners) -> None:
        self.context, self.cls, self.path = context, cls, cls.path
        self.is_typed = is_annotated(cls.node)
        self.edits: list[Edit] = []
        # What a pickled copy gets in place of an attribute, what it lacks, and what it runs.
        self.reset: dict[str, str] = {}
        self.omit: list[str] = []
        self.adjust: list[str] = []
        self.restore: list[Code] = []
        self.pickled_by: Definition = cls.definition
        self.keep_copies = False
        self.old_slots: list[str] = []
        self.new_slots: list[str] = []
        self._defaults: list[tuple[str, str, str]] = []
        self._openers = openers
        self._reserved: set[str] = set()

    def free_name(self, *wanted: str) -> str:
        """The first of some names that no attribute or method of the class has yet."""

        def is_free(name: str) -> bool:
            is_member = any(name in each.names for each in self.cls.relatives)
            is_used = self.context.model.attribute(self.cls, name).accesses.items
            return not (name in self._reserved or is_member or is_used)

        numbered = (f"{wanted[-1]}_{number}" for number in itertools.count(2))
        name = next(filter(is_free, itertools.chain(wanted, numbered)))
        self._reserved.add(name)
        return name

    def release(self, *names: str) -> None:
        self._reserved.difference_update(names)

    def replace(self, site: Site, code: str) -> None:
        assert isinstance(site.node, ast.expr)
        self.edits.append(ReplaceExpression(site.path, site.node, code))

    def set_default(self, name: str, value: str = "None", kind: str = "") -> None:
        """Give the class an attribute, for the instances that do not have their own yet."""
        self._defaults.append((name, kind, value))

    def shared_callees(self, members: list[HandleAttribute]) -> dict[Site, str]:
        """The shared opener that each of some functions is to give way to."""
        found = {}
        for opening in sharing.needing_opener(members):
            function = opening.site.file.function_around(opening.site.node)
            if opening.call and not sharing.is_shared_opener(function):
                found[opening.site.at(opening.call.func)], edits = self._openers.define(
                    opening, members
                )
                self.edits += edits
        return found

    def place_for(self, method: Method, names: list[str]) -> ast.stmt:
        """New members go below a method, unless they would hide a global from a later signature."""
        body = self.cls.node.body
        if method.node not in body:
            return body[-1]
        later = nodes.executed(body[body.index(method.node) + 1 :])
        hides = any(isinstance(node, ast.Name) and node.id in names for node in later)
        return body[-1] if hides else method.node

    def place_below_opening(self, members: list[HandleAttribute]) -> ast.stmt:
        own = (s.method for m in members for s in m.stores if s.method.owner is self.cls)
        return self.place_for(next(own), [member.name for member in members])

    def fix(self, summary: str, doubt: str | None) -> Fix | Refusal:
        edits, body = list(self.edits), self.cls.node.body
        claims = {f"handles of {cls.path}:{cls.definition.symbol}" for cls in self.cls.relatives}
        if self._defaults:
            first = next(each for each in body if isinstance(each, nodes.Def))
            is_apart = body.index(first) > 0
            edits.append(
                Declare(self.path, InsertBefore, first, tuple(self._defaults), is_apart, 1)
            )
        if self.reset or self.omit or self.adjust or (self.new_slots and self.cls.own_slots):
            wanted = StateChange(
                reset=self.reset,
                omit=tuple(self.omit),
                adjust=tuple(self.adjust),
                restore=tuple(self.restore),
                reason=wording.REOPENED if self.restore else wording.LEFT_OUT,
                keep_copies=self.keep_copies,
                add_slots=tuple(self.new_slots),
                remove_slots=tuple(self.old_slots),
            )
            state = change_state(self.context, self.pickled_by, wanted)
            if isinstance(state, Refusal):
                return state
            edits += state.edits
            claims |= state.claims
            doubt = doubt or state.doubt
        if self.new_slots:
            doubt = doubt or doubt_about_new_attributes(self.context.model, self.cls)
        return Fix(summary, tuple(edits), frozenset(claims), doubt)
