"""Reads an attribute of any kind of value."""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.hierarchy import UNRESOLVED
from safeify.analysis.evaluation.mutations import with_later_value
from safeify.analysis.evaluation.values import Class, Frame, Instance, Value, Values, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.analysis.index.modules import Scope


class Attributes:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator

    def read(self, expr: Expr, frame: Frame) -> Values:
        _, owner, name = expr
        if name == "__class__" and frame.scope.module.word(owner) != "self":
            return v.ONLY_OPAQUE  # as for `type(x)`
        owners = self._ev.evaluate(owner, frame)
        if v.UNKNOWN in owners and not any(type(value) is Instance for value in owners):
            owners = owners | self._ev.guesses.owners(owner, name, frame)
        found = self.of_all(owners, name)
        if len(found) > 1 and len(frame.scope.own_stores) > 1 and owner[0] == f.NAME:
            return _from_this_branch(found, expr, frame.scope)
        return found

    def of_all(self, owners: Values, name: str) -> Values:
        found: Values = {}
        for owner, origin in self._ev.budget.shared(owners.items()):
            values = self.of(owner, name)
            if origin and type(owner) is not v.Package:
                # A bound method, or a part of a library's object, came the way its owner did.
                values = {
                    value: origin if _is_part_of(value, owner) else own
                    for value, own in values.items()
                }
            merge(found, values, origin)
        return found

    def of(self, owner: Value, name: str) -> Values:
        ev = self._ev
        if type(owner) is v.Package:
            if name == "__dict__":
                return ev.remember(ev.memo, (owner, name), v.NOTHING, self._namespace, owner)
            found = ev.variables.member(owner.stem, name)
            return with_later_value(ev, owner, name, found) or v.ONLY_UNKNOWN
        if type(owner) is v.Library:
            return ev.libraries.attribute(owner, name)
        if type(owner) is Instance:
            return ev.afar(ev.memo, (owner, name), self._of_instance, owner, name)
        if type(owner) is Class:
            if name == "__name__":
                return ev.constant(owner.scope.name)
            if owner.scope.is_local and self._is_member_of_enum(owner, name):
                return {ev.hierarchy.any_instance(owner): None}
            if name == "__subclasses__":
                return {ev.make(v.BoxMethod, owner, name): None}
            found = with_later_value(ev, owner, name, self._of_class(owner, name, owner))
            return found or self._inherited(owner, name, None)
        if type(owner) is v.Super:
            cls = owner.receiver.cls if type(owner.receiver) is Instance else owner.receiver
            assert type(cls) is Class
            found = self._of_class(cls, name, owner.receiver, owner.after)
            if name == "__init__" and (defining := ev.hierarchy.defining(cls, name, owner.after)):
                is_first = defining in ev.hierarchy.before_library(cls, owner.after)
                if not (is_first or ev.libraries.name_of(defining.scope)):
                    return found | self._inherited(cls, name, owner.receiver)
            return found or self._inherited(cls, name, owner.receiver)
        if type(owner) is v.MadeClass and _is_enum(owner):
            return v.ONLY_PLAIN if name in ("name", "value") or name[0] == "_" else {owner: None}
        if type(owner) is v.MadeClass and owner.fields:
            return ev.containers.look_up(owner.fields.parts, frozenset([name])) or v.ONLY_UNKNOWN
        if type(owner) is v.Box:
            return ev.containers.attribute(owner, name)
        if name in ("keys", "values", "items") and owner in (v.UNKNOWN, v.OPAQUE):
            return {ev.make(v.BoxMethod, owner, name): None}
        if owner is v.UNKNOWN:
            return v.ONLY_UNKNOWN
        if type(owner) is v.Constant:
            if owner.value is None:
                return v.NOTHING
            if name == "format" and isinstance(owner.value, str):
                return {ev.make(v.BoxMethod, owner, name): None}
        return v.ONLY_PLAIN if owner is v.PLAIN else v.ONLY_OPAQUE

    def _is_member_of_enum(self, cls: Class, name: str) -> bool:
        hierarchy = self._ev.hierarchy
        is_enum = any(base.startswith("enum.") for base in hierarchy.library_bases(cls))
        return is_enum and name in cls.scope.names and not hierarchy.method(cls, name)

    def _namespace(self, package: v.Package) -> Values:
        ev = self._ev
        path = ev.imports.file(package.stem)
        if path is None:
            return v.ONLY_UNKNOWN
        members = v.lazy(lambda: v.doubted(ev.variables.picked_from(package.stem), v.LIKELY))
        frame = ev.any_frame(ev.program.module(path).top)
        return {v.Box("mapping", [(v.ANY_KEY, members, frame)]): None}

    def _forwarded(self, instance: Instance, name: str) -> Values:
        """What `__getattr__` gives for a name."""
        ev = self._ev
        method = ev.hierarchy.method(instance.cls, "__getattr__")
        if method is None or name.startswith("__") or not method.scope.calls:
            return v.NOTHING
        frame = ev.frame(method.scope, method.outer, instance)
        call = method.scope.module.calls[method.scope.calls[0]]
        asked = v.Arguments(call, frame, [(0, [f.CONST, name], frame)])
        given = ev.calls.call({ev.make(v.Method, method, instance): None}, asked)
        note = f"forwarded by `{instance.cls.scope.name}.__getattr__`"
        path, line = method.scope.module.path, method.scope.line
        return v.step(given, path, line, note, v.LIKELY, v.Link.FORWARDED)

    def _of_instance(self, instance: Instance, name: str) -> Values:
        if name == "__class__":
            return {instance.cls: None}
        found = dict(self._of_class(instance.cls, name, instance))
        method = self._ev.hierarchy.method(instance.cls, name) if found else None
        if method is None or not method.scope.is_property:
            # While it waits on itself, as in `self.poll = self.poll()`, it is what the class gives.
            self._ev.memo[instance, name] = dict(found)
            merge(found, self._ev.heap.read(instance, name, found))
        if found:
            return found
        given = {value: t for value, t in self._forwarded(instance, name).items() if value.traced}
        return given | self._inherited(instance.cls, name, instance)

    def _of_class(
        self, cls: Class, name: str, receiver: Value, after: Scope | None = None
    ) -> Values:
        ev = self._ev
        owner = ev.hierarchy.defining(cls, name, after)
        if owner is None:
            return v.NOTHING
        is_instance = type(receiver) is Instance
        values = ev.variables.final(name, ev.hierarchy.body(owner))
        if is_instance and ev.heap.is_field(owner, name):
            return v.NOTHING
        found: Values = {}
        for value, origin in values.items():
            if type(value) is Instance and ev.hierarchy.defining(value.cls, "__get__"):
                found |= v.ONLY_UNKNOWN if is_instance else {value: origin}
            elif type(value) is not v.Function:
                found[value] = origin
            elif value.scope.is_property or "setter" in value.scope.decorator_words:
                merge(
                    found, self._property(owner, name, receiver) if is_instance else v.ONLY_OPAQUE
                )
            elif value.scope.binds == "class":
                found[ev.make(v.Method, value, cls)] = origin
            elif is_instance and (value.scope.binds == "instance" or not value.scope.is_method):
                found[ev.make(v.Method, value, receiver)] = origin
            else:
                found[value] = origin
        return found

    def _property(self, owner: Class, name: str, receiver: Value) -> Values:
        ev = self._ev
        for scope in owner.scope.children_named(name):
            if scope.is_property:
                return ev.calls.returned(ev.frame(scope, ev.hierarchy.body(owner), receiver))
        return v.ONLY_UNKNOWN

    def _inherited(self, cls: Class, name: str, receiver: Value | None) -> Values:
        """An attribute that none of the project's classes in line defines."""
        ev = self._ev
        bases = [base for base in ev.hierarchy.mro(cls) if isinstance(base, str)]
        found: Values = {}
        for base in bases:
            if base != UNRESOLVED:
                merge(found, ev.libraries.inherited(base, name, receiver))
        is_open = not bases or UNRESOLVED in bases or ev.hierarchy.defining(cls, "__getattr__")
        return found | v.ONLY_UNKNOWN if is_open else found


def _from_this_branch(values: Values, expr: Expr, method: Scope) -> Values:
    """`self.name` just after a branch has set it, less what the method's other branches store."""
    _, (_, owner, clock), name = expr
    blocks = method.module.blocks
    stores = [s for s in method.own_stores if s.attribute == name and not s.adds]
    here = [s for s in stores if s.clock < clock <= blocks[s.block].end]
    if not here or owner != method.parameters[0].name:
        return values
    lines = {s.line for s in stores if not here[-1].clock <= s.clock <= clock}
    later = [store.clock for store in stores if store.clock > clock]
    if any(
        block.kind == "loop" and any(each <= block.end for each in later)
        for block in method.blocks
        if here[-1].clock < block.start <= clock
    ):
        return values
    return {
        value: origin
        for value, origin in values.items()
        if type(value) is not v.Library
        or not (origin and origin.line in lines and origin.path == method.module.path)
    }


def _is_enum(made: v.MadeClass) -> bool:
    call = made.arguments
    return call.frame.scope.module.word(call.call.callee).endswith(("Enum", "Flag"))


def _is_part_of(value: Value, owner: Value) -> bool:
    if type(value) is v.Method:
        return value.receiver is owner
    return type(value) is v.Library and type(owner) is v.Library
