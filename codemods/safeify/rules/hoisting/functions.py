"""Finds a remedy for each sent function of one file."""

from __future__ import annotations

import ast
from collections import defaultdict

from safeify.analysis.model import Passage, Use
from safeify.rewrite.edits import Edit
from safeify.rewrite.text import comments_in, has_comments
from safeify.rules.diagnosis import Fix, Refusal, Refused
from safeify.rules.hoisting import sharing
from safeify.rules.hoisting.binding import Binder
from safeify.rules.hoisting.closure import Closure, describe
from safeify.rules.hoisting.decorators import check_wrapper, may_wrap_methods
from safeify.rules.hoisting.effects import check_effects
from safeify.rules.hoisting.equivalents import equivalent
from safeify.rules.hoisting.moving import Mover, is_def_in_disguise
from safeify.rules.hoisting.naming import Names, receiver_names, role_of
from safeify.rules.hoisting.plan import Member, Planner
from safeify.rules.hoisting.relocation import leave_class
from safeify.rules.hoisting.scopes import Scope, Variable, line_of, position
from safeify.rules.hoisting.signature import Annotator, annotate
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.timing import Problem
from safeify.rules.syntax import Def, Function


class Functions:
    def __init__(self, source: Source, names: Names, staying: dict[ast.AST, Refusal]) -> None:
        self._source = source
        self._staying_classes = staying
        self._names = names
        self._closures: dict[Function, Closure] = {}
        self._passages: dict[Function, Passage] = {}
        self._refused: dict[Function, Refusal] = {}
        # The name and the definition of each hoisted lambda, for its twins to share.
        self._twins: dict[str, tuple[str, list[Edit]]] = {}

    def remedies(self, wanted: dict[Function, Passage]) -> dict[Function, Fix | Refusal]:
        for node, passage in wanted.items():
            self._describe(node, passage)
        while not self._try_plans(plans := self._plans(list(wanted))):
            pass
        found: dict[Function, Fix | Refusal] = {}
        unready = [member for planner, _ in plans for member in planner.members.values()]
        first_steps = self._first_steps([p for member in unready for p in member.problems])
        for planner, nodes in plans:
            members = list(planner.members.values())
            problem = next((problem for member in members for problem in member.problems), None)
            try:
                remedy = first_steps[problem.variable.scope] if problem else self._hoist(members)
                found.update(dict.fromkeys(nodes, remedy))
            except Refused as refused:
                found.update(dict.fromkeys(nodes, refused.refusal))
        return {node: self._refused.get(node) or found[node] for node in wanted}

    def _describe(self, node: Function, passage: Passage) -> None:
        if node in self._passages:
            return
        source = self._source
        self._passages[node] = passage = (
            source.sent[node].passage if node in source.sent else passage
        )
        try:
            closure = self._closures[node] = describe(source, node)
            check_wrapper(source, node)
            if source.context.settings.everywhere and may_wrap_methods(source, node):
                closure.traits.note(Use("method", "", source.path, node.lineno))
            check_effects(source, closure, passage)
            self._check_classes(closure)
        except Refused as refused:
            self._refused[node] = refused.refusal
            return
        for helpers in closure.helpers.values():
            for helper in helpers:
                self._describe(helper, passage)

    def _check_classes(self, closure: Closure) -> None:
        for name in closure.values:
            cls = self._source.assigned_value(name) or name.only_binding
            if cls is not None and (refusal := self._staying_classes.get(cls)):
                reason = f"it needs the class `{name.name}`, which stays because {refusal.reason}"
                raise Refused(reason, refusal.advice)

    def _needs(self, node: Function) -> list[Function]:
        """The function, and the nested functions that travel with it."""
        found = [node]
        for reached in found:
            helpers = self._closures[reached].helpers if reached in self._closures else {}
            for helper in (helper for nodes in helpers.values() for helper in nodes):
                if helper not in found and not self._source.flow.contains(helper, node):
                    found.append(helper)
        return found

    def _plans(self, wanted: list[Function]) -> list[tuple[Planner, list[Function]]]:
        """One plan for functions that share helpers, unless one of them holds another."""
        groups: list[tuple[list[Function], list[Function]]] = []
        for node in sorted(wanted, key=position):
            needs = self._needs(node)
            blocked = next((other for other in needs if other in self._refused), None)
            if blocked is not None:
                self._refused.setdefault(node, self._blocked_by(blocked))
                continue
            nodes = [node]
            for group in [group for group in groups if set(group[0]) & set(needs)]:
                if not any(self._are_nested(one, other) for one in group[0] for other in needs):
                    groups.remove(group)
                    needs, nodes = list(dict.fromkeys(group[0] + needs)), group[1] + nodes
            groups.append((needs, nodes))
        return [
            (Planner(self._source, [self._closures[node] for node in needs]), nodes)
            for needs, nodes in groups
        ]

    def _are_nested(self, one: Function, other: Function) -> bool:
        contains = self._source.flow.contains
        return one is not other and (contains(one, other) or contains(other, one))

    def _blocked_by(self, helper: Function) -> Refusal:
        title = f"`{helper.name}`" if isinstance(helper, Def) else "the lambda"
        refusal = self._refused[helper]
        return Refusal(
            f"it needs {title} on line {helper.lineno}, which stays because {refusal.reason}",
            refusal.advice,
        )

    def _try_plans(self, plans: list[tuple[Planner, list[Function]]]) -> bool:
        """False if a member was refused, so that the others must be planned without it."""
        known = len(self._refused)
        for planner, _ in plans:
            planner.plan()
            for node, member in planner.members.items():
                try:
                    if node in planner.failed:
                        raise planner.failed[node]
                    member.problems = [
                        p for p in member.problems if not self._fails_anyway(member, p)
                    ]
                    for problem in member.problems:
                        self._check_problem(member, problem)
                except Refused as refused:
                    self._refused[node] = refused.refusal
        return len(self._refused) == known

    def _fails_anyway(self, member: Member, problem: Problem) -> bool:
        """Whether a worker that starts here would at once read the unbound variable itself."""
        source, node = self._source, member.node
        if problem.kind != "unbound" or not isinstance(node, ast.FunctionDef):
            return False
        if member.closure.lingers or not sharing.is_bound_earlier(problem):
            return False
        definition = source.definition(node)
        is_started_here = any(
            entry.function == definition
            and entry.boundary.path == source.path
            and source.flow.contains(source.project.node_at(entry.boundary), problem.node)
            and entry.passage.inherited
            for entry in source.project.crossings.workers
        )
        return is_started_here and sharing.is_always_read(source, node, problem.variable)

    def _check_problem(self, member: Member, problem: Problem) -> None:
        source = self._source
        if sharing.can_start_as_none(source, problem):
            return
        name = problem.variable
        if name.only_binding is member.node and member.closure.late_defaults:
            raise Refused(
                "it calls itself, and has a default that is worked out where it is defined",
                "drop that default, and pass the value in each call",
            )
        writes = [
            b
            for b in name.bindings
            if source.flow.contains(member.node, b) and b is not member.node
        ]
        if writes and not self._passages[member.node].inherited:
            raise Refused(
                f"line {line_of(writes[0])} assigns `{name.name}`, "
                "and a worker would assign only its own copy",
                "return the value from the function, and collect it in the parent",
            )
        sharing.check_sharable(source, problem)

    def _first_steps(self, problems: list[Problem]) -> dict[Scope, Fix]:
        source = self._source
        by_scope: dict[Scope, dict[Variable, bool]] = defaultdict(dict)
        for problem in problems:
            shared = by_scope[problem.variable.scope]
            is_shared = not sharing.can_start_as_none(source, problem)
            shared[problem.variable] = shared.get(problem.variable) or is_shared
        fixes = {}
        for scope, variables in by_scope.items():
            if shared_names := [name for name, is_shared in variables.items() if is_shared]:
                box, edits = sharing.share(source, self._names, scope, shared_names)
                step = f"Keep {_listed([n.name for n in shared_names])} in a namespace, `{box}`"
            else:
                edits = [sharing.start_as_none(source, name) for name in variables]
                step = f"Start {_listed([name.name for name in variables])} as None"
            summary = f"{step}, and hoist the function to module level."
            fixes[scope] = Fix(summary, tuple(edits), frozenset({source.claim(scope.node)}))
        return fixes

    def _hoist(self, members: list[Member]) -> Fix:
        source = self._source
        claims = {source.claim(member.node) for member in members}
        for member in members:
            # A local class moves first; of two users of an import, the second takes it along.
            for name in (*member.closure.values, *member.closure.imports, *member.closure.aliases):
                moves = (
                    b
                    for b in name.bindings
                    if name not in member.closure.values or self._is_class(b)
                )
                claims.update(source.claim(binding) for binding in moves)
        for member in members:
            if (len(members) == 1 or self._only_forwards(member)) and (
                in_place := self._in_place(member)
            ):
                return Fix(in_place[0], tuple(in_place[1]), frozenset(claims))
        twin = self._twin_key(members)
        is_twin = twin in self._twins
        for member in members:
            member.name = self._twins[twin][0] if is_twin else self._name(member)
        binder = Binder(source, self._names, members)
        edits = list(binder.definitions)
        for member in members:
            definition = Mover(source, binder, member).edits(source.owner(member.node))
            if twin:
                definition = self._twins.setdefault(twin, (member.name, definition))[1]
            edits += [*definition, *binder.bind(member)]
        return Fix(_summary(members), tuple(edits), frozenset(claims))

    def _is_class(self, binding: ast.AST) -> bool:
        value = getattr(self._source.file.parent(binding), "value", None)
        return isinstance(binding, ast.ClassDef) or (
            isinstance(value, ast.Call) and value in self._source.sent
        )

    def _only_forwards(self, member: Member) -> bool:
        """A lambda that only calls a helper goes first; the helper follows in the next round."""
        node = member.node
        return (
            isinstance(node, ast.Lambda)
            and node in self._source.sent
            and not member.closure.variable
        )

    def _in_place(self, member: Member) -> tuple[str, list[Edit]] | None:
        """The summary and the edits for a lambda that need not move."""
        source, node, variable = self._source, member.node, member.closure.variable
        if not isinstance(node, ast.Lambda):
            return None
        if variable and is_def_in_disguise(source, member):
            member.name = variable.name
            mover = Mover(source, Binder(source, self._names, []), member)
            return f"Write it as `def {variable.name}`.", mover.edits(None)
        return equivalent(source, member.closure)

    def _twin_key(self, members: list[Member]) -> str:
        """What lambdas that can share one function have in common. Empty if it cannot share."""
        member, *others = members
        closure, source, node = member.closure, self._source, member.node
        if others or not isinstance(node, ast.Lambda) or closure.imports or closure.helpers:
            return ""
        statement = source.file.statement(node)
        is_described = member.uses is not None and has_comments(source.file, statement)
        if is_described or comments_in(source.file.source(node)) or closure.late_defaults:
            return ""
        if any(leave_class(source, node)):
            return ""
        annotator = Annotator(source, node)
        captures = [
            (name.name, receiver_names(source, name), annotator.of_capture(name))
            for name in member.captures
        ]
        typed = annotate(source, closure, annotator)
        return f"{role_of(source, node)} {captures} {typed} {ast.dump(node)}"

    def _name(self, member: Member) -> str:
        key = member.node, member.uses is None
        if key not in self._names.chosen:
            self._names.chosen[key] = self._choose_name(member)
        return self._names.chosen[key]

    def _choose_name(self, member: Member) -> str:
        node, variable = member.node, member.closure.variable
        if isinstance(node, Def) and not member.captures:
            is_named = member.closure.by_name or member.closure.traits.reads_name
            if (
                is_named
                and member.uses is not None
                and self._names.can_keep(node.name, variable, node)
            ):
                return self._names.keep(node.name)
        leaving = variable if member.uses is not None else None
        return self._names.new(self._names.candidates(node), leaving)


def _listed(names: list[str]) -> str:
    *rest, last = [f"`{name}`" for name in names]
    return f"{', '.join(rest)} and {last}" if rest else last


def _summary(members: list[Member]) -> str:
    what = "it" if len(members) == 1 else "it and the functions that go with it"
    summary = f"Hoist {what} to module level as {_listed([member.name for member in members])}"
    bound = list(dict.fromkeys(name.name for member in members for name in member.captures))
    if bound:
        return f"{summary}, and pass it {_listed(bound)}."
    return f"{summary}." if all(m.is_function for m in members) else f"{summary}, behind a partial."
