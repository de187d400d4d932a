"""Decides which of a script's statements go under a guard, and which every worker repeats.

The statements keep their order, so the parent does just what it did before.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from functools import cached_property

from safeify.analysis.model import WorkerEntry
from safeify.rules.diagnosis import Refused
from safeify.rules.startup.accesses import Access
from safeify.rules.startup.effects import Draw, Seed
from safeify.rules.startup.logging_setup import log_calls
from safeify.rules.startup.parent import all_that_runs
from safeify.rules.startup.parts import NAME_ONLY, WHOLE
from safeify.rules.startup.program import Program
from safeify.rules.startup.repeats import inherits_a_change, numbers_a_set, overtaken
from safeify.rules.startup.scopes import executed, function_around
from safeify.rules.startup.script import Statement
from safeify.rules.startup.sharing import is_stored
from safeify.rules.syntax import Function, body_of, called_name

_PASS_IT = "pass it to the workers, as an argument or through an initializer, and run again"
_RESEEDED = "random"  # Python gives each forked process a new state of this generator alone.
_IMPORTS_AWAY = 3  # A pool in a module further from the script is taken for another program's.


def _concerns_loaders(statement: Statement) -> bool:
    """A loader seeds its workers itself, and they do not compute on a GPU."""
    set_up = statement.effects.get("set-up")
    return set_up is not None and "cuda" not in set_up and "cudnn" not in set_up


def _generators(statement: Statement, *kinds: type[Seed | Draw]) -> set[str]:
    chances = (effect for effect in statement.effects if isinstance(effect, kinds))
    return {name for chance in chances for name in chance.generators}


class Partition:
    def __init__(
        self, program: Program, path: str, statements: list[Statement], only_loads: bool
    ) -> None:
        self._program = program
        self._only_loads = only_loads  # its only workers are those of PyTorch's loaders
        self._path = path
        self._statements = [statement for statement in statements if not statement.is_guard]
        starts = [statement.index for statement in statements if statement.starts]
        self._first_start, self._last_start = min(starts), max(starts)
        if any(statement.is_guard for statement in statements[self._last_start :]):
            self._last_start = len(statements)  # The guard may start more.
        near = {path}
        for _ in range(_IMPORTS_AWAY):
            near.update(other for module in list(near) for other in program.project.imports(module))
        self._workers = [
            entry for entry in program.all_fresh_workers if entry.boundary.path in near
        ]
        self._kept: set[Statement] = set()
        self._for_workers = True  # What is being kept is what workers are known to read.

    def guarded(self) -> list[Statement]:
        """Raises `Refused`."""
        for read in self._worker_reads():
            self._keep_for_worker(read)
        self._for_workers = False
        for statement in self._statements:
            if statement.defines and isinstance(statement.node, ast.If | ast.Try):
                self._try_keeping([statement])
            elif statement.defines and not statement.starts:
                self._keep(statement, f"line {statement.line} needs", self._kept)
        for statement in self._statements:
            if self._is_set_up(statement):
                self._try_keeping([statement])
        self._check_logging()
        self._check_seeds()
        for read in self._possible_reads():
            self._try_keeping(self._writers(read, self._last_start))
        if self._looks_globals_up():
            for statement in self._statements:
                if statement.writes and statement.index < self._last_start:
                    self._try_keeping([statement])

        moved: list[Statement] = []
        for statement in self._statements:
            if statement in self._kept:
                continue
            follows_moved = bool(moved) and moved[-1].index == statement.index - 1
            depends = any(other.affects(read) for read in statement.reads for other in moved)
            # What runs after the last start never reached a forked worker either.
            late = statement.index > self._last_start and any(
                other.affects(write) for other in self._kept for write in statement.writes
            )
            if not statement.is_inert or follows_moved or depends or late or statement.starts:
                moved.append(statement)
        self._check_unread_code(moved)
        return sorted([*moved, *self._lead_ins(moved)], key=lambda statement: statement.index)

    @cached_property
    def _in_functions(self) -> list[Access]:
        tree = self._program.project.file(self._path).tree
        functions = (node for node in ast.walk(tree) if isinstance(node, Function))
        bodies = [statement for function in functions for statement in body_of(function)]
        return self._program.accesses.of_nodes(self._path, bodies)

    def _lead_ins(self, moved: list[Statement]) -> Iterator[Statement]:
        """Such as `step = 0` above the training loop, once the start-up code has begun."""
        guarded = {statement.index for statement in moved}
        for statement in reversed(self._statements):
            is_free = statement not in self._kept and statement.index not in guarded
            if not is_free or statement.index + 1 not in guarded or statement.index < min(guarded):
                continue
            staying = (s for s in self._statements if s.index not in guarded)
            reads = [read for other in staying if other is not statement for read in other.reads]
            only_binds = all(write.kind == "bind" for write in statement.writes)
            if only_binds and not any(map(statement.affects, [*self._in_functions, *reads])):
                guarded.add(statement.index)
                yield statement

    def _check_unread_code(self, moved: list[Statement]) -> None:
        """Code that the search did not reach may read what goes under the guard."""
        program = self._program
        if not any(program.misses_calls(all_that_runs(program, e)) for e in self._workers):
            return
        read = {access.binding for access in self._in_functions}
        for statement in moved:
            early = statement.index < self._last_start and not statement.starts
            for write in statement.writes if early and not statement.prepares else ():
                if write.binding[0] != self._path or write.binding in read:
                    raise Refused(
                        "workers run too much code to tell whether they read "
                        f"`{write.binding[1]}`, which line {statement.line} sets",
                        "add the guard by hand, and leave outside it what workers read",
                    )

    def _worker_reads(self) -> Iterator[Access]:
        program = self._program
        for entry in self._workers:
            visits = all_that_runs(program, entry)
            # A worker that sets a global for itself needs nothing from the script.
            initialized = {
                access.binding
                for other in self._workers
                if other.initializer
                for access in program.accesses.of_function(other.function)
                if access.kind == "bind"
            }
            for visit in visits:
                if visit.guessed and visit.function.place.path != self._path:
                    continue
                for access in program.accesses.of_function(visit.function):
                    if access.kind == "read" and access.binding not in initialized:
                        yield access
            function = entry.function
            if function.place.path == self._path and "<" not in function.symbol:
                name = (self._path, function.symbol.partition(".")[0])
                yield Access(
                    "read", name, name, NAME_ONLY, self._path, program.project.node(function)
                )

    def _possible_reads(self) -> Iterator[Access]:
        """By code that may run in a worker, though no route shows it: all but plain calls."""
        file = self._program.project.file(self._path)
        passed = {
            node.id
            for node in ast.walk(file.tree)
            if isinstance(node, ast.Name) and getattr(file.parent(node), "func", None) is not node
        }
        pending: list[ast.AST] = [
            node
            for node in file.tree.body
            if (
                not self._is_a_model_of_the_parent(node)
                if isinstance(node, ast.ClassDef)
                else getattr(node, "decorator_list", None) or getattr(node, "name", None) in passed
            )
        ]
        for node in pending:
            for function in (part for part in ast.walk(node) if isinstance(part, Function)):
                for access in self._program.accesses.of_nodes(self._path, body_of(function)):
                    if access.kind == "read":
                        yield access
                    if access.binding[0] == self._path:
                        binders = self._program.accesses.binders(access.binding)
                        pending += [
                            b for b in binders if isinstance(b, Function) and b not in pending
                        ]

    def _is_a_model_of_the_parent(self, node: ast.ClassDef) -> bool:
        project = self._program.project
        cls = project.definition(self._path, node)
        sent = any(each.definition == cls for each in project.crossings.classes)
        return self._only_loads and not sent and "torch.nn.Module" in project.mro(cls)

    def _looks_globals_up(self) -> bool:
        file = self._program.project.file(self._path)
        return any(
            isinstance(node, ast.Call)
            and getattr(node.func, "id", "") in ("globals", "eval")
            and function_around(file, node)
            for node in ast.walk(file.tree)
        )

    def _keep_for_worker(self, read: Access) -> None:
        name = read.binding[1]
        writers = self._writers(read, self._last_start + 1)
        # A start may bind the name too, as in `rows = pool.map(task, rows)`, once it is over.
        writers = [w for w in writers if w.index < self._last_start or self._binds_early(w, read)]
        late = [w for w in self._statements if w.defines and w.index > self._last_start]
        for writer in [*writers, *(w for w in late if w.affects(read))]:
            if writer.starts:
                is_sure = any(w.kind != "doubt" and w.may_affect(read) for w in writer.writes)
                verb = "sets" if is_sure else "may change"
                raise Refused(
                    f"workers read `{name}`, which line {writer.line} {verb} while it runs workers",
                    _PASS_IT,
                )
            earlier = [w for w in writers if w.index < self._first_start]
            imports_again = isinstance(writer.node, ast.Import | ast.ImportFrom)
            if writer.index > self._first_start and earlier and not imports_again:
                raise Refused(
                    f"workers read `{name}`, which changes on line {writer.line}, after some start",
                    _PASS_IT,
                )
        for writer in writers:
            self._keep(writer, f"workers read `{name}`, which needs", self._kept)
        why = f"workers read `{name}`, which needs"
        self._keep_what_touches(read, self._last_start + 1, why, self._kept)

    def _binds_early(self, statement: Statement, read: Access) -> bool:
        """Whether the last statement that starts workers writes a variable before it does so."""
        file = self._program.project.file(self._path)
        if not statement.starts:
            return True
        for write in (write for write in statement.writes if write.may_affect(read)):
            if write.path != self._path or function_around(file, write.node):
                return True
            in_loop = any(isinstance(n, ast.For | ast.While) for n in file.ancestors(write.node))
            starts = self._program.project.crossings.starts
            lines = [s.call.line for s in starts if s.call.path == self._path]
            lines += [e.boundary.line for e in self._workers if e.boundary.path == self._path]
            if in_loop or not lines or write.line < max(lines):
                return True
        return False

    def _writers(self, read: Access, before: int) -> list[Statement]:
        return [s for s in self._statements if s.index < before and s.affects(read)]

    def _keep(self, statement: Statement, why: str, kept: set[Statement]) -> None:
        """Leave it outside the guard, with all that it rests on."""
        if statement in kept:
            return
        if obstacle := self._obstacle(statement):
            raise Refused(f"{why} line {statement.line}, {obstacle}", _PASS_IT)
        kept.add(statement)
        for read in statement.reads:
            for writer in self._rests_on(statement, read):
                self._keep(writer, why, kept)
            self._keep_what_touches(read, statement.index, why, kept)
            if read.part == WHOLE and is_stored(self._program.project.file(read.path), read.node):
                # Its holder sees what is done to it later, too.
                for writer in self._writers(read, self._last_start):
                    if any(w.kind != "bind" and w.may_affect(read) for w in writer.writes):
                        self._keep(writer, why, kept)
        drawn = _generators(statement, Draw)
        if drawn and (self._for_workers or not statement.defines):
            for other in self._since_seeding(statement, drawn):
                self._keep(other, why, kept)

    def _since_seeding(self, statement: Statement, generators: set[str]) -> list[Statement]:
        """The earlier statements that decide which numbers some generators give it."""
        earlier = self._statements[: self._statements.index(statement)]
        return [other for other in earlier if generators & _generators(other, Seed, Draw)]

    def _rests_on(self, statement: Statement, read: Access) -> list[Statement]:
        """Its writers, back to the last plain assignment. Scripts reuse names such as `f`."""
        node = statement.node
        own = [w for w in statement.writes if w.kind == "bind" and w.affects(read)]
        if isinstance(node, ast.For | ast.With) and own and own[0].line <= read.line:
            header = [node.target] if isinstance(node, ast.For) else node.items
            if any(own[0].node is part for part in executed(header)):
                return []
        writers = self._writers(read, statement.index)
        for writer in reversed(writers):
            targets = getattr(writer.node, "targets", [])
            if any(write.node in targets and write.kind == "bind" for write in writer.writes):
                return writers[writers.index(writer) :]
        return writers

    def _keep_what_touches(self, read: Access, before: int, why: str, kept: set[Statement]) -> None:
        """`parser.add_argument(...)` and `model.eval()` belong with the object they work on."""
        if read.binding[0] != self._path:
            return
        for other in self._statements:
            if other.index < before and read.binding[1] in other.alters:
                self._keep(other, why, kept)
            elif other.index < before and read.binding[1] in other.touches and not other.is_inert:
                trial = set(kept)
                with contextlib.suppress(Refused):
                    self._keep(other, "", trial)
                    kept |= trial

    def _obstacle(self, statement: Statement) -> str | None:
        effects = statement.effects
        if statement.starts or statement.prepares:
            return "which starts workers"
        if isinstance(statement.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return self._own_result(statement) if self._for_workers else None
        if statement.defines and not any(
            isinstance(node, ast.Expr) for node in getattr(statement.node, "body", [])
        ):
            return None  # What an optional import prints when it fails does no harm.
        if "once" in effects:
            return f"where each worker would call `{effects['once']}` again"
        if reason := self._own_result(statement):
            return reason
        if statement.cut_short:
            return "which runs too much code to tell whether each worker can repeat it"
        if numbers_a_set(self._program.project.file(self._path), statement.node):
            return "where each worker would go through a set in an order of its own"
        later = [s for s in self._statements if statement.index < s.index < self._last_start]
        return overtaken(statement, later) or inherits_a_change(statement, self._statements, later)

    def _own_result(self, statement: Statement) -> str | None:
        call = statement.effects.get("varies") or self._unseeded_draw(statement)
        return call and f"where `{call}` gives each worker a result of its own"

    def _unseeded_draw(self, statement: Statement) -> str | None:
        seeded: set[str] = set()
        for other in self._statements[: self._statements.index(statement) + 1]:
            for seed in (effect for effect in other.effects if isinstance(effect, Seed)):
                seeded = seeded | seed.generators if seed.is_fixed else seeded - seed.generators
        for effect, call in statement.effects.items():
            if isinstance(effect, Draw) and not effect.generators <= seeded:
                return call
        return None

    def _is_set_up(self, statement: Statement) -> bool:
        sets_up = any(each == "set-up" or isinstance(each, Seed) for each in statement.effects)
        if statement.index > self._last_start or not sets_up:
            return False
        if self._only_loads and not _concerns_loaders(statement):
            return False
        if _generators(statement, Seed) == {_RESEEDED} and "set-up" not in statement.effects:
            return False
        # A function that does much else may set something up as well.
        return "unknown" not in statement.effects or isinstance(statement.node, ast.Expr | ast.If)

    def _try_keeping(self, statements: list[Statement]) -> None:
        trial = set(self._kept)
        with contextlib.suppress(Refused):
            for statement in statements:
                self._keep(statement, "", trial)
            self._kept = trial

    def _check_seeds(self) -> None:
        seeds = sorted(s.line for s in self._kept if _RESEEDED in _generators(s, Seed))
        if seeds and not self._only_loads and any(map(self._draws_unseeded, self._workers)):
            raise Refused(
                f"each worker would repeat the seed on line {seeds[0]}, and all would draw the "
                "same numbers from `random`",
                "seed each worker differently, in an initializer or in its task, and run again",
            )

    def _draws_unseeded(self, entry: WorkerEntry) -> bool:
        project, found = self._program.project, set()
        for visit in all_that_runs(self._program, entry):
            for call in () if visit.guessed else project.calls_in(visit.function):
                for does in ("seeds", "draws"):
                    effect = project.catalog.effects.find(does, call.library)
                    found |= {does} if effect and _RESEEDED in effect.generators else set()
        return found == {"draws"}

    def _check_logging(self) -> None:
        for statement in self._statements:
            calls = (node for node in executed([statement.node]) if isinstance(node, ast.Call))
            sets_up = any(called_name(call) in ("basicConfig", "addHandler") for call in calls)
            lost = sets_up and statement not in self._kept and statement.index <= self._last_start
            if lost and any(next(log_calls(self._program, e), None) for e in self._workers):
                raise Refused(
                    f"workers log, and cannot repeat the set-up on line {statement.line}",
                    "set logging up in an initializer that opens the file for appending",
                )
