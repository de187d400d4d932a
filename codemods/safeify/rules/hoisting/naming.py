"""Names for what is hoisted."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from safeify.rewrite.names import identifiers
from safeify.rules.hoisting.lifetime import parameter_for
from safeify.rules.hoisting.scopes import Variable
from safeify.rules.hoisting.source import Source
from safeify.rules.syntax import Def, Function, last_name, positional

# Names that say only "a function".
_VAGUE = (
    *("f", "g", "h", "fn", "fun", "func", "function", "callback", "callable", "cb", "target"),
    *("args", "kwargs", "inner", "wrapper", "wrapped", "closure", "lambd", "op", "item", "self"),
)
_MAKERS = re.compile(r"^(make|get|create|build|new)(_|$)")
_STUTTER = re.compile(r"(?<![^_])(\w+)_\1(?![^_])")
_WORDS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.USub: "negate",
    ast.Gt: "is_above",
    ast.GtE: "is_at_least",
    ast.Lt: "is_below",
    ast.LtE: "is_at_most",
    ast.Eq: "equals",
    ast.NotEq: "differs_from",
    ast.In: "is_in",
    ast.NotIn: "is_not_in",
}


class Names:
    """Hands out the module-level names of one file, for one round."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._given: set[str] = set()
        # A function can be in several plans, of which one is applied. It needs only one name.
        self.chosen: dict[tuple[ast.AST, bool], str] = {}
        # The name and the owner of each subclass of `partial`, by its docstring.
        self.subclasses: dict[str, tuple[str, ast.stmt]] = {}

    def can_keep(self, name: str, leaving: Variable | None, at: ast.AST) -> bool:
        """Whether a name is free at module level once the variable `leaving` is gone."""
        source = self._source
        if name in self._given or (name.startswith("__") and not name.endswith("__")):
            return False
        for scope in source.scopes.around(at).chain():
            other = scope.variables.get(name)
            if other and other is not leaving and (scope.kind != "class" or other.loads):
                return False
        return name.startswith("_") or not self._is_star_imported(name)

    def keep(self, name: str) -> str:
        self._given.add(name)
        return name

    def new(self, candidates: list[str], leaving: Variable | None = None) -> str:
        """The first candidate that is free, or else the first with a number."""
        source = self._source
        for name in candidates:
            if leaving and leaving.name == name:
                if self.can_keep(name, leaving, leaving.bindings[0]):
                    return self.keep(name)
            elif name not in self._given and name not in identifiers(source.file):
                return self.keep(source.context.free_name(source.path, name))
        return self.keep(source.context.free_name(source.path, candidates[0]))

    def _is_star_imported(self, name: str) -> bool:
        """A new public name would replace that of a module that imports `*` from this one."""
        source = self._source
        if "__all__" in source.scopes.module.variables:
            return False
        for path in source.project.importers(source.path):
            file = source.project.file(path)
            if "import *" in file.text and name in identifiers(file):
                return True
        return False


def candidates(source: Source, node: Function) -> list[str]:
    """Names for a function, best first."""
    context = next((n.name for n in source.enclosing_defs(node) if not n.name.endswith("__")), "")
    cls = next((n.name for n in source.file.ancestors(node) if isinstance(n, ast.ClassDef)), "")
    owners = [_MAKERS.sub("", _word(name)) for name in (context, cls)]
    owner = next(filter(_is_telling, owners), _word(context))
    if isinstance(node, Def):
        role = node.name.strip("_") or "fn"
        is_vague = role in _VAGUE and owner and role != owner
        names = [f"{owner}_{role}"] if is_vague else [role]
        if is_vague and owner.endswith(("_fn", "_func", "_function")):
            names.insert(0, owner)
        if len(source.scopes.variable(node).bindings) > 1 and (branch := _branch(source, node)):
            names.insert(0, f"{role}_{branch}")
        names += [f"{owner}_{role}", f"{_word(cls)}_{role}"]
    else:
        action = _action(node)
        role = next((word for word in map(_word, _roles(source, node)) if _is_telling(word)), "")
        if action in ("identity", "always_true", "always_false") or not role:
            noun = "task" if _is_task(source, node) else "fn"
            names = [action or f"{owner}_{noun}", f"{owner}_{action or noun}"]
        else:
            names = [role, *([f"{role}_{action}"] if action else []), f"{owner}_{role}"]
    return ["_" + _STUTTER.sub(r"\1", name.lstrip("_")) for name in names]


def _is_task(source: Source, node: ast.Lambda) -> bool:
    definition = source.definition(node)
    return any(entry.function == definition for entry in source.project.crossings.workers)


def _word(text: str) -> str:
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[0-9])(?=[A-Z][a-z])", "_", text).lower()
    return re.sub(r"[^a-z0-9]+", "_", snake).strip("_")[:32]


def _is_telling(word: str) -> bool:
    return len(word) > 1 and word not in _VAGUE and not word[0].isdigit()


def _branch(source: Source, node: ast.stmt) -> str:
    parent = source.file.parent(node)
    if not isinstance(parent, ast.If) or node not in parent.body:
        return ""
    words = (n.value for n in ast.walk(parent.test) if isinstance(n, ast.Constant))
    return _word(next((w for w in words if isinstance(w, str)), last_name(parent.test)))


def _roles(source: Source, node: ast.AST, depth: int = 3) -> Iterator[str]:
    """What the code around an expression calls it, nearest first."""
    parent = source.file.parent(node)
    if parent is None or not depth:
        return
    if isinstance(parent, ast.Assign | ast.AnnAssign):
        target = parent.targets[0] if isinstance(parent, ast.Assign) else parent.target
        yield _key(target.slice) if isinstance(target, ast.Subscript) else last_name(target)
    elif isinstance(parent, ast.keyword):
        call = source.file.parent(parent)
        if parent.arg in ("default", "default_factory") and call is not None:
            yield from _roles(source, call, depth)
        yield parent.arg or ""
    elif isinstance(parent, ast.Dict):
        yield _key(parent.keys[parent.values.index(node)]) if node in parent.values else ""
    elif isinstance(parent, ast.arguments):
        leading = [*parent.posonlyargs, *parent.args][::-1]
        pairs = zip(
            [*leading[: len(parent.defaults)], *parent.kwonlyargs],
            [*parent.defaults[::-1], *parent.kw_defaults],
            strict=True,
        )
        yield from (arg.arg for arg, default in pairs if default is node)
    elif isinstance(parent, ast.Return):
        function = next(source.enclosing_defs(parent)).name.strip("_")
        made = _MAKERS.sub("", function)
        if _is_telling(made):
            yield made if made != function or made.endswith(("fn", "func")) else f"{made}_fn"
    elif isinstance(parent, ast.Call) and node in parent.args:
        yield from _argument_roles(source, parent, node, depth)
    elif isinstance(parent, ast.IfExp | ast.BoolOp):
        yield from _roles(source, parent, depth)
    elif isinstance(parent, ast.Lambda):
        yield from (f"{role}_item" for role in _roles(source, parent, depth) if role)


def _argument_roles(source: Source, call: ast.Call, node: ast.AST, depth: int) -> Iterator[str]:
    callee = last_name(call)
    if callee == "defaultdict":
        outer = (_word(role) for role in _roles(source, call, depth - 1))
        yield from (f"default_{role}" for role in outer if role)
        yield "default_value"
    elif callee in ("staticmethod", "classmethod", "partial", "property", "Lambda"):
        yield from _roles(source, call, depth - 1)
    elif call.args[0] is not node:
        yield _key(call.args[0])
    for definition in source.resolve(call.func).functions[:1]:
        function = source.project.node(definition)
        if isinstance(function, Def) and (parameter := parameter_for(function, call, node, True)):
            yield parameter.arg


def _key(node: ast.AST | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _action(node: ast.Lambda) -> str:
    """What a lambda does, in a word or two."""
    body = node.body
    own = [arg.arg for arg in positional(node)]
    if isinstance(body, ast.Name):
        return "identity" if own == [body.id] else f"get_{_word(body.id)}"
    if isinstance(body, ast.Constant):
        if isinstance(body.value, bool):
            return f"always_{body.value}".lower()
        return "do_nothing" if body.value is None else "constant"
    if isinstance(body, ast.Call):
        word = _word(last_name(body))
        is_method = isinstance(body.func, ast.Attribute) and _is_telling(word)
        return word if is_method else f"call_{word}".rstrip("_")
    if isinstance(body, ast.Attribute | ast.Subscript):
        return f"get_{_word(last_name(body) or _key(getattr(body, 'slice', None))) or 'item'}"
    if isinstance(body, ast.JoinedStr):
        return f"format_{_word(own[0])}" if own and _is_telling(own[0]) else "format"
    if isinstance(body, ast.BinOp | ast.UnaryOp | ast.Compare):
        parts = ast.iter_child_nodes(body)
        if any(isinstance(part, ast.Call | ast.BinOp) for part in parts):
            return ""  # One operator does not say what a formula is for.
        operator = body.ops[0] if isinstance(body, ast.Compare) else body.op
        operand = (
            body.comparators[0] if isinstance(body, ast.Compare) else getattr(body, "right", None)
        )
        word, other = _WORDS.get(type(operator), ""), _word(last_name(operand))
        return f"{word}_{other}" if word and _is_telling(other) and other not in own else word
    return ""
