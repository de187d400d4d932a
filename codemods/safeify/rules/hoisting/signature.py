"""The annotations and defaults of a hoisted function."""

from __future__ import annotations

import ast
import builtins
import copy
from functools import cached_property

from safeify.rewrite.annotations import (
    has_annotations,
    is_annotated,
    is_fully_annotated,
    postpones_annotations,
)
from safeify.rewrite.edits import REFERENCE_MARK, ref
from safeify.rewrite.edits.functions import Annotation
from safeify.rules.diagnosis import Refused
from safeify.rules.hoisting.closure import Closure
from safeify.rules.hoisting.source import Source
from safeify.semantic.nodes import Def, Function, all_parameters, defaults, is_none, positional
from safeify.semantic.scopes import Variable
from safeify.semantic.types import Type, named, unquoted, without_none

ANY = Annotation(ref("typing.Any"))


def can_use_slash(source: Source, node: Function) -> bool:
    return bool(node.args.posonlyargs) or source.python >= (3, 8)


def new_defaults(closure: Closure) -> dict[str, str | None]:
    """What stands for each default that is now bound where the function was made."""
    late, leading = dict(closure.late_defaults), positional(closure.node)
    changed: dict[str, str | None] = {}
    follows_default = False
    for arg, _ in defaults(closure.node):
        if arg not in late:
            follows_default = True
        elif arg in leading and closure.defaults_lead:
            changed[arg.arg] = "..."
        else:
            changed[arg.arg] = "None" if follows_default and arg in leading else None
    return changed


class Annotator:
    """Writes types for code that moves out of the definition `node`, to above its owner."""

    def __init__(self, source: Source, node: ast.AST) -> None:
        self._source = source
        self._node = node
        self.types = source.types
        self._owner = source.owner(node)
        # Only where every function is annotated does a checker ask for `Any` in place of nothing.
        self.is_strict = is_fully_annotated(source.file.tree)
        self.unknown = ANY if self.is_strict else None

    @cached_property
    def is_wanted(self) -> bool:
        if isinstance(self._node, Def):
            return has_annotations(self._node)
        holder = next(iter(self._source.enclosing_defs(self._node)), None)
        return has_annotations(holder) if holder else is_annotated(self._source.file.tree)

    def spell(self, wanted: Type) -> Annotation | None:
        """None if the type needs a name that the module lacks."""
        if wanted is None:
            return None
        source, wanted = self._source, copy.deepcopy(wanted)
        forward = False
        for node in ast.walk(wanted):
            if not isinstance(node, ast.Name) or REFERENCE_MARK in node.id:
                continue
            variable = source.scopes.lookup(node.id, source.scopes.around(self._node))
            if node.id == "Callable" and not variable.bindings:
                module = "collections.abc" if source.python >= (3, 9) else "typing"
                node.id = ref(f"{module}.Callable")
            elif source.is_local(variable) or (
                not variable.bindings and not hasattr(builtins, node.id)
            ):
                return None
            else:
                forward = forward or not source.is_settled(variable, self._owner)
        return Annotation(ast.unparse(wanted), forward)

    def of_capture(self, variable: Variable) -> Annotation | None:
        if not self.is_wanted:
            return None
        source = self._source
        function = source.file.only_value(variable) or next(iter(variable.bindings), None)
        if isinstance(function, Function):
            return self.of_function(function) or self.unknown
        declared = self.types.of_variable(variable)
        return self.spell(self._narrowed(variable, declared)) or self.unknown

    def _narrowed(self, variable: Variable, declared: Type) -> Type:
        """An optional value that is tested outside the function only is not None inside it."""
        source = self._source
        tests = (ast.Compare, ast.If, ast.IfExp, ast.BoolOp, ast.UnaryOp, ast.Assert)
        tested = [load for load in variable.loads if isinstance(source.file.parent(load), tests)]
        is_outside = tested and not any(source.flow.contains(self._node, n) for n in tested)
        return without_none(declared) if is_outside else declared

    def of_function(self, function: Function) -> Annotation | None:
        """Its `Callable[...]`."""
        types, scopes = self.types, self._source.scopes
        own = all_parameters(function)
        parts = [types.of_variable(scopes.variable(arg)) for arg in own]
        known = [part for part in parts if part is not None]
        by_keyword = any(
            call.keywords
            for load in (scopes.variable(function).loads if isinstance(function, Def) else ())
            if (call := self._source.call_of(load))
        )
        is_plain = own == positional(function) and not (function.args.defaults or by_keyword)
        takes = ast.List(known) if is_plain and known == parts else ast.Constant(...)
        gives = unquoted(function.returns) if isinstance(function, ast.FunctionDef) else None
        gives = self.result_of(function) if isinstance(function, ast.Lambda) else gives
        anything = named("Callable", ast.Constant(...), named(ANY.code))
        return self.spell(named("Callable", takes, gives)) or self.spell(anything)

    def result_of(self, node: ast.Lambda) -> Type:
        types = self.types
        if found := types.of(node.body):
            return found
        # A value that is `Any` may be returned from a lambda, and not from a typed `def`.
        names = (part for part in ast.walk(node.body) if isinstance(part, ast.Name))
        inputs = [
            types.of(n) for n in names if self._source.is_local(self._source.scopes.variable(n))
        ]
        is_typed = all(each is not None and "Any" not in ast.unparse(each) for each in inputs)
        expected = types.expected_of(node)[1]
        return expected if is_typed and not is_none(expected) else None


def annotate(
    source: Source, closure: Closure, annotator: Annotator
) -> dict[str, Annotation | None]:
    """The annotations that the function's own parameters and result gain, change or lose."""
    node = closure.node
    if isinstance(node, Def):
        return _detached(source, closure, node, annotator)
    if not annotator.is_wanted or closure.traits.reads_annotations:
        return {}
    late = dict(defaults(node))
    types = {
        arg.arg: annotator.types.of(late[arg])
        if arg in late and not is_none(late[arg])
        else annotator.types.of_variable(source.scopes.variable(arg))
        for arg in all_parameters(node)
    }
    types["return"] = annotator.result_of(node)
    return {name: annotator.spell(found) or annotator.unknown for name, found in types.items()}


def _detached(
    source: Source, closure: Closure, node: Def, annotator: Annotator
) -> dict[str, Annotation | None]:
    """Annotations are now evaluated as the module loads, and see only its names."""
    written = {arg.arg: arg.annotation for arg in all_parameters(node)} | {"return": node.returns}
    changed: dict[str, Annotation | None] = {}
    for name, annotation in written.items():
        if annotation is None:
            continue
        aliases = {
            load: closure.aliases[variable]
            for variable, loads in source.file.free_variables(node, [annotation]).items()
            for load in loads
            if variable in closure.aliases
        }
        # A copy in which each alias stands replaced by its value.
        expanded = copy.deepcopy(annotation, {id(load): value for load, value in aliases.items()})
        spelt = annotator.spell(expanded)
        runs_code = any(isinstance(part, ast.Call) for part in ast.walk(annotation))
        is_ready = all(
            source.is_static(p, source.owner(node)) for p in aliases.values() or [annotation]
        )
        if spelt and (
            postpones_annotations(source.parsed)
            or (is_ready and not spelt.forward and not runs_code)
        ):
            changed |= {name: spelt} if aliases else {}
            continue
        if use := closure.traits.reads_annotations:
            raise Refused(
                f"{use.where} reads its annotations, and `{ast.unparse(annotation)}` "
                "is not defined where the function would go",
                "define that name at module level, above the function",
            )
        changed[name] = Annotation(spelt.code, forward=True) if spelt else annotator.unknown
    return changed
