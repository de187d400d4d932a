"""Pickling methods that leave the copy without an attribute which it needs."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property

from safeify.analysis.model import SentClass
from safeify.rewrite.edits import Edit, Rename, ReplaceExpression, ReplaceStatement
from safeify.rewrite.edits.methods import ExtendMethod
from safeify.rules.classes import StateChange, assignment, change_state, state_claim
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Refused
from safeify.rules.getattr_recursion.lookups import look_up
from safeify.rules.state.attributes import PLANNERS
from safeify.rules.state.hazards import Hazard, add_holdings
from safeify.rules.state.plans import Plan
from safeify.rules.state.readers import ON_THE_ORIGINAL, Readers
from safeify.rules.state.rebuilding import Rebuilder
from safeify.rules.state.wording import RULE
from safeify.semantic import nodes
from safeify.semantic.attributes import AttributeAccess, accesses_in
from safeify.semantic.classes import COPYING_METHODS, Class, Method
from safeify.semantic.pickling import KeyEdit
from safeify.wording import listed_names

_BY_HAND = "send it in `__getstate__`, or make it again in `__setstate__`"
_NOT_NEEDED = (*ON_THE_ORIGINAL, "__repr__", "__str__", "__del__")


class LostAttributes:
    """The search in one sent class that has or inherits a `__getstate__`."""

    def __init__(self, context: Context, sent: SentClass) -> None:
        self._context = context
        self._model = context.model
        self._sent = sent
        self._cls = context.model.cls(sent.definition)
        self._pickling = context.model.pickling(self._cls)
        self._sending = self._pickling.sending
        self._arrival = self._pickling.arrival

    def diagnose(self) -> Iterator[Diagnosis]:
        cls, getstate = self._cls, self._cls.method("__getstate__")
        hooks = ("__reduce__", "__reduce_ex__", "__getnewargs__", "__getnewargs_ex__")
        is_read = self._sending.complete and self._arrival.complete and not cls.has(*hooks)
        # A library's `__setstate__` may make up for what is left out.
        if not (getstate and is_read and cls.inherited_pickling in ("plain", "restores")):
            return
        lost = [name for name in self._candidates() if self._stores(name) and self._is_lost(name)]
        for name in lost:
            if misnamed := self._misnamed(name):
                yield self._rename(name, misnamed)
                return
        needed = {name: read for name in lost if (read := self._needing_read(name))}
        if not needed:
            return
        names = listed_names([cls.spell(name) for name in needed])
        symbol, reader = getstate.definition.symbol, next(iter(needed.values())).site.inside
        try:
            remedy: Fix | Refusal = self._fix(getstate, list(needed))
        except Refused as refused:
            remedy = refused.refusal
        yield Diagnosis(
            RULE,
            getstate.owner.path,
            getstate.node.lineno,
            getstate.definition.end_line,
            symbol,
            f"`{symbol}` loses {names}, which `{reader.symbol}` needs in the copy.",
            "RecursionError" if reader.name == "__getattr__" else "AttributeError in the worker",
            self._sent.passage,
            remedy,
        )

    @cached_property
    def _readers(self) -> Readers:
        return Readers(self._model, self._cls, self._sent.passage)

    # --- What is lost

    def _candidates(self) -> list[str]:
        """The attributes that may not arrive. Where all are sent, only those that are taken out."""
        if self._arrival.installs and self._sending.listed is None:
            return list(dict.fromkeys(edit.key for edit in self._sending.edits if edit.key))
        return list(dict.fromkeys(s.name for s in self._model.attributes.stores_of(self._cls)))

    def _accesses(self, name: str) -> list[AttributeAccess]:
        """Those that the class and its bases make, outside their copying methods."""
        bases = reversed(self._cls.lineage)
        found = (a for base in bases for a in self._model.attributes.in_class(base, name))
        return [a for a in found if not (a.method and a.method.name in COPYING_METHODS)]

    def _stores(self, name: str) -> list[AttributeAccess]:
        return [access for access in self._accesses(name) if access.kind in ("store", "update")]

    def _is_lost(self, name: str) -> bool:
        if any(edit.key == name and not edit.removes for edit in self._arrival.edits):
            return False
        edits = [edit for edit in self._sending.edits if edit.key == name]
        if any(edit.blanks for edit in edits):
            return self._lock(name) is not None  # None will do for most things, but for no lock.
        if self._cls.definer(name) or any(not edit.removes for edit in edits):
            return False
        if edits or not self._arrival.installs:
            return True
        return self._sending.listed is not None and name not in self._sending.listed

    def _needing_read(self, name: str) -> AttributeAccess | None:
        """A read that must fail: nothing asks if the attribute is there, and no worker sets it."""
        cls = self._cls
        if not (self._readers.entries or cls.has("__getattr__")):
            return None
        attribute = self._model.attribute(cls, name)
        reads = [access for access in attribute.own if access.kind in ("read", "update")]
        if any(read.asks_if_present or read.file.flow.catcher(read.node) for read in reads):
            return None
        if any(edit.key == name and edit.blanks for edit in self._sending.edits):
            if any(read.is_test for read in reads):
                return None
        elif cls.has("__getattr__") and look_up(self._model, cls, name).kind != "recurses":
            return None
        setters = (store.site.inside for store in self._stores(name) if store.kind == "store")
        if not attribute.always_set or any(map(self._readers.in_worker, setters)):
            return None
        return next(filter(self._runs_on_the_copy, reads), None)

    def _runs_on_the_copy(self, read: AttributeAccess) -> bool:
        method = read.method
        if not method or method.name in _NOT_NEEDED or self._cls.method(method.name) != method:
            return False
        if method.name == "__getattr__":
            return True
        return bool(self._readers.entries) and self._readers.in_worker(method.definition)

    def _lock(self, name: str) -> Hazard | None:
        """The attribute, if it is a lock or a thread-local."""
        holdings = (
            holding
            for holding in self._sent.holdings
            if holding.attribute == name and holding.resource.entry.kind in ("lock", "thread-local")
        )
        found: dict[tuple[Class, str], Hazard] = {}
        add_holdings(self._model, self._cls, holdings, found)
        return next(iter(found.values()), None)

    # --- A value that is restored under the wrong name

    def _misnamed(self, name: str) -> KeyEdit | None:
        """Where `__setstate__` makes the attribute's value, under a name that nothing reads."""
        made = {ast.dump(s.value) for s in self._stores(name) if isinstance(s.value, ast.Call)}
        for edit in self._arrival.edits:
            is_alike = edit.value is not None and ast.dump(edit.value) in made
            unknown = edit.key if edit.key and is_alike and not self._stores(edit.key) else None
            if unknown and self._model.attribute(self._cls, unknown).reads.is_surely_empty:
                return edit
        return None

    def _rename(self, name: str, edit: KeyEdit) -> Diagnosis:
        owner, node, symbol = edit.method.owner, edit.node, edit.method.definition.symbol
        renaming: Edit | None = None
        if isinstance(node, ast.Subscript):
            renaming = ReplaceExpression(owner.path, node.slice, f'"{name}"')
        elif isinstance(node, ast.Attribute):
            renaming = Rename(owner.path, node, owner.spell(name))
        elif isinstance(node, ast.keyword):
            renaming = Rename(owner.path, node, name)
        remedy: Fix | Refusal = Refusal("the name is not plain to change", f"name it `{name}`")
        if renaming:
            remedy = Fix(f"Name it `{name}`.", (renaming,), frozenset({state_claim(self._cls)}))
        return Diagnosis(
            RULE,
            owner.path,
            node.lineno,
            node.end_lineno or node.lineno,
            symbol,
            f"`{symbol}` makes `{name}` again under the name `{edit.key}`, which nothing reads.",
            "AttributeError or TypeError, when the copy uses it",
            self._sent.passage,
            remedy,
        )

    # --- Sending what is lost, or making it again

    def _fix(self, getstate: Method, names: list[str]) -> Fix | Refusal:
        owner = getstate.owner
        if any(self._stores(name)[-1].owner not in owner.lineage for name in names):
            owner = self._cls  # It is a subclass's attribute, which the base knows nothing of.
        rebuilder, plans = Rebuilder(self._model, owner), []
        for name in names:
            if not (plan := self._plan(owner, name, rebuilder)):
                return self._send_everything(getstate, name)
            plans.append(plan)
        change = StateChange.merge(plan.change for plan in plans)
        result = change_state(self._context, owner.definition, change)
        if isinstance(result, Refusal):
            return result
        doubt = next((plan.doubt for plan in plans if plan.doubt), None)
        edits = (*rebuilder.take_edits(), *result.edits)
        return Fix(plans[0].summary, edits, result.claims, doubt)

    def _plan(self, owner: Class, name: str, rebuilder: Rebuilder) -> Plan | None:
        """None if the state has no room for one more attribute."""
        store, remake = self._stores(name)[-1], "Make a new one in `__setstate__`."
        if lock := self._lock(name):
            plan = PLANNERS[lock.entry.kind](lock, self._readers, rebuilder)
            if not plan or not plan.change.rebuild:
                raise Refused("the state does not say whether there was one", _BY_HAND)
            made = [assignment(owner, key, value) for key, value in plan.change.rebuild.items()]
            return Plan(remake, StateChange(restore=(*made, *plan.change.restore)), (), plan.doubt)
        if any(edit.key == name for edit in self._sending.edits):
            if not (
                store.value and Hazard(self._model, owner, name).is_empty_container(store.value)
            ):
                raise Refused("it is left out on purpose, and cannot be made again", _BY_HAND)
            is_cache = "cache" in name.lower() or "memo" in name.lower()
            doubt = None if is_cache else f"the copy may need what `{owner.spell(name)}` held"
            restore = (assignment(owner, name, ast.unparse(store.value)),)
            return Plan(remake, StateChange(restore=restore), doubt=doubt)
        if any(holding.attribute == name for holding in self._sent.holdings):
            raise Refused(f"`{owner.spell(name)}` does not pickle", _BY_HAND)
        getstate = self._cls.method("__getstate__")
        if not (
            self._arrival.installs and getstate and self._pickling.returns_attributes(getstate)
        ):
            return None
        change = StateChange(reset={name: f"self.{owner.spell(name)}"})
        return Plan("Send it too.", change, doubt=self._may_not_pickle([store]))

    def _send_everything(self, getstate: Method, marker: str) -> Fix:
        """Send the whole `__dict__`: calling `__init__` again would lose what was set since."""
        owner, setstate = getstate.owner, self._cls.method("__setstate__")
        body = nodes.code_of(getstate.node)
        is_alone = owner is self._cls and not owner.has_slots and not self._sent.holdings
        is_alone &= all(each.names.isdisjoint(COPYING_METHODS) for each in owner.subclasses)
        is_plain = len(body) == 1 and isinstance(body[0], ast.Return) and not self._sending.whole
        if not (
            is_alone
            and is_plain
            and setstate
            and setstate.owner is owner
            and all(isinstance(each, ast.Assign) for each in nodes.code_of(setstate.node))
        ):
            raise Refused("the state has a form of its own", _BY_HAND)
        sent = {access.name for access in accesses_in(getstate)}
        family = (owner, *owner.subclasses)
        stores = [store for each in family for store in self._model.attributes.stores_of(each)]
        code = (
            f'if isinstance(state, dict) and "{marker}" in state:\n'
            "    self.__dict__.update(state)\n"
            "    return\n"
            "# Older pickles hold less."
        )
        variables = tuple(
            zip(("self", "state"), nodes.positional_names(setstate.node), strict=False)
        )
        edits = (
            ReplaceStatement(owner.path, body[0], f"return {getstate.self_name}.__dict__.copy()"),
            ExtendMethod(owner.path, setstate.node, (code,), variables),
        )
        summary = "Send the whole `__dict__`, and go on reading pickles of the old form."
        doubt = self._may_not_pickle([store for store in stores if store.name not in sent])
        return Fix(summary, edits, frozenset({state_claim(owner)}), doubt)

    def _may_not_pickle(self, stores: list[AttributeAccess]) -> str | None:
        """A doubt, unless all that some stores store is plain data or the project's own."""
        for store in stores:
            if store.value and not self._is_plain_data(store, store.value):
                name = self._cls.spell(store.name)
                return f"`{name}` may be left out because it does not pickle"
        return None

    def _is_plain_data(self, store: AttributeAccess, value: ast.expr) -> bool:
        found, effects = store.file.resolve(value), self._model.catalog.effects
        makers = [name.removesuffix("()") for name in found.library]
        if isinstance(value, ast.Call):
            callee = store.file.callee(value)
            if not (callee.classes or callee.functions or callee.library):
                return False
            makers += callee.library
        is_local = any("<" in each.symbol for each in (*found.functions, *found.instances))
        return not is_local and all(
            name not in self._model.catalog.handles
            and any(effects.find(does, (name,)) for does in ("computes", "repeats", "deep-copies"))
            for name in makers
        )
