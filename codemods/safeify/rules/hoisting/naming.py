"""Names for what is hoisted, which say what it is for."""

from __future__ import annotations

import ast
import builtins
import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from safeify.rewrite.names import identifiers
from safeify.rules.hoisting.source import Source
from safeify.semantic.nodes import (
    Def,
    Function,
    all_parameters,
    defaults,
    last_name,
    positional,
    string,
)
from safeify.semantic.scopes import Variable

# Words that say only "a function".
_VAGUE = (
    *("f", "g", "h", "fn", "fnc", "fun", "func", "function", "callback", "callable", "cb"),
    *("target", "args", "kwargs", "inner", "wrapper", "wrapped", "closure", "lambd", "lambda"),
    *("op", "item", "self", "call", "run", "main", "tmp", "default"),
)
_MAKERS = re.compile(r"^(make|get|create|build|new)(_|$)")
_STUTTER = re.compile(r"(?<![^_])(\w+)_\1(?![^_])")
_TYPES = ("int", "long", "float", "double", "half", "bool", "str", "list", "tuple", "numpy", "cpu")
_WORDS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply_by",
    ast.Div: "divide_by",
    ast.FloorDiv: "divide_by",
    ast.Mod: "modulo",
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
# Actions that describe a function fully, wherever it is used.
_UNIVERSAL = ("identity", "always_true", "always_false", "do_nothing")


class Names:
    """Hands out the module-level names of one file, for one round."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._given: set[str] = set()
        self._helpers: dict[str, str] = {}
        # A function can be in several plans, of which one is applied. It needs only one name.
        self.chosen: dict[tuple[ast.AST, bool], str] = {}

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

    def reserve(self, name: str, leaving: Variable | None, at: ast.AST) -> bool:
        """Let a definition keep its own name at module level, if that is free."""
        if (at, False) not in self.chosen and self.can_keep(name, leaving, at):
            self.chosen[at, False] = self.keep(name)
        return self.chosen.get((at, False)) == name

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
            elif name not in self._given and name not in identifiers(source.parsed):
                return self.keep(source.context.free_name(source.path, name))
        return self.keep(source.context.free_name(source.path, candidates[0]))

    def for_helper(self, wanted: str) -> str:
        """The name of a helper that several fixes may define."""
        if wanted not in self._helpers:
            self._helpers[wanted] = self.new([wanted])
        return self._helpers[wanted]

    def helper_in_scope(self, wanted: str, docstring: str, user: ast.stmt) -> str | None:
        """The name under which an earlier run has defined or imported a helper class."""
        source = self._source
        for name in (wanted, f"{wanted}_2"):
            variable = source.scopes.lookup(name, source.scopes.module)
            binding = variable.only_binding
            is_ours = isinstance(binding, ast.ClassDef) and ast.get_docstring(binding) == docstring
            module = getattr(source.file.parent(binding), "module", "") if binding else ""
            is_shared = (module or "").endswith("_partials")
            if (is_ours or is_shared) and source.is_settled(variable, user):
                return name
        return None

    def _is_star_imported(self, name: str) -> bool:
        """A new public name would replace that of a module that imports `*` from this one."""
        source = self._source
        if "__all__" in source.scopes.module.variables:
            return False
        project = source.project
        return any(
            project.may_import_name(path, "*") and name in identifiers(project.file(path))
            for path in project.importers(source.path)
        )

    def candidates(self, node: Function) -> list[str]:
        """Names for a function, best first."""
        source = self._source
        method = next(
            (n.name for n in source.enclosing_defs(node) if not n.name.endswith("__")), ""
        )
        cls = next((n.name for n in source.file.ancestors(node) if isinstance(n, ast.ClassDef)), "")
        owners = [_MAKERS.sub("", snake_case(name)) for name in (method, cls)]
        owners = list(filter(_is_telling, owners)) or [snake_case(method)]
        if isinstance(node, Def):
            names = self._for_def(node, owners)
        else:
            names = self._for_lambda(node, owners)
        words = (_STUTTER.sub(r"\1", name.strip("_")) for name in names)
        return [f"_{word}" for word in words if word]

    def _for_def(self, node: Def, owners: list[str]) -> list[str]:
        role = node.name.strip("_") or "fn"
        names = [f"{owner}_{role}" for owner in owners]
        if role not in _VAGUE:
            names.insert(0, role)
        elif len(role) == 1 or owners[0].endswith(("_fn", "_func", "_function")):
            names.insert(0, owners[0])
        if len(self._source.scopes.variable(node).bindings) > 1:
            names[:0] = (_qualified(role, word) for word in _branches(self._source, node))
        return names

    def _for_lambda(self, node: ast.Lambda, owners: list[str]) -> list[str]:
        source = self._source
        action, role = _action(node), role_of(source, node)
        if action in _UNIVERSAL:
            return [action, *(f"{owner}_{action}" for owner in owners)]
        details = _details(node)
        if not role:
            noun = "task" if source.entries(node) else "fn"
            names = [action, *(f"{action}_{word}" for word in details if action)][:2]
            if _is_telling(result := _result_name(source, node) if noun == "task" else ""):
                names.append(f"compute_{result}")
            names += [f"{owner}_{action or noun}" for owner in owners if _is_telling(owner)]
            subjects = filter(_is_telling, (snake_case(arg.arg) for arg in positional(node)))
            names += [f"{word}_{noun}" for word in (*subjects, *details)]
            return [*names, f"{owners[0]}_{noun}"]
        names = [role] if self._rivals[role, None][""] <= 1 else []
        if action and role in map(
            last_name, ast.walk(node.body)
        ):  # It is named like something that it uses.
            names.insert(0, action)
        names += [_qualified(role, word) for word in _branches(source, node)]
        words = self._rivals[role, source.owner(node)]
        if words[""] <= 1:
            names += [f"{owner}_{role}" for owner in owners]
        if action and words[action] <= 1:
            names.append(action if "_" in action else _qualified(role, action))
        names += [_qualified(role, word) for word in details if words[word] <= 1]
        return [*names, *(f"{owner}_{role}" for owner in owners), role]

    @cached_property
    def _rivals(self) -> dict[tuple[str, ast.stmt | None], Counter[str]]:
        """How many different lambdas have each word, with "" for all of them.

        They are counted by role, in each top-level statement and, under None, in the whole file.
        """
        source, seen = self._source, set()
        found: dict[tuple[str, ast.stmt | None], Counter[str]] = defaultdict(Counter)
        for node in (node for node in source.sent if isinstance(node, ast.Lambda)):
            role, code = role_of(source, node), ast.dump(node)
            for key in ((role, source.owner(node)), (role, None)):
                if (key, code) not in seen:
                    seen.add((key, code))
                    found[key].update({"", _action(node), *_details(node)})
        return found


def receiver_names(source: Source, variable: Variable) -> list[str]:
    """Names for a method's `self` or `cls` outside its class: `sampler`, `random_sampler`."""
    cls = source.file.parent(variable.scope.node)
    if variable.name not in ("self", "cls") or not isinstance(cls, ast.ClassDef):
        return []
    words = [w for w in snake_case(cls.name).split("_") if w not in ("base", "mixin", "")]
    tails = ("_".join(words[start:]) for start in reversed(range(len(words))))
    suffix = "_class" if variable.name == "cls" else ""
    names = [
        tail + suffix
        for tail in tails
        if tail[0].isalpha() and tail[:3].isalpha() and len(tail) > 2
    ]
    usable = [name for name in names if not keyword.iskeyword(name) and not hasattr(builtins, name)]
    return [*usable, f"owner{suffix}"]


def snake_case(text: str) -> str:
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])", "_", text).lower()
    return re.sub(r"[^a-z0-9]+", "_", snake).strip("_")


def role_of(source: Source, node: ast.Lambda) -> str:
    """What the code around a lambda calls it, if that says anything. Twins may share a name."""
    if _action(node) in _UNIVERSAL:
        return ""
    words = map(snake_case, _roles(source, node))
    return next((w for w in words if _is_telling(w) and not _is_generic(w)), "")


def _is_generic(word: str) -> bool:
    """As `func_images` and `lambda_fnc` are."""
    return word.partition("_")[0] in _VAGUE and not word.startswith(
        ("default_", "target_", "item_")
    )


def _is_telling(word: str) -> bool:
    return 1 < len(word) <= 40 and word not in _VAGUE and not word[0].isdigit()


def _qualified(role: str, word: str) -> str:
    """`npy_loader` for a noun, `collate_with_labels` for a verb."""
    stem = role.removesuffix("_fn").removesuffix("_func")
    is_noun = stem.endswith(("er", "or")) and not word.startswith(("with_", "without_"))
    return f"{word}_{stem}" if is_noun else f"{stem}_{word}"


def _branches(source: Source, node: ast.AST) -> Iterator[str]:
    """Words for the branches that hold a node, innermost first."""
    for child, parent in source.flow.path(node, source.scopes.around(node).node):
        if not isinstance(parent, ast.If | ast.IfExp) or child is parent.test:
            continue
        is_taken = child is parent.body or (isinstance(parent, ast.If) and child in parent.body)
        test = parent.test
        if isinstance(test, ast.UnaryOp):
            test, is_taken = test.operand, not is_taken
        texts = (snake_case(string(part) or "") for part in ast.walk(test))
        if isinstance(test, ast.Name | ast.Attribute):
            flag = re.sub(r"^(is|use|with|has|do)_", "", snake_case(last_name(test)))
            yield from [f"{'with' if is_taken else 'without'}_{flag}"] if _is_telling(flag) else ()
        elif is_taken and not any(isinstance(op, ast.NotEq | ast.NotIn) for op in ast.walk(test)):
            yield from [word for word in texts if _is_telling(word) and word != "main"][:1]
        if not is_taken:
            return


def _roles(source: Source, node: ast.AST) -> Iterator[str]:
    """What the code around an expression calls it, nearest first."""
    parent = source.file.parent(node)
    if isinstance(parent, ast.Assign | ast.AnnAssign):
        target = parent.targets[0] if isinstance(parent, ast.Assign) else parent.target
        yield (
            (string(target.slice) or "") if isinstance(target, ast.Subscript) else last_name(target)
        )
        if isinstance(node, ast.Lambda) and isinstance(target, ast.Name):
            for load in source.scopes.variable(target).loads[:1]:
                yield from _roles(source, load)
    elif isinstance(parent, ast.keyword):
        call = source.file.parent(parent)
        if parent.arg in ("default", "default_factory") and call is not None:
            yield from (f"default_{role}" for role in _roles(source, call) if role)
        yield parent.arg or ""
    elif isinstance(parent, ast.Dict) and node in parent.values:
        yield string(parent.keys[parent.values.index(node)]) or ""
    elif isinstance(parent, ast.arguments):
        function = source.file.parent(parent)
        assert isinstance(function, Function)
        yield from (arg.arg for arg, default in defaults(function) if default is node)
    elif isinstance(parent, ast.Return):
        maker = next(iter(source.enclosing_defs(parent))).name.strip("_")
        made = _MAKERS.sub("", maker)
        if _is_telling(made):
            yield made if made != maker or made.endswith(("fn", "func")) else f"{made}_fn"
    elif isinstance(parent, ast.Call) and node in parent.args:
        yield from _argument_roles(source, parent, node)
    elif isinstance(parent, ast.IfExp | ast.BoolOp):
        yield from _roles(source, parent)
    elif isinstance(parent, ast.Lambda):
        yield from (f"{role}_item" for role in _roles(source, parent) if role)


def _argument_roles(source: Source, call: ast.Call, node: ast.AST) -> Iterator[str]:
    if last_name(call) == "defaultdict":
        yield from (f"default_{role}" for role in _roles(source, call) if role)
        yield "default_value"
    if call.args[0] is not node:
        yield string(call.args[0]) or ""
    if parameter := source.types.parameter_for(call, node):
        yield getattr(parameter.node, "arg", "")
    is_made = last_name(call)[:1].isupper() and not source.boundaries(call)
    if (len(call.args) == 1 and not call.keywords and not source.boundaries(call)) or is_made:
        yield from _roles(source, call)  # It is a wrapper, such as `staticmethod`.


def _result_name(source: Source, node: ast.Lambda) -> str:
    """The `sizes` of `sizes = pool.map(lambda ...)`."""
    statement = source.file.statement(node)
    name = last_name(statement.targets[0]) if isinstance(statement, ast.Assign) else ""
    is_generic = name.startswith(("res", "out", "fut", "proc", "job", "task", "work", "child"))
    return "" if is_generic or len(name) < 4 else snake_case(name)


def _details(node: ast.Lambda) -> list[str]:
    """The words in a lambda's body, its strings first."""
    own = {arg.arg for arg in all_parameters(node)}
    parts = list(ast.walk(node.body))
    names = (last_name(part) for part in parts if isinstance(part, ast.Name | ast.Attribute))
    words = [*(string(part) or "" for part in parts), *(n for n in names if n not in own)]
    action = _action(node)
    return [w for w in map(snake_case, words) if _is_telling(w) and len(w) > 2 and w not in action]


def _action(node: ast.Lambda) -> str:
    """What a lambda does, in a word or two. Empty if that is not plain."""
    body = node.body
    own = [arg.arg for arg in positional(node)]
    if isinstance(body, ast.Name):
        return "identity" if own == [body.id] else f"get_{snake_case(body.id)}"
    if isinstance(body, ast.Constant):
        if isinstance(body.value, bool):
            return f"always_{body.value}".lower()
        return "do_nothing" if body.value is None else ""
    if isinstance(body, ast.Call):
        word = snake_case(last_name(body))
        if word in ("to", "astype", "type") and body.args:
            word = snake_case(string(body.args[0]) or last_name(body.args[0]))
            return f"to_{word}" if _is_telling(word) else ""
        if last_name(body)[:1].isupper():
            return f"make_{word}"
        return f"to_{word}" if word in _TYPES else word if _is_telling(word) else ""
    if isinstance(body, ast.Subscript) and last_name(body.slice) in own:
        table = snake_case(last_name(body.value))
        return f"look_up_{table}" if _is_telling(table) else "look_up"
    if isinstance(body, ast.Attribute | ast.Subscript):
        index = getattr(body, "slice", None)
        word = snake_case(string(index) or "" if index else last_name(body))
        is_first = isinstance(index, ast.Constant) and index.value == 0
        return f"get_{word}" if _is_telling(word) else "get_first" if is_first else ""
    if isinstance(body, ast.JoinedStr):
        return f"format_{snake_case(own[0])}" if own and _is_telling(own[0]) else "format"
    if isinstance(body, ast.BinOp | ast.UnaryOp | ast.Compare):
        parts = list(ast.iter_child_nodes(body))
        if any(isinstance(part, ast.Call | ast.BinOp) for part in parts):
            return ""  # One operator does not say what a formula is for.
        if isinstance(parts[1], ast.Mult) and ast.dump(parts[0]) == ast.dump(parts[2]):
            return "square"
        operator = body.ops[0] if isinstance(body, ast.Compare) else body.op
        word, other = _WORDS.get(type(operator), ""), snake_case(last_name(parts[-1]))
        if isinstance(parts[-1], ast.Constant) and isinstance(parts[-1].value, int):
            return f"{word}_{parts[-1].value}" if word.endswith(("_by", "modulo")) else word
        is_named = word and _is_telling(other) and other not in own
        return f"{word}_{other}" if is_named else word.removesuffix("_by")
    return ""
