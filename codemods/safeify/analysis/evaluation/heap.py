"""What is stored in the attributes of an instance."""

from __future__ import annotations

from typing import NamedTuple

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.branches import is_skipped
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.nearby import nearest_first
from safeify.analysis.evaluation.values import Class, Frame, Instance, Values, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.index.modules import Scope
from safeify.analysis.model import Place


class Stored(NamedTuple):
    """One store into an instance."""

    attribute: str
    place: Place
    scope: Scope
    record: f.Store | None  # None for a field of a dataclass
    frame: Frame
    doubt: int = v.CERTAIN
    link: v.Link = v.Link.PLAIN  # of a store by other code, which nothing leads the search to

    @property
    def adds(self) -> bool:
        """Whether it puts an item into a container that the attribute holds."""
        return bool(self.record and self.record.adds)


class Heap:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator
        self._layouts: dict[Class, dict[str, list[tuple[Class, Scope, f.Store]]]] = {}
        self._fields: dict[Class, dict[str, tuple[Class, f.Field]]] = {}
        self._seen: dict[Instance, dict[tuple[int, Frame], Stored]] = {}
        self._decorators = {name.rpartition(".")[2] for name in evaluator.catalog.class_decorators}
        self._base_calls: dict[Scope, set[tuple[str, str]]] = {}
        self._outside: dict[object, list[Stored]] = {}

    def read(self, instance: Instance, name: str, on_class: Values) -> Values:
        """What `instance.name` holds, besides what its class gives it."""
        is_method = any(type(value) is v.Method for value in on_class)
        stores = self.stores(instance, name, outside=not is_method)
        if instance.arguments and len(stores) > 1:
            stores = [stored for stored in stores if not self._is_left_out(instance, stored)]
        found = self.assigned(instance, stores)
        if v.constants(found or on_class) and f.ANY_ATTRIBUTE in self.layout(instance.cls):
            found[v.OPAQUE] = None  # Its class sets attributes by name, as from a config.
        if self._ev.containers.can_hold_items(found or on_class):
            for stored in stores:
                if stored.adds:
                    merge(found, self.values(instance, stored))
        return found

    def _is_left_out(self, instance: Instance, stored: Stored) -> bool:
        """Whether it is in a branch of a constructor that the instance's arguments do not take."""
        is_own = stored.scope.name == "__init__" and stored.frame.receiver is instance
        record = stored.record
        return bool(is_own and record and is_skipped(self._ev, record.clock, stored.frame))

    def assigned(self, instance: Instance, stores: list[Stored]) -> Values:
        """What the stores put in the attribute itself, and not into a container there."""
        found: Values = {}
        for stored in self._ev.budget.shared(stores):
            if not stored.adds:
                merge(found, self.values(instance, stored))
        return found

    def values(self, instance: Instance, stored: Stored) -> Values:
        if stored.record is None:
            found = self._field_values(instance, stored.attribute)
        else:
            found = self._ev.evaluate(stored.record.value, stored.frame)
        where = instance.cls.scope.name
        if stored.attribute != f.ANY_ATTRIBUTE:
            where += "." + stored.attribute
        place, link = stored.place, self.link(instance, stored)
        return v.step(found, place.path, place.line, f"stored in `{where}`", stored.doubt, link)

    def link(self, instance: Instance, stored: Stored) -> v.Link:
        if stored.record is None:
            return v.Link.PLAIN
        if stored.frame.receiver is not instance or not stored.scope.is_own(stored.record):
            return stored.link if instance.arguments else v.Link.PATCHED
        cls, scope = instance.cls, stored.scope
        name = f.mangle(scope.name, scope.parent.name if scope.parent else "")
        if name != "__init__" and name not in self._ev.hierarchy.setting_up(cls):
            return v.Link.LATE
        return v.Link.BRANCH if scope.module.is_in_a_branch(stored.record.block) else v.Link.PLAIN

    def is_overridden(self, stored: Stored, stores: list[Stored]) -> bool:
        """Whether a base's constructor makes it, and a subclass's always stores something after."""
        instance = stored.frame.receiver
        if stored.scope.name != "__init__" or type(instance) is not Instance or len(stores) < 2:
            return False
        last = self._last_word(instance, stores)
        return last is not None and last.scope is not stored.scope

    def _last_word(self, instance: Instance, stores: list[Stored]) -> Stored | None:
        """The store of mere data that its own constructor always makes, after its bases'."""
        init = self._ev.hierarchy.method(instance.cls, "__init__")
        own = [stored for stored in stores if init and stored.scope is init.scope]
        if not (own and _is_final(own[-1])):
            return None
        classes = self._ev.hierarchy.own_classes(instance.cls)
        others = (m for cls in classes for m in cls.scope.children if m.name != "__init__")
        is_made_again = any(name == "__init__" for m in others for _, name in m.onward_calls)
        return None if is_made_again else own[-1]

    def once_made(self, instance: Instance, name: str) -> Values:
        """What its constructors leave in an attribute, and what other code puts there."""
        stores = self.stores(instance, name)
        if not self._last_word(instance, stores) or f.ANY_ATTRIBUTE in self.layout(instance.cls):
            return self._ev.attributes.of(instance, name)
        return self.assigned(instance, [s for s in stores if not self.is_overridden(s, stores)])

    def follows_its_parameter(self, owner: v.Value | None, name: str) -> bool:
        """Whether an attribute only gets constants, its namesake, or what a call makes of that."""
        if type(owner) is not Instance or f.ANY_ATTRIBUTE in self.layout(owner.cls):
            return False
        for stored in self.stores(owner, name):
            value: f.Expr = stored.record.value if stored.record else [f.NAME, name]
            given = [value]
            if value and value[0] == f.CALL:
                given = stored.scope.module.calls[value[1]].arguments
            is_constant = value and value[0] == f.CONST
            if not (is_constant or any(each and each[:2] == [f.NAME, name] for each in given)):
                return False
        return True

    def attribute_names(self, instance: Instance) -> list[str]:
        cls = instance.cls
        names = [*self.fields(cls), *self.layout(cls)]
        names += [stored.attribute for stored in self._seen.get(instance, {}).values()]
        outside = self._ev.program.index("store")
        for owner in self._ev.hierarchy.own_classes(cls):
            names += [name for name in owner.scope.attributes if name in outside]
        return list(dict.fromkeys(names))

    def is_plain_construction(self, instance: Instance) -> bool:
        """Whether it is made by its class's name, and nothing is seen to be stored into it."""
        made = instance.arguments
        if made is None or instance in self._seen:
            return False
        return made.frame.scope.module.word(made.call.callee) == instance.cls.scope.name

    def own_stores(self, instance: Instance, name: str) -> list[Stored]:
        """Those that its class makes."""
        ev = self._ev
        found = []
        if name in (fields := self.fields(instance.cls)):
            owner, field = fields[name]
            place = owner.scope.place(field.span)
            found.append(Stored(name, place, owner.scope, None, ev.hierarchy.body(owner)))
        for owner, method, store in self.layout(instance.cls).get(name, ()):
            frame = ev.frame(method, ev.hierarchy.body(owner), instance)
            found.append(Stored(name, method.place(store.span), method, store, frame))
        return found

    def stores(self, instance: Instance, name: str, outside: bool = True) -> list[Stored]:
        ev = self._ev
        found = self.own_stores(instance, name)
        seen = [s for s in self._seen.get(instance, {}).values() if s.attribute == name]
        found += seen
        if outside and name != f.ANY_ATTRIBUTE and name in ev.program.index("store"):
            key = instance, name
            others: list[Stored] = ev.remember(self._outside, key, [], self._from_outside, *key)
            found += [s for s in others if all(s.record is not known.record for known in seen)]
        return found

    def layout(self, cls: Class) -> dict[str, list[tuple[Class, Scope, f.Store]]]:
        """By attribute, the stores into `self` by the methods that can run on a class."""
        return self._ev.settle(self._layouts, cls, {}, self._layout, cls)

    def _layout(self, cls: Class) -> dict[str, list[tuple[Class, Scope, f.Store]]]:
        layout: dict[str, list[tuple[Class, Scope, f.Store]]] = {}
        hidden: set[str] = set()
        named: set[tuple[str, str]] = set()  # as in `Base.__init__(self)`
        for owner in self._ev.hierarchy.own_classes(cls):
            methods = [m for m in owner.scope.children if m.kind == "function"]
            for method in methods:
                is_hidden = method.name in hidden and (owner.scope.name, method.name) not in named
                for store in () if is_hidden else method.own_stores:
                    layout.setdefault(store.attribute, []).append((owner, method, store))
            hidden.update(m.name for m in methods if all(n != m.name for _, n in m.onward_calls))
            # A subclass may call any overridden method by the name of its base.
            named |= self._called_through_base(owner.scope)
            hidden.difference_update(name for _, name in self._called_through_base(owner.scope))
        return layout

    def _called_through_base(self, cls: Scope) -> set[tuple[str, str]]:
        """Each base that it calls a method of, or `super()`, with the method's name."""
        if cls not in self._base_calls:
            bases = {*map(cls.module.word, cls.bases), "super()"}
            calls = (call for method in cls.children for call in method.onward_calls)
            self._base_calls[cls] = {call for call in calls if call[0] in bases}
        return self._base_calls[cls]

    def kept_as(self, cls: Class, name: str) -> str:
        """The attribute in which a property's setter keeps what is assigned to `name`."""
        owner = self._ev.hierarchy.defining(cls, name)
        for scope in owner.scope.children_named(name) if owner else ():
            if "setter" in scope.decorator_words and scope.own_stores:
                given = [f.NAME, scope.parameters[-1].name]
                kept = [s for s in scope.own_stores if s.value and s.value[:2] == given]
                return str((kept or scope.own_stores)[0].attribute)
        return name

    def note_stores(self, variable: Values, stores: list[f.Store], frame: Frame) -> None:
        """Take in the `x.name = ...` lines of a variable that has just been evaluated."""
        scope = frame.scope
        foreign = False
        for value in variable:
            if type(value) is Instance:
                seen = self._seen.setdefault(value, {})
                for store in stores:
                    place = scope.place(store.span)
                    seen[id(store), frame] = Stored(store.attribute, place, scope, store, frame)
            elif value in (v.OPAQUE, v.UNKNOWN) or (type(value) is v.Library and "(" in value.name):
                foreign = True
        holds = any(type(x) is v.Library and self._ev.libraries.holder_of(x) for x in variable)
        parts: list[v.Part] = [
            (store.attribute, store.value, frame)
            for store in stores
            if store.value and store.value[0] != f.CONST and (holds or not store.adds)
        ]
        if foreign and parts:
            box = frame.memo.setdefault(("fields", id(stores)), v.Box("fields", parts))
            note = f"stored on `{stores[0].owner[1]}`"
            merge(variable, v.start(box, scope.module.path, stores[0].line, note, v.LIKELY))

    def _from_outside(self, instance: Instance, name: str) -> list[Stored]:
        ev = self._ev
        found = []
        owners_of_class = [owner.scope for owner in ev.hierarchy.own_classes(instance.cls)]
        paths = ev.program.files("store", name)
        for module in nearest_first(ev.program, ev.budget, paths, owners_of_class):
            for store in module.outside_stores[name]:
                scope = module.scope(store.run_in)
                frame = ev.any_frame(scope)
                owners = ev.evaluate(store.owner, frame)
                doubt = self._may_be(instance, owners, store, frame)
                if doubt is not None:
                    place = scope.place(store.span)
                    is_direct = ev.hierarchy.any_instance(instance.cls) not in owners
                    link = v.Link.LATE if is_direct else v.Link.PATCHED
                    found.append(Stored(name, place, scope, store, frame, doubt, link))
        return found

    def _may_be(
        self, instance: Instance, owners: Values, store: f.Store, frame: Frame
    ) -> int | None:
        """How far to doubt that a store's object is the instance; None if it is not."""
        ev = self._ev
        if v.UNKNOWN in owners and not any(type(owner) is Instance for owner in owners):
            fits = ev.guesses.may_be(instance.cls, store.owner, store.attribute, frame)
            return v.LIKELY if fits and instance.arguments is None else None
        doubts = [
            v.doubt_of(origin) for owner, origin in owners.items() if same_object(owner, instance)
        ]
        return min(doubts, default=None)

    def is_field(self, cls: Class, name: str) -> bool:
        return bool(cls.scope.fields) and name in self.fields(cls)

    def fields(self, cls: Class) -> dict[str, tuple[Class, f.Field]]:
        """The fields of a dataclass or its like, in the order of its constructor."""
        return self._ev.settle(self._fields, cls, {}, self._find_fields, cls)

    def _find_fields(self, cls: Class) -> dict[str, tuple[Class, f.Field]]:
        hierarchy = self._ev.hierarchy
        bases = tuple(self._ev.catalog.words["record-base"])
        by_base = any(isinstance(b, str) and b.endswith(bases) for b in hierarchy.mro(cls))
        return {
            field.name: (owner, field)
            for owner in reversed(hierarchy.own_classes(cls))
            if by_base or owner.scope.decorator_words & self._decorators
            for field in owner.scope.fields
        }

    def _field_values(self, instance: Instance, name: str) -> Values:
        ev = self._ev
        fields = self.fields(instance.cls)
        owner, field = fields[name]
        body = ev.hierarchy.body(owner)
        found: Values = {}
        sites, needs_default = ev.callers.constructor_arguments(instance)
        link = v.passing(len(sites), into_any_instance=True)
        if needs_default:
            merge(found, ev.parameters.unknown(field.annotation, body))
        for arguments, doubt in ev.budget.shared(sites):
            given, surely = ev.parameters.argument(arguments, list(fields).index(name), name)
            note = f"passed to `{instance.cls.scope.name}` as `{name}`"
            merge(found, v.step(given, arguments.path, arguments.line, note, doubt, link))
            needs_default = needs_default or not surely
        if needs_default and field.has_default:
            merge(found, ev.parameters.as_defaults(self._field_default(field.default, body)))
        return found

    def _field_default(self, expr: f.Expr, body: Frame) -> Values:
        ev = self._ev
        word = body.scope.module.word(expr)
        if word[:-2] not in ev.catalog.words["field-maker"] or expr[0] != f.CALL:
            return ev.evaluate(expr, body)
        options = ev.calls.arguments(expr[1], body)
        found: Values = {}
        for key, default, _ in options.parts:
            if key == "default":
                merge(found, self._field_default(default, body))
        nothing = body.memo.setdefault(("factory", expr[1]), v.Arguments(options.call, body, []))
        for keyword in ("default_factory", "factory"):
            factory = ev.parameters.argument(options, 0 if word == "Factory()" else -1, keyword)[0]
            merge(found, ev.calls.call(factory, nothing))
        return found


def _is_final(stored: Stored) -> bool:
    record, init = stored.record, stored.scope
    if record is None or record.adds or record.block or init.returns or not init.is_own(record):
        return False
    calls = zip(init.calls, init.called_words, strict=True)
    bases = (init.module.calls[index] for index, word in calls if word == "__init__")
    is_plain = record.value is None or record.value[0] == f.CONST
    return is_plain and all(call.clock < record.clock for call in bases)


def same_object(value: v.Value, instance: Instance) -> bool:
    if type(value) is not Instance or value.cls.scope is not instance.cls.scope:
        return False
    mine, theirs = instance.arguments, value.arguments
    return mine is None or theirs is None or mine.call is theirs.call
