"""A worker reads a global that only the parent has set."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

from safeify.analysis.model import WorkerEntry
from safeify.findings import Route, Step
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Refusal, Span
from safeify.rules.startup.accesses import ANY_NAME, Access
from safeify.rules.startup.advice import advice
from safeify.rules.startup.aliases import Variable
from safeify.rules.startup.parent import all_that_runs, prelude
from safeify.rules.startup.parts import NAME_ONLY, first_key
from safeify.rules.startup.program import Program, Site, Visit
from safeify.rules.startup.scopes import bindings, function_around, named_parameters
from safeify.rules.syntax import Function, called_name

RULE = "worker-global"
_EMPTY = re.compile(r"\[\]|\{\}|[\w.]*(list|set|dict|dictionary|deque)\(\)", re.IGNORECASE)


@dataclass(frozen=True)
class Lack:
    write: Access
    read: Access
    reader: Visit
    entry: WorkerEntry
    launch: Site
    variable: Variable  # by the name that the worker knows
    calls: Route = ()  # from the write up to the code that also starts the workers
    # Made on import, so that each fresh worker has one of its own, and shares nothing.
    is_remade: bool = False


def diagnose(context: Context, program: Program) -> Iterator[Diagnosis]:
    """At most one for each variable, attribute or key of it, and write."""
    groups: dict[object, list[Lack]] = defaultdict(list)
    for entry in program.fresh_workers:
        with context.isolated(f"the worker at {entry.boundary.path}:{entry.boundary.line}"):
            for lack in _lacks_of(program, entry):
                write = lack.write
                written = write.binding if write.kind == "bind" else write.origin
                groups[written, write.kind == "bind", entry.boundary].append(lack)
    found: dict[object, Diagnosis] = {}
    per_boundary = Counter(lacks[0].entry.boundary for lacks in groups.values())
    for lacks in groups.values():
        remedy = advice(program, lacks, is_alone=per_boundary[lacks[0].entry.boundary] == 1)
        firsts = {first_key(lack.write.part): lack for lack in reversed(lacks)}
        for lack in reversed(firsts.values()):
            new = _describe(program, lack, remedy)
            key = (lack.variable, first_key(lack.write.part), new.path, new.line)
            # One finding withholds the fixes at all the boundaries that it concerns.
            old = found.get(key, new)
            spans = tuple(dict.fromkeys([*old.hidden_by, *new.hidden_by]))
            found[key] = dataclasses.replace(old, hidden_by=spans)
    yield from found.values()


def _lacks_of(program: Program, entry: WorkerEntry) -> list[Lack]:
    accesses, suspects = program.accesses, program.accesses.suspects
    lacks, is_test = [], program.project.is_test
    judged: set[object] = set()
    own_writes = cache(partial(_writes_in_worker, program, entry))
    for visit in program.run_by_worker(entry):
        if is_test(visit.function.place.path) and not is_test(entry.boundary.path):
            continue
        if visit.guessed or not suspects.reads_a_written_global(visit.function):
            continue
        if not program.may_examine(visit.function) or program.takes_guard_along(visit.function):
            continue
        if program.comes_wrapped(visit.function, entry):
            continue
        for read in accesses.of_function(visit.function):
            key = (read.binding, read.part)
            if read.kind != "read" or key in judged:
                continue
            if read.part != NAME_ONLY and _is_stored_into(program, read):
                continue
            judged.add(key)
            if read.part == NAME_ONLY and program.is_hidden(read.binding):
                continue  # It can be moved above the guard.
            variables = filter(suspects.is_written, dict.fromkeys([read.binding, read.origin]))
            for write in (write for each in variables for write in accesses.writes(each)):
                if read.part == NAME_ONLY and write.kind != "bind":
                    continue
                if _calls_the_setter(program, visit, write):
                    break
                is_remade = _makes_shared_object(program, write, read)
                if not (write.affects(read) or is_remade):
                    continue
                calls: Route = ()
                if is_remade:
                    launch = program.site_at(entry.boundary)
                elif write.path == read.origin[0] and program.runs_on_import(
                    program.site(write.path, write.node)
                ):
                    continue  # Whoever reads it has imported that module.
                elif before := prelude(program, write.path, write.node, entry):
                    launch, calls = before.launch, before.setting.route[::-1]
                else:
                    continue
                if write.kind == "remove" and _starts_empty(program, write.origin):
                    continue
                if write.kind != "bind" and _reloads_module(program, entry, write.origin[0]):
                    break
                if not any(_makes_up_for(program, own, write, read) for own in own_writes()):
                    variable = _known_as(program, write, read)
                    lacks.append(
                        Lack(write, read, visit, entry, launch, variable, calls, is_remade)
                    )
                    break
    return lacks


def _is_stored_into(program: Program, read: Access) -> bool:
    """`state.key = 1` needs nothing that the parent put in, whatever `__setattr__` looks at."""
    file = program.project.file(read.path)
    target = file.parent(read.node)
    is_target = isinstance(getattr(target, "ctx", None), ast.Store)
    is_plain = isinstance(file.statement(read.node), ast.Assign)
    return is_target and is_plain and getattr(target, "value", None) is read.node


def _starts_empty(program: Program, variable: Variable) -> bool:
    """Then a fresh worker lacks what the parent takes out of it, just as the parent does."""
    file = program.project.file(variable[0])
    values = [
        getattr(file.parent(node), "value", None) for node in program.accesses.binders(variable)
    ]
    adding = [write for write in program.accesses.writes(variable) if write.kind == "change"]
    leading = (site for write in adding for site in program.leading_to(write.path, write.node))
    return (
        bool(values)
        and not any(map(program.runs_on_import, leading))
        and all(value is not None and _EMPTY.fullmatch(ast.unparse(value)) for value in values)
    )


def _known_as(program: Program, write: Access, read: Access) -> Variable:
    """`cfg` rather than `__C`, if that is the name which its module offers."""
    if write.kind == "bind":
        return read.binding if write.binding[1] == ANY_NAME else write.binding
    named = program.project.global_origin(*read.binding) or read.origin
    is_alias = program.accesses.suspects.aliases.target(named) == (read.origin, ())
    return named if is_alias else read.origin


def _calls_the_setter(program: Program, reader: Visit, write: Access) -> bool:
    """A getter that does so fills the global for itself, however far down it stands."""
    setter = program.site(write.path, write.node).inside
    text = program.accesses.suspects.text_of(reader.function)
    return write.kind == "bind" and setter != reader.function and f" {setter.name}(" in text


def _writes_in_worker(program: Program, entry: WorkerEntry) -> list[Access]:
    suspects = program.accesses.suspects
    return [
        access
        for visit in all_that_runs(program, entry)
        if suspects.reads_a_written_global(visit.function)
        or "globals()" in suspects.text_of(visit.function)
        for access in program.accesses.of_function(visit.function)
        if access.kind != "read"
    ]


def _reloads_module(program: Program, entry: WorkerEntry, path: str) -> bool:
    """Whether the worker fills a module's objects by name, as a loader of settings does."""
    return any(
        isinstance(loop, ast.For) and _fills_by_name(loop)
        for visit in all_that_runs(program, entry)
        if visit.function.place.path == path
        and "modules[__name__]" in program.accesses.suspects.text_of(visit.function)
        for loop in ast.walk(program.project.node(visit.function))
    )


def _fills_by_name(loop: ast.For) -> bool:
    """`for name, values in ...`, where the module's object of that name is given the values."""
    if not (isinstance(loop.target, ast.Tuple) and len(loop.target.elts) == 2):
        return False
    name, values = map(ast.unparse, loop.target.elts)
    pick = f"getattr(sys.modules[__name__], {name})"
    picked = {pick} | {
        ast.unparse(node.targets[0])
        for node in ast.walk(loop)
        if isinstance(node, ast.Assign) and ast.unparse(node.value) == pick
    }
    for call in ast.walk(loop):
        if isinstance(call, ast.Call) and call.args:
            owner = call.args[0] if called_name(call) == "setattr" else None
            owner = call.func.value if isinstance(call.func, ast.Attribute) else owner
            is_given = any(getattr(node, "id", None) == values for node in ast.walk(call))
            if owner and is_given and ast.unparse(owner) in picked:
                return True
    return False


def _makes_up_for(program: Program, own: Access, write: Access, read: Access) -> bool:
    """An initializer that sets it, or a cache that the worker fills for itself."""
    if not own.affects(read) or _is_only_a_default(program, own, write):
        return False
    if own.kind == "remove":  # It takes out what the parent put in.
        return write.kind == "remove"
    mine, theirs = first_key(own.part), first_key(write.part)
    if own.kind == "bind" or write.is_change:
        return mine in (None, theirs) or theirs is None
    return mine is None  # A table that the parent built, and the worker adds to.


def _is_only_a_default(program: Program, own: Access, write: Access) -> bool:
    """`if X is None: X = ...` in the worker, where the parent has put something else in `X`."""
    file, writer = program.project.file(own.path), program.project.file(write.path)
    statement, theirs = file.statement(own.node), writer.statement(write.node)
    test = getattr(file.parent(statement), "test", None)
    if not (isinstance(statement, ast.Assign) and isinstance(theirs, ast.Assign) and test):
        return False
    target = ast.unparse(statement.targets[0])
    if ast.unparse(test) not in (f"{target} is None", f"not {target}"):
        return False
    function = function_around(file, own.node)
    if function is function_around(writer, write.node):
        return False
    setter = program.site(own.path, own.node).inside
    if any(entry.initializer and entry.function == setter for entry in program.fresh_workers):
        given = named_parameters(function) if isinstance(function, Function) else []
        branch = ast.walk(file.parent(statement) or statement)
        if any(getattr(node, "id", None) in given for node in branch):
            return False  # It makes the value again, from what the parent passes.
    made, theirs_made = (
        ast.unparse(getattr(s.value, "func", s.value)) for s in (statement, theirs)
    )
    asks_the_getter = theirs_made.rpartition(".")[2] == setter.name
    return not asks_the_getter and theirs_made not in (made, "None")


def _makes_shared_object(program: Program, write: Access, read: Access) -> bool:
    """Such as `COUNT = multiprocessing.Value(...)` at the top of a module."""
    if write.kind != "bind" or write.binding != read.origin:
        return False
    file = program.project.file(write.path)
    value = getattr(file.parent(write.node), "value", None)
    if not isinstance(value, ast.Call):
        return False
    handles = program.project.catalog.handles
    return program.runs_on_import(program.site(write.path, write.node)) and any(
        name in handles and handles[name].kind == "shared"
        for name in program.library_names(write.path, value)
    )


def _describe(program: Program, lack: Lack, remedy: str) -> Diagnosis:
    write, read, entry = lack.write, lack.read, lack.entry
    name = lack.variable[1]
    is_silent = _exists_on_import(program, lack.variable)
    shown = _shown(program, lack)
    reason = "only you can tell whether to send the value or to build it again in each worker"
    if lack.is_remade:
        reason = "it can reach a worker only as that starts"
        verb, problem = "made", "is made again by each fresh worker, so nothing is shared"
        error = "under spawn and forkserver, each process silently uses one of its own"
    else:
        verb = "set" if write.kind == "bind" else "changed"
        problem = f"is {verb} only in the parent, and `{lack.reader.function.name}` reads it"
        problem += " in a worker"
        error = f"NameError: name '{name}' is not defined"
        if missing := _missing_attribute(program, lack):
            error = f"AttributeError: `{missing}` does not exist under spawn and forkserver"
        elif is_silent:
            error = "under spawn and forkserver, workers silently use the value it had on import"
    route = (
        Step(write.path, write.line, f"`{shown}` is {verb} here"),
        *lack.calls,
        Step(read.path, read.line, f"`{lack.reader.function.name}` reads it"),
        *lack.reader.route,
        Step(entry.boundary.path, entry.boundary.line, f"workers run `{entry.function.name}`"),
    )
    statement = program.project.file(write.path).statement(write.node)
    sites = [program.site_at(entry.boundary), lack.launch]
    spans = [Span(site.path, *program.span_of(site)) for site in sites]
    return Diagnosis(
        rule=RULE,
        path=write.path,
        line=write.line,
        end_line=write.line if hasattr(statement, "body") else statement.end_lineno or write.line,
        symbol=name,
        problem=f"`{shown}` {problem}.",
        error=error,
        passage=dataclasses.replace(entry.passage, route=route),
        remedy=Refusal(reason, remedy),
        hidden_by=tuple(spans) if is_silent else (),
    )


def _exists_on_import(program: Program, variable: Variable) -> bool:
    sites = (program.site(variable[0], node) for node in program.accesses.binders(variable))
    return any(map(program.runs_on_import, sites))


def _shown(program: Program, lack: Lack) -> str:
    """With the attribute, where the parent's code names one."""
    name, key = lack.variable[1], first_key(lack.write.part)
    named = getattr(program.project.file(lack.write.path).parent(lack.write.node), "attr", None)
    return f"{name}.{key}" if key and key == named else name


def _missing_attribute(program: Program, lack: Lack) -> str | None:
    """An attribute that the parent adds to a class, or a global that it adds to a module."""
    project, (path, name) = program.project, lack.variable
    if lack.write.kind == "bind":
        is_new = lack.read.path != path and name not in project.global_kinds(path)
        return f"{project.module_name(path)}.{name}" if is_new else None
    key = first_key(lack.write.part) if len(lack.write.part) == 1 else None
    for node in program.accesses.binders(lack.variable) if key else ():
        if isinstance(node, ast.ClassDef) and not node.bases and key not in bindings(node):
            writes = program.accesses.writes(lack.variable)
            sites = (program.site(w.path, w.node) for w in writes if first_key(w.part) == key)
            return None if any(map(program.runs_on_import, sites)) else f"{name}.{key}"
    return None
