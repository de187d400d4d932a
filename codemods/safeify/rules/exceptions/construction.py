"""Follows an exception's constructor with symbols for values, to learn what `args` ends up as."""

from __future__ import annotations

import ast
import copy
from dataclasses import dataclass, field

from safeify.rules import syntax
from safeify.rules.classes.shape import ClassShape, Method
from safeify.rules.classes.stores import callee_of, stored_by

_DEEPEST = 8
_LONGEST_TERM = 400  # nodes


class Mismatch(Exception):
    """The arguments do not fit the signature."""


class Unclear(Exception):
    """The constructor does something that is not followed."""


@dataclass
class Constructed:
    args: list[ast.expr]
    attributes: dict[str, ast.expr] = field(default_factory=dict)
    sets_args: bool = False  # or else they are the ones that `__new__` was given


def symbol(name: str) -> ast.expr:
    """Stands for what the caller passed as a parameter."""
    return ast.Name(f"<{name}>")


def symbols_in(term: ast.expr) -> set[str]:
    names = (node.id for node in ast.walk(term) if isinstance(node, ast.Name))
    return {name[1:-1] for name in names if name.startswith("<")}


def bind(method: Method, values: list[ast.expr], named: dict[str, ast.expr]) -> dict[str, ast.expr]:
    """Each parameter's value in a call."""
    signature = method.node.args
    names = syntax.positional_names(method.node)[1:]
    if len(values) > len(names) and not signature.vararg:
        raise Mismatch
    bound = dict(zip(names[::-1], signature.defaults[::-1], strict=False))
    for parameter, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
        if default:
            bound[parameter.arg] = default
    bound.update(zip(names, values, strict=False))
    bound.update(named)
    if any(name not in bound for name in (*names, *(each.arg for each in signature.kwonlyargs))):
        raise Mismatch
    if signature.vararg:
        bound[signature.vararg.arg] = ast.Tuple(values[len(names) :])
    return bound


def construct(shape: ClassShape, values: list[ast.expr], named: dict[str, ast.expr]) -> Constructed:
    """What calling the class does. `BaseException.__new__` has stored the positional arguments."""
    made = Constructed(list(values))
    method = shape.method("__init__")
    if method:
        _Run(shape, made, method, bind(method, values, named), 0).block(method.node.body)
    return made


class _Run:
    def __init__(
        self,
        shape: ClassShape,
        made: Constructed,
        method: Method,
        names: dict[str, ast.expr],
        depth: int,
    ) -> None:
        self.shape = shape
        self.made = made
        self.method = method
        self.names = names
        self.depth = depth

    def block(self, body: list[ast.stmt], *, sure: bool = True) -> None:
        for statement in body:
            if isinstance(statement, ast.If):
                self._branches(statement, sure)
            elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
                self._assign(statement, sure)
            elif (
                isinstance(statement, ast.Expr)
                and syntax.called_name(statement.value) == "__init__"
            ):
                assert isinstance(statement.value, ast.Call)
                self._inherited_init(statement.value)
            else:
                for inner in ast.iter_child_nodes(statement):
                    if isinstance(inner, ast.stmt):
                        self.block([inner], sure=False)

    def _branches(self, statement: ast.If, sure: bool) -> None:
        """With an `else`, what the first branch does is taken to stand for both."""
        taken = _decide(self.term(statement.test))
        if taken is not None:
            self.block(statement.body if taken else statement.orelse, sure=sure)
            return
        constructs = [
            any(
                syntax.called_name(node) == "__init__" for each in branch for node in ast.walk(each)
            )
            for branch in (statement.body, statement.orelse)
        ]
        if any(constructs):
            if not all(constructs):
                raise Unclear
            self.block(statement.body, sure=sure)
        else:
            self.block([*statement.body, *statement.orelse], sure=False)

    def _assign(self, statement: ast.Assign | ast.AnnAssign | ast.AugAssign, sure: bool) -> None:
        if statement.value is None:
            return
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        value = self.term(statement.value)
        if isinstance(statement, ast.AugAssign):
            value = ast.BinOp(self.term(statement.target), statement.op, value)
        for target in targets:
            # A change that is only sometimes made, such as filling in a default, is taken as none.
            if isinstance(target, ast.Name) and (sure or target.id not in self.names):
                self.names[target.id] = value
            for node in ast.walk(target):
                if stored := stored_by(self.method, node):
                    own = value if node is target else self.term(stored[1] or statement.value)
                    self._store(stored[0], own, sure)

    def _store(self, name: str, value: ast.expr, sure: bool) -> None:
        if name != "args":
            if sure or name not in self.made.attributes:
                self.made.attributes[name] = value
        elif isinstance(value, ast.Tuple | ast.List) and sure:
            self.made.args, self.made.sets_args = _spread(value.elts), True
        else:
            raise Unclear

    def _inherited_init(self, call: ast.Call) -> None:
        receiver = getattr(call.func, "value", None)
        arguments = call.args if syntax.called_name(receiver) == "super" else call.args[1:]
        values = _spread([self.term(argument) for argument in arguments])
        callee = callee_of(self.shape, self.method, call)
        if callee is None:
            self.made.args, self.made.sets_args = values, True
            return
        named = {item.arg: self.term(item.value) for item in call.keywords if item.arg}
        try:
            names = bind(callee, values, named)
        except Mismatch:
            raise Unclear from None
        if self.depth > _DEEPEST:
            raise Unclear
        _Run(self.shape, self.made, callee, names, self.depth + 1).block(callee.node.body)

    def term(self, node: ast.expr) -> ast.expr:
        """An expression, with what its variables hold in their places."""
        run = self

        class Substitute(ast.NodeTransformer):
            def visit_Name(self, node: ast.Name) -> ast.expr:
                return run.names.get(node.id, node)

            def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
                known = run.made.attributes.get(run.method.attribute(node) or "")
                return known or self.generic_visit(node)

            def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
                self.generic_visit(node)
                taken = _decide(node.test)
                return node if taken is None else node.body if taken else node.orelse

            def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
                self.generic_visit(node)
                taken = _decide(node.values[0])
                if taken is None or len(node.values) > 2:
                    return node
                return node.values[0 if taken == isinstance(node.op, ast.Or) else 1]

        result: ast.expr = Substitute().visit(copy.deepcopy(node))
        if sum(1 for _ in ast.walk(result)) > _LONGEST_TERM:
            raise Unclear
        return result


def is_formatted(term: ast.expr) -> bool:
    """Whether it is a string that is built from parts."""
    if isinstance(term, ast.BinOp):
        sides = (term.left, term.right)
        return any(syntax.string(side) or is_formatted(side) for side in sides)
    if isinstance(term, ast.JoinedStr):
        return len(term.values) > 1
    return syntax.called_name(term) in ("format", "join")


def _decide(test: ast.expr) -> bool | None:
    """A test's result, where it does not depend on what the caller passed."""
    match test:
        case ast.Constant(value):
            return bool(value)
        case ast.UnaryOp(ast.Not(), operand):
            inner = _decide(operand)
            return None if inner is None else not inner
        case ast.Compare(left, [ast.Is() | ast.IsNot() as comparison], [ast.Constant(None)]):
            if isinstance(left, ast.Constant) or is_formatted(left):
                return syntax.is_none(left) == isinstance(comparison, ast.Is)
    return True if is_formatted(test) else None


def _spread(values: list[ast.expr]) -> list[ast.expr]:
    spread: list[ast.expr] = []
    for value in values:
        if not isinstance(value, ast.Starred):
            spread.append(value)
        elif isinstance(value.value, ast.Tuple | ast.List):
            spread += _spread(value.value.elts)
        else:
            raise Unclear
    return spread
