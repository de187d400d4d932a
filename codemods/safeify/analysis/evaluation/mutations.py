"""What the project does to an object after making it: starting it, or adding to it."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.nearby import nearest_first
from safeify.analysis.evaluation.values import Arguments, Frame, Library, Value, Values, merge
from safeify.analysis.facts import forms as f


def given_later(ev: Engine, value: Library) -> Values:
    """What methods such as `set_transform` have made the object keep."""
    found: Values = {}
    for name, holder in ev.catalog.in_place.get(value.name, ()) if value.arguments else ():
        for arguments, owners in _method_calls(ev, name):
            if any(_is_same(owner, value) for owner in owners):
                kept = ev.holders.kept_by(holder, arguments)
                note = f"kept by `{name}`"
                merge(found, v.step(kept, arguments.path, arguments.line, note, v.LIKELY))
    return found


def is_chosen_earlier(ev: Engine, value: Value | None, keyword: str) -> bool:
    """Whether a call in the chain that led to a library's object has `keyword=True`."""
    while type(value) is Library:
        if value.arguments:
            given = ev.parameters.argument(value.arguments, -1, keyword)[0]
            if any(type(option) is v.Constant and option.value is True for option in given):
                return True
        value = value.source
    return False


def set_on_result(ev: Engine, call: Arguments, names: Collection[str] | None) -> Values:
    """What `made = call(...)` is given by `made.name = ...` lines; None stands for any name."""
    scope = call.frame.scope
    found: Values = {}
    for variable, stores in scope.stores_by_variable.items():
        values = (binding.value for binding in scope.names.get(variable, ()))
        if any(x and x[0] == f.CALL and scope.module.calls[x[1]] is call.call for x in values):
            for store in stores:
                if names is None or store.attribute in names:
                    stored = ev.evaluate(store.value, call.frame)
                    merge(found, v.step(stored, call.path, store.line, f"set on `{variable}`"))
    return found


def stored_below(ev: Engine, variable: Values, name: str, frame: Frame) -> Values:
    """What `subset.dataset.transform = ...` leaves in the library's objects that a holder keeps."""
    found: Values = {}
    holders: Values = {
        x: None for x in variable if type(x) is Library and ev.libraries.holder_of(x)
    }
    for store in frame.scope.other_stores if holders else ():
        owner = store.owner
        is_below = owner and owner[0] == f.ATTR and owner[1] and owner[1][:2] == [f.NAME, name]
        if is_below and any(type(x) is Library for x in ev.attributes.of_all(holders, owner[2])):
            box = v.Box("fields", [(None, store.value, frame)])
            note = f"stored on `{name}.{owner[2]}`"
            merge(found, v.start(box, frame.scope.module.path, store.line, note, v.LIKELY))
    return found


def with_later_value(ev: Engine, owner: Value, name: str, values: Values) -> Values:
    """An attribute of a module or class that starts as None or empty, with what it is given."""
    if type(owner) is v.Class and any(type(value) is v.Box for value in values):
        return values | ev.remember(ev.memo, (owner, name), v.NOTHING, _filed, ev, owner, name)
    if (
        len(values) != 1
        or v.constants(values) != frozenset([None])
        or name not in ev.program.index("store")
    ):
        return values
    return values | ev.remember(ev.memo, (owner, name), v.NOTHING, _set_later, ev, owner, name)


def _filed(ev: Engine, cls: v.Class, name: str) -> Values:
    """What a class's own functions add to one of its containers: `cls.kinds[name] = kind`."""
    owner = ev.hierarchy.defining(cls, name) or cls
    found: Values = {}
    scopes = list(owner.scope.children)
    for scope in scopes:
        scopes += scope.children
        for store in scope.other_stores:
            is_class = scope.module.word(store.owner) in ("cls", owner.scope.name)
            if store.adds and store.attribute == name and is_class:
                added = ev.evaluate(store.value, ev.any_frame(scope))
                boxes: Values = {box: origin for box, origin in added.items() if box.traced}
                merge(found, v.step(boxes, scope.module.path, store.line, f"put into `{name}`"))
    return found


def _set_later(ev: Engine, owner: Value, name: str) -> Values:
    found: Values = {}
    home = ev.imports.file(owner.stem) if type(owner) is v.Package else None
    scope = ev.program.module(home).top if home else getattr(owner, "scope", None)
    paths = ev.program.files("store", name)
    for module in nearest_first(ev.program, ev.budget, paths, [scope]) if scope else ():
        for store in module.outside_stores[name]:
            frame = ev.any_frame(module.scope(store.run_in))
            if not store.adds and owner in ev.evaluate(store.owner, frame):
                stored = ev.evaluate(store.value, frame)
                merge(found, v.step(stored, module.path, store.line, f"stored in `{name}`"))
    return found


def added_to_self(ev: Engine, instance: v.Instance) -> Values:
    """What `self[key] = x`, `self.append(x)` or `self.add_module(...)` give to a library's base."""
    owners = ev.hierarchy.own_classes(instance.cls)
    found: Values = {}
    if not ev.containers.can_hold_items({instance: None}) and not any(
        ev.catalog.words["item-adder"].intersection(owner.scope.attributes) for owner in owners
    ):
        return found
    for owner in owners:
        for method in owner.scope.children:
            is_bound = method.binds == "instance" and method.parameters
            for binding in method.names[method.parameters[0].name] if is_bound else ():
                if binding.adds and binding.run_in == method.index:
                    frame = ev.frame(method, ev.hierarchy.body(owner), instance)
                    added = ev.evaluate(binding.value, frame)
                    note = f"put into a `{instance.cls.scope.name}`"
                    merge(found, v.step(added, method.module.path, binding.line, note))
    return found


def is_started(ev: Engine, call: Arguments, method: str) -> bool:
    """Whether the object or class that `call` is made on has `method` called, or is entered."""
    callee = call.call.callee
    if callee[0] != f.ATTR:
        return True
    kinds = {kind for owner in ev.evaluate(callee[1], call.frame) for kind in _kinds(ev, owner)[:1]}
    started = (owner for _, owners in _method_calls(ev, method) for owner in owners)
    return any(
        not kinds.isdisjoint(_kinds(ev, owner))
        for owners in (_entered(ev, kinds), started)
        for owner in owners
    )


def _method_calls(ev: Engine, name: str) -> Iterator[tuple[Arguments, Values]]:
    """Each `x.name(...)`, with what `x` can be."""
    for module, index in ev.program.calls_named(name):
        callee = module.calls[index].callee
        if callee[0] == f.ATTR:
            frame = ev.any_frame(module.scope_of_call(index))
            yield ev.calls.arguments(index, frame), ev.evaluate(callee[1], frame)


def _entered(ev: Engine, kinds: set[v.Class | str]) -> Iterator[Value]:
    """The subjects of `with ... as`, in the functions that make an object of these classes."""
    for kind in kinds:
        for word in ev.libraries.words(kind) if isinstance(kind, str) else [kind.scope.name]:
            for module, index in ev.program.calls_named(word):
                scope = module.scope_of_call(index)
                for bindings in scope.names.values():
                    for expr, *_ in bindings:
                        if expr and expr[0] == f.ENTER:
                            yield from ev.evaluate(expr[1], ev.any_frame(scope))


def _kinds(ev: Engine, value: Value) -> list[v.Class | str]:
    """The class that a value is or has, then its bases."""
    if type(value) is Library:
        return [value.name.removesuffix("()")]
    cls = value.cls if type(value) is v.Instance else value
    return ev.hierarchy.mro(ev.hierarchy.class_of(cls.scope)) if type(cls) is v.Class else []


def _is_same(one: Value, other: Library) -> bool:
    if type(one) is not Library or not one.arguments or not other.arguments:
        return False
    return one.name == other.name and one.arguments.call is other.arguments.call
