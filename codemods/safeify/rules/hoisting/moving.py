"""Says how a planned function is written at module level."""

from __future__ import annotations

import ast
import builtins
import keyword
from collections.abc import Iterator

from safeify.rewrite.edits import (
    DeleteStatement,
    DropDecorator,
    Edit,
    InsertBefore,
    Rename,
    ReplaceExpression,
)
from safeify.rewrite.edits.functions import (
    Annotation,
    CopyFunction,
    KeepImport,
    NameResult,
    Parameter,
)
from safeify.rewrite.text import is_echoed, shares_line
from safeify.rules.diagnosis import Refused
from safeify.rules.hoisting import signature
from safeify.rules.hoisting.binding import Binder
from safeify.rules.hoisting.closure import fallback_import
from safeify.rules.hoisting.naming import receiver_names
from safeify.rules.hoisting.plan import Member
from safeify.rules.hoisting.relocation import check_renamable, import_lines, leave_class
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.tasks import is_result_ignored
from safeify.rules.hoisting.traits import Traits
from safeify.semantic.classes import Method
from safeify.semantic.nodes import (
    Def,
    all_parameters,
    body_of,
    docstring,
    is_generator,
    last_name,
    own_nodes,
    positional,
    returned,
)
from safeify.semantic.scopes import Variable

_FUNCTIONS_FOR_A_HABIT = 3


class Mover:
    """The edits that write one member at module level."""

    def __init__(self, source: Source, binder: Binder, member: Member) -> None:
        self._source = source
        self._binder = binder
        self._member = member
        self._closure = member.closure
        self._annotator = signature.Annotator(source, member.node)
        self._taken = {name.name for name in source.scopes.mentions([member.node])}
        self._spellings = self._spell_captures()

    def edits(self, above: ast.stmt | None) -> list[Edit]:
        """With None for `above`, a lambda becomes a `def` where it stands."""
        source, member, closure = self._source, self._member, self._closure
        node = closure.node
        relocated = [] if member.holder else list(leave_class(source, node))
        leading = [Parameter("self")] if member.holder else []
        leading += [self._parameter(name, relocated) for name in self._spellings]
        annotations = signature.annotate(source, closure, self._annotator)
        drops_result = is_result_ignored(source, node)
        if drops_result and "return" in annotations:
            annotations["return"] = Annotation("None")
        defaults = signature.new_defaults(closure)
        preamble, deletions = self._imports()
        for arg, value in closure.late_defaults:
            if defaults[arg.arg] and self._annotator.is_strict:
                annotations[arg.arg] = signature.ANY  # Its new default is of another type.
            if closure.defaults_lead and arg in positional(node):
                name = self._unused(f"default_{arg.arg.lstrip('_')}")
                declared = self._annotator.spell(arg.annotation or self._annotator.types.of(value))
                is_typed = self._annotator.is_wanted
                leading.append(
                    Parameter(name, declared or self._annotator.unknown if is_typed else None)
                )
                preamble.append(f"if {arg.arg} is ...:\n    {arg.arg} = {name}")
        changes = [*self._changes(), *relocated]
        if any(parameter.annotation == signature.ANY for parameter in leading):
            changes += self._typed_results()
        statement = source.file.statement(node)
        is_gone = isinstance(node, ast.Lambda) and (above is None or member.takes_comments(source))
        copy = CopyFunction(
            source.path,
            node,
            member.name,
            above,
            tuple(changes),
            tuple(leading),
            positional_only=self._is_exposed() and signature.can_use_slash(source, node),
            defaults=tuple(defaults.items()),
            annotations=tuple(annotations.items()),
            preamble=tuple(preamble),
            exact_docstring="__doc__" in closure.traits.reads,
            comments_of=statement if is_gone else None,
            below=_last_accessor(member.holder) if member.holder else None,
            drops_result=drops_result,
            docstring=self._docstring() if above else "",
            was_redefinition=bool(closure.variable and not closure.variable.only_binding),
            old_name=member.old_name if member.is_function else None,
        )
        return [copy, *deletions]

    def _docstring(self) -> str:
        """One for a `def` that lacks it, in a file where every function and method has one."""
        source, node = self._source, self._member.node
        if docstring(node) or self._closure.traits != Traits():
            return ""
        result = returned(node)[0] if len(body_of(node)) == 1 and returned(node) else None
        given = [self._spellings[n] for n in self._member.captures if result in n.loads]
        if given and not all_parameters(node):  # It would look like an idle identity function.
            return f"Return `{given[0]}`. Unlike a closure, a partial of this pickles."
        if not isinstance(node, Def):
            return ""
        top = source.file.tree.body
        members = (each for cls in top if isinstance(cls, ast.ClassDef) for each in cls.body)
        named = [each for each in (*top, *members) if isinstance(each, Def)]
        makers = source.enclosing_defs(node)
        if not makers or len(named) < _FUNCTIONS_FOR_A_HABIT or not all(map(docstring, named)):
            return ""
        return f"Used by `{makers[-1].name}`, and defined here so that it can be pickled."

    def _parameter(self, name: Variable, relocated: list[Edit]) -> Parameter:
        if self._closure.traits.reads_annotations:
            return Parameter(self._spellings[name])
        # A type checker does not know the full name of a private attribute.
        renamed = (edit.node for edit in relocated if isinstance(edit, Rename))
        if any(getattr(node, "value", None) in name.loads for node in renamed):
            return Parameter(self._spellings[name], self._annotator.unknown)
        return Parameter(self._spellings[name], self._annotator.of_capture(name))

    def _changes(self) -> Iterator[Edit]:
        source, member, closure = self._source, self._member, self._closure
        for name, mentions in closure.values.items():
            for mention in mentions:
                assert isinstance(mention, ast.Name)
                if name in member.direct:
                    yield from self._binder.spell_out(member.direct[name], mention, self._spellings)
                elif self._spellings.get(name, name.name) != name.name:
                    check_renamable(source, mention)
                    yield Rename(source.path, mention, self._spellings[name])
        for name, value in closure.aliases.items():
            for load in name.loads:
                if source.flow.contains(closure.node, load):
                    yield ReplaceExpression(source.path, load, source.parsed.source(value))
        for name, statements in closure.optional.items():
            code = "\n".join(import_lines(source, name.bindings))
            yield from (InsertBefore(source.path, each, code, blank_after=1) for each in statements)
        if isinstance(closure.node, Def) and not member.moves_decorators:
            yield from (DropDecorator(source.path, node) for node in closure.node.decorator_list)

    def _typed_results(self) -> Iterator[Edit]:
        """Strict checkers object to returning `Any`, so such a result passes through a variable."""
        source, node = self._source, self._member.node
        returns = self._annotator.spell(getattr(node, "returns", None))
        if not returns or returns.code.rpartition(".")[2] in ("Any", "object", "None"):
            return
        if is_generator(node):
            return
        name, declared = self._unused("result"), [returns.code]
        for part in own_nodes(node):
            if not isinstance(part, ast.Return) or shares_line(source.parsed, part):
                continue
            if part.value and not self._annotator.types.of(part.value):
                yield NameResult(source.path, part, name, declared.pop() if declared else None)

    def _is_exposed(self) -> bool:
        """Whether a caller's keyword could land on a capture."""
        return bool(self._closure.node.args.kwarg and self._member.captures)

    def _spell_captures(self) -> dict[Variable, str]:
        source, node = self._source, self._member.node
        hide = self._is_exposed() and not signature.can_use_slash(source, node)
        mentioned = source.scopes.mentions([*body_of(node), node.args])
        reader = source.reads_by_name(self._closure.scope)
        spellings: dict[Variable, str] = {}
        for name in self._member.captures:
            inner = (o for o in mentioned if o is not name and o.name == name.name)
            clashes = name.name in spellings.values() or (
                any(inner) and (name not in self._closure.values or bool(self._member.direct))
            )
            loads = self._closure.carried.get(name, ())
            is_fixed = reader or any(is_echoed(source.parsed, load) for load in loads)
            better = [] if is_fixed else receiver_names(source, name)
            if better:
                free = next((word for word in better if word not in self._taken), better[0])
                spellings[name] = self._unused(
                    f"_{free}" if hide and self._is_passed(free) else free
                )
            elif clashes or (hide and name.name not in ("self", "cls")):
                if reader:
                    raise Refused(
                        f"`{name.name}` must be renamed, and line {reader.lineno} reads it by name",
                        f"pass `{name.name}` as an argument",
                    )
                spellings[name] = self._unused(f"_{name.name.lstrip('_')}")
            else:
                spellings[name] = name.name if is_fixed else self._in_lower_case(name.name)
        return spellings

    def _in_lower_case(self, name: str) -> str:
        """A constant's name does not suit a parameter."""
        word = name.lower()
        taken = {*self._taken, *(other.name for other in self._member.captures), *dir(builtins)}
        is_free = word not in taken and not keyword.iskeyword(word) and not self._is_exposed()
        if not (name.isupper() and len(name) > 2 and is_free):
            return name
        self._taken.add(word)
        return word

    def _is_passed(self, word: str) -> bool:
        """Whether some call may give the function a keyword."""
        uses = self._source.uses(self._member.node, parts=False)
        calls = (use.call for use in uses if use.call and use.kind != "pass")
        return any(
            given.arg in (word, "kwargs", "kwds", None) for c in calls for given in c.keywords
        )

    def _unused(self, name: str) -> str:
        while name in self._taken or name in (other.name for other in self._member.captures):
            name += "_"
        self._taken.add(name)
        return name

    def _imports(self) -> tuple[list[ast.stmt | str], list[Edit]]:
        """The imports that it repeats, and the deletions of those that nothing else needs.

        A module cannot be pickled, and importing it at the top could make a cycle.
        """
        source, closure = self._source, self._closure
        aliases: list[ast.AST] = []
        repeated: list[ast.stmt | str] = []
        gone: list[ast.stmt] = []
        kept: list[Edit] = []
        for name in closure.imports:
            if attempt := fallback_import(source, name):
                repeated.append(attempt)
                if all(source.flow.contains(closure.node, load) for load in name.loads):
                    gone.append(attempt)
            elif name in closure.optional:
                repeated += [] if closure.optional[name] else import_lines(source, name.bindings)
                if all(source.flow.contains(closure.node, load) for load in name.loads):
                    original = source.file.statement(name.bindings[0])
                    assert isinstance(original, ast.Import | ast.ImportFrom)
                    kept.append(KeepImport(source.path, original))
            else:
                aliases += name.bindings
        for statement in sorted(
            {source.file.statement(a) for a in aliases}, key=lambda s: s.lineno
        ):
            assert isinstance(statement, ast.Import | ast.ImportFrom)
            loads = (n for alias in statement.names for n in source.scopes.variable(alias).loads)
            is_unused = all(source.flow.contains(closure.node, load) for load in loads)
            if is_unused and _runs_code(source, statement):
                kept.append(KeepImport(source.path, statement))
                repeated += import_lines(source, [a for a in aliases if a in statement.names])
            elif (
                all(alias in aliases for alias in statement.names)
                and is_unused
                and not shares_line(source.parsed, statement)
            ):
                repeated.append(statement)
                gone.append(statement)
            else:
                repeated += import_lines(source, [a for a in aliases if a in statement.names])
        edits: list[Edit] = [DeleteStatement(source.path, s, with_comments=True) for s in gone]
        for name, value in closure.aliases.items():
            if all(source.flow.contains(closure.node, load) for load in name.loads):
                edits.append(DeleteStatement(source.path, source.file.statement(value)))
        return repeated, [*edits, *kept]


def _last_accessor(method: Method) -> ast.stmt:
    """A method, or the setter or deleter that goes with it."""
    body = method.owner.node.body
    return [node for node in body if getattr(node, "name", None) == method.name][-1]


def _runs_code(source: Source, statement: ast.Import | ast.ImportFrom) -> bool:
    """Whether it loads a module of the project that does more than define names."""
    project = source.project
    loads = (load for alias in statement.names for load in source.scopes.variable(alias).loads[:1])
    for value in map(source.resolve, loads):
        homes = {*value.modules, *(each.place.path for each in (*value.functions, *value.classes))}
        for path in homes - {source.path}:
            calls = project.calls_in(project.module(path))
            if any(
                not (
                    source.effects.find("computes", call.library)
                    and not source.effects.find("once", call.library)
                )
                for call in calls
                if not project.is_under_main_guard(call.place)
            ):
                return True
    return False


def is_def_in_disguise(source: Source, member: Member) -> bool:
    """Whether it is `name = lambda`, in a place where `def name` would be found by pickle."""
    node, variable = member.node, member.closure.variable
    statement = source.file.statement(node)
    if not isinstance(node, ast.Lambda) or variable is None or not variable.only_binding:
        return False
    if not isinstance(statement, ast.Assign) or shares_line(source.parsed, statement):
        return False
    parent = source.file.parent(statement)
    in_class = isinstance(parent, ast.ClassDef) and parent in source.top_level
    is_private = variable.name.startswith("__") and not variable.name.endswith("__")
    return (
        (statement in source.top_level or (in_class and not is_private))
        and not (member.captures or member.closure.imports or member.closure.helpers)
        and not member.closure.traits.reads_name
        and not member.closure.late_defaults
        and last_name(statement.targets[0]) == variable.name
    )
