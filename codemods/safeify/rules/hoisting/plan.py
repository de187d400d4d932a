"""Decides, for functions that call each other, what each is passed and where it is bound."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from safeify.rewrite.layout import layout_of
from safeify.rewrite.text import heads_paragraph
from safeify.rules.diagnosis import Refused
from safeify.rules.hoisting.captures import unseen_copy
from safeify.rules.hoisting.closure import Closure
from safeify.rules.hoisting.decorators import decorators_move, has_wraps, tested_decorator
from safeify.rules.hoisting.methods import holder_of, receiver_of
from safeify.rules.hoisting.names import Names
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.tasks import joined_call
from safeify.rules.hoisting.timing import Problem, is_bound_at, problem_at
from safeify.rules.hoisting.traits import NAMES, Traits
from safeify.semantic.classes import Method
from safeify.semantic.nodes import Def, Function, body_of, start
from safeify.semantic.scopes import Variable


@dataclass(eq=False)
class Member:
    """A closure, with what was decided about it."""

    closure: Closure
    captures: list[Variable] = field(default_factory=list)
    # Members that it reaches by their new names, and whose captures it passes on.
    direct: dict[Variable, Member] = field(default_factory=dict)
    moves_decorators: bool = True
    # The uses that stand for it once its own statement is gone; None if that binds it instead.
    uses: list[ast.Name] | None = None
    problems: list[Problem] = field(default_factory=list)
    name: str = ""
    holder: Method | None = None  # It becomes a method, below this one, and not a function.
    is_registered: bool = False  # Its decorators are called for their effect, and bind no name.

    @property
    def node(self) -> Function:
        return self.closure.node

    @property
    def callee(self) -> str:
        """How the code that held it names it now."""
        return f"self.{self.name}" if self.holder else self.name

    def takes_comments(self, source: Source) -> bool:
        """Whether its statement goes, with its comments. Those above a lambda may say more."""
        statement = source.file.statement(self.node)
        return self.uses is not None and (
            isinstance(self.node, Def) or not heads_paragraph(source.parsed, statement)
        )

    @property
    def is_function(self) -> bool:
        """Whether the hoisted function itself can stand for the closure."""
        closure = self.closure
        renamed = "__qualname__" in closure.traits.reads or (self.old_name and self.is_wrapped)
        return not (self.captures or closure.late_defaults or closure.traits.distinct or renamed)

    @property
    def old_name(self) -> str | None:
        """Its `__name__`, if that is read and the hoisted function has another."""
        name = getattr(self.node, "name", "<lambda>")
        return name if "__name__" in self.closure.traits.reads and name != self.name else None

    @property
    def is_wrapped(self) -> bool:
        """Whether it is decorated at module level."""
        return self.moves_decorators and bool(getattr(self.node, "decorator_list", None))

    @property
    def is_plain_partial(self) -> bool:
        """Whether nothing is asked of it but to be called with its captures first."""
        return self.is_simple and self.closure.traits == Traits()

    @property
    def is_simple(self) -> bool:
        """Whether any partial of it is as good as any other."""
        closure = self.closure
        return self.moves_decorators and not (closure.late_defaults or closure.traits.distinct)


class Planner:
    def __init__(self, source: Source, names: Names, closures: list[Closure]) -> None:
        self._source = source
        self._names = names
        self.members = {c.node: Member(c) for c in sorted(closures, key=lambda c: start(c.node))}
        self.failed: dict[Function, Refused] = {}

    def plan(self) -> None:
        for member in self.members.values():
            try:
                self._choose_decorators(member)
            except Refused as refused:
                self.failed[member.node] = refused
        for member in self.members.values():
            self._take_care(member)
        for member in self.members.values():
            self._choose_direct(member)
        for member in self.members.values():
            self._gather_captures(member)
        for member in self.members.values() if len(self.members) == 1 else ():
            member.holder = holder_of(self._source, member.closure)
            if member.holder:
                member.captures.remove(receiver_of(member.holder))
        for member in self.members.values():
            self._place(member)
            try:
                self._check_traits(member)
            except Refused as refused:
                self.failed.setdefault(member.node, refused)

    def _helpers(self, member: Member) -> list[Member]:
        nodes = (node for nodes in member.closure.helpers.values() for node in nodes)
        return [self.members[node] for node in nodes if node in self.members]

    def _reach(self, member: Member, *, direct: bool = False) -> list[Member]:
        found = [member]
        for reached in found:
            steps = reached.direct.values() if direct else self._helpers(reached)
            found.extend(step for step in dict.fromkeys(steps) if step not in found)
        return found

    def _needs_values(self, member: Member) -> bool:
        return any(
            name not in other.closure.helpers
            or not name.only_binding
            or other.closure.late_defaults
            for other in self._reach(member)
            for name in other.closure.values
        )

    def _choose_decorators(self, member: Member) -> None:
        node, closure = member.node, member.closure
        if isinstance(node, Def) and node.decorator_list:
            captures = self._needs_values(member) or bool(closure.late_defaults)
            member.moves_decorators = decorators_move(
                self._source, node, captures, closure.traits.reads_name
            )
            if member.moves_decorators or has_wraps(node):
                return
            if doubt := tested_decorator(self._source, node):
                closure.doubts.append(doubt)
            # What is told apart may be held weakly, and then its variable keeps it alive.
            if closure.traits.distinct or not self._source.uses(node, parts=False).complete:
                closure.traits.keep_names(node, self._source.file.site(node).where)
            else:
                member.is_registered = self._is_unread(closure.variable)

    def _is_unread(self, variable: Variable | None) -> bool:
        if variable is None or variable.loads or variable.scope.kind != "function":
            return False
        return bool(variable.only_binding) and not self._source.reads_by_name(variable.scope)

    def _take_care(self, member: Member) -> None:
        """Where not all of its uses are known, keep what can be kept of the function."""
        closure, traits, source = member.closure, member.closure.traits, self._source
        is_partial = self._needs_values(member) or closure.late_defaults or traits.distinct
        if (use := traits.stranger) and is_partial:
            closure.doubts.append(f"`{use.what}` at {use.where} may need a function, not a partial")
        if (traits.escapes and isinstance(member.node, Def)) or (
            is_partial and (traits.escapes or traits.is_lost)
        ):
            traits.keep_names(member.node, source.file.site(member.node).where)
        if is_partial and not traits.deep_copied:
            traits.deep_copied = unseen_copy(source, closure)

    def _can_lose_variable(self, member: Member) -> bool:
        """Whether each use of its name can spell out the function instead."""
        source, variable = self._source, member.closure.variable
        traits = member.closure.traits
        if variable is None or not variable.only_binding or not member.is_simple:
            return False
        if (
            variable.scope is not source.scopes.around(member.node)
            or variable.scope.kind == "class"
        ):
            return False
        if source.reads_by_name(variable.scope) or not source.is_local(variable):
            return False
        if any(variable.name in source.scopes.around(n).declared for n in variable.loads):
            return False
        if traits.reads and self._needs_values(member):
            return False
        return not traits.reads_name or (
            "__qualname__" not in traits.reads
            and (self._can_keep_name(member) or not member.is_wrapped)
        )

    def _can_keep_name(self, member: Member) -> bool:
        node, variable = member.node, member.closure.variable
        return isinstance(node, Def) and self._names.reserve(node.name, variable, node)

    def _choose_direct(self, member: Member) -> None:
        for name, nodes in member.closure.helpers.items():
            helper = self.members.get(nodes[0])
            if helper is None or not self._can_lose_variable(helper):
                continue
            # Otherwise the helper's own partial is passed in, and the text can stay as it is.
            if (
                not self._needs_values(helper)
                or member in self._reach(helper)
                or not is_bound_at(self._source, name, member.node)
            ):
                member.direct[name] = helper

    def _gather_captures(self, member: Member) -> None:
        names = {
            name: None
            for other in self._reach(member, direct=True)
            for name in other.closure.values
            if name not in other.direct
        }
        member.captures = sorted(names, key=lambda name: start((*name.bindings, *name.loads)[0]))

    def _problems(self, member: Member, site: ast.AST) -> list[Problem]:
        lingers = any(other.closure.lingers for other in self._reach(member, direct=True))
        found = (problem_at(self._source, name, site, lingers) for name in member.captures)
        return [problem for problem in found if problem]

    def _is_visible(self, member: Member, site: ast.AST) -> bool:
        scopes = self._source.scopes
        needed = [*member.captures, *([receiver_of(member.holder)] if member.holder else [])]
        return all(scopes.lookup(name.name, scopes.around(site)) is name for name in needed)

    def _place(self, member: Member) -> None:
        source, node, variable = self._source, member.node, member.closure.variable
        if not self._is_visible(member, node):
            self.failed[node] = Refused(
                "a variable that it needs is hidden by another of the same name",
                "rename one of the two",
            )
            return
        member.problems = self._problems(member, node)
        if variable is None or not self._can_lose_variable(member):
            return
        uses = [load for load in variable.loads if not self._is_direct(variable, load)]
        if not variable.loads or any(problem.kind == "nonlocal" for problem in member.problems):
            return
        if any(self._holder(use) for use in uses):
            return  # another member takes it as an argument
        if not member.problems and uses and not self._reads_better(member, uses):
            return
        values = [use for use in uses if not source.call_of(use)]
        if member.captures and len(values) > 1 and not all(map(self._is_argument, values)):
            return
        if all(self._is_visible(member, use) for use in uses):
            problems = [problem for use in uses for problem in self._problems(member, use)]
            mild = all(problem.kind == "unbound" for problem in problems)
            if not problems or (member.problems and mild):
                member.uses, member.problems = uses, problems

    def _is_argument(self, use: ast.Name) -> bool:
        return isinstance(self._source.file.parent(use), ast.Call | ast.keyword | ast.Tuple)

    def _reads_better(self, member: Member, uses: list[ast.Name]) -> bool:
        """Whether spelling it out at its uses is tidier than binding its old name."""
        source = self._source
        statement = source.file.statement(member.node)
        block = source.flow.block(statement)
        if len(block) == 1 or isinstance(statement, ast.AnnAssign):
            return False
        if member.holder and len(uses) > 1:
            return False  # Each `self.method` is another object, which a weak reference may lose.
        if not member.captures:
            return True
        scope = source.scopes.around(member.node)
        if any(source.scopes.around(use) is not scope for use in uses):
            return False
        if member.is_plain_partial and all(joined_call(source, use) for use in uses):
            return True
        return (
            len(uses) == 1
            and isinstance(member.node, Def)
            and source.file.statement(uses[0]) in block
            and not isinstance(source.file.statement(uses[0]), ast.While)
            and (isinstance(source.file.parent(uses[0]), ast.Return) or self._fits(member, uses[0]))
        )

    def _fits(self, member: Member, use: ast.Name) -> bool:
        source = self._source
        added = "functools.partial(_)" + "".join(f", {name.name}" for name in member.captures)
        limit = layout_of(source.parsed, source.context.settings).limit
        return len(source.parsed.lines[use.lineno - 1] + added) <= limit

    def _holder(self, use: ast.AST) -> Member | None:
        """The member whose body holds a node."""
        contains = self._source.flow.contains
        members = self.members.values()
        return next((m for m in members if any(contains(n, use) for n in body_of(m.node))), None)

    def _is_direct(self, variable: Variable, use: ast.AST) -> bool:
        holder = self._holder(use)
        return holder is not None and variable in holder.direct

    def _check_traits(self, member: Member) -> None:
        closure, traits = member.closure, member.closure.traits
        advice = "define it at module level, and pass in what it captures"
        stays_function = not (member.captures or closure.late_defaults or traits.distinct)
        if traits.function_only and (traits.reads_name or not stays_function):
            use = traits.function_only
            raise Refused(
                f"`{use.what.rpartition('.')[2]}` at {use.where} needs a function, not a partial",
                advice,
            )
        is_lambda = isinstance(member.node, ast.Lambda)
        for key, use in traits.reads.items():
            if is_lambda and key != "__name__" and (key in NAMES or not stays_function):
                raise Refused(f"{use.where} reads its `{key}`", "write it as a `def`")
        if traits.signature and closure.late_defaults:
            raise Refused(
                f"{traits.signature.where} reads its signature, which bound defaults change",
                advice,
            )
        if member.direct and (call := self._source.reads_by_name(closure.scope)):
            raise Refused(f"line {call.lineno} reads its variables by name", advice)
