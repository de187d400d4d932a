"""Adds a `__reduce__` to an exception, or checks and mends the one that it has."""

from __future__ import annotations

import ast

from safeify.rewrite.edits import AddArgument, AddElement, Edit
from safeify.rewrite.edits.methods import AddMethods, NewMethod, names_tuple
from safeify.rules.classes.new_methods import slot_names
from safeify.rules.diagnosis import Fix, Refusal
from safeify.rules.exceptions.construction import (
    Mismatch,
    Unclear,
    construct,
    symbol,
    symbols_in,
)
from safeify.rules.exceptions.round_trip import HANG, Fault, builtin_bases, has_only_known_bases
from safeify.semantic import nodes
from safeify.semantic.classes import Class, Method
from safeify.semantic.model import Model
from safeify.wording import listed_names

# What these keep outside `args` and `__dict__`, and only their `__init__` sets.
_FIELDS: dict[type[BaseException], tuple[str, ...]] = {
    OSError: ("errno", "strerror", "filename", "filename2"),
    ImportError: ("msg", "name", "path"),
    SyntaxError: ("msg", "filename", "lineno", "offset", "text"),
    StopIteration: ("value",),
    SystemExit: ("code",),
    UnicodeDecodeError: ("encoding", "object", "start", "end", "reason"),
    UnicodeEncodeError: ("encoding", "object", "start", "end", "reason"),
}
_SIMPLE_TYPES = frozenset({"bool", "int", "float", "str", "Optional", "None"})


def add_reduce(model: Model, home: Class) -> Fix | Refusal:
    """The fix that has a class and its subclasses rebuilt as they were raised."""
    advice = "write a `__reduce__` that returns the class and its constructor's arguments"
    family = (home, *home.subclasses)
    for cls in family:
        if cls.definer("__reduce__") and cls is not home:
            continue
        if cls.definer("__new__") or cls.own_slots is None or cls.is_frozen:
            return Refusal(f"`{cls.name}` cannot be filled in after a bare `__new__`", advice)
        if not has_only_known_bases(cls) or any("Group" in base for base in cls.library_bases):
            return Refusal(f"`{cls.name}` would inherit it, and has a library's base", advice)
    bases = [base for cls in family for base in builtin_bases(cls)]
    fields = [
        name
        for kind, names in _FIELDS.items()
        if any(issubclass(b, kind) for b in bases)
        for name in names
    ]
    body = ["# Rebuilt without __init__, which does not take what `args` holds."]
    slots = slot_names(home)
    if slots and fields:
        return Refusal(f"`{home.name}` has slots, and a base with fields of its own", advice)
    if slots:
        body += [
            f"names = {names_tuple(slots)}",
            "slots = {name: getattr(self, name) for name in names if hasattr(self, name)}",
            "return type(self).__new__, (type(self), *self.args), {**self.__dict__, **slots}",
        ]
    elif fields:
        body += [
            f"names = {names_tuple(list(dict.fromkeys(['args', *fields])))}",
            "fields = {name: getattr(self, name, None) for name in names}",
            "state = {name: value for name, value in fields.items() if value is not None}",
            "return type(self).__new__, (type(self),), {**self.__dict__, **state}",
        ]
    elif kept := _kept_arguments(home):
        if fix := _pass_to_the_base(model, home, kept):
            return fix
        given = ", ".join(f"self.{home.spell(name)}" for name in kept) + "," * (len(kept) == 1)
        body = [
            "# By default pickle calls __init__ with `args`, which is empty.",
            f"return type(self), ({given}), self.__dict__",
        ]
    else:
        body.append("return type(self).__new__, (type(self), *self.args), self.__dict__")
    method = NewMethod("__reduce__", tuple(body), returns="tuple[object, ...]")
    edits = (AddMethods(home.path, home.node, (method,)),)
    summary = f"Give `{home.name}` a `__reduce__` that makes the same exception again."
    return Fix(summary, edits, frozenset({f"__reduce__ of {home.path}:{home.name}"}))


def _kept_arguments(home: Class) -> list[str]:
    """The attributes that hold a constructor's arguments, if it does nothing but keep them."""
    method = home.own_method("__init__")
    if not method or len(home.lineage) > 1 or home.has("__setattr__"):
        return []
    if any(each.method("__init__") != method for each in home.subclasses):
        return []
    kept, empties_args = {}, False
    for statement in nodes.code_of(method.node):
        match statement:
            case ast.Assign([target], ast.Name(parameter)) if key := method.attribute(target):
                kept[parameter] = key
            case ast.Expr(ast.Call(ast.Attribute(_, "__init__"), given, [])) if all(
                nodes.is_name(each, method.self_name) for each in given
            ):
                empties_args = True
            case _:
                return []
    parameters = nodes.parameter_names(method.node)[1:]
    is_plain = empties_args and nodes.all_parameters(method.node) == nodes.positional(method.node)
    return [kept[name] for name in parameters] if is_plain and set(parameters) <= set(kept) else []


def _pass_to_the_base(model: Model, home: Class, kept: list[str]) -> Fix | None:
    """The fix that fills an empty `args`, if that changes no message and nothing reads it."""
    method = home.own_method("__init__")
    assert method
    calls = [call for call in nodes.calls_in(method.node) if nodes.called_name(call) == "__init__"]
    match calls:
        case [ast.Call(ast.Attribute(base), given) as call]:
            if len(given) != (nodes.called_name(base) != "super"):
                return None
        case _:
            return None
    family, args = (home, *home.subclasses), model.attribute(home, "args")
    if not all(map(_has_its_own_message, family)) or not args.accesses.is_surely_empty:
        return None
    # `args` would go on holding a value that the attribute has given up.
    writes = [model.attribute(home, name).writes for name in kept]
    if not all(found.complete and all(each.in_constructor for each in found) for found in writes):
        return None
    names = nodes.parameter_names(method.node)[1:]
    edits = tuple(AddArgument(home.path, call, name) for name in names)
    summary = f"Pass {listed_names(names)} to the base of `{home.name}`, which keeps `args`."
    return Fix(summary, edits, frozenset({f"__reduce__ of {home.path}:{home.name}"}))


def _has_its_own_message(cls: Class) -> bool:
    """Whether its `__str__` uses nothing of the object but attributes other than `args`."""
    text = cls.method("__str__")
    if text is None or any(nodes.called_name(c) == "super" for c in nodes.calls_in(text.node)):
        return False
    names = (text.attribute(text.file.parent(load) or load) for load in text.self_loads)
    return all(name and name != "args" and not cls.has(name) for name in names)


def reducer_fault(model: Model, cls: Class, reducer: Method) -> tuple[Fault, Fix | Refusal] | None:
    """What is wrong with a `__reduce__` that calls the constructor, and the remedy.

    It may pass the wrong arguments, or not all that the object has.
    """
    constructor = cls.method("__init__")
    match nodes.returned(reducer.node):
        case [ast.Tuple([maker, ast.Tuple(passed), *state]) as result] if constructor:
            pass
        case _:
            return None
    if ast.unparse(maker) not in (
        f"type({reducer.self_name})",
        f"{reducer.self_name}.__class__",
        cls.name,
    ):
        return None
    names = [reducer.attribute(node) for node in passed]
    if any(isinstance(node, ast.Starred) for node in passed):
        return None
    try:
        values = [symbol(name) if name else node for name, node in zip(names, passed, strict=True)]
        made = construct(cls, values, {})
    except Unclear:
        return None
    except Mismatch:
        fault = Fault(
            f"is rebuilt by {reducer.label}, whose arguments `__init__` does not take", HANG
        )
        refusal = Refusal("it has a `__reduce__` already", "make that match the constructor")
        return fault, refusal
    lost = [
        name
        for name, term in made.attributes.items()
        if not symbols_in(term)
        and name not in names
        and _is_plain_and_varies(model, cls, name, term)
    ]
    if state or not lost:
        return None
    entries = ", ".join(f'"{name}": {reducer.self_name}.{cls.spell(name)}' for name in lost)
    inherited = {store.name for store in model.attributes.stores_of(reducer.owner)}.issuperset(lost)
    remedy: Fix | Refusal = Refusal(
        f"{reducer.label} serves other classes too", "return `self.__dict__` as its third item"
    )
    if inherited:
        edits = (AddElement(reducer.owner.path, result, f"{{{entries}}}"), *_wider_type(reducer))
        remedy = Fix("Return them as the state, in `__reduce__`.", edits)
    fault = Fault(
        f"loses {listed_names(lost)} in {reducer.label}", "no error: the defaults come back"
    )
    return fault, remedy


def _wider_type(reducer: Method) -> list[Edit]:
    """The edit that gives a return type of two items a third, for the state."""
    match reducer.node.returns:
        case ast.Subscript(_, ast.Tuple([_, last]) as items) if not isinstance(last, ast.Constant):
            return [AddElement(reducer.owner.path, items, "object")]
    return []


def _is_plain_and_varies(model: Model, cls: Class, name: str, default: ast.expr) -> bool:
    """Whether an attribute is a flag, number or string that need not have its default value.

    Anything else may have been left out because it does not pickle.
    """
    for store in model.attributes.stores_of(cls):
        if store.name != name or not store.method or not store.value:
            continue
        if not store.in_constructor:
            if isinstance(store.value, ast.Constant) and ast.dump(store.value) != ast.dump(default):
                return True
            continue
        signature = store.method.node.args
        for parameter in (*signature.args, *signature.kwonlyargs):
            if nodes.is_name(store.value, parameter.arg) and store.method == cls.method("__init__"):
                return _is_simple(cls, store.method, parameter, store.value, default)
    return False


def _is_simple(
    cls: Class, method: Method, parameter: ast.arg, use: ast.expr, default: ast.expr
) -> bool:
    if isinstance(default, ast.Constant) and default.value is not None:
        return True
    if parameter.annotation:
        words = (nodes.dotted(n) for n in ast.walk(parameter.annotation) if isinstance(n, ast.Name))
        return set(words) <= _SIMPLE_TYPES and not nodes.string(parameter.annotation)
    resolved = cls.project.resolve(method.owner.path, use)
    return bool(resolved.constants - {None}) and not (resolved.instances or resolved.library)
