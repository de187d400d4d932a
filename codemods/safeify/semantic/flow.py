"""Control flow in one file: what surely runs before a node, what may run after it, and when."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from safeify.analysis.facts.guard import is_main_test
from safeify.catalog.effects import Effects
from safeify.semantic import nodes
from safeify.semantic.graph import ENTRY, EXIT, Graph, leaves, suppresses
from safeify.semantic.nodes import Comprehension, Function, Loop
from safeify.semantic.scopes import Scope, Scopes, Variable
from safeify.sources.parsed import ParsedFile

Condition = tuple[ast.expr, bool]  # a test, and its outcome


class Flow:
    """A compound statement stands for its header, and a `def` for the binding of its name."""

    def __init__(self, file: ParsedFile, scopes: Scopes, effects: Effects) -> None:
        self._file = file
        self._scopes = scopes
        self._effects = effects
        self._graphs: dict[Scope, Graph] = {}
        self._blocks: dict[ast.AST, list[ast.stmt]] = {}
        self._reaching = cache(self._find_reaching)
        self._anchor = cache(self._find_anchor)
        self._own_scope = cache(self._find_own_scope)

    # --- Nesting

    def contains(self, outer: ast.AST, node: ast.AST) -> bool:
        return node is outer or outer in self._file.ancestors(node)

    def block(self, statement: ast.AST) -> list[ast.stmt]:
        """The list of statements that holds this one. Empty for any other node."""
        if isinstance(statement, ast.stmt) and statement not in self._blocks:
            parent = self._file.parent(statement)
            for name in ("body", "orelse", "finalbody"):
                block = getattr(parent, name, [])
                self._blocks.update(dict.fromkeys(block, block))
        return self._blocks.get(statement, [])

    def path(self, node: ast.AST, top: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each node with its parent, from `node` up to a child of `top`."""
        while node is not top and (parent := self._file.parent(node)):
            yield node, parent
            node = parent

    def repeats(self, node: ast.AST, top: ast.AST) -> bool:
        """Whether a loop or a comprehension below `top` runs the node again and again."""
        return any(
            isinstance(parent, Loop | Comprehension) and child is not getattr(parent, "iter", None)
            for child, parent in self.path(node, top)
            if parent is not top
        )

    def catcher(self, node: ast.AST) -> ast.AST | None:
        """The nearest `try` or `with` of its own function that may swallow the node's error."""
        for child, parent in self.path(node, self._scopes.around(node).code.node):
            catches = getattr(parent, "handlers", None) or suppresses(parent, self._effects)
            if catches and self.block(child) is nodes.body_of(parent):
                return parent
        return None

    def may_catch(self, node: ast.AST, error: str) -> bool:
        """Whether its own function may swallow a builtin error that the node raises."""
        catcher = self.catcher(node)
        if catcher is None:
            return False
        kinds = [handler.type for handler in getattr(catcher, "handlers", ())] or [None]
        names = {nodes.last_name(n) for kind in kinds if kind for n in nodes.descendants(kind)}
        is_named = not names.isdisjoint((error, "Exception", "BaseException"))
        return is_named or None in kinds or self.may_catch(catcher, error)

    def leaves(self, statement: ast.stmt) -> bool:
        """Whether it returns, raises, jumps or exits."""
        return leaves(statement, self._effects)

    # --- Order

    def dominates(self, first: ast.AST, second: ast.AST) -> bool:
        """Whether `first` has always run when `second` is reached."""
        scope = self._own_scope(first)
        if not self._scopes.around(second).within(scope):
            return False
        anchor = self._anchor(first, scope)
        if anchor is self._anchor(second, scope):
            shared = next(
                n for n in (first, *self._file.ancestors(first)) if self.contains(n, second)
            )
            return self._is_ahead(first, second) and not self._may_be_skipped(first, shared)
        return self.always_passes([first], second)

    def is_sure_in(self, node: ast.AST, statement: ast.stmt) -> bool:
        """Whether a statement, or the clause of it that holds a node, always evaluates that."""
        return bool(self._sure_anchors([node], self._scopes.around(statement)))

    def always_passes(self, firsts: Iterable[ast.AST], second: ast.AST) -> bool:
        """Whether every way to `second` runs one of some nodes of its scope, or of an outer one."""
        firsts = list(firsts)
        scopes = dict.fromkeys(map(self._own_scope, firsts))
        return any(
            self._is_cut_off(self._sure_anchors(firsts, scope), self._anchor(second, scope), scope)
            for scope in scopes
            if self._scopes.around(second).within(scope)
        )

    def always_runs(self, firsts: Iterable[ast.AST], function: ast.AST) -> bool:
        """Whether a function runs one of some nodes before it returns. Raising does not count."""
        scope = self._scopes.opened_by(function)
        stop = self._points(self._sure_anchors(firsts, scope), scope)
        return ENTRY not in self._graph(scope).before([EXIT], stop)

    def always_follows(self, laters: Iterable[ast.AST], earlier: ast.AST) -> bool:
        """Whether one of some nodes runs between `earlier` and the return of its function."""
        scope = self._own_scope(earlier)
        anchor, laters = self._anchor(earlier, scope), list(laters)
        same = [node for node in laters if self._sure_anchors([node], scope) == [anchor]]
        if any(self._is_ahead(earlier, node) for node in same):
            return True
        stop = self._points(self._sure_anchors(laters, scope), scope)
        return EXIT not in self._graph(scope).after(self._points([anchor], scope), stop)

    def may_follow(self, later: ast.AST, earlier: ast.AST) -> bool:
        """Whether `later` may run after `earlier`, in one run of the code that holds both."""
        inner = self._scopes.around(earlier)
        scope = next(s for s in self._own_scope(later).chain() if inner.within(s) and _has_graph(s))
        if self._scopes.around(later).code is not scope.code:
            return True  # A function's body may run at any time.
        first, second = self._anchor(earlier, scope), self._anchor(later, scope)
        if first is second and self._may_follow_within(later, earlier, first):
            return True
        if nodes.start(second) < nodes.start(first) and not self.repeats(earlier, scope.node):
            return False
        graph = self._graph(scope)
        return not set(graph.points[second]).isdisjoint(graph.after(graph.points[first]))

    def conditions(self, node: ast.AST) -> list[Condition]:
        """The tests of its own function that decide whether a node runs, innermost first."""
        found: list[Condition] = []
        for child, parent in self.path(node, self._scopes.around(node).code.node):
            block = self.block(child)
            for earlier in reversed(block):
                if nodes.start(earlier) < nodes.start(child):
                    found += self._left_by(earlier)
            if isinstance(parent, ast.If | ast.IfExp) and child is not parent.test:
                found.append((parent.test, child is parent.body or block is parent.body))
            elif isinstance(parent, ast.While) and block is parent.body:
                found.append((parent.test, True))
            elif isinstance(parent, ast.BoolOp):
                ahead = parent.values[: [*parent.values].index(child)]  # type: ignore[arg-type]
                found += [(value, isinstance(parent.op, ast.And)) for value in ahead]
            elif isinstance(parent, Comprehension) and not isinstance(child, ast.comprehension):
                found += [(test, True) for loop in parent.generators for test in loop.ifs]
        return found

    # --- The main guard

    def is_main_only(self, node: ast.AST) -> bool:
        """Whether a main guard keeps a node from running when its module is imported."""
        for child, parent in self.path(node, self._file.tree):
            if isinstance(parent, ast.If) and child is not parent.test:
                is_taken = self.block(child) is parent.body
                if is_main_test(parent.test) is is_taken:
                    return True
        return any(self._is_past(guard, node) for guard in self._exits if self._is_guard(guard))

    def tests_process(self, node: ast.AST) -> bool:
        """Whether it is an `if` that asks, in any way, which process or module this is."""
        return isinstance(node, ast.If) and any(
            nodes.is_name(part, "__name__")
            or self._effects.method("identifies-process", nodes.last_name(part))
            for part in nodes.descendants(node.test)
        )

    def is_under_process_test(self, node: ast.AST) -> bool:
        """Whether such an `if` holds the node, or may leave before it."""
        return any(map(self.tests_process, self._file.ancestors(node))) or any(
            self._is_past(test, node) for test in self._exits
        )

    @cached_property
    def _exits(self) -> list[ast.If]:
        """The tests of the process that leave their block."""
        candidates = self._file.walk_naming("__name__", "_process", "_inheriting")
        tests = (node for node in candidates if isinstance(node, ast.If) and self._left_by(node))
        return list(filter(self.tests_process, tests))

    def _is_guard(self, statement: ast.If) -> bool:
        return any(is_main_test(test) is holds for test, holds in self._left_by(statement))

    def _is_past(self, statement: ast.stmt, node: ast.AST) -> bool:
        block = self.block(statement)
        is_later = nodes.start(node) >= nodes.end(statement)
        return is_later and any(self.block(n) is block for n, _ in self.path(node, self._file.tree))

    def _left_by(self, statement: ast.stmt) -> list[Condition]:
        """What holds after a statement that would have left its block otherwise."""
        if isinstance(statement, ast.Assert):
            return [(statement.test, True)]
        if not isinstance(statement, ast.If):
            return []
        branches = ((statement.body, False), (statement.orelse, True))
        return [(statement.test, holds) for b, holds in branches if b and self.leaves(b[-1])]

    # --- Variables

    def reaching(self, variable: Variable, node: ast.AST) -> list[ast.AST]:
        """The bindings whose value the variable may have at a node."""
        scope, bindings = variable.scope, variable.bindings
        if (
            len(bindings) < 2
            or not _has_graph(scope)
            or not self._scopes.around(node).within(scope)
        ):
            return bindings
        return self._reaching(variable, node)

    def _find_reaching(self, variable: Variable, node: ast.AST) -> list[ast.AST]:
        scope, bindings = variable.scope, variable.bindings
        graph = self._graph(scope)
        own = [b for b in bindings if self._own_scope(b) is scope and not isinstance(b, ast.arg)]
        anchor = self._anchor(node, scope)
        stop = self._points(self._sure_anchors(own, scope), scope)
        passed = set(graph.before(graph.points[anchor], stop))
        is_deferred = self._scopes.around(node).code is not scope.code
        if is_deferred:
            passed.update(graph.points[anchor], graph.after(graph.points[anchor]))

        def reaches(binding: ast.AST) -> bool:
            if binding not in own:
                return ENTRY in passed or not isinstance(binding, ast.arg)
            at = self._anchor(binding, scope)
            is_ahead = at is anchor and self._may_follow_within(node, binding, at)
            return is_ahead or not passed.isdisjoint(graph.points[at])

        return list(filter(reaches, bindings))

    def is_bound(self, variable: Variable, node: ast.AST) -> bool:
        """Whether the variable has a value whenever a node of its scope is reached."""
        scope = variable.scope
        unbinders = list(filter(_unbinds, variable.bindings))
        if not _has_graph(scope) or (variable.parameter and not unbinders):
            return True
        graph, anchor = self._graph(scope), self._anchor(node, scope)
        # A read that did not raise shows a value as well as a binding does.
        mentions = [
            n for n in variable.bindings if not _is_deletion(n) and n is not variable.parameter
        ]
        if not unbinders and any(self._stands_before(b, anchor, scope) for b in mentions[:1]):
            return True
        shown = self._points(self._sure_anchors([*mentions, *variable.loads], scope), scope)
        unbound = set() if variable.parameter else {ENTRY}
        for unbinder in unbinders:
            ends = graph.handler_ends.get(unbinder, [])
            own = _is_deletion(unbinder) and self._own_scope(unbinder) is scope
            unbound.update(graph.points[self._anchor(unbinder, scope)] if own else ends)
        stop = (shown - unbound) | self._ruled_out(node, graph)
        return unbound.isdisjoint(graph.before(graph.points[anchor], stop))

    def rebinding_after(self, variable: Variable, node: ast.AST) -> ast.AST | None:
        """A binding that may run after a node, before the variable's scope ends."""
        for binding in variable.bindings:
            # A handler deletes its name as it ends.
            is_deleted = isinstance(binding, ast.ExceptHandler) and self.contains(binding, node)
            if not isinstance(binding, ast.arg) and (is_deleted or self.may_follow(binding, node)):
                return binding
        return None

    def rebinding_between(self, variable: Variable, first: ast.AST, use: ast.AST) -> ast.AST | None:
        """A binding that may run after `first` and before `use`, with no new run of `first`."""
        scope = self._own_scope(first)
        bindings = [node for node in variable.bindings if not isinstance(node, ast.arg)]
        if not bindings or not self._scopes.around(use).within(scope):
            return next(iter(bindings), None)
        graph, origin = self._graph(scope), self._points([self._anchor(first, scope)], scope)
        goal = self._points([self._anchor(use, scope)], scope)
        between = set(graph.after(origin, origin)) & set(graph.before(goal, origin)) - origin
        if goal == origin:  # A loop that leads back to the statement runs `first` again.
            between = set()
        for binding in bindings:
            if self._own_scope(binding) is not scope:
                if self._own_scope(binding) is not variable.scope:
                    return binding  # It has `global` or `nonlocal`, and may run at any time.
                continue
            points = graph.points[self._anchor(binding, scope)]
            is_inline = isinstance(self._file.parent(binding), ast.NamedExpr)
            if not between.isdisjoint(points) or (is_inline and not goal.isdisjoint(points)):
                return binding
        return None

    def _ruled_out(self, node: ast.AST, graph: Graph) -> set[int]:
        """The branches that contradict a test around the node, where that test cannot change."""
        around = (parent for parent in self._file.ancestors(node) if isinstance(parent, ast.If))
        if not any(self._is_fixed(parent.test) for parent in around):
            return set()
        known = {(ast.dump(t), holds) for t, holds in self.conditions(node) if self._is_fixed(t)}
        outcomes = graph.outcomes.items()
        return {point for point, (test, holds) in outcomes if (ast.dump(test), not holds) in known}

    def _is_fixed(self, test: ast.expr) -> bool:
        return all(
            isinstance(self._scopes.variable(node).only_binding, ast.arg)
            if isinstance(node, ast.Name)
            else not isinstance(node, ast.Call | ast.Attribute | ast.Subscript | ast.NamedExpr)
            for node in nodes.descendants(test)
        )

    # --- From nodes to the graph

    def _find_own_scope(self, node: ast.AST) -> Scope:
        return next(scope for scope in self._scopes.around(node).chain() if _has_graph(scope))

    def _graph(self, scope: Scope) -> Graph:
        if scope not in self._graphs:
            graph = self._graphs[scope] = Graph(nodes.body_of(scope.node), self._effects)
            graph.points[scope.node] = [ENTRY]  # where parameters are bound
        return self._graphs[scope]

    def _find_anchor(self, node: ast.AST, scope: Scope) -> ast.AST:
        """The statement or header of a scope that holds a node."""
        points = self._graph(scope).points
        return next(each for each in (node, *self._file.ancestors(node)) if each in points)

    def _points(self, anchors: Iterable[ast.AST], scope: Scope) -> set[int]:
        points = self._graph(scope).points
        return {point for anchor in anchors for point in points[anchor]}

    def _sure_anchors(self, candidates: Iterable[ast.AST], scope: Scope) -> list[ast.AST]:
        """The statements of a scope that cannot run without running one of some nodes."""
        own = (node for node in candidates if self._scopes.around(node) is scope)
        anchored = ((node, self._anchor(node, scope)) for node in own)
        return [anchor for node, anchor in anchored if not self._may_be_skipped(node, anchor)]

    def _is_cut_off(self, anchors: list[ast.AST], target: ast.AST, scope: Scope) -> bool:
        if scope.node in anchors or any(self._stands_before(a, target, scope) for a in anchors):
            return True
        graph = self._graph(scope)
        return ENTRY not in graph.before(graph.points[target], self._points(anchors, scope))

    def _stands_before(self, node: ast.AST, target: ast.AST, scope: Scope) -> bool:
        """The quick case of dominance: its statement is earlier in a block around the target."""
        anchors = self._sure_anchors([node], scope)
        block = self.block(anchors[0]) if anchors else []
        return (
            bool(block)
            and nodes.start(anchors[0]) < nodes.start(target)
            and any(self.block(outer) is block for outer, _ in self.path(target, scope.node))
        )

    def _may_be_skipped(self, node: ast.AST, top: ast.AST) -> bool:
        return any(_may_skip(parent, child) for child, parent in self.path(node, top))

    def _may_follow_within(self, later: ast.AST, earlier: ast.AST, anchor: ast.AST) -> bool:
        """For two nodes of one statement."""
        loops = (n for n, _ in self.path(earlier, anchor) if isinstance(n, Comprehension))
        return any(self.contains(loop, later) for loop in loops) or self._is_ahead(earlier, later)

    def _is_ahead(self, first: ast.AST, second: ast.AST) -> bool:
        """Whether one statement is done with `first` before it is done with `second`."""
        for child, parent in self.path(first, self._file.tree):
            if isinstance(parent, ast.IfExp) and self.contains(parent, second) and parent != second:
                if self.contains(parent.test, second) != (child is parent.test):
                    return child is parent.test
                break
        return self._done_at(first) < self._done_at(second)

    def _done_at(self, node: ast.AST) -> tuple[nodes.Point, int]:
        """A target is bound once the value beside it is computed."""
        depth = 0
        is_target = isinstance(getattr(node, "ctx", None), ast.Store)
        for depth, (_, parent) in enumerate(self.path(node, self._file.tree), 1):  # noqa: B007
            if is_target and isinstance(parent, ast.Assign | ast.AnnAssign | ast.AugAssign):
                return nodes.end(parent), 0
            if is_target and isinstance(parent, ast.NamedExpr):
                node, is_target = parent, False
        return nodes.end(node), -depth


def _has_graph(scope: Scope) -> bool:
    return scope.kind != "comprehension"


def _may_skip(parent: ast.AST, child: ast.AST) -> bool:
    if isinstance(parent, ast.BoolOp):
        return child is not parent.values[0]
    if isinstance(parent, ast.IfExp):
        return child is not parent.test
    if isinstance(parent, ast.Compare):
        return child in parent.comparators[1:]
    if isinstance(parent, ast.AnnAssign):
        return child is parent.annotation
    if isinstance(parent, ast.comprehension):
        return child is not parent.iter
    if isinstance(parent, Comprehension):
        return child is not parent.generators[0]
    return isinstance(parent, ast.Assert) or (
        isinstance(parent, Function) and child in nodes.body_of(parent)
    )


def _is_deletion(binding: ast.AST) -> bool:
    return isinstance(binding, ast.Name) and isinstance(binding.ctx, ast.Del)


def _unbinds(binding: ast.AST) -> bool:
    return isinstance(binding, ast.ExceptHandler) or _is_deletion(binding)
