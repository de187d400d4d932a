"""What the project expects of a function object, beyond being able to call it."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from functools import lru_cache

from safeify.analysis.model import Use
from safeify.rules.hoisting.scopes import Variable
from safeify.rules.hoisting.source import Source
from safeify.rules.syntax import Function, body_of, last_name, positional
from safeify.sources.parsed import ParsedFile

NAMES = ("__name__", "__qualname__")
_COPIED = (*NAMES, "__doc__", "__module__", "__annotations__")
_FUNCTIONS_ONLY = ("__code__", "__defaults__", "__kwdefaults__", "__closure__", "__globals__")
_PARTIALS_ONLY = ("func", "args", "keywords")
_SEE_THROUGH_PARTIALS = ("signature", "getfullargspec", "callable", "unwrap")
_SEARCHES = ("add", "remove", "discard", "index", "count")
_COPY_NAMES = ("wraps", "update_wrapper")


@dataclass
class Traits:
    """Each `Use` is the first place that shows the need."""

    reads: dict[str, Use] = field(default_factory=dict)  # attributes that a partial can be given
    distinct: Use | None = None  # each def must make an object of its own
    stores: Use | None = None  # it is given attributes
    binds: Use | None = None  # it serves as a method
    deep_copied: Use | None = None
    signature: Use | None = None
    function_only: Use | None = None  # a partial will not do

    @property
    def reads_name(self) -> bool:
        return any(name in self.reads for name in NAMES)

    @property
    def reads_annotations(self) -> Use | None:
        return self.reads.get("__annotations__") or self.signature

    def note(self, use: Use) -> None:
        detail = use.detail.rpartition(".")[2]
        if use.kind in ("attribute", "attribute-store") and detail in (
            *_FUNCTIONS_ONLY,
            *_PARTIALS_ONLY,
        ):
            self.function_only = self.function_only or use
        if use.kind == "attribute-store":
            self.stores = self.stores or use
        if use.kind in ("identity", "attribute-store"):
            self.distinct = self.distinct or use
        elif use.kind == "method" or detail == "__get__":
            self.binds = self.binds or use
        elif use.kind == "deepcopy":
            self.deep_copied = self.deep_copied or use
        elif use.kind == "attribute":
            if detail in _COPIED:
                self.reads.setdefault(detail, use)
        elif detail in _SEE_THROUGH_PARTIALS:
            self.signature = self.signature or use
        elif detail not in _COPY_NAMES:
            self.function_only = self.function_only or use


def traits_of(source: Source, node: Function, variable: Variable | None) -> Traits:
    traits = Traits()
    for use in (
        *_uses_in_place(source, node, variable),
        *source.project.uses(source.definition(node)),
    ):
        if not _only_warns(source, use):
            traits.note(use)
    if not traits.distinct and not source.runs_once(node):
        traits.distinct = _told_apart_on_route(source, node)
    return traits


def _only_warns(source: Source, use: Use) -> bool:
    """Whether it is in `if isinstance(f, LambdaType) and ...: warn(...)`, which a fix may end."""
    project = source.project
    if use.kind not in ("attribute", "inspected") or "LambdaType" not in project.text(use.path):
        return False
    return any(
        isinstance(node, ast.If)
        and node.lineno <= use.line < node.body[0].lineno
        and "LambdaType" in ast.unparse(node.test)
        and not node.orelse
        and all(last_name(getattr(s, "value", None)) in ("warn", "warning") for s in node.body)
        for node in project.file(use.path).walk_naming("LambdaType")
    )


def _told_apart_on_route(source: Source, node: Function) -> Use | None:
    """A set, a key or a search of a list, where one shared function would count only once."""
    variables = source.free_variables(node, body_of(node))
    if any(map(source.is_local, variables)):
        return None  # It becomes a new partial each time anyway.
    definition = source.definition(node)
    for other in source.files_on_route(node):
        for operand in _compared_in(other.file):
            if definition in other.resolve(operand).functions:
                return Use("identity", "", other.path, operand.lineno)
    return None


@lru_cache(maxsize=32)
def _compared_in(file: ParsedFile) -> list[ast.expr]:
    found: list[ast.expr] = []
    for node in ast.walk(file.tree):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn | ast.Eq):
            if isinstance(node.comparators[0], ast.Name | ast.Attribute | ast.Subscript):
                found.append(node.left)
        elif isinstance(node, ast.Call) and last_name(node) in _SEARCHES and len(node.args) == 1:
            found += node.args
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            found.append(node.slice)
        elif isinstance(node, ast.SetComp | ast.DictComp):
            found.append(node.elt if isinstance(node, ast.SetComp) else node.key)
        elif isinstance(node, ast.Set):
            found += node.elts
    kinds = ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.Lambda
    return [node for node in found if isinstance(node, kinds)]


def _uses_in_place(source: Source, node: Function, variable: Variable | None) -> list[Use]:
    """What its own scope shows, wherever the function goes from there."""
    found = []
    leading = positional(node)
    in_class = variable is not None and variable.scope.kind == "class"
    if in_class or (leading and leading[0].arg == "self"):
        found.append(Use("method", "", source.path, node.lineno))
    for part in ast.walk(node):
        if isinstance(part, ast.Attribute) and part.attr == "co_name":
            found.append(Use("attribute", "__name__", source.path, part.lineno))
            found.append(Use("inspected", "co_name", source.path, part.lineno))
    for load in variable.loads if variable else ():
        parent = source.file.parent(load)
        if isinstance(parent, ast.Attribute):
            if isinstance(parent.ctx, ast.Load):
                found.append(Use("attribute", parent.attr, source.path, load.lineno))
            else:
                found.append(Use("attribute-store", parent.attr, source.path, load.lineno))
        elif _compares(parent, load):
            found.append(Use("identity", "", source.path, load.lineno))
    return found


def _compares(parent: ast.AST | None, load: ast.Name) -> bool:
    if isinstance(parent, ast.Compare):
        return not any(isinstance(other, ast.Constant) for other in parent.comparators)
    if isinstance(parent, ast.Call):
        return load in parent.args and last_name(parent) in (*_SEARCHES, "id")
    if isinstance(parent, ast.Subscript):
        return parent.slice is load
    return isinstance(parent, ast.Set) or (isinstance(parent, ast.Dict) and load in parent.keys)


def where(use: Use) -> str:
    return f"{use.path}:{use.line}"
