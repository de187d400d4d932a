"""Follows an exception's constructor with symbols for values, to learn what `args` ends up as."""

from __future__ import annotations

import ast
import copy
from dataclasses import dataclass, field

from safeify import limits
from safeify.semantic import nodes
from safeify.semantic.arguments import bind_arguments
from safeify.semantic.attributes import accesses_in
from safeify.semantic.classes import Class, Method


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
    """The term that stands for what the caller passed as a parameter."""
    return ast.Name(f"<{name}>")


def symbols_in(term: ast.expr) -> set[str]:
    names = (node.id for node in ast.walk(term) if isinstance(node, ast.Name))
    return {name[1:-1] for name in names if name.startswith("<")}


def _parameters(
    method: Method, values: list[ast.expr], named: dict[str, ast.expr]
) -> dict[str, ast.expr]:
    """Each parameter's value in a call. Raises `Mismatch`."""
    keywords = [ast.keyword(name, value) for name, value in named.items()]
    binding = bind_arguments(method.node, values, keywords, skip=1)
    if not binding.fits:
        raise Mismatch
    rest = method.node.args.vararg
    gathered: dict[str, ast.expr] = {rest.arg: ast.Tuple(binding.rest)} if rest else {}
    return binding.defaults | binding.given | gathered


def construct(cls: Class, values: list[ast.expr], named: dict[str, ast.expr]) -> Constructed:
    """What calling the class does. `BaseException.__new__` has stored the positional arguments."""
    made = Constructed(list(values))
    method = cls.method("__init__")
    if method:
        _Run(cls, made, method, _parameters(method, values, named), 0).block(method.node.body)
    return made


class _Run:
    """One call of one `__init__`. Code that is not `sure` to run changes no known value."""

    def __init__(
        self,
        cls: Class,
        made: Constructed,
        method: Method,
        names: dict[str, ast.expr],
        depth: int,
    ) -> None:
        self.cls = cls
        self.made = made
        self.method = method
        self.names = names
        self.depth = depth
        self.stores = accesses_in(method)

    def block(self, body: list[ast.stmt], *, sure: bool = True) -> None:
        for statement in body:
            if isinstance(statement, ast.If):
                self._branches(statement, sure)
            elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
                self._assign(statement, sure)
            elif (
                isinstance(statement, ast.Expr) and nodes.called_name(statement.value) == "__init__"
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
            any(nodes.called_name(node) == "__init__" for each in branch for node in ast.walk(each))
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
            for store in self.stores:
                if store.kind != "read" and store.file.flow.contains(target, store.node):
                    is_whole = store.node is target
                    own = value if is_whole else self.term(store.value or statement.value)
                    self._store(store.name, own, sure)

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
        arguments = call.args if nodes.called_name(receiver) == "super" else call.args[1:]
        values = _spread([self.term(argument) for argument in arguments])
        callee = self.cls.callee(self.method, call)
        if callee is None:
            self.made.args, self.made.sets_args = values, True
            return
        named = {item.arg: self.term(item.value) for item in call.keywords if item.arg}
        try:
            names = _parameters(callee, values, named)
        except Mismatch:
            raise Unclear from None
        if self.depth > limits.CALLS_OF_A_METHOD:
            raise Unclear
        _Run(self.cls, self.made, callee, names, self.depth + 1).block(callee.node.body)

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
        if sum(1 for _ in ast.walk(result)) > limits.NODES_OF_A_TERM:
            raise Unclear
        return result


def is_formatted(term: ast.expr) -> bool:
    """Whether it is a string that is built from parts."""
    if isinstance(term, ast.BinOp):
        sides = (term.left, term.right)
        return any(nodes.string(side) or is_formatted(side) for side in sides)
    if isinstance(term, ast.JoinedStr):
        return len(term.values) > 1
    return nodes.called_name(term) in ("format", "join")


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
                return nodes.is_none(left) == isinstance(comparison, ast.Is)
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
