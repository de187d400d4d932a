"""Lists, tuples, dicts and iterators: making them, and looking inside."""

from __future__ import annotations

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.alternatives import without_substituted
from safeify.analysis.evaluation.calls import sequence_parts
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.values import (
    Arguments,
    Box,
    Frame,
    Keys,
    Part,
    Value,
    Values,
    merge,
)
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr

_TAKES_ITEM = frozenset({"get", "pop", "setdefault", "popleft", "__getitem__"})


class Containers:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator

    def evaluate(self, expr: Expr, frame: Frame) -> Values:
        ev, tag = self._ev, expr[0]
        if tag == f.SEQUENCE:
            return {Box("sequence", sequence_parts(expr[1], frame, expr[2])): None}
        if tag == f.MAPPING and len(expr) > 2:
            return {self._copy(expr[2], expr[1][0][1], frame): None}
        if tag == f.MAPPING:
            return {Box("mapping", [(_key(key), value, frame) for key, value in expr[1]]): None}
        if tag == f.GENERATOR:
            place = frame.scope.place(expr[2])
            box = Box("generator", [(v.ANY_KEY, expr[1], frame)], [], place, frame.scope)
            return v.start(box, place.path, place.line, "a generator is made")
        if tag == f.JOIN:
            return self._joined(expr, frame)
        if tag == f.ITEM:
            module = frame.scope.module
            if module.word(expr[2]) == "__name__" and module.word(expr[1]) == "modules":
                return {ev.variables.package_of(module.path): None}
            registered = ev.registries.looked_up(expr[1], expr[2], frame)
            return registered or self.subscript(ev.evaluate(expr[1], frame), expr[2], frame)
        if tag == f.NTH:
            # `lmdb, has_lmdb = optional_import("lmdb")`
            call = expr[2] == 0 and expr[1][0] == f.CALL and ev.calls.arguments(expr[1][1], frame)
            if call and (imported := ev.libraries.imported_by(call)):
                return imported
            return self.each(ev.evaluate(expr[1], frame), frozenset([expr[2]]))
        return self.each(ev.evaluate(expr[1], frame))

    def _copy(self, source: Expr, item: Expr, frame: Frame) -> Box:
        """A dict that is copied item by item keeps its keys. Other objects may give any."""
        ev = self._ev

        def dicts() -> Values:
            return {x: origin for x, origin in ev.evaluate(source, frame).items() if _is_dict(x)}

        def others() -> Values:
            return ev.evaluate(item, frame) if dicts() != ev.evaluate(source, frame) else v.NOTHING

        keyed = (v.Unpacked(None, mapping=True), v.lazy(dicts), frame)
        return Box("mapping", [keyed, (v.ANY_KEY, v.lazy(others), frame)])

    def subscript(self, containers: Values, key: Expr, frame: Frame) -> Values:
        if not any(value.traced for value in containers):
            return self.item(containers, None)
        keys = self._ev.constants(key, frame)
        return named_among(self.item(containers, keys), keys)

    def _joined(self, expr: Expr, frame: Frame) -> Values:
        _, left, right, operator = expr
        ev = self._ev
        sides = ev.evaluate(left, frame)
        if operator in "/%":
            paths = [s for s in sides if type(s) is v.Library and s.name == "pathlib.Path()"]
            return dict.fromkeys(paths) or v.ONLY_OPAQUE
        if right is not None:
            others = ev.evaluate(right, frame)
            if operator == "+" and (row := _concatenated(sides, others)):
                return {row: None}
            sides = sides | others
        found: Values = {}
        for side, origin in sides.items():
            if type(side) is Box and side.kind in ("sequence", "mapping"):
                found[self._unordered(side)] = origin
            elif (
                side is v.UNKNOWN
                or (type(side) is v.Instance and operator in "+|")
                or (type(side) is v.Library and operator == "+" and ev.libraries.holder_of(side))
            ):
                found[side] = origin
            else:
                found[v.OPAQUE] = None
        return found or v.ONLY_OPAQUE

    def _unordered(self, box: Box) -> Box:
        key = ("unordered", box)
        if key not in self._ev.memo:
            parts = [(_without_position(key), expr, frame) for key, expr, frame in box.parts]
            same = all(new[0] == old[0] for new, old in zip(parts, box.parts, strict=True))
            self._ev.memo[key] = box if same else Box(box.kind, parts, box.keeps)
        return self._ev.memo[key]  # type: ignore[no-any-return]

    def can_hold_items(self, values: Values) -> bool:
        """Whether `.append(x)` or `[k] = x` on such a value keeps `x`."""
        ev = self._ev
        for value in values:
            if type(value) is Box or value is v.UNKNOWN:
                return True
            if type(value) is v.Library and value.name.removesuffix("()") in ev.catalog.holders:
                return True
            if type(value) is v.Instance and any(
                base.lower().endswith(tuple(ev.catalog.words["container-ending"]))
                for base in ev.hierarchy.library_bases(value.cls)
            ):
                return True
            setter = type(value) is v.Instance and ev.hierarchy.method(value.cls, "__setitem__")
            if setter and any(store.adds for store in setter.scope.own_stores):
                return True
        return not values

    def look_up(self, parts: list[Part], keys: Keys) -> Values:
        ev = self._ev
        found: Values = {}
        from_end = keys is not None and any(type(key) is int and key < 0 for key in keys)
        for key, expr, frame in parts:
            if type(key) is v.Unpacked:
                merge(found, self._unpack(key, ev.evaluate(expr, frame), keys))
            elif keys is None or key is v.ANY_KEY or key in keys or from_end:
                merge(found, without_substituted(ev, ev.evaluate(expr, frame)))
        return found

    def _unpack(self, key: v.Unpacked, source: Values, keys: Keys) -> Values:
        if key.mapping and keys is None and key.taken:
            found: Values = {}
            for value, origin in source.items():
                if type(value) is Box:
                    merge(found, self._inside(value, None, key.taken), origin)
                elif type(value) is not v.Constant:
                    found[v.UNKNOWN if value is v.UNKNOWN else v.OPAQUE] = None
            return found
        if key.mapping:
            wanted = keys and keys - key.taken
            return self.item(source, wanted) if wanted is None or wanted else v.NOTHING
        if key.start is None or keys is None:
            return self.each(source)
        positions = frozenset(k - key.start for k in keys if type(k) is int and k >= key.start)
        return self.each(source, frozenset(positions)) if positions else v.NOTHING

    def contents(self, box: Box) -> Values:
        return self._inside(box, None)

    def _inside(self, box: Box, keys: Keys, taken: frozenset[str] = frozenset()) -> Values:
        ev, parts = self._ev, box.parts
        if (known := ev.memo.get((box, keys, taken))) is not None:
            return known  # type: ignore[no-any-return]
        if taken:
            parts = [
                (key._replace(taken=key.taken | taken) if type(key) is v.Unpacked else key, *rest)  # type: ignore[misc]
                for key, *rest in parts
                if key not in taken
            ]
        if any(type(part[0]) is v.Unpacked or (part[1] and part[1][0] == f.LAZY) for part in parts):
            return ev.afar(ev.memo, (box, keys, taken), self.look_up, parts, keys)
        return ev.remember(ev.memo, (box, keys, taken), v.NOTHING, self.look_up, parts, keys)

    def item(self, containers: Values, keys: Keys) -> Values:
        found: Values = {}
        for container, origin in self._ev.budget.shared(containers.items()):
            if type(container) is Box:
                if container.kind != "fields":
                    merge(found, _carried(self._inside(container, keys), origin))
            else:
                merge(found, self._item_of_other(container, keys, origin), origin)
        return found

    def _item_of_other(self, container: Value, keys: Keys, origin: v.Origin | None) -> Values:
        ev = self._ev
        if type(container) is v.Library:
            return ev.libraries.item(container, origin)
        if type(container) is v.Instance:
            found = ev.calls.special(container, "__getitem__")
            return v.ONLY_UNKNOWN if found is None else found
        if type(container) is v.MadeClass and container.fields:
            return self.look_up(container.fields.parts, keys)
        if type(container) is v.Class:
            return {container: origin}
        if type(container) is v.Constant:
            return v.NOTHING if container.value is None else v.ONLY_PLAIN
        return v.ONLY_UNKNOWN if container is v.UNKNOWN else v.ONLY_OPAQUE

    def each(self, iterables: Values, positions: Keys = None) -> Values:
        """What iterating gives; with `positions`, what unpacking puts there."""
        ev = self._ev
        found: Values = {}
        for iterable, origin in iterables.items():
            if type(iterable) is Box and iterable.kind == "mapping":
                found[v.PLAIN] = None
            elif type(iterable) is v.Library:
                merge(found, ev.libraries.each(iterable, origin, positions is not None))
            elif type(iterable) is v.Instance:
                items = ev.remember(ev.memo, (iterable,), v.NOTHING, self._iterate, iterable)
                merge(found, items, origin)
            else:
                merge(found, self.item({iterable: origin}, positions))
        return found

    def _iterate(self, instance: v.Instance) -> Values:
        ev = self._ev
        method = ev.hierarchy.method(instance.cls, "__iter__")
        if method is None or ev.hierarchy.method(instance.cls, "__next__"):
            name = "__next__" if method else "__getitem__"
            return ev.calls.special(instance, name) or v.ONLY_UNKNOWN
        given = ev.calls.special(instance, "__iter__") or v.NOTHING
        return given if method.scope.yields else self.each(given)

    def attribute(self, box: Box, name: str) -> Values:
        if box.kind == "fields":
            return self._inside(box, frozenset([name]))
        return {self._ev.make(v.BoxMethod, box, name): None}

    def call_method(self, method: v.BoxMethod, arguments: Arguments) -> Values:
        ev, box, name = self._ev, method.box, method.name
        if type(box) is v.Constant:
            return {ev.make(v.Text, str(box.value).partition("{")[0]): None}
        if type(box) is v.Class:
            classes = dict.fromkeys(ev.hierarchy.subclasses(box.scope))
            return {self.holding(arguments, "sequence", lambda: classes): None}
        if name in ("keys", "values", "items"):
            return self._view(box, name, arguments) if not arguments.parts else v.ONLY_OPAQUE
        if name == "copy":
            return {box: None}
        if name not in _TAKES_ITEM:
            return v.ONLY_PLAIN
        found = dict(ev.parameters.argument(arguments, 1, "default")[0])
        key = arguments.parts[0][1] if arguments.parts else None
        merge(found, self.subscript({box: None}, key, arguments.frame))
        return found

    def _view(self, mapping: Value, name: str, arguments: Arguments) -> Values:
        key = ("view", mapping, arguments)
        frame = arguments.frame
        if key not in frame.memo:
            item = None if name == "keys" else v.lazy(lambda: self.item({mapping: None}, None))
            if name == "items":
                item = [f.SEQUENCE, [None, item], True]
            frame.memo[key] = Box(
                "view", [(v.ANY_KEY, item, frame)], [], arguments.place, frame.scope
            )
        doubt = v.CERTAIN if type(mapping) is Box else v.LIKELY
        note = f"`.{name}()` makes a view"
        return v.start(frame.memo[key], arguments.path, arguments.line, note, doubt)

    def holding(self, arguments: Arguments, kind: str, items: object, tag: str = "") -> Box:
        """The container that a call makes, whose items a function gives."""
        key = ("holding", kind, tag, arguments)
        parts: list[Part] = [(v.ANY_KEY, v.lazy(items), arguments.frame)]
        return arguments.frame.memo.setdefault(key, Box(kind, parts))  # type: ignore[no-any-return]


def _is_dict(value: Value) -> bool:
    """Mere data counts, since it holds nothing under any key."""
    return (
        value.kind == "mapping"
        if type(value) is Box
        else not (value.traced or value is v.UNKNOWN or type(value) is v.Library)
    )


def _concatenated(left: Values, right: Values) -> Box | None:
    """`(a, b) + (c,)` with its positions, where each side is one sequence of a known length."""
    parts: list[Part] = []
    for side in (left, right):
        box = next(iter(side), None)
        if len(side) != 1 or type(box) is not Box or box.kind != "sequence" or side[box]:
            return None
        if not box.parts or [key for key, _, _ in box.parts] != list(range(len(box.parts))):
            return None
        parts += [(len(parts) + place, *part[1:]) for place, part in enumerate(box.parts)]
    return Box("sequence", parts) if len(parts) <= limits.DISPLAY_LENGTH else None


def named_among(values: Values, names: Keys) -> Values:
    """Of classes and functions filed under computed keys, those that bear one of the names."""
    if names is None or len(values) < 2:
        return values
    named: Values = {
        value: origin
        for value, origin in values.items()
        if isinstance(value, v.Class | v.Function) and value.scope.name in names
    }
    return named or values


def _carried(items: Values, origin: v.Origin | None) -> Values:
    """Items, which have come along with their container."""
    if origin is None:
        return items
    return v.step(items, origin.path, origin.line, origin.note, origin.doubt)


def _key(expr: Expr) -> object:
    if expr == f.STAR:
        return v.Unpacked(None, mapping=True)
    return expr[1] if expr and expr[0] == f.CONST else v.ANY_KEY


def _without_position(key: object) -> object:
    if type(key) is v.Unpacked:
        return key._replace(start=None)
    return v.ANY_KEY if type(key) is int else key
