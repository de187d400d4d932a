"""Each attribute of a sent class that holds unpicklable state, and what is done with it."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from safeify.analysis.model import Holding, Passage, SentClass
from safeify.catalog.handles import Handle
from safeify.semantic import nodes
from safeify.semantic.attributes import Attribute, AttributeAccess, accesses_in
from safeify.semantic.classes import COPYING_METHODS, Class
from safeify.semantic.files import Site
from safeify.semantic.model import Model

KINDS = (
    *("lock", "thread-local", "pool", "thread", "process", "shared", "view", "module"),
    *("generator", "iterator", "counter", "weakref", "cache", "standard", "index", "other"),
)


@dataclass(frozen=True)
class Value:
    """One of the things that a store may put in the attribute."""

    store: AttributeAccess
    node: ast.expr | None  # None where it is not written out


@dataclass(eq=False)
class Hazard:
    """An attribute, with the class whose pickling methods should deal with it."""

    model: Model
    home: Class
    name: str  # the key in `__dict__`
    holdings: list[Holding] = field(default_factory=list)
    carriers: list[Class] = field(default_factory=list)  # the concrete classes that are sent

    @property
    def first(self) -> Holding:
        """The holding with the surest route."""
        return min(self.holdings, key=lambda h: (sureness(h.resource.passage), h.stored_at))

    @property
    def entry(self) -> Handle:
        return self.first.resource.entry

    @property
    def passage(self) -> Passage:
        passages = (holding.resource.passage for holding in self.holdings)
        from_test = all(passage.from_test or passage.speculative for passage in passages)
        first = self.first.resource.passage
        return replace(first, from_test=first.from_test and from_test)

    @property
    def nested(self) -> bool:
        """Whether the attribute is a container, with the resource somewhere in it."""
        return any(holding.nested for holding in self.holdings)

    @cached_property
    def makers(self) -> list[Site]:
        """The expressions that make the resource."""
        return list(dict.fromkeys(self.model.site(h.resource.made_at) for h in self.holdings))

    # --- In code and in messages

    @property
    def code(self) -> str:
        return f"self.{self.home.spell(self.name)}"

    @property
    def code_or_none(self) -> str:
        """Code that reads it, and gives None where it is absent."""
        return self.code if self.always_set else f'getattr(self, "{self.name}", None)'

    @property
    def label(self) -> str:
        return f"`{self.code}`"

    # --- What is stored in it

    @property
    def attribute(self) -> Attribute:
        return self.model.attribute(self.home, self.name)

    @cached_property
    def writes(self) -> list[AttributeAccess]:
        """Those of the program itself, without what happens as the object is copied."""
        found = self.attribute.writes
        return [a for a in found if not (a.method and a.method.name in COPYING_METHODS)]

    @cached_property
    def always_set(self) -> bool:
        is_deleted = any(each.kind == "delete" for each in self.writes)
        return self.attribute.always_set and not is_deleted and not _is_made_bare(self.home)

    @cached_property
    def _alternatives(self) -> list[Value]:
        stores = (each for each in self.writes if each.kind != "delete" and each.certain)
        return [Value(store, node) for store in stores for node in _alternatives(store)]

    @cached_property
    def values(self) -> list[Value]:
        """All that is stored in it, but None."""
        return [value for value in self._alternatives if not _is_none(value)]

    @cached_property
    def may_be_none(self) -> bool:
        # `lock or Lock()` is never None, whatever `lock` is.
        nones = (each for each in self._alternatives if _is_none(each) and not _has_fallback(each))
        return any(nones) or any(each.clears for each in self.writes if each.kind == "store")

    @cached_property
    def set_from_outside(self) -> bool:
        own = {method.definition for cls in self.home.relatives for method in cls.own_methods}
        storers = (holding.stored_in for holding in self.holdings)
        return any(each not in own and each.kind != "class" for each in storers)

    @cached_property
    def other_values(self) -> list[Value]:
        """What may be stored instead of the resource, and would be lost with it."""
        return [value for value in self.values if not self._is_resource(value)]

    @property
    def unseen_store(self) -> str | None:
        """A doubt, unless it is shown that `values` is all that the attribute can hold."""
        for store in self.writes:
            if not store.certain and not store.clears:
                return f"{store.site.where} may put something else in {self.label}"
        if setter := self.model.namespace(self.home).setter_of(self.name):
            return f"{setter.where} may put something else in {self.label}, by a computed name"
        is_complete = self.attribute.writes.complete
        return None if is_complete else f"too many files use the name of {self.label} to read"

    @property
    def is_lazy(self) -> bool:
        """Whether the class makes it again whenever it finds None."""
        testers = {read.method for read in self.reads if read.is_test}
        stores = [value.store for value in self.values]
        return bool(stores) and all(
            store.method and store.method in testers and not store.in_constructor
            for store in stores
        )

    @cached_property
    def reads(self) -> list[AttributeAccess]:
        return list(self.attribute.reads)

    def made_in(self, value: Value) -> list[ast.AST]:
        """The expressions within a value that make the resource."""
        made = {site.node for site in self.makers}
        return [n for n in nodes.descendants(value.node) if n in made] if value.node else []

    @cached_property
    def added(self) -> list[Value]:
        """What is put into the container that it holds, by item or by a method."""
        found = []
        for read in self.reads:
            user, call = read.site.parent, nodes.method_call(read.file, read.node)
            if user and isinstance(getattr(user, "ctx", None), ast.Store):
                found.append(Value(read, nodes.assigned_value(read.file, user)))
            elif call and self.model.effects(read.site.at(call)).does("adds"):
                found += [Value(read, item) for item in call.args[-1:]]
        return found

    def is_empty_container(self, node: ast.expr | None) -> bool:
        match node:
            case ast.List([]) | ast.Dict([]):
                return True
            case ast.Call(args=[], keywords=[]):
                word = nodes.called_name(node)
                makers = self.model.catalog.effects.calls("passes-items")
                return any(name.rpartition(".")[2] == word for name in makers)
        return False

    def _is_resource(self, value: Value) -> bool:
        if self.made_in(value) or (self.nested and self.is_empty_container(value.node)):
            return True
        if value.node is None:
            statement = value.store.site.statement
            lines = range(statement.lineno, nodes.end(statement)[0] + 1)
            return any(holding.stored_at.line in lines for holding in self.holdings)
        resolved = value.store.file.resolve(value.node)
        if resolved.unknown or resolved.constants - {None} or resolved.classes:
            return False
        kinds = {holding.resource.entry.kind for holding in self.holdings}
        if resolved.modules or resolved.instances or resolved.functions:
            return bool(resolved.modules) and kinds == {"module"} and not resolved.instances
        handles = self.model.catalog.handles
        entries = [handles.get(name.removesuffix("()")) for name in resolved.library]
        return bool(entries) and all(entry and entry.kind in kinds for entry in entries)


def find_hazards(model: Model, sent: SentClass, into: dict[tuple[Class, str], Hazard]) -> None:
    """Add those of one sent class. Classes that share a base share its hazards."""
    cls = model.cls(sent.definition)
    holdings = [
        holding
        for holding in sent.holdings
        if holding.resource.entry.kind in KINDS
        and holding.resource.passage.pickled
        and not holding.dropped
        and cls.inherited_pickling != "discards"
        and not _is_dealt_with(model, cls, holding)
    ]
    add_holdings(model, cls, holdings, into)


def add_holdings(
    model: Model, cls: Class, holdings: Iterable[Holding], into: dict[tuple[Class, str], Hazard]
) -> None:
    for holding in holdings:
        if holding.stored_in.name != "__setstate__":
            key = _home(model, cls, holding.attribute), holding.attribute
            hazard = into.setdefault(key, Hazard(model, *key))
            hazard.holdings.append(holding)
            hazard.carriers += [] if cls in hazard.carriers else [cls]


def sureness(passage: Passage) -> tuple[bool, bool]:
    """A key that sorts the surest route first."""
    return passage.speculative, passage.confidence == "likely"


def is_left_out(model: Model, cls: Class, name: str) -> bool:
    """Whether the class's own pickling methods see to an attribute, or may do so."""
    pickling = model.pickling(cls)
    edits = [*pickling.sending.edits]
    edits += pickling.key_edits(pickling.reducer) if pickling.reducer else []
    return not pickling.sending.complete or any(edit.key == name for edit in edits)


def _is_made_bare(cls: Class) -> bool:
    """Whether a method makes an instance with `__new__`, other than to fill it as a copy."""
    project = cls.project
    return any(
        "__new__" in project.summary(method).attributes
        for relative in cls.relatives
        for method in project.children(relative.definition)
        if method.name not in ("__new__", *COPYING_METHODS)
    )


def _is_dealt_with(model: Model, cls: Class, holding: Holding) -> bool:
    if not holding.resource.entry.pickles:
        return is_left_out(model, cls, holding.attribute)
    # What pickles, and arrives empty, needs its contents read.
    methods = filter(None, [*cls.chain("__getstate__"), model.pickling(cls).reducer])
    return any(a.name == holding.attribute for method in methods for a in accesses_in(method))


def _home(model: Model, cls: Class, name: str) -> Class:
    """The base that stores an attribute, unless its methods would not be the ones that run."""
    owners = (
        base
        for base in reversed(cls.lineage)
        if any(access.kind == "store" for access in model.attributes.in_class(base, name))
    )
    home = next(owners, cls)
    for nearer in cls.lineage[: cls.lineage.index(home)]:
        getstate = nearer.own_method("__getstate__")
        if getstate and not nodes.delegates(getstate.node):
            return nearer
    has_same_bases = cls.inherited_pickling == home.inherited_pickling and all(
        cls.definer(method, after=home) is home.definer(method, after=home)
        for method in ("__getstate__", "__setstate__")
    )
    return home if has_same_bases else cls


def _alternatives(store: AttributeAccess) -> list[ast.expr | None]:
    """What a store may store. For a field with a factory, that is the call which declares it."""
    value, cls = store.value, store.field_of
    if cls and isinstance(value, ast.Call) and cls.declares_field(value):
        default = value if cls.factory_of(value) else nodes.keyword(value, "default")
        return [default]
    return [*store.file.alternatives(value)] if value else [None]


def _is_none(value: Value) -> bool:
    """Whether it is None, or a parameter for which no caller passes anything else."""
    if not isinstance(value.node, ast.Name):
        return nodes.is_none(value.node)
    found = value.store.file.resolve(value.node)
    if value.store.file.values_at(value.node):  # What is assigned to it is listed by itself.
        return found.constants == {None} and not _is_passed_more(value)
    rest = (found.functions, found.classes, found.instances, found.modules, found.library)
    return found.constants == {None} and not (found.unknown or any(rest))


def _is_passed_more(value: Value) -> bool:
    """Whether a parameter that is also assigned is given anything but None."""
    assert isinstance(value.node, ast.Name)
    file = value.store.file
    found = file.resolve(file.variable(value.node).loads[0])
    return bool(found.unknown or found.library or found.instances or found.modules)


def _has_fallback(value: Value) -> bool:
    if value.node is None:
        return False
    file, outer = value.store.file, value.store.file.parent(value.node)
    if isinstance(outer, ast.BoolOp) and isinstance(outer.op, ast.Or):
        return value.node is not outer.values[-1]
    return isinstance(value.node, ast.Name) and bool(file.values_at(value.node))
