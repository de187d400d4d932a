"""A function that captures `self` becomes a private method, where the class allows one more."""

from __future__ import annotations

import ast
import itertools

from safeify.rules.hoisting.closure import Closure
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.traits import Traits
from safeify.semantic import nodes
from safeify.semantic.classes import Class, Method
from safeify.semantic.references import Global
from safeify.semantic.scopes import Variable

# With these, an instance or its copy may not find a method by name, or may notice a new one.
_HOOKS = ("__getattribute__", "__reduce__", "__reduce_ex__")
_LISTS_MEMBERS = ("dir", "getmembers")


def holder_of(source: Source, closure: Closure) -> Method | None:
    """The method whose `self` a function captures, if a bound method can stand for the function."""
    node = closure.node
    method = source.model.classes.method_around(source.file.site(source.file.parent(node) or node))
    if not method or method not in method.owner.own_methods or not method.self_loads:
        return None
    cls, receiver = method.owner, receiver_of(method)
    is_plain = closure.traits == Traits() and not getattr(node, "decorator_list", None)
    if not is_plain or closure.late_defaults or closure.helpers or source.is_python_2:
        return None
    if receiver not in closure.values or receiver.name != "self" or not receiver.only_binding:
        return None
    classes = [n for n in source.file.ancestors(node) if isinstance(n, ast.ClassDef)]
    if classes != [cls.node] or cls.node not in source.top_level:
        return None
    if source.file.parent(method.node) is not cls.node or _reads_differently(source, closure, cls):
        return None
    return method if _takes_new_method(cls) and not _is_lent(source, method) else None


def receiver_of(method: Method) -> Variable:
    return method.file.variable(nodes.positional(method.node)[0])


def method_name(source: Source, cls: Class, candidates: list[str], given: set[str]) -> str:
    """The first candidate that is not `given`, and that means nothing yet on an instance."""
    taken = given | {name for each in cls.relatives for name in each.names}
    taken |= {name for each in cls.relatives for name in private_names_of_bases(each) or ()}
    numbered = (f"{candidates[0]}_{number}" for number in itertools.count(2))
    return next(
        name
        for name in itertools.chain(candidates, numbered)
        if name not in taken and not source.model.attribute(cls, name).accesses
    )


def method_claims(cls: Class, name: str) -> set[str]:
    """Two classes must not gain one name in the same round if some class inherits from both."""
    return {f"method {each.path}:{each.name}.{name}" for each in (cls, *cls.subclasses)}


def private_names_of_bases(cls: Class) -> set[str] | None:
    """The names with one underscore that a class gets from libraries. None if they are unknown."""
    names: set[str] = set()
    for base, entry in zip(cls.library_bases, cls.base_entries, strict=True):
        is_known = entry and (entry.private is not None or not entry.has_dict)
        if not (is_known or base.startswith("builtins.")):
            return None
        names.update(entry.private or () if entry else ())
    return names


def _reads_differently(source: Source, closure: Closure, cls: Class) -> bool:
    """Whether its code, or code that gets it, could tell a method from a function."""
    node = closure.node
    signature = [*nodes.annotations_of(node), *(value for _, value in nodes.defaults(node))]
    # These are evaluated in the class's body, whose names hide the module's.
    names = {name.name for name in source.scopes.mentions(signature)}
    keys = {key for use in source.uses(node, parts=False) if not use.inside for key in use.keys}
    return bool(
        names & cls.names
        or keys & {"__self__", "__func__"}
        or any(name.name == "super" for name in closure.globals)
    )


def _takes_new_method(cls: Class) -> bool:
    """Whether nothing wraps, lists or overrides the methods of a class and of its relatives."""
    for each in cls.relatives:
        if private_names_of_bases(each) is None or each.has(*_HOOKS):
            return False
        if "__init_subclass__" in each.names and not _only_registers(each):
            return False
        metaclasses = {nodes.last_name(keyword.value) for keyword in each.node.keywords}
        if metaclasses - {"ABCMeta"} or len(each.node.decorator_list) > bool(each.generator):
            return False
        named = each.file.parsed.walk_naming(*_LISTS_MEMBERS)
        if any(nodes.called_name(node) in _LISTS_MEMBERS for node in named):
            return False
    return True


def _only_registers(cls: Class) -> bool:
    """Whether its `__init_subclass__` does no more than put each new class in a table."""
    hook = cls.own_method("__init_subclass__")
    for statement in nodes.code_of(hook.node) if hook else ():
        match statement:
            case ast.Assign([ast.Subscript(_, key)], ast.Name()) if not nodes.calls_in(key):
                continue
            case ast.Expr(call) if nodes.calls_inherited(call, "__init_subclass__"):
                continue
        return False
    return hook is not None


def _is_lent(source: Source, method: Method) -> bool:
    """Whether code takes a method from its class, so that `self` may be some other object."""
    references = source.model.globals.references.to(Global(source.path, method.owner.name))
    for site in (reference.site for reference in references):
        if isinstance(site.parent, ast.Attribute) and site.parent.attr == method.name:
            caller = source.model.classes.method_around(site)
            if not caller or method.owner not in caller.owner.lineage:
                return True
    return not references.complete
