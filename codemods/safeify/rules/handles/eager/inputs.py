"""Decides which of an open's arguments must be saved, so that it runs later as it would have."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from safeify.rewrite.edits.code import Code, Excerpt
from safeify.rules.handles.eager.recipe import Recipe, handed_over
from safeify.rules.handles.openings import handle_kinds, named_for
from safeify.rules.handles.safety.repeatability import is_settled
from safeify.semantic import nodes
from safeify.semantic.arguments import first_argument
from safeify.semantic.references import Global
from safeify.sources.parsed import children

_LISTS = (ast.List, ast.Tuple, ast.ListComp)


@dataclass(frozen=True)
class Input:
    """An expression whose value is saved for later opens."""

    node: ast.expr
    role: str  # `path`, `encoding`: it ends the attribute's name
    code: Code  # what is saved
    statement: ast.stmt  # it can be evaluated just ahead of this one


class Inputs:
    """`save_path` saves a path even if it could be worked out again; `save_all`, any argument."""

    def __init__(
        self, recipe: Recipe, held: set[str], *, save_path: bool = False, save_all: bool = False
    ) -> None:
        """`held` are the keys of all the class's attributes that hold handles."""
        self.recipe, self.file, self.method = recipe, recipe.file, recipe.method
        self._root, self.held = recipe.members[0], held
        self._model = self._root.model
        self._save_path, self._save_all = save_path, save_all
        self._run = set(recipe.walk(*recipe.steps, *recipe.replay))
        self._first = (recipe.steps or recipe.anchors)[0]
        self.saved: list[Input] = []
        self.stored: dict[ast.expr, str] = {}  # parameters that are in an attribute for good
        for part in (*recipe.steps, *recipe.replay):
            if isinstance(part, ast.stmt):
                self._statement(part, part, True)
            else:
                self._expression(part, self.file.statement(part), True)

    @property
    def late(self) -> list[ast.AST]:
        """The nodes that a later open evaluates again."""
        saved = tuple(each.node for each in self.saved)
        return list(self.recipe.walk(*self.recipe.steps, *self.recipe.replay, without=saved))

    def _statement(self, node: ast.AST, at: ast.stmt, always: bool) -> None:
        """`always` is false for code that may not run, or may run many times."""
        if node in self.recipe.skipped:
            return
        if isinstance(node, ast.With):
            for item in node.items:
                self._expression(item.context_expr, at, always)
            for inner in node.body:
                self._statement(inner, inner if always else at, always)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            is_option = isinstance(getattr(target, "value", None), ast.Attribute)
            values = [value for _, value in member_pairs(self.recipe, node)]
            for value in values or filter(None, [node.value]):
                self._expression(value, at, always, nodes.last_name(target) * is_option)
            if isinstance(target, ast.Subscript):
                self._expression(target.slice, at, always, "key")
        else:
            for child in children(node):
                if isinstance(child, ast.stmt | ast.ExceptHandler):
                    self._statement(child, at, False)
                elif not isinstance(child, ast.expr) or child is getattr(node, "target", None):
                    continue
                elif child is getattr(node, "iter", None):
                    self._iterable(child, at, always)
                else:
                    self._expression(child, at, always and child is not getattr(node, "test", None))

    def _iterable(self, node: ast.expr, at: ast.stmt, always: bool) -> None:
        if not always or self._depends(node) or (isinstance(node, _LISTS) and self._is_fixed(node)):
            self._expression(node, at, False)
        elif isinstance(node, _LISTS) or nodes.called_name(node) in ("sorted", "list", "range"):
            self._save(node, _plain_name(node) or "paths", at, Excerpt(node))
        else:
            self._save(node, _plain_name(node) or "paths", at, ("list(", Excerpt(node), ")"))

    def _expression(self, node: ast.expr, at: ast.stmt, always: bool, role: str = "") -> None:
        if node in self.recipe.addressed:
            return
        if self._depends(node):
            self._descend(node, at, always)
            return
        is_wanted = self._save_all and not isinstance(node, ast.Constant)
        is_forced = always and (is_wanted or (self._save_path and role == "path"))
        if not is_forced and self._is_fixed(node):
            return
        if not is_forced and (attribute := self._stored_as(node)):
            self.stored[node] = attribute
        elif always or isinstance(node, ast.Name) or self.method.attribute(node):
            self._save(node, role or _plain_name(node) or "argument", at, Excerpt(node))
        else:
            self._descend(node, at, always)

    def _descend(self, node: ast.expr, at: ast.stmt, always: bool) -> None:
        site = self.file.site(node)
        if isinstance(node, ast.Call):
            self._call(node, at, always)
        elif isinstance(node, nodes.Comprehension):
            first, *others = node.generators
            self._iterable(first.iter, at, always)
            parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
            parts += [test for clause in node.generators for test in clause.ifs]
            for part in [*parts, *(clause.iter for clause in others)]:
                self._expression(part, at, False)
        elif isinstance(node, ast.Name):
            if self.file.variable(node) not in self.recipe.bound and self._root.carries(site):
                raise handed_over(site)
        elif key := self.method.attribute(node):
            if key not in self.held and not self._members(key):
                raise handed_over(site)
        elif isinstance(node, ast.Subscript):
            self._expression(node.value, at, always)
            self._expression(node.slice, at, always, _plain_name(node.slice) or "key")
        else:
            may_skip = isinstance(node, ast.IfExp | ast.BoolOp | ast.Lambda | ast.JoinedStr)
            for child in (each for each in children(node) if isinstance(each, ast.expr)):
                self._expression(child, at, always and not may_skip)

    def _call(self, call: ast.Call, at: ast.stmt, always: bool) -> None:
        effects, function = self._model.effects(self.file.site(call)), call.func
        entry = next(iter(effects.handles), None)
        is_helper = (effects.is_own or effects.callee.classes) and len(call.args) == 1
        path = first_argument(call, entry.path) if entry else call.args[0] if is_helper else None
        key = self.method.attribute(function)
        if key and not self._members(key):
            self._expression(function, at, always, "opener")
        elif key or self._is_fixed(function):
            pass
        elif isinstance(function, ast.Attribute):
            self._expression(function.value, at, always, "path" * (function.value is path))
        else:
            self._expression(function, at, always, "opener")
        for given in call.args:
            if isinstance(given, ast.Starred):
                self._iterable(given.value, at, always)
            elif (
                entry
                and entry.kind == "derived"
                and given is call.args[0]
                and not self._depends(given)
            ):
                if entry.position and not self._depends(function):
                    raise handed_over(self.file.site(given))
                self._expression(given, at, always and self._depends(function))
            elif self.file.is_builtin(function, "map") and given is not call.args[0]:
                self._iterable(given, at, always)
            else:
                self._expression(given, at, always, "path" * (given is path))
        for keyword in call.keywords:
            value = keyword.value
            is_own = nodes.is_name(value, getattr(self.method.node.args.kwarg, "arg", None))
            if keyword.arg is None and always and not (is_own or self._depends(value)):
                self._save(value, "options", at, ("dict(", Excerpt(value), ")"))
            else:
                self._expression(
                    value, at, always, "path" if value is path else keyword.arg or "options"
                )

    def _save(self, node: ast.expr, role: str, at: ast.stmt, code: Code) -> None:
        if node not in self.method.self_loads:
            self.saved.append(Input(node, role, code, at))

    def _members(self, key: str) -> list[ast.stmt]:
        """The methods and properties of a name."""
        members = (cls.member(key) for cls in self._root.cls.relatives)
        return [member for member in members if isinstance(member, nodes.Def)]

    def _depends(self, node: ast.expr) -> bool:
        """Whether an expression opens a handle, or reads anything that the steps make."""
        file = self.file
        for part in nodes.descendants(node):
            if isinstance(part, ast.Name) and file.variable(part) in self.recipe.bound:
                bindings = file.flow.reaching(file.variable(part), part)
                is_made = any(b in self._run and not file.flow.contains(node, b) for b in bindings)
                if is_made or file.variable(part) in self.recipe.locals:
                    return True
            elif self.method.attribute(part) in self.held or self._is_open(part, node):
                return True
        stored = (store.value for member in self.recipe.members for store in member.stores)
        return (
            isinstance(file.parent(node), ast.Expr) or node in stored or node in self.recipe.replay
        )

    def _is_open(self, part: ast.AST, whole: ast.expr) -> bool:
        site = self.file.site(part)
        if not any(member.is_handle(site) for member in self.recipe.members):
            return isinstance(part, ast.Lambda)  # A saved one could not be pickled.
        kinds = handle_kinds(site)
        return part is whole or not kinds or not all(e.pickles or e.only_with for e in kinds)

    def _is_fixed(self, node: ast.AST) -> bool:
        """Whether an expression has the same value at any later time, in any process."""
        if isinstance(node, ast.Name):
            return self._is_fixed_name(node)
        if key := self.method.attribute(node):
            is_method = any(not nodes.is_property(member) for member in self._members(key))
            return is_method or is_settled(self._root, key, self.method, self._first)
        if isinstance(node, ast.Attribute):
            root, resolved = nodes.root_of(node), self.file.resolve(node)
            is_code = resolved.functions or resolved.classes or resolved.modules
            is_step = isinstance(self.file.parent(node), ast.Attribute) or nodes.call_of(
                self.file, node
            )
            # `os.path.join` and `sqlite3.Row` are fixed; `settings.root` and `sys.argv` are not.
            if isinstance(root, ast.Name) and self.file.variable(root).is_import:
                is_constant = resolved.library and node.attr[0].isupper()
                return bool(
                    is_code or is_constant or (is_step and resolved.library)
                ) and self._is_fixed(node.value)
            return (
                bool(nodes.call_of(self.file, node))
                and self._is_fixed(node.value)
                and self._is_pure(node)
            )
        if isinstance(node, ast.Call) and not self._is_pure(node.func):
            return False
        is_changing = isinstance(node, ast.Subscript | ast.Lambda | ast.Await | nodes.Comprehension)
        return not is_changing and all(map(self._is_fixed, children(node)))

    def _is_pure(self, function: ast.expr) -> bool:
        word = nodes.last_name(function)
        is_pure = named_for(self.file, "makes-immutable", word) or word in ("encode", "as_posix")
        return (
            is_pure and not named_for(self.file, "locates", word) and word not in ("getenv", "len")
        )

    def _is_fixed_name(self, node: ast.Name) -> bool:
        variable, variables = self.file.variable(node), self._model.globals
        if not variable.is_global:
            return node in self.method.self_loads or (
                variable.is_import and variable in self.recipe.bound
            )
        origin = variables.references.origin(Global(self.file.path, variable.name))
        kind = variables.kind(origin)
        if kind in ("data", "object"):
            # Code, and a resource such as a loaded C library, could not be saved and pickled.
            resolved, handles = self.file.resolve(node), self._model.catalog.handles
            is_code = resolved.functions or resolved.classes or resolved.modules
            names = (name.removesuffix("()") for name in resolved.library)
            return bool(is_code) or any(name.isidentifier() or name in handles for name in names)
        return kind != "late" and (kind != "constant" or not variables.may_be_written(origin))

    def _stored_as(self, node: ast.expr) -> str | None:
        """The attribute that a parameter was put in, as in `self.path = path`."""
        variable = self.file.variable(node) if isinstance(node, ast.Name) else None
        for load in variable.loads if variable and variable.only_binding else ():
            for target in nodes.targets_of(self.file, load):
                key, first = self.method.attribute(target), self._first
                writes = self._model.attribute(self._root.cls, key).writes if key else ()
                is_set = len(writes) == 1 and self.file.flow.dominates(target, first)
                if key and is_set and is_settled(self._root, key, self.method, first):
                    return nodes.last_name(target)
        return None


def member_pairs(recipe: Recipe, statement: ast.stmt) -> list[tuple[ast.expr, ast.expr]]:
    """The parts of `a, b = x, y` that assign members, if there are other parts too."""
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            pairs = list(zip(targets, values, strict=False))
            wanted = [pair for pair in pairs if recipe.method.attribute(pair[0]) in recipe.keys]
            return wanted if len(wanted) < len(pairs) else []
    return []


def _plain_name(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        inner = next(iter(node.args), None) or getattr(node.func, "value", None)
        return _plain_name(inner) if inner else ""
    return nodes.last_name(node).strip("_").lower()
