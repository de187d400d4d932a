"""Finds a remedy for each sent function of one file."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import posixpath
from collections import Counter, defaultdict
from functools import cached_property, lru_cache

from safeify.analysis.model import Passage
from safeify.rewrite.edits import Edit
from safeify.rewrite.edits.functions import CopyFunction
from safeify.rewrite.edits.helpers import DefineHelper
from safeify.rewrite.text import comments_in, has_comments
from safeify.rules.diagnosis import Fix, Refusal, Refused
from safeify.rules.helpers import COPIES_TO_SHARE
from safeify.rules.hoisting import sharing
from safeify.rules.hoisting.binding import Binder
from safeify.rules.hoisting.captures import check_captures
from safeify.rules.hoisting.closure import Closure, describe
from safeify.rules.hoisting.decorators import check_wrapper, may_wrap_methods
from safeify.rules.hoisting.equivalents import equivalent
from safeify.rules.hoisting.families import Families
from safeify.rules.hoisting.lost_writes import check_lost_writes
from safeify.rules.hoisting.methods import method_claims
from safeify.rules.hoisting.moving import Mover, is_def_in_disguise
from safeify.rules.hoisting.names import Names
from safeify.rules.hoisting.naming import receiver_names, role_of
from safeify.rules.hoisting.plan import Member, Planner
from safeify.rules.hoisting.relocation import import_lines, leave_class
from safeify.rules.hoisting.signature import Annotator, annotate
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.tasks import is_result_ignored
from safeify.rules.hoisting.timing import Problem
from safeify.rules.hoisting.traits import Need
from safeify.rules.not_importable.doubts import runs_on_a_cluster
from safeify.semantic.nodes import Def, Function, calls_in, defaults, is_literal, line_of, start
from safeify.semantic.scopes import Scope, Variable
from safeify.sources.entry_points import is_notebook
from safeify.wording import listed_names

_code_of = lru_cache(maxsize=4096)(ast.dump)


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
        first_steps = self._first_steps([list(planner.members.values()) for planner, _ in plans])
        for planner, sent in plans:
            members = list(planner.members.values())
            problem = next((problem for member in members for problem in member.problems), None)
            try:
                if problem:
                    remedy = first_steps[problem.variable.scope, _doubt(members)]
                else:
                    remedy = dataclasses.replace(self._hoist(members), doubt=_doubt(members))
                found.update(dict.fromkeys(sent, remedy))
            except Refused as refused:
                found.update(dict.fromkeys(sent, refused.refusal))
        return {node: self._refused.get(node) or found[node] for node in wanted}

    @cached_property
    def _families(self) -> Families:
        sent = (each for node, each in self._closures.items() if node not in self._refused)
        return Families(self._source, self._names, list(sent))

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
                closure.traits.binds = Need("method", source.file.site(node).where)
            closure.doubts += check_captures(source, closure)
            if _must_move_on(source):
                closure.doubts += runs_on_a_cluster(source.file)
            if not passage.inherited:
                closure.doubts += check_lost_writes(source, closure)
            self._check_classes(closure)
        except Refused as refused:
            self._refused[node] = refused.refusal
            return
        for helpers in closure.helpers.values():
            for helper in helpers:
                self._describe(helper, passage)

    def _check_classes(self, closure: Closure) -> None:
        for name in closure.values:
            cls = self._source.file.only_value(name) or name.only_binding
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
        groups: dict[int, tuple[list[Function], list[Function]]] = {}
        groups_of: dict[Function, list[int]] = defaultdict(list)
        for index, node in enumerate(sorted(wanted, key=start)):
            needs, sent = self._needs(node), [node]
            blocked = next((other for other in needs if other in self._refused), None)
            if blocked is not None:
                self._refused.setdefault(node, self._blocked_by(blocked))
                continue
            for key in sorted({key for need in needs for key in groups_of[need]} & groups.keys()):
                others, others_sent = groups[key]
                if not any(self._are_nested(one, other) for one in others for other in needs):
                    del groups[key]
                    needs, sent = list(dict.fromkeys(others + needs)), others_sent + sent
            groups[index] = needs, sent
            for need in needs:
                groups_of[need] = [*(key for key in groups_of[need] if key in groups), index]
        return [
            (Planner(self._source, self._names, [self._closures[node] for node in needs]), sent)
            for needs, sent in groups.values()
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
                    member.problems = [p for p in member.problems if self._must_mend(member, p)]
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
        is_started_here = any(
            entry.boundary.path == source.path
            and source.flow.contains(source.project.node_at(entry.boundary), problem.node)
            and entry.passage.inherited
            for entry in source.entries(node)
        )
        return is_started_here and sharing.is_always_read(source, node, problem.variable)

    def _must_mend(self, member: Member, problem: Problem) -> bool:
        """Whether a first step deals with a problem. If none can, the hoist is in doubt."""
        source = self._source
        if self._fails_anyway(member, problem):
            return False
        if sharing.can_start_as_none(source, problem):
            return True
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
        if doubt := sharing.why_unsharable(source, problem):
            member.closure.doubts.append(doubt)
        return doubt is None

    def _first_steps(self, plans: list[list[Member]]) -> dict[tuple[Scope, str | None], Fix]:
        """For each scope, and each doubt about what follows, the fix that readies its variables."""
        source = self._source
        by_scope: dict[tuple[Scope, str | None], dict[Variable, bool]] = defaultdict(dict)
        for members in plans:
            for problem in (problem for member in members for problem in member.problems):
                shared = by_scope[problem.variable.scope, _doubt(members)]
                is_shared = not sharing.can_start_as_none(source, problem)
                shared[problem.variable] = shared.get(problem.variable) or is_shared
        fixes = {}
        for (scope, doubt), variables in by_scope.items():
            if shared_names := [name for name, is_shared in variables.items() if is_shared]:
                box, edits = sharing.share(source, self._names, scope, shared_names)
                step = (
                    f"Keep {listed_names([n.name for n in shared_names])} in a namespace, `{box}`"
                )
            else:
                edits = [sharing.start_as_none(source, name) for name in variables]
                step = f"Start {listed_names([name.name for name in variables])} as None"
            summary = f"{step}, and hoist the function to module level."
            claims = frozenset({source.claim(scope.node)})
            fixes[scope, doubt] = Fix(summary, tuple(edits), claims, doubt)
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
            member.name = self._twins[twin][0] if is_twin else self._name(member, bool(twin))
        binder = Binder(source, self._names, members)
        edits = list(binder.definitions)
        for member in members:
            definition = Mover(source, binder, member).edits(source.owner(member.node))
            if member.holder:
                claims |= method_claims(member.holder.owner, member.name)
            if twin and _stands_alone(source, member):
                definition = [_as_helper(edit, twin) for edit in definition]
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
        return equivalent(source, member.closure) or self._families.join(node)

    def _twin_key(self, members: list[Member]) -> str:
        """What lambdas that can share one function have in common. Empty if it cannot share."""
        member, *others = members
        closure, source, node = member.closure, self._source, member.node
        if others or not isinstance(node, ast.Lambda) or closure.helpers:
            return ""
        if closure.imports and not _stands_alone(source, member):
            return ""
        statement = source.file.statement(node)
        is_described = member.uses is not None and has_comments(source.parsed, statement)
        if is_described or comments_in(source.parsed.source(node)) or closure.late_defaults:
            return ""
        if closure.traits.is_compared or any(leave_class(source, node)):
            return ""
        annotator = Annotator(source, node)
        captures = [
            (name.name, receiver_names(source, name), annotator.of_capture(name))
            for name in member.captures
        ]
        typed = annotate(source, closure, annotator)
        imports = import_lines(source, [b for name in closure.imports for b in name.bindings])
        home = member.holder.owner.name if member.holder else ""
        if imports:  # Its edits also delete imports, which a twin in the file has of its own.
            home = str(start(node))
        reads = sorted(closure.traits.reads), is_result_ignored(source, node)
        return (
            f"{home}|{role_of(source, node)} {captures} {typed} {reads} {imports} {ast.dump(node)}"
        )

    def _name(self, member: Member, may_share: bool) -> str:
        if member.holder:
            return self._names.for_method(member.holder.owner, member.node)
        key = member.node, member.uses is None
        if key not in self._names.chosen:
            self._names.chosen[key] = self._choose_name(member, may_share)
        return self._names.chosen[key]

    def _choose_name(self, member: Member, may_share: bool) -> str:
        node, variable = member.node, member.closure.variable
        if isinstance(node, Def) and not member.captures:
            is_named = member.closure.by_name or member.closure.traits.reads_name
            if (
                is_named
                and (member.uses is not None or (member.is_registered and member.is_function))
                and self._names.can_keep(node.name, variable, node)
            ):
                return self._names.keep(node.name)
        leaving = variable if member.uses is not None else None
        source, wanted = self._source, self._names.candidates(node)
        is_shared = may_share and _stands_alone(source, member) and _is_widespread(source, node)
        # It will be imported from another module.
        if is_shared or _must_move_on(source):
            wanted = [*self._names.public(wanted), *wanted]
        return self._names.new(wanted, leaving)


def _must_move_on(source: Source) -> bool:
    """Whether workers cannot import the file, so that what is hoisted then goes to a module."""
    return is_notebook(source.path) or posixpath.basename(source.path) == "__main__.py"


def _is_widespread(source: Source, node: Function) -> bool:
    """Whether so many files send this very lambda that they will share one function."""
    project, code = source.project, _code_of(node)
    sent = (each.definition for each in project.crossings.definitions)
    lambdas = (each for each in sent if each.kind == "lambda")
    paths = {each.place.path for each in lambdas if _code_of(project.node(each)) == code}
    packages = Counter(project.module_name(path).partition(".")[0] for path in paths)
    return packages[project.module_name(source.path).partition(".")[0]] >= COPIES_TO_SHARE


def _stands_alone(source: Source, member: Member) -> bool:
    """Whether a lambda needs nothing of its module, and does enough to be worth sharing."""
    closure, node = member.closure, member.node
    if member.holder or member.old_name or closure.aliases or Annotator(source, node).is_wanted:
        return False
    imports = [source.file.statement(b) for name in closure.imports for b in name.bindings]
    if any(getattr(s, "level", 0) for s in imports) or len(imports) > len(closure.imports):
        return False
    has_star = source.project.may_import_name(source.path, "*")
    is_builtin = (not name.bindings and hasattr(builtins, name.name) for name in closure.globals)
    is_fixed = all(is_literal(value) for _, value in defaults(node))
    return bool(calls_in(node)) and all(is_builtin) and is_fixed and not has_star


def _as_helper(edit: Edit, twin_key: str) -> Edit:
    """Lets the files of a package that hoist the same lambda share one function."""
    if not isinstance(edit, CopyFunction) or edit.above is None:
        return edit
    text = twin_key.partition("|")[2]
    return DefineHelper(edit.path, edit.name, text, edit.above, f"_{edit.name.lstrip('_')}", edit)


def _doubt(members: list[Member]) -> str | None:
    return next((doubt for member in members for doubt in member.closure.doubts), None)


def _summary(members: list[Member]) -> str:
    what = "it" if len(members) == 1 else "it and the functions that go with it"
    summary = f"Hoist {what} to module level as {listed_names([member.name for member in members])}"
    if members[0].holder:
        summary = f"Hoist it into the class as the method `{members[0].name}`"
    bound = list(dict.fromkeys(name.name for member in members for name in member.captures))
    if bound:
        return f"{summary}, and pass it {listed_names(bound)}."
    return f"{summary}." if all(m.is_function for m in members) else f"{summary}, behind a partial."
