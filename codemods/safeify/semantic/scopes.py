"""Scopes and variables: which variable each name in one file means."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from safeify.semantic import nodes
from safeify.semantic.nodes import Comprehension, Def, Function
from safeify.sources.bodies import Bodies
from safeify.sources.parsed import children

_NAMELESS = (ast.expr_context, ast.operator, ast.cmpop, ast.boolop, ast.unaryop)
_PLAIN = (ast.Call, ast.Subscript, ast.BinOp, ast.Tuple, ast.Assign, ast.keyword)


@dataclass(eq=False)
class Scope:
    node: ast.AST
    kind: Literal["module", "function", "class", "comprehension"]
    parent: Scope | None
    variables: dict[str, Variable] = field(default_factory=dict)
    declared: dict[str, ast.Global | ast.Nonlocal] = field(default_factory=dict)

    def chain(self) -> Iterator[Scope]:
        """This scope and those around it, innermost first."""
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def within(self, other: Scope) -> bool:
        return other in self.chain()

    @property
    def body(self) -> list[ast.stmt]:
        return self.node.body if isinstance(self.node, ast.Module | ast.ClassDef | Def) else []

    @property
    def code(self) -> Scope:
        """The function or module that runs it. Class bodies and comprehensions run in place."""
        return next(scope for scope in self.chain() if scope.kind in ("function", "module"))


@dataclass(eq=False)
class Variable:
    """A name in a scope. A builtin is a variable of the module that has no binding."""

    name: str
    scope: Scope
    # Targets (those of `del` too), parameters, imports, definitions, handlers and patterns.
    bindings: list[ast.AST] = field(default_factory=list)
    seen_loads: list[ast.Name] = field(default_factory=list)
    # Adds the loads in the functions that have not been looked into yet.
    find_rest: Callable[[str], None] | None = None

    @property
    def loads(self) -> list[ast.Name]:
        if self.find_rest:
            self.find_rest(self.name)
            self.find_rest = None
            self.seen_loads.sort(key=nodes.start)
        return self.seen_loads

    @property
    def only_binding(self) -> ast.AST | None:
        return self.bindings[0] if len(self.bindings) == 1 else None

    @property
    def parameter(self) -> ast.arg | None:
        return next((node for node in self.bindings if isinstance(node, ast.arg)), None)

    @property
    def is_global(self) -> bool:
        return self.scope.kind == "module"

    @property
    def is_import(self) -> bool:
        """Whether imports bind it, and nothing else does."""
        return bool(self.bindings) and all(isinstance(node, ast.alias) for node in self.bindings)


class Scopes:
    """The scopes of one file. Bindings and loads are in source order.

    A function is looked into when a question concerns it, or a word that it has.
    """

    def __init__(self, bodies: Bodies) -> None:
        tree = bodies.tree
        self._bodies = bodies
        # What may bind a global is never put off.
        self._late = set(bodies.functions).difference(bodies.naming("global"))
        self._words_found: set[str] = set()
        self._unbound: dict[tuple[Scope, str], Variable] = {}
        self.module = Scope(tree, "module", None)
        self._evaluated_in: dict[ast.AST, Scope] = {tree: self.module}
        self._opened_by: dict[ast.AST, Scope] = {tree: self.module}
        self._variables: dict[ast.AST, Variable] = {}
        self._by_word: dict[str, list[ast.AST]] = defaultdict(list)
        self._by_parameter: dict[str, list[Def]] = defaultdict(list)  # of the late functions
        self._resolve(self._collect([(node, self.module) for node in tree.body]))

    def around(self, node: ast.AST) -> Scope:
        """The scope that evaluates a node; for a default or a decorator, the outer one."""
        if node not in self._evaluated_in:
            self._find_node(node)
        return self._evaluated_in[node]

    def opened_by(self, node: ast.AST) -> Scope:
        if node not in self._opened_by:
            self._find_node(node)
        return self._opened_by[node]

    def variable(self, node: ast.AST) -> Variable:
        """The variable that a name reads, or that a binding binds."""
        if node not in self._evaluated_in:
            self._find_node(node)
        return self._variables[node]

    def names_variable(self, node: ast.AST) -> bool:
        if node not in self._evaluated_in and hasattr(node, "lineno"):
            self._find_node(node)
        return node in self._variables

    def with_word(self, word: str) -> list[ast.AST]:
        """The names, bindings, attributes, imports and strings that are a word, in source order."""
        self._find_word(word)
        return sorted(dict.fromkeys(self._by_word.get(word, ())), key=nodes.start)

    def mentions(self, roots: Iterable[ast.AST]) -> dict[Variable, list[ast.AST]]:
        """The variables that some subtrees read or bind, in source order."""
        inside = (node for root in roots for node in nodes.descendants(root))
        found: dict[Variable, list[ast.AST]] = {}
        for node in sorted(filter(self.names_variable, inside), key=nodes.start):
            found.setdefault(self._variables[node], []).append(node)
        return found

    def lookup(self, name: str, scope: Scope) -> Variable:
        """What `name` would mean in `scope`."""
        outer: Scope | None = scope
        while outer:
            if outer.kind == "class" and outer is not scope:
                if name == "__class__":
                    return self._unbound_in(outer, name)
            elif name in outer.declared and isinstance(outer.declared[name], ast.Global):
                break
            elif name in outer.variables:
                return outer.variables[name]
            outer = outer.parent
        return self.module.variables.get(name) or self._unbound_in(self.module, name)

    def _unbound_in(self, scope: Scope, name: str) -> Variable:
        if (scope, name) not in self._unbound:
            self._unbound[scope, name] = Variable(name, scope, find_rest=self._find_word)
        return self._unbound[scope, name]

    def _declare(self, name: str, scope: Scope) -> None:
        if name not in scope.variables:
            find_rest = self._find_word if scope is self.module else None
            scope.variables[name] = Variable(name, scope, find_rest=find_rest)

    def _find_node(self, node: ast.AST) -> None:
        inside = [node] if hasattr(node, "lineno") else nodes.descendants(node)
        if function := self._bodies.at(max(map(nodes.line_of, inside))):
            self._look_into(function)

    def _find_word(self, word: str) -> None:
        if word not in self._words_found:
            self._words_found.add(word)
            for function in self._bodies.naming(word):
                self._look_into(function)
            for function in self._by_parameter.pop(word, ()):
                self._look_into(function)

    def _look_into(self, function: Def) -> None:
        if function in self._late:
            self._late.remove(function)
            self._resolve(self._collect(self._open(function, self._evaluated_in[function])))

    def _open(self, function: Function, around: Scope) -> list[tuple[ast.AST, Scope]]:
        """Make a function's scope, and return the nodes that stand directly in it."""
        opened = self._opened_by[function] = Scope(function, "function", around)
        inner = [*nodes.all_parameters(function), *nodes.body_of(function)]
        return [(child, opened) for child in (*inner, *getattr(function, "type_params", ()))]

    def _collect(
        self, pending: list[tuple[ast.AST, Scope]]
    ) -> list[tuple[ast.AST, str, Scope, bool]]:
        """Each mention of a name, with its scope and whether it binds."""
        mentions: list[tuple[ast.AST, str, Scope, bool]] = []
        by_word = self._by_word
        while pending:
            node, scope = pending.pop()
            self._evaluated_in[node] = scope
            if isinstance(node, ast.Name):
                mentions.append((node, node.id, scope, not isinstance(node.ctx, ast.Load)))
            elif isinstance(node, ast.Attribute):
                by_word[node.attr].append(node)
                pending.append((node.value, scope))
            elif isinstance(node, ast.Constant):
                if isinstance(node.value, str) and node.value.isidentifier():
                    by_word[node.value].append(node)
            elif isinstance(node, _PLAIN):
                pending += [(child, scope) for child in children(node)]
            elif not isinstance(node, _NAMELESS):
                if name := nodes.bound_name(node):
                    mentions.append((node, name, scope, True))
                if isinstance(node, ast.alias) and node.asname:
                    by_word[node.name].append(node)
                if isinstance(node, ast.Global | ast.Nonlocal) and scope is not self.module:
                    scope.declared.update(dict.fromkeys(node.names, node))
                pending += self._children(node, scope)
        return mentions

    def _children(self, node: ast.AST, scope: Scope) -> list[tuple[ast.AST, Scope]]:
        outer: list[ast.AST]
        inner: list[ast.AST]
        if isinstance(node, Function):
            self._evaluated_in[node.args] = scope
            outer = [*(default for _, default in nodes.defaults(node)), *nodes.annotations_of(node)]
            header = [(child, scope) for child in (*outer, *getattr(node, "decorator_list", ()))]
            if not (isinstance(node, Def) and node in self._late):
                return header + self._open(node, scope)
            for name in nodes.parameter_names(node):
                self._by_parameter[name].append(node)
            return header
        if isinstance(node, ast.ClassDef):
            opened = Scope(node, "class", scope)
            outer, inner = [*node.bases, *node.keywords], list(node.body)
        elif isinstance(node, Comprehension):
            opened = Scope(node, "comprehension", scope)
            first = node.generators[0]
            self._evaluated_in[first] = opened
            outer = [first.iter]
            inner = [child for child in children(node) if child is not first]
            inner += [first.target, *first.ifs]
        elif isinstance(node, ast.NamedExpr):
            target = next(each for each in scope.chain() if each.kind != "comprehension")
            return [(node.target, target), (node.value, scope)]
        elif isinstance(node, ast.arg):
            return []
        elif isinstance(node, ast.AnnAssign) and not node.value and node.simple:
            # It makes the name local, and binds nothing.
            self._evaluated_in[node.target] = scope
            self._declare(nodes.last_name(node.target), scope)
            return [(node.annotation, scope)]
        else:
            return [(child, scope) for child in children(node)]
        self._opened_by[node] = opened
        outer += getattr(node, "decorator_list", [])
        inner += getattr(node, "type_params", [])
        return [(child, scope) for child in outer] + [(child, opened) for child in inner]

    def _resolve(self, mentions: list[tuple[ast.AST, str, Scope, bool]]) -> None:
        for _, name, scope, binds in mentions:
            if binds and name not in scope.declared:
                self._declare(name, scope)
            elif binds and isinstance(scope.declared[name], ast.Global):
                self._declare(name, self.module)
        for node, name, scope, binds in sorted(mentions, key=lambda each: nodes.start(each[0])):
            variable = self.lookup(name, scope)
            self._variables[node] = variable
            self._by_word[name].append(node)
            if binds:
                variable.bindings.append(node)
            elif isinstance(node, ast.Name):
                variable.seen_loads.append(node)
