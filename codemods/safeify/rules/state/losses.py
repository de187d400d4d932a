"""Pickling methods that leave the copy without an attribute which it needs."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property

from safeify.analysis.model import SentClass
from safeify.rewrite.edits import Edit, Rename, ReplaceExpression, ReplaceStatement
from safeify.rewrite.edits.methods import ExtendMethod
from safeify.rules import syntax
from safeify.rules.classes import ClassShape, StateChange, change_state, existing
from safeify.rules.classes.change import state_claim
from safeify.rules.classes.shape import CONSTRUCTORS, Method
from safeify.rules.classes.stores import Store, always_set, stores_of
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal
from safeify.rules.getattr_recursion.lookups import look_up
from safeify.rules.state.cure import Cure
from safeify.rules.state.held import Held, gather, is_empty_container
from safeify.rules.state.locks import cure_lock, cure_thread_local
from safeify.rules.state.pairs import Arrival, KeyEdit, arrival_of, sending_of
from safeify.rules.state.recipes import Workshop
from safeify.rules.state.usage import COPYING_METHODS, Read, Usage
from safeify.rules.state.wording import RULE

_PLAIN_LIBRARIES = (
    *("builtins.", "collections.", "copy.", "datetime.", "json.", "math.", "numpy."),
    *("os.path.", "pathlib.", "re.compile", "yaml."),
)
_BY_HAND = "send it in `__getstate__`, or make it again in `__setstate__`"


class Losses:
    def __init__(self, context: Context, usage: Usage, sent: SentClass, shape: ClassShape) -> None:
        self.context = context
        self.usage = usage
        self.sent = sent
        self.shape = shape
        self.sending = sending_of(shape)
        self.arrival: Arrival = arrival_of(shape)

    @cached_property
    def stores(self) -> list[Store]:
        return [
            store
            for store in stores_of(self.shape)
            if not store.method or store.method.node.name not in COPYING_METHODS
        ]

    def diagnose(self) -> Iterator[Diagnosis]:
        shape, getstate = self.shape, self.shape.method("__getstate__")
        hooks = ("__reduce__", "__reduce_ex__", "__getnewargs__", "__getnewargs_ex__")
        if not getstate or any(map(shape.definer, hooks)):
            return
        if not (self.sending.understood and self.arrival.understood):
            return
        if shape.inherited_pickling not in ("plain", "restores"):
            return  # the library's `__setstate__` may make up for it
        if self.arrival.installs and not self.sending.edits and self.sending.listed is None:
            return
        lost = [
            name for name in dict.fromkeys(s.attribute for s in self.stores) if self._is_lost(name)
        ]
        for name in lost:
            if misnamed := self._misnamed(name):
                yield self._rename(name, misnamed)
                return
        needed = {name: read for name in lost if (read := self._needed_by(name))}
        if needed:
            names = syntax.listed([shape.spell(name) for name in needed])
            reader = next(iter(needed.values())).function.symbol
            symbol = getstate.definition.symbol
            yield Diagnosis(
                RULE,
                getstate.owner.path,
                getstate.node.lineno,
                getstate.definition.end_line,
                symbol,
                f"`{symbol}` loses {names}, which `{reader}` needs in the copy.",
                "RecursionError"
                if reader.endswith(".__getattr__")
                else "AttributeError in the worker",
                self.sent.passage,
                self._remedy(getstate, list(needed)),
            )

    def _is_lost(self, name: str) -> bool:
        if any(edit.key == name and not edit.removes for edit in self.arrival.edits):
            return False
        edits = [edit for edit in self.sending.edits if edit.key == name]
        if any(edit.blanks for edit in edits):
            return self._held(name) is not None  # None will do for most things, but for no lock
        if self.shape.definer(name) or any(not edit.removes for edit in edits):
            return False
        if edits or not self.arrival.installs:
            return True
        return self.sending.listed is not None and name not in self.sending.listed

    def _needed_by(self, name: str) -> Read | None:
        """A read that must fail: nothing asks if the attribute is there, and no worker sets it."""
        shape = self.shape
        if not self.usage.may_read_the_copy(shape, self.sent.passage):
            return None
        reads = [read for read in self.usage.own_reads(shape, name) if read.method]
        if any(read.asks_if_present or _catches(read) for read in reads):
            return None
        if any(edit.key == name and edit.blanks for edit in self.sending.edits):
            if any(read.is_test for read in reads):
                return None
        elif shape.definer("__getattr__") and look_up(shape, name).kind != "recurses":
            return None
        later = [s.method for s in self.stores if s.attribute == name and not s.in_constructor]
        if not always_set(shape, name):
            return None
        if any(method and self.usage.in_worker(shape, method.definition) for method in later):
            return None
        for read in reads:
            assert read.method
            if read.method_name in (
                *CONSTRUCTORS,
                *COPYING_METHODS,
                "__repr__",
                "__str__",
                "__del__",
            ):
                continue
            if shape.method(read.method_name) == read.method and self._runs_on_the_copy(read):
                return read
        return None

    def _runs_on_the_copy(self, read: Read) -> bool:
        if read.method_name == "__getattr__":
            return True
        seen = self.usage.receiver_is_seen(self.shape, self.sent.passage)
        return seen and self.usage.in_worker(self.shape, read.function)

    def _held(self, name: str) -> Held | None:
        """The attribute, if it is a lock or a thread-local."""
        holdings = [
            holding
            for holding in self.sent.holdings
            if holding.attribute == name and holding.resource.entry.kind in ("lock", "thread-local")
        ]
        gathered: dict[object, Held] = {}
        gather(self.usage, self.shape, holdings, gathered)
        return next(iter(gathered.values()), None)

    def _misnamed(self, name: str) -> KeyEdit | None:
        """Where `__setstate__` makes the attribute's value, under a name that nothing reads."""
        known = {store.attribute for store in self.stores}
        if all(edit.key in known for edit in self.arrival.edits):
            return None
        made = {
            ast.dump(store.value)
            for store in self.stores
            if store.attribute == name and isinstance(store.value, ast.Call)
        }
        for edit in self.arrival.edits:
            alike = edit.value is not None and ast.dump(edit.value) in made
            if (
                edit.key
                and edit.key not in known
                and alike
                and not self.usage.reads(self.shape, edit.key)
            ):
                return edit
        return None

    def _rename(self, name: str, edit: KeyEdit) -> Diagnosis:
        owner = edit.method.owner
        node = edit.node
        renaming: Edit | None = None
        if isinstance(node, ast.Subscript):
            renaming = ReplaceExpression(owner.path, node.slice, f'"{name}"')
        elif isinstance(node, ast.Attribute):
            renaming = Rename(owner.path, node, owner.spell(name))
        elif isinstance(node, ast.keyword):
            renaming = Rename(owner.path, node, name)
        remedy: Fix | Refusal = Refusal("the name is not plain to change", f"name it `{name}`")
        if renaming:
            remedy = Fix(f"Name it `{name}`.", (renaming,), frozenset({state_claim(self.shape)}))
        symbol = edit.method.definition.symbol
        return Diagnosis(
            RULE,
            owner.path,
            node.lineno,
            node.end_lineno or node.lineno,
            symbol,
            f"`{symbol}` makes `{name}` again under the name `{edit.key}`, which nothing reads.",
            "AttributeError or TypeError, when the copy uses it",
            self.sent.passage,
            remedy,
        )

    def _remedy(self, getstate: Method, names: list[str]) -> Fix | Refusal:
        owner = getstate.owner
        stores = {s.attribute: s for s in self.stores if s.attribute in names}
        if any(store.owner not in owner.lineage for store in stores.values()):
            owner = self.shape  # a subclass's attribute, which the base knows nothing of
        workshop = Workshop(self.context, owner)
        changes = []
        for name, store in stores.items():
            change = self._change_for(name, store, workshop)
            if isinstance(change, Refusal):
                return change
            if change is None:
                return self._send_everything(getstate, name)
            changes.append(change)
        change = StateChange.merge(changes)
        result = change_state(self.context, owner.definition, change)
        if isinstance(result, Refusal):
            return result
        summary = "Send it too." if change.reset else "Make a new one in `__setstate__`."
        return Fix(summary, (*workshop.edits, *result.edits), result.claims)

    def _change_for(
        self, name: str, store: Store, workshop: Workshop
    ) -> StateChange | Refusal | None:
        """None if the state has no room for one more attribute."""
        home = workshop.home
        if held := self._held(name):
            cure = (cure_lock if held.entry.kind == "lock" else cure_thread_local)(held, workshop)
            if not isinstance(cure, Cure):
                return cure
            if not cure.change.rebuild:
                return Refusal("the state does not say whether there was one", _BY_HAND)
            first = [home.assignment(key, value) for key, value in cure.change.rebuild.items()]
            return StateChange(restore=(*first, *cure.change.restore))
        if any(edit.key == name for edit in self.sending.edits):
            if store.value and is_empty_container(store.value) and _is_cache(name):
                return StateChange(restore=(home.assignment(name, ast.unparse(store.value)),))
            return Refusal("it is left out on purpose, and safeify cannot make it again", _BY_HAND)
        if not self._can_be_sent(store):
            return Refusal(
                f"`{home.spell(name)}` may be left out because it does not pickle", _BY_HAND
            )
        getstate = self.shape.method("__getstate__")
        if self.arrival.installs and getstate and existing.returns_attributes(self.shape, getstate):
            return StateChange(reset={name: f"self.{home.spell(name)}"})
        return None

    def _send_everything(self, getstate: Method, marker: str) -> Fix | Refusal:
        """Calling `__init__` again would lose what was set since, so the whole `__dict__` goes."""
        owner, setstate = getstate.owner, self.shape.method("__setstate__")
        body = syntax.code_of(getstate.node)
        alone = (
            owner is self.shape
            and not owner.has_slots
            and not any(
                name in each.members for each in owner.subclasses for name in COPYING_METHODS
            )
        )
        plain = len(body) == 1 and isinstance(body[0], ast.Return) and not self.sending.whole
        if not (alone and plain and setstate and setstate.owner is owner):
            return Refusal("the state has a form of its own", _BY_HAND)
        sent = {getstate.attribute(node) for node in ast.walk(getstate.node)}
        family = [store for each in (owner, *owner.subclasses) for store in stores_of(each)]
        added = [store for store in family if store.attribute not in sent]
        parameters = syntax.positional_names(setstate.node)
        only_assigns = all(isinstance(each, ast.Assign) for each in syntax.code_of(setstate.node))
        if self.sent.holdings or not only_assigns or not all(map(self._can_be_sent, added)):
            return Refusal("the state has a form of its own", _BY_HAND)
        code = (
            f'if isinstance(state, dict) and "{marker}" in state:\n'
            "    self.__dict__.update(state)\n"
            "    return\n"
            "# Older pickles hold less."
        )
        variables = tuple(zip(("self", "state"), parameters, strict=False))
        edits = (
            ReplaceStatement(owner.path, body[0], f"return {getstate.self_name}.__dict__.copy()"),
            ExtendMethod(owner.path, setstate.node, (code,), variables),
        )
        summary = "Send the whole `__dict__`, and go on reading pickles of the old form."
        return Fix(summary, edits, frozenset({state_claim(owner)}))

    def _can_be_sent(self, store: Store) -> bool:
        if any(holding.attribute == store.attribute for holding in self.sent.holdings):
            return False
        if store.value is None:
            return True
        project, path = self.context.project, store.owner.path
        resolved = project.resolve(path, store.value)
        made = list(resolved.library)
        if isinstance(store.value, ast.Call):
            maker = project.resolve(path, store.value.func)
            if not (maker.classes or maker.functions or maker.library):
                return False
            made += maker.library
        local = any("<" in each.symbol for each in (*resolved.functions, *resolved.instances))
        return not local and all(name.startswith(_PLAIN_LIBRARIES) for name in made)


def _is_cache(name: str) -> bool:
    return "cache" in name.lower() or "memo" in name.lower()


def _catches(read: Read) -> bool:
    return any(
        isinstance(node, ast.Try) and node.handlers for node in read.file.ancestors(read.node)
    )
