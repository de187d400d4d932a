"""What would be different if a local class were made once, as its module loads."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.analysis.model import Passage
from safeify.rules.diagnosis import Refused
from safeify.rules.hoisting.source import Source
from safeify.semantic import nodes
from safeify.semantic.effects import CallEffects
from safeify.semantic.nodes import is_class_of
from safeify.semantic.references import Global
from safeify.semantic.values import Use

LocalClass = ast.ClassDef | ast.Call
ADVICE = "define the class at module level, and pass what varies to its constructor"
_KEEP_IN_INSTANCES = "keep that state in an instance, and define the class at module level"


def doubts_of_making_once(source: Source, node: LocalClass) -> Iterator[str]:
    """Clauses for what making the class may do, besides making it."""
    catalog = source.project.catalog
    yield from filter(None, [changing_input(source, node)])
    for part in nodes.executed([node]):
        for decorator in getattr(part, "decorator_list", ()) if part is node else ():
            names = source.resolve(getattr(decorator, "func", decorator)).library
            is_known = any(name in catalog.class_decorators for name in names)
            if not is_known and not catalog.effects.find("only-wraps", names):
                shown = f"`@{ast.unparse(decorator)}` on line {decorator.lineno}"
                yield f"{shown} runs each time the class is made"
        is_decorator = part in getattr(source.file.parent(part), "decorator_list", ())
        if isinstance(part, ast.Call) and not is_decorator and not _is_pure(source, part):
            shown = f"`{nodes.last_name(part)}()` on line {part.lineno}"
            yield f"{shown} runs each time the class is made"
    if not source.runs_once(node):
        around = source.scopes.around(node).code.node
        for use in class_tests(source, node):
            is_own = use.site.file is source.file and source.flow.contains(around, use.site.node)
            if not is_own:
                yield f"{use.site.where} may tell the classes of two calls apart"


def changing_input(source: Source, node: LocalClass) -> str | None:
    """A clause for something that making the class reads, and that a worker may find different."""
    for part in nodes.executed([node]):
        if isinstance(part, ast.Name) and _may_change(source, part):
            return (
                f"line {part.lineno} reads `{part.id}`, which may change before the class is made"
            )
    return None


def copied_capture(source: Source, node: LocalClass, passage: Passage) -> str | None:
    """A clause for a capture that counts as one object, though each remade class gets a copy."""
    is_copied = not passage.inherited or bool(source.model.copies(source.definition(node)))
    for name, mentions in source.file.free_variables(node, [node]).items():
        loads = [n for n in mentions if isinstance(n, ast.Name)] if source.is_local(name) else []
        for use in (use for load in loads for use in source.uses(load, "here")):
            if use.changes and is_copied:
                return f"line {use.when.line} changes `{name.name}`, and a copy would get its own"
            if use.kind == "compare" and use.name == "is" and use.value.is_itself:
                return f"{use.site.where} may compare `{name.name}` by identity"
    return None


def _may_change(source: Source, name: ast.Name) -> bool:
    """Whether code changes a global's object, or it is the environment."""
    if not source.scopes.names_variable(name) or source.is_local(source.scopes.variable(name)):
        return False
    variable, outer = source.scopes.variable(name), source.file.parent(name)
    if any("environ" in nodes.dotted(n) or "getenv" in nodes.dotted(n) for n in (name, outer)):
        return True
    is_data = source.model.globals.kind(Global(source.path, name.id)) not in ("class", "function")
    is_opened = isinstance(outer, ast.Attribute | ast.Subscript | ast.Call)
    return bool(variable.bindings and is_data and is_opened and source.later_writes(variable))


def class_tests(source: Source, node: LocalClass) -> Iterator[Use]:
    """The places that ask if an object is of this very class."""
    for use in source.uses(node, parts=False):
        is_caught = isinstance(use.site.parent, ast.ExceptHandler)
        is_asked = use.kind in ("compare", "inspect") and use.name != "__get__"
        if (is_caught or is_asked) and not use.inside[1:]:
            yield use
    for use in instance_uses(source, node):
        if use.kind in ("compare", "inspect") and is_class_of(use.site.node):
            yield use


def _is_pure(source: Source, node: ast.Call) -> bool:
    call = CallEffects(source.file, node)
    is_of_literal = isinstance(nodes.root_of(node), ast.Constant)
    is_known = call.does("computes", "declares-field", "makes-class", "makes-immutable")
    return is_of_literal or (is_known and not call.does("once", "varies", "measures"))


def check_no_registration(source: Source, node: LocalClass) -> None:
    lineage = source.model.classes.all_of(source.project.mro(source.definition(node)))
    for cls in lineage:
        is_hooked = cls.node is not node and "__init_subclass__" in cls.names
        metaclasses = (given.value for given in cls.node.keywords if given.arg == "metaclass")
        if is_hooked or any(nodes.last_name(each) != "ABCMeta" for each in metaclasses):
            raise Refused(f"`{cls.name}` takes note of each class that is made from it", ADVICE)


def class_uses(source: Source, node: LocalClass) -> Iterator[Use]:
    """What is done with the class itself, under its name or as `cls` or `type(self)`."""
    yield from source.uses(node)
    yield from (use for use in instance_uses(source, node) if is_class_of(use.site.node))
    for part in nodes.descendants(node):
        is_type = isinstance(part, ast.Call) and source.file.is_builtin(part.func, "type")
        is_named = isinstance(part, ast.Name | ast.Attribute) and isinstance(part.ctx, ast.Load)
        if (is_type and part is not node) or (
            is_named and nodes.last_name(part) in ("cls", "__class__")
        ):
            yield from source.uses(part, "here")


def instance_uses(source: Source, node: LocalClass) -> Iterator[Use]:
    for made in source.uses(node, parts=False):
        if made.kind == "call" and made.call and not made.name:
            yield from source.model.uses(made.site.at(made.call), parts=False)


def check_no_state(source: Source, node: LocalClass) -> None:
    """A hoisted class would keep its attributes from call to call, and a worker would lack them."""
    for use in class_uses(source, node):
        if use.changes:
            raise Refused(
                f"line {use.site.line} changes the class itself, and each call makes its own",
                _KEEP_IN_INSTANCES,
            )
    members = source.scopes.opened_by(node).variables if isinstance(node, ast.ClassDef) else {}
    for name, variable in members.items():
        value = source.file.only_value(variable)
        if value is None or isinstance(value, ast.Constant | ast.Lambda | ast.Name):
            continue
        if isinstance(value, ast.Call) and CallEffects(source.file, value).does("declares-field"):
            continue
        attribute = source.model.attribute(source.model.cls(source.definition(node)), name)
        changes = [use.site for use in source.uses(variable.bindings[0]) if use.changes]
        changes += [each.site for each in attribute.accesses if each.kind == "update"]
        if changes:
            raise Refused(
                f"{changes[0].where} changes the class attribute `{name}`, "
                "and each call makes its own",
                _KEEP_IN_INSTANCES,
            )


def stateful_member(source: Source, node: LocalClass) -> str | None:
    """A clause for a class attribute that is not shown to stay as the class's body made it."""
    members = source.scopes.opened_by(node).variables if isinstance(node, ast.ClassDef) else {}
    for name, variable in members.items():
        for binding in variable.bindings:
            value = nodes.assigned_value(source.file, binding)
            if value and not _stays_the_same(source, binding, value):
                return f"the class attribute `{name}` may change, and each call makes its own"
    return None


def _stays_the_same(source: Source, binding: ast.AST, value: ast.expr) -> bool:
    """Whether a value is immutable, or is only read and is none that reading uses up."""
    if isinstance(value, ast.Call):
        call = CallEffects(source.file, value)
        if call.does("declares-field", "makes-immutable"):
            return True
        if call.does("wears"):
            return False
    elif isinstance(value, ast.Tuple):
        return all(_stays_the_same(source, binding, item) for item in value.elts)
    elif isinstance(value, ast.GeneratorExp):
        return False
    elif isinstance(value, ast.Constant | ast.Lambda | ast.Name | ast.Attribute | ast.UnaryOp):
        return True
    uses = source.uses(binding)
    return uses.complete and not any(use.may_change for use in uses)


def doubts_of_renaming(source: Source, node: ast.ClassDef, passage: Passage) -> Iterator[str]:
    """Hoisting shortens `__qualname__`, which a dataclass prints, and under fork it is seen."""
    if not passage.inherited:
        return
    cls = source.model.cls(source.definition(node))
    prints_it = cls.generator == "dataclass" and not cls.has("__repr__")
    shown = (*class_uses(source, node), *(instance_uses(source, node) if prints_it else ()))
    for use in shown:
        if use.part == ("__qualname__",) or (not use.part and _is_shown(use)):
            yield (
                f"{use.site.where} shows its qualified name, "
                f"which would change from `{cls.definition.symbol}` to `{node.name}`"
            )


def _is_shown(use: Use) -> bool:
    """Whether an object is turned into text."""
    if use.kind != "read":
        return False
    if use.call is None:
        return isinstance(use.site.parent, ast.FormattedValue | ast.BinOp)
    call = CallEffects(use.site.file, use.call)
    return call.does("outputs") or call.word in (
        "repr",
        "str",
        "format",
        "ascii",
        "pprint",
        "pformat",
    )
