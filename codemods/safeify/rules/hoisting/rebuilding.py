"""A class that must be made at run time stays local, and its instances say how to make it again."""

from __future__ import annotations

import ast

from safeify.rewrite.annotations import is_fully_annotated
from safeify.rewrite.edits import (
    AppendToBody,
    Edit,
    InsertBefore,
    ReplaceExpression,
    ReplaceStatement,
)
from safeify.rewrite.edits.functions import CopyIntoFactory, Parameter
from safeify.rules.diagnosis import Fix, Refused
from safeify.rules.hoisting.class_checks import ADVICE, check_no_registration, class_tests
from safeify.rules.hoisting.closure import check_import, is_repeatable_import
from safeify.rules.hoisting.names import Names
from safeify.rules.hoisting.naming import snake_case
from safeify.rules.hoisting.relocation import import_lines
from safeify.rules.hoisting.signature import ANY, Annotator
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.tasks import packed
from safeify.rules.hoisting.timing import problem_at
from safeify.semantic.nodes import Def, all_parameters, docstring, last_name, start
from safeify.semantic.scopes import Variable

_OWN_WAY = ("__reduce__", "__reduce_ex__", "__new__", "__getnewargs__", "__getnewargs_ex__")
_COMPARES = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__")
_HAS_STATE_METHODS = ("__getstate__", "__setstate__", "__slots__")
_FILLED_LATER = ("builtins.object", "builtins.dict", "builtins.list")

_NOTE = "# Pickle cannot find this class by name, so say how to make it again."
_ANY = ANY.code


def _blank_function(source: Source, blank: str, factory: str) -> str:
    is_typed = is_fully_annotated(source.file.tree)
    header = f"(*arguments: {_ANY}) -> {_ANY}" if is_typed else "(*arguments)"
    declared = f": {_ANY}" if is_typed else ""
    body = [f"cls{declared} = {factory}(*arguments)", "return cls.__new__(cls)"]
    return "\n    ".join([f"def {blank}{header}:", *body])


def _reducer(source: Source, blank: str, arguments: list[str], is_plain: bool) -> list[str]:
    """The lines of the method that tells pickle to call `blank`."""
    me, given = "instance" if "self" in arguments else "self", packed(arguments)
    is_typed = is_fully_annotated(source.file.tree)
    returns = f" -> {_ANY}" if is_typed else ""
    if is_plain:
        header, result = f"__reduce__({me})", f"{blank}, {given}, {me}.__dict__"
    else:
        header = f"__reduce_ex__({me}, protocol{': object' * is_typed})"
        result = f"({blank}, {given}, *object.__reduce_ex__({me}, 2)[2:])"
    return [f"def {header}{returns}:", f"    {_NOTE}", f"    return {result}"]


def rebuild(source: Source, names: Names, node: ast.ClassDef, free: list[Variable]) -> Fix | None:
    """None if anything could tell one making of the class from another."""
    variable = source.scopes.variable(node)
    if not _is_interchangeable(source, node, variable):
        return None
    check_no_registration(source, node)
    stem = snake_case(node.name)
    blank = names.new([f"_blank_{stem}"])
    owner = source.owner(node)
    if isinstance(owner, ast.FunctionDef) and _only_makes(source, owner, node):
        factory = owner.name
        edits = [_add_method(source, node, blank, [arg.arg for arg in owner.args.args])]
    else:
        factory = names.new([f"_make_{stem}_class"])
        edits = _move_to_factory(source, node, free, factory, blank)
    edits.append(InsertBefore(source.path, owner, _blank_function(source, blank, factory)))
    summary = f"Have its instances tell pickle to make the class again with `{factory}`."
    return Fix(summary, tuple(edits), frozenset({source.claim(node)}))


def _move_to_factory(
    source: Source, node: ast.ClassDef, free: list[Variable], factory: str, blank: str
) -> list[Edit]:
    imports = [name for name in free if is_repeatable_import(source, name)]
    captures = sorted((n for n in free if n not in imports), key=lambda n: start(n.bindings[0]))
    for name in imports:
        check_import(source, node, name)
    for name in captures:
        if problem_at(source, name, node, lingers=True):
            raise Refused(f"it captures `{name.name}`, which can change after it is made", ADVICE)
    arguments = [name.name for name in captures]
    annotator = Annotator(source, node)
    copy = CopyIntoFactory(
        source.path,
        node,
        factory,
        source.owner(node),
        tuple(Parameter(name.name, annotator.of_capture(name)) for name in captures),
        annotator.unknown,
        tuple(import_lines(source, [alias for name in imports for alias in name.bindings])),
        (_add_method(source, node, blank, arguments),),
    )
    call = f"{node.name} = {factory}({', '.join(arguments)})"
    return [copy, ReplaceStatement(source.path, node, call, with_comments=True)]


def _add_method(source: Source, node: ast.ClassDef, blank: str, arguments: list[str]) -> Edit:
    cls = source.model.cls(source.definition(node))
    is_plain = not cls.library_bases and not cls.has(*_HAS_STATE_METHODS)
    method = "\n".join(_reducer(source, blank, arguments, is_plain or "protocol" in arguments))
    if len(node.body) == 1 and isinstance(node.body[0], ast.Pass):
        return ReplaceStatement(source.path, node.body[0], method)
    return AppendToBody(source.path, node, method)


def _can_be_blank(source: Source, node: ast.AST) -> bool:
    """Whether an instance can be made without arguments, and is not compared by its class."""
    lineage = source.project.mro(source.definition(node))
    classes = source.model.classes.all_of(lineage)
    if any(not cls.names.isdisjoint((*_OWN_WAY, *_COMPARES)) for cls in classes):
        return False
    for base in lineage[1:]:
        if not isinstance(base, str):
            if base.kind == "factory":
                return False
        elif base not in _FILLED_LATER:
            entry = source.project.catalog.base(base)
            has_own_way = entry is not None and entry.pickling in ("bypasses", "discards")
            if has_own_way or base.startswith("builtins.") or "namedtuple" in base.lower():
                return False
    return True


def _is_interchangeable(source: Source, node: ast.ClassDef, variable: Variable) -> bool:
    if node.decorator_list or node.body[0].lineno == node.lineno:
        return False
    if source.project.subclasses(source.definition(node)) or not _can_be_blank(source, node):
        return False
    around = source.scopes.around(node)
    if around.kind != "function" or variable.scope is not around:
        return False
    for load in variable.loads:
        parent = source.file.parent(load)
        if not (
            source.call_of(load) or isinstance(parent, ast.Return) or last_name(parent) == "super"
        ):
            return False
        holders = (scope.node for scope in source.scopes.around(load).chain())
        if any(h in source.sent and not source.flow.contains(h, node) for h in holders):
            return False  # a sent function would take the class itself along
    return not any(class_tests(source, node))


def _only_makes(source: Source, function: ast.FunctionDef, node: ast.ClassDef) -> bool:
    body = [statement for statement in function.body if statement is not docstring(function)]
    return (
        len(body) == 2
        and body[0] is node
        and isinstance(body[1], ast.Return)
        and isinstance(body[1].value, ast.Name)
        and body[1].value.id == node.name
        and not function.decorator_list
        and all_parameters(function) == function.args.args
        and source.scopes.variable(function).only_binding is function
        and not any(isinstance(part, ast.Nonlocal) for part in ast.walk(node))
    )


def pickles_itself(node: ast.AST) -> bool:
    """Whether it is a `type(...)` whose namespace tells pickle how to make its instances."""
    namespace = node.args[-1] if isinstance(node, ast.Call) and node.args else None
    return isinstance(namespace, ast.Dict) and any(
        isinstance(key, ast.Constant) and key.value in ("__reduce__", "__reduce_ex__")
        for key in namespace.keys
    )


def rebuild_mixture(source: Source, names: Names, node: ast.Call) -> Fix | None:
    """For `type(name, bases, {})`, whose name and bases can travel with each instance."""
    if not source.file.is_builtin(node.func, "type") or len(node.args) != 3 or node.keywords:
        return None
    namespace = node.args[2]
    if not isinstance(namespace, ast.Dict) or namespace.keys or not _can_be_blank(source, node):
        return None
    if not any(isinstance(scope.node, Def) for scope in source.scopes.around(node).chain()):
        return None
    factory, blank = names.new(["_mixed_class"]), names.new(["_blank_mixed"])
    method = _reducer(source, blank, ["name", "bases"], is_plain=False)
    header = "(name, bases)"
    if is_fully_annotated(source.file.tree):
        header = f"(name: str, bases: {_ANY}) -> type"
        method[0] = method[0].replace("(self,", "(self: object,")
    made = 'return type(name, bases, {"__reduce_ex__": __reduce_ex__})'
    code = "\n    ".join([f"def {factory}{header}:", *method, made])
    call = f"{factory}({', '.join(map(source.parsed.source, node.args[:2]))})"
    edits = (
        InsertBefore(source.path, source.owner(node), code),
        InsertBefore(source.path, source.owner(node), _blank_function(source, blank, factory)),
        ReplaceExpression(source.path, node, call),
    )
    return Fix(f"Have its instances tell pickle to make the class again with `{factory}`.", edits)
