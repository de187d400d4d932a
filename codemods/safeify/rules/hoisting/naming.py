"""Words for what is hoisted, which say what it is for."""

from __future__ import annotations

import ast
import builtins
import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from safeify.rules.hoisting.source import Source
from safeify.semantic.nodes import (
    Def,
    Function,
    all_parameters,
    defaults,
    last_name,
    parameter_names,
    positional,
    string,
)
from safeify.semantic.scopes import Variable

# Lambdas that would get one name are rivals. By that name and a top-level statement, how many have
# each word in their bodies; by that name and None, how many in the file are under each branch.
# The empty word counts them all.
Rivals = dict[tuple[str, ast.stmt | None], Counter[str]]

# Words that say only "a function".
_VAGUE = (
    *("f", "g", "h", "fn", "fnc", "fun", "func", "function", "callback", "callable", "cb"),
    *("target", "args", "kwargs", "inner", "wrapper", "wrapped", "closure", "lambd", "lambda"),
    *("op", "item", "self", "call", "run", "main", "tmp", "default", "decorator", "helper"),
)
_LONG = 32
_MAKERS = re.compile(r"^(make|get|create|build|new|prepare|setup)(_|$)")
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


def candidates(source: Source, node: Function, rivals: Rivals) -> list[str]:
    """Names for a function, best first."""
    makers = [n.name for n in source.enclosing_defs(node) if not n.name.endswith("__")]
    maker = next((name for name in makers if _is_telling(name.strip("_"))), "")
    cls = next((n.name for n in source.file.ancestors(node) if isinstance(n, ast.ClassDef)), "")
    owners = [_MAKERS.sub("", snake_case(name)).removeprefix("test_") for name in (maker, cls)]
    owners = list(filter(_is_telling, owners))
    owners += [
        owner.rpartition("_")[2] for owner in owners if _is_telling(owner.rpartition("_")[2])
    ]
    fallback = snake_case(makers[0] if makers else PurePosixPath(source.path).stem)
    if isinstance(node, Def):
        is_made = bool(_MAKERS.match(snake_case(maker))) and _is_returned(source, node)
        names = _for_def(source, node, owners or [fallback], is_made=is_made)
    else:
        names = _for_lambda(source, node, owners, rivals)
        noun = role_of(source, node) or _noun(source, node)
        names += [noun] if noun != "fn" and not _is_telling(fallback) else []
        names.append(f"{fallback}_{noun}")
    words = (_STUTTER.sub(r"\1", name.strip("_")) for name in names)
    first, *others = [f"_{word}" for word in words if word]
    return [first, *sorted(others, key=lambda name: len(name) > _LONG)]


def _is_returned(source: Source, node: Def) -> bool:
    loads = source.scopes.variable(node).loads
    return any(isinstance(source.file.parent(load), ast.Return) for load in loads)


def _noun(source: Source, node: ast.Lambda) -> str:
    """What kind of thing a lambda with no role is."""
    return "task" if source.entries(node) else _collection_name(source, node) or "fn"


def _for_def(source: Source, node: Def, owners: list[str], *, is_made: bool) -> list[str]:
    """`is_made` says that the first owner is the noun of a name such as `make_scaler`."""
    role = re.sub(r"(?<=\w)_inner$", "", node.name.strip("_"))
    if len(role) < 2:
        role = "task" if source.entries(node) else "fn"
        return [*owners[: _is_returned(source, node)], *(f"{owner}_{role}" for owner in owners)]
    names = [f"{owner}_{role}" for owner in owners]
    if role not in _VAGUE:
        names.insert(0, role)
    elif is_made or owners[0].endswith(("_fn", "_func", "_function")):
        names.insert(0, owners[0])
    bindings = source.scopes.variable(node).bindings
    words = Counter(word for each in bindings for word in {"", *_branches(source, each)})
    return [*_by_branch(source, node, owners[0] if role in _VAGUE else role, words), *names]


def _for_lambda(source: Source, node: ast.Lambda, owners: list[str], rivals: Rivals) -> list[str]:
    action, role, stem = _action(node), role_of(source, node), _stem(source, node)
    if action in _UNIVERSAL:
        return [action, *(f"{owner}_{action}" for owner in owners)]
    details = _details(node)
    branches, near = rivals[stem, None], rivals[stem, source.owner(node)]
    by_branch = _by_branch(source, node, stem, branches) if stem else []
    own_details = [word for word in details if near[word] <= 1]
    if not role:
        noun = _noun(source, node)
        detailed = [f"{action}_{word}" for word in own_details[:1] if action]
        names = [*by_branch, *([*detailed, action] if len(action) < 4 else [action, *detailed])]
        if noun == "task" and _is_telling(result := _result_name(source, node)):
            names.append(f"compute_{result}")
        names += [f"{owner}_{action or noun}" for owner in owners]
        subjects = filter(_is_telling, (snake_case(arg.arg) for arg in positional(node)))
        return [*names, *(f"{word}_{noun}" for word in (*subjects, *details) if len(word) < 16)]
    names = by_branch if branches[""] > 1 else [role]
    if _only_passes_on(node):
        names.insert(0, f"identity_{role}")
    # Any step is a transform, and a function should not be named like what it uses.
    if action and role in ("transform", *map(last_name, ast.walk(node.body))):
        names.insert(0, action)
    if near[""] <= 1:
        names += [f"{owner}_{role}" for owner in owners]
    if action and near[action] <= 1:
        word = action.removeprefix("get_") if role.endswith(("er", "or")) else action
        names.append(word if "_" in word else _qualified(role, word))
    names += [_qualified(role, word) for word in own_details]
    return [*names, *(f"{owner}_{role}" for owner in owners), role]


def _only_passes_on(node: ast.Lambda) -> bool:
    """As `lambda **kwargs: kwargs` does."""
    return isinstance(node.body, ast.Name) and node.body.id in parameter_names(node)[:1]


def _is_rescaling(body: ast.expr, own: list[str]) -> bool:
    """Whether it is a formula such as `x / 127.5 - 1`."""
    parts = [part for part in ast.walk(body) if not isinstance(part, ast.expr_context)]
    others = [p for p in parts if not isinstance(p, ast.BinOp | ast.Constant | ast.operator)]
    operators = {type(part) for part in parts if isinstance(part, ast.operator)}
    is_linear = operators <= {ast.Add, ast.Sub, ast.Mult, ast.Div}
    is_scaled = operators & {ast.Mult, ast.Div}
    return is_linear and bool(is_scaled) and [getattr(p, "id", "") for p in others] == own


def _stem(source: Source, node: ast.Lambda) -> str:
    """The word that a lambda would be named by, if it had no rival."""
    return role_of(source, node) or _action(node) or _collection_name(source, node)


def count_rivals(source: Source) -> Rivals:
    """Of the lambdas that a file sends. Those that are the same count as one."""
    found: Rivals = defaultdict(Counter)
    seen = set()
    for node in (node for node in source.sent if isinstance(node, ast.Lambda)):
        stem, code = _stem(source, node), ast.dump(node)
        body, branches = [_action(node), *_details(node)], _branches(source, node)
        for place, words in ((source.owner(node), body), (None, branches)):
            if (stem, place, code) not in seen:
                seen.add((stem, place, code))
                found[stem, place].update({"", *words})
    return found


def _by_branch(source: Source, node: ast.AST, stem: str, counts: Counter[str]) -> list[str]:
    """Names that tell a function from its rivals by the branches that do not hold them all."""
    words = [word for word in _branches(source, node) if 0 < counts[word] < counts[""]]
    taken = [word for word in words if not word.startswith("without_")]
    phrases = ("_".join(each[-2:]) for each in (taken, words) if each)
    return [_qualified(stem, re.sub(r"^(with_\w+)_with_", r"\1_and_", each)) for each in phrases]


def receiver_names(source: Source, variable: Variable) -> list[str]:
    """Names for a method's `self` or `cls` outside its class: `sampler`, `random_sampler`."""
    cls = source.file.parent(variable.scope.node)
    if variable.name not in ("self", "cls") or not isinstance(cls, ast.ClassDef):
        return []
    words = [w for w in snake_case(cls.name).split("_") if w not in ("base", "mixin", "")]
    tails = ("_".join(words[start:]) for start in reversed(range(len(words))))
    suffix = "_class" if variable.name == "cls" else ""
    # The last word of `ImageNet` or `DataModule` says too little by itself.
    shortest = 3 if len(words) == 1 else 7 if words[-1:] in (["module"], ["object"]) else 4
    names = [tail + suffix for tail in tails if tail[:3].isalpha() and len(tail) >= shortest]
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


def _branches(source: Source, node: ast.AST) -> list[str]:
    """Words for the branches that hold a node, outermost first."""
    words: list[str] = []
    for child, parent in source.flow.path(node, source.scopes.around(node).node):
        if isinstance(parent, ast.If | ast.IfExp) and child is not parent.test:
            is_taken = child is parent.body or (isinstance(parent, ast.If) and child in parent.body)
            words[:0] = filter(None, [_branch(parent.test, is_taken)])
    return words


def _branch(test: ast.expr, is_taken: bool) -> str:
    """`with_labels` for a flag, and `npy` where a test for that string holds."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return _branch(operand, not is_taken)
        case ast.Compare(left, [ast.IsNot() | ast.NotEq() | ast.Gt()], [ast.Constant(None | 0)]):
            return _branch(left, is_taken)
        case ast.Compare(left, [ast.Is() | ast.Eq()], [ast.Constant(None | 0)]):
            return _branch(left, not is_taken)
        case ast.Name() | ast.Attribute():
            flag = re.sub(r"^(is|use|with|has|do)_", "", snake_case(last_name(test)))
            return f"{'with' if is_taken else 'without'}_{flag}" if _is_telling(flag) else ""
    if not is_taken or any(isinstance(op, ast.NotEq | ast.NotIn) for op in ast.walk(test)):
        return ""
    texts = (snake_case(string(part) or "") for part in ast.walk(test))
    return next((word for word in texts if _is_telling(word) and word != "main"), "")


def _collection_name(source: Source, node: ast.Lambda) -> str:
    """The `transform` of `transform = Compose([Lambda(lambda ...)])`, or of `transforms.append`."""
    match source.file.statement(node):
        case ast.Assign([target, *_]) | ast.AnnAssign(target):
            word = last_name(target)
        case ast.Expr(ast.Call(ast.Attribute(target, "append" | "add" | "insert"))):
            word = last_name(target)
        case _:
            return ""
    word = re.sub(r"_(list|functions|fns|ops)$|(?<=[^s])s$", "", snake_case(word))
    return word if _is_telling(word) and len(word) > 2 and not word.startswith("arg") else ""


def _roles(source: Source, node: ast.AST) -> Iterator[str]:
    """What the code around an expression calls it, nearest first."""
    parent = source.file.parent(node)
    if isinstance(parent, ast.Assign | ast.AnnAssign):
        target = parent.targets[0] if isinstance(parent, ast.Assign) else parent.target
        if isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name):
            owner = source.scopes.variable(target.value)
            if not owner.parameter and len(owner.name) > 2 and _is_telling(target.attr):
                yield f"{owner.name}_{target.attr}"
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
        yield from (f"default_{role.removesuffix('_fn')}" for role in _roles(source, call) if role)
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
    while isinstance(body, ast.Call | ast.Attribute) and len(last_name(body)) == 1:
        inner = getattr(body.func if isinstance(body, ast.Call) else body, "value", None)
        if not isinstance(inner, ast.Call):
            break
        body = inner  # In `x.view(3, -1).t()`, it is `view` that says something.
    if isinstance(body, ast.Name):
        return "identity" if own[:1] == [body.id] else f"get_{snake_case(body.id)}"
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
    if isinstance(body, ast.UnaryOp) and isinstance(body.operand, ast.Constant):
        return ""  # The sign of a number is no action.
    if isinstance(body, ast.BinOp | ast.UnaryOp | ast.Compare):
        parts = list(ast.iter_child_nodes(body))
        if any(isinstance(part, ast.Call | ast.BinOp) for part in parts):
            # One operator does not say what a formula is for.
            return "rescale" if _is_rescaling(body, own) else ""
        if isinstance(parts[1], ast.Mult) and ast.dump(parts[0]) == ast.dump(parts[2]):
            return "square"
        operator = body.ops[0] if isinstance(body, ast.Compare) else body.op
        word, other = _WORDS.get(type(operator), ""), snake_case(last_name(parts[-1]))
        number = getattr(parts[-1], "value", None)
        if isinstance(number, int) or (isinstance(number, float) and number.is_integer()):
            return f"{word}_{int(number)}" if word.endswith(("_by", "modulo")) else word
        is_named = word and _is_telling(other) and other not in own
        return f"{word}_{other}" if is_named else word.removesuffix("_by")
    return ""
