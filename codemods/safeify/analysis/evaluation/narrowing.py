"""Drops the values of a variable that a test such as `isinstance(x, dict)` has ruled out."""

from __future__ import annotations

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.values import Class, Frame, Value, Values, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr

Kind = Class | str  # a library's class goes by the last word of its name

_SCALARS = frozenset({"str", "bytes", "int", "float", "bool", "complex", "Number", "Path"})
_SEQUENCES = frozenset({"list", "tuple", "set", "frozenset", "List", "Tuple", "Sequence"})
_MAPPINGS = frozenset({"dict", "Dict", "Mapping", "MutableMapping"})
_GENERATORS = frozenset({"GeneratorType", "Generator", "Iterator", "Iterable"})
_PLAIN = _SCALARS | _SEQUENCES | _MAPPINGS
_CALLABLES = (v.Function, v.Method, v.Partial, Class)


def narrowed(ev: Engine, values: Values, name: Expr, frame: Frame) -> Values:
    """`values` are all that the variable's bindings give at this use of it."""
    _, variable, clock = name
    scope = frame.scope
    blocks, bindings = scope.module.blocks, scope.names.get(variable, [])
    for index, classes, holds, is_whole in scope.type_tests.get(variable, ()):
        block = blocks[index]
        if clock < block.start or not any(value.traced for value in values):
            continue
        is_past = clock > block.end
        if is_past and not (
            is_whole and clock <= blocks[block.parent].end and _takes_away(block, index, bindings)
        ):
            continue
        wanted = holds != is_past
        kinds = _kinds(ev, classes, frame)
        if kinds is not None:
            kept = {x: t for x, t in values.items() if _is_a(ev, x, kinds) in (wanted, None)}
            if len(kept) < len(values):
                since = ev.variables.bound_since(variable, block.start, clock, frame)
                merge(kept, {x: t for x, t in since.items() if x in values})
                values = kept
    return values


def _takes_away(block: f.Block, index: int, bindings: list[f.Binding]) -> bool:
    """Whether what enters a block is gone after it: the block leaves, or binds the name anew."""
    return block.resume == f.NEVER or any(b.block == index and not b.adds for b in bindings)


def _kinds(ev: Engine, classes: Expr, frame: Frame) -> list[Kind] | None:
    kinds: list[Kind] = []
    for option in classes[1]:
        found = ev.briefly(ev.evaluate, option, frame)
        value = next(iter(found)) if len(found) == 1 else None
        if type(value) is Class:
            kinds.append(value)
        elif type(value) is v.Library and "(" not in value.name:
            kinds.append(value.name.rpartition(".")[2])
        else:
            return None
    return kinds or None


def _is_a(ev: Engine, value: Value, kinds: list[Kind]) -> bool | None:
    """None where it can be either."""
    if not value.traced:
        return None
    is_row = (
        type(value) is v.Box
        and value.kind == "sequence"
        and value.parts[:1]
        and value.parts[0][0] == 0
    )
    if is_row and {"list", "tuple"} <= set(kinds):
        return True
    answers = {_is_one(ev, value, kind) for kind in kinds}
    return True if True in answers else None if None in answers else False


def _is_one(ev: Engine, value: Value, kind: Kind) -> bool | None:
    if isinstance(kind, Class):
        if type(value) is v.Instance and ev.hierarchy.inherits(value.cls, kind.scope):
            return True
        return None if _takes_strangers(kind) or type(value) is v.Library else False
    is_plain = kind in _PLAIN or kind in ev.catalog.words["array-type"]
    if kind == "callable":
        return isinstance(value, _CALLABLES) or (False if type(value) is v.Box else None)
    if isinstance(value, _CALLABLES):
        return type(value) is Class if kind == "type" else False if is_plain else None
    if type(value) is v.Instance:
        bases = [base.rpartition(".")[2] for base in ev.hierarchy.library_bases(value.cls)]
        return True if kind in bases else False if is_plain and not bases else None
    if type(value) is v.Box:
        return _is_box_a(value, kind, is_plain)
    entry = ev.libraries.resource(value) if type(value) is v.Library else None
    if entry and kind in (name.rpartition(".")[2] for name in (*entry.types, *entry.call)):
        return True
    return False if is_plain and (entry or type(value) is v.Package) else None


def _is_box_a(box: v.Box, kind: str, is_plain: bool) -> bool | None:
    if box.kind == "mapping":
        if kind in _MAPPINGS or (kind == "defaultdict" and box.keeps):
            return True
        return False if is_plain else None
    if box.kind == "sequence":
        return False if is_plain and kind not in _SEQUENCES else None
    if box.kind == "fields":
        return False if kind in _SCALARS else None
    if box.kind == "generator" and kind in _GENERATORS:
        return True
    return False if is_plain or (kind == "Sized" and box.kind != "view") else None


def _takes_strangers(cls: Class) -> bool:
    """Whether what does not inherit from it may pass, as for a protocol or an abstract class."""
    words = {cls.scope.module.word(base) for base in cls.scope.bases}
    is_protocol = "runtime_checkable" in cls.scope.decorator_words or "Protocol" in words
    return is_protocol or "__subclasshook__" in cls.scope.names
