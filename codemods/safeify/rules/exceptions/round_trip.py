"""Whether `cls(*error.args)`, as pickle calls it, gives the exception back."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from dataclasses import dataclass

from safeify.rules.exceptions.construction import (
    Constructed,
    Mismatch,
    Unclear,
    construct,
    is_formatted,
    symbol,
    symbols_in,
)
from safeify.semantic import nodes
from safeify.semantic.classes import Class, Method

HANG = "TypeError in the parent, whose pool then hangs or breaks"


@dataclass(frozen=True)
class Fault:
    what: str  # follows the class's name in a sentence
    error: str


def builtin_bases(cls: Class) -> list[type[BaseException]]:
    """The builtin exceptions that it derives from, or that its library bases behave as."""
    return [found for base in cls.library_bases if (found := _as_builtin(cls, base))]


def has_only_known_bases(cls: Class) -> bool:
    """Whether no base has a constructor or a `__reduce__` that is out of sight."""
    return all(
        _as_builtin(cls, base) or (entry and not entry.has_dict)
        for base, entry in zip(cls.library_bases, cls.base_entries, strict=True)
    )


def _as_builtin(cls: Class, base: str) -> type[BaseException] | None:
    entry = cls.project.catalog.base(base)
    name = "Exception" if entry and entry.keeps_args else base.removeprefix("builtins.")
    found = getattr(builtins, name, None)
    return found if isinstance(found, type) and issubclass(found, BaseException) else None


def round_trip_fault(cls: Class) -> Fault | None:
    """What goes wrong, for a class with no `__reduce__`. None if nothing is seen to."""
    maker = next((each for each in cls.lineage if each.generator or each.member("__init__")), None)
    if maker is None or cls.definer("__new__"):
        return None
    constructor = maker.own_method("__init__")
    if constructor is None:
        return _dataclass_fault(maker) if maker.generator == "dataclass" else None
    try:
        for values, named in _ways_to_call(cls, constructor):
            if fault := _fault_of_call(cls, values, named):
                return fault
    except (Unclear, Mismatch):
        pass
    return None


def _ways_to_call(
    cls: Class, constructor: Method
) -> Iterator[tuple[list[ast.expr], dict[str, ast.expr]]]:
    """The forms of the project's own calls; with none in sight, every argument by position."""
    names = nodes.positional_names(constructor.node)[1:]
    signature = constructor.node.args
    calls = _constructions(cls, constructor)
    for count, keywords in dict.fromkeys(
        (len(call.args), tuple(item.arg for item in call.keywords if item.arg)) for call in calls
    ):
        padded = [*names, *(f"extra {index}" for index in range(count))]
        yield [symbol(name) for name in padded[:count]], {name: symbol(name) for name in keywords}
    if not calls:
        required = zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
        values = [symbol(name) for name in (*names, *(["extra"] if signature.vararg else []))]
        yield values, {each.arg: symbol(each.arg) for each, default in required if not default}


def _constructions(cls: Class, constructor: Method) -> list[ast.Call]:
    project = cls.project
    calls = (project.node_at(call.place) for call in project.callers(constructor.definition))
    return [
        node
        for node in calls
        if isinstance(node, ast.Call)
        and nodes.called_name(node) == cls.name
        and not any(isinstance(each, ast.Starred) for each in node.args)
        and all(item.arg for item in node.keywords)
    ]


def _fault_of_call(cls: Class, values: list[ast.expr], named: dict[str, ast.expr]) -> Fault | None:
    first = construct(cls, values, named)
    is_os_error = any(issubclass(family, OSError) for family in builtin_bases(cls))
    args = first.args if first.sets_args or not is_os_error else []
    try:
        second = construct(cls, args, {})
    except Mismatch:
        count = f"{len(args)} argument{'' if len(args) == 1 else 's'}"
        return Fault(
            f"is rebuilt from the {count} in its `args`, which `__init__` does not take", HANG
        )
    if not first.sets_args or list(map(ast.dump, second.args)) == list(map(ast.dump, args)):
        return None
    if _treats_message_as_object(second, args):
        return Fault("is rebuilt with its message in the place of an argument", HANG)
    shifted = len(second.args) < len(args)
    rewritten = any(
        is_formatted(new) and ast.dump(new) != ast.dump(old) and symbols_in(old)
        for old, new in zip(args, second.args, strict=False)
    )
    dumps = [sorted(map(ast.dump, each)) for each in (args, second.args)]
    if (shifted or rewritten or dumps[0] == dumps[1]) and _shows_args(cls):
        return Fault(
            "is rebuilt from its `args`, which changes its message", "no error: a wrong message"
        )
    return None


def _treats_message_as_object(second: Constructed, args: list[ast.expr]) -> bool:
    """Whether the second construction does to a formatted message what no string allows."""
    messages = {ast.dump(term) for term in args if is_formatted(term)}
    for term in (*second.args, *second.attributes.values()):
        if any(isinstance(node, ast.IfExp | ast.BoolOp) for node in ast.walk(term)):
            continue
        for node in ast.walk(term):
            if isinstance(node, ast.Attribute) and not hasattr("", node.attr):
                wrong = ast.dump(node.value) in messages
            elif isinstance(node, ast.FormattedValue) and node.format_spec:
                spec = ast.unparse(node.format_spec).rstrip("'\"")
                wrong = ast.dump(node.value) in messages and spec[-1:] in "dfeg%x"
            elif isinstance(node, ast.BinOp) and "%d" in (nodes.string(node.left) or ""):
                wrong = ast.dump(node.right) in messages
            else:
                continue
            if wrong:
                return True
    return False


def _shows_args(cls: Class) -> bool:
    text = cls.method("__str__")
    return text is None or any(
        text.attribute(node) == "args" or nodes.called_name(node) == "__str__"
        for node in ast.walk(text.node)
    )


def _dataclass_fault(cls: Class) -> Fault | None:
    """The fault of a dataclass, whose `args` hold only what was passed by position."""
    fields = {name: node for each in reversed(cls.lineage) for name, node in each.fields.items()}
    required = [name for name, node in fields.items() if node.value is None]
    fault = Fault("is rebuilt from its `args`, which lack some of its fields", HANG)
    if post_init := cls.method("__post_init__"):
        for node in ast.walk(post_init.node):
            if isinstance(node, ast.Call) and nodes.called_name(node) == "__init__":
                return fault if len(node.args) < len(required) else None
    for call in cls.project.callers(cls.definition):
        node = cls.project.node_at(call.place)
        if isinstance(node, ast.Call) and any(item.arg in required for item in node.keywords):
            return fault
    return None
