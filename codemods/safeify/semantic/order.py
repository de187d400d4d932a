"""What the parent does before its workers start, and between making and starting them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import PurePosixPath

from safeify import limits
from safeify.analysis.found import Found
from safeify.analysis.model import Definition, Place
from safeify.catalog.startup import Launcher
from safeify.findings import Step
from safeify.semantic import nodes
from safeify.semantic.calls import Caller
from safeify.semantic.files import Site
from safeify.semantic.model import Model
from safeify.semantic.uses import Reach
from safeify.semantic.values import KEPT, Use
from safeify.sources.entry_points import is_unimportable

Frames = dict[Definition, list[Caller]]  # the places that lead to some code, by their function


@dataclass(frozen=True)
class Prelude:
    """Two places in one run: the first leads to some code, and the second to the workers."""

    setting: Caller
    launch: Caller
    is_guessed: bool = False  # a framework is taken to call the second


class Order:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._project = model.project
        self._frames = cache(self._find_frames)
        self._is_in_a_partial = cache(self._find_partial)
        self._parent_frames = cache(self._find_parent_frames)
        self.late_imports = cache(self._late_imports)
        self.starts_of = cache(self._starts_of)

    def runs_on_import(self, site: Site) -> bool:
        """Whether a fresh worker runs it too, as it imports the site's module."""
        return site.file.runs_on_import(site.node) and not is_unimportable(site.path)

    def is_on_import(self, caller: Caller) -> bool:
        return caller.inside.kind == "module" and self.runs_on_import(caller.site)

    def frames(self, site: Site, reach: Reach = "everywhere") -> Frames:
        return self._frames(site, reach)[0]

    def parent_frames(self, site: Site, reach: Reach = "everywhere") -> Frames:
        """As `frames`, without what runs on import, and on through imports that come late."""
        return self._parent_frames(site, reach)

    def is_cut_short(self, *sites: Site, reach: Reach = "everywhere") -> bool:
        """Whether the frames of any of them leave callers out."""
        return not all(self._frames(site, reach)[1] for site in sites)

    def _find_frames(self, site: Site, reach: Reach) -> tuple[Frames, bool]:
        found: Frames = {}
        if reach == "here":
            callers = self._model.calls.above(site, most=limits.FUNCTIONS_NEARBY)
        else:
            callers = self._model.calls.above(site, also=self._through_partials)
        for caller in callers:
            found.setdefault(caller.inside, []).append(caller)
        return found, callers.complete and (reach == "here" or self._are_partials_seen(found))

    def _are_partials_seen(self, frames: Frames) -> bool:
        bound = (callers[0] for code, callers in frames.items() if self._is_in_a_partial(code))
        return all(self.indirect_callers(caller).complete for caller in bound)

    def _through_partials(self, caller: Caller) -> Iterable[Caller]:
        return self.indirect_callers(caller) if self._is_in_a_partial(caller.inside) else ()

    def _find_partial(self, function: Definition) -> bool:
        """Whether some code binds arguments to it, to call it later. Nothing is parsed."""
        effects = self._model.catalog.effects
        return any(
            call.place.line <= edge.place.line <= call.place.end[0]
            and effects.find("binds-arguments", call.library)
            for edge in self._model.calls.edges_to(function)
            if edge.kind == "callback"
            for call in self._project.calls_in(edge.caller)
        )

    def indirect_callers(self, caller: Caller) -> Found[Caller]:
        """The calls of a caller's function under another name, as through a partial or a table.

        Incomplete only at a limit.
        """
        uses, found = self._model.uses(self._model.site(caller.inside), parts=False), []
        for use in uses:
            # A search that ran on to its limit has taken the function for much else on the way.
            is_astray = uses.met_limit and use.value.detached
            if use.kind == "call" and use.call and not (use.value.in_worker or is_astray):
                site = use.site.at(use.call)
                step = Step(site.path, site.line, f"`{caller.inside.name}` is called here")
                found.append(replace(self._model.calls.at(site), route=(step, *caller.route)))
        return Found(tuple(found), not uses.met_limit)

    def _find_parent_frames(self, site: Site, reach: Reach) -> Frames:
        found: Frames = {}
        for caller in _callers(self.frames(site, reach)):
            leading = [caller]
            if self.is_on_import(caller):
                leading = [
                    c
                    for s in self.late_imports(caller.path)
                    for c in _callers(self.frames(s, reach))
                ]
            for each in leading:
                if not self.is_on_import(each):
                    found.setdefault(each.inside, []).append(each)
        return found

    def _late_imports(self, path: str) -> list[Site]:
        """The imports of a module, if every one of them is in a function or under a guard."""
        name, found = self._project.module_name(path).rpartition(".")[2], []
        for importer in self._project.importers(path):
            file = self._model.file(importer)
            for node in file.parsed.walk_naming(name):
                if isinstance(node, ast.Import | ast.ImportFrom) and name in _words(node):
                    if self.runs_on_import(file.site(node)):
                        return []
                    found.append(file.site(node))
        for site in self._imports_by_name(path):
            if self.runs_on_import(site) or self._model.calls.runs_in(site.inside).worker:
                return []
            found.append(site)
        return found

    def _imports_by_name(self, path: str) -> Iterator[Site]:
        """The calls such as `import_module(name)` that may load a module, as they do a plug-in."""
        project, module = self._project, PurePosixPath(path)
        for call, names in self._calls_that_import:
            if names is not None:
                is_meant = module.stem in names
            elif project.is_test(path) or project.has_main_guard(path) or project.importers(path):
                is_meant = False
            else:
                is_below = PurePosixPath(call.path).parent in module.parents
                is_meant = is_below or call.path in project.files_using(module.parent.name)
            if is_meant and call.path != path:
                yield self._model.site(call)

    @cached_property
    def _calls_that_import(self) -> list[tuple[Place, set[str] | None]]:
        """Each with the last words of the modules' names, or None if those are computed."""
        project, found = self._project, []
        for call in project.calls_to(*project.catalog.effects.calls("imports")):
            named = project.resolve_in_call(call.place, 0)
            words = {each.rpartition(".")[2] for each in named.constants if isinstance(each, str)}
            is_written = words and not (named.unknown or named.library)
            found.append((call.place, words if is_written else None))
        return found

    # --- Before the start

    def prelude(
        self, site: Site, starts: Iterable[Site], reach: Reach = "everywhere"
    ) -> Prelude | None:
        """How the parent alone runs some code, and then starts workers.

        To ask for both in one run keeps apart the scripts and tests that only share a module.
        """
        settings = self.parent_frames(site, reach)
        pairs = (pair for start in starts for pair in _in_order(settings, self.frames(start)))
        return next((Prelude(*pair) for pair in pairs), None) if settings else None

    def prelude_through_framework(
        self, site: Site, start: Site, imports: Callable[[str], frozenset[str]], reach: Reach
    ) -> Prelude | None:
        """A program runs the code as it starts up, and a framework may then call the start."""
        launches = self.frames(start)
        handlers = [callers[0] for code, callers in launches.items() if self._is_handler(code)]
        for code, settings in self.parent_frames(site, reach).items() if handlers else ():
            is_script = code.kind == "module" and not self._project.is_test(code.place.path)
            if is_script and code not in launches:
                for handler in handlers:
                    if handler.path in imports(code.place.path):
                        return Prelude(settings[0], handler, is_guessed=True)
        return None

    def may_be_called_unseen(self, site: Site) -> bool:
        """Whether a framework may run the code, with no call in sight."""
        return any(map(self._is_handler, self.frames(site)))

    def _is_handler(self, code: Definition) -> bool:
        """Whether code that the project does not show may call it."""
        if code.kind == "module" or self._project.is_test(code.place.path):
            return False
        callers = self._model.calls.callers(code)
        is_offered = "." in code.symbol or self._project.is_decorated(code)
        return not callers.complete or (is_offered and all(edge.guessed for edge in callers))

    def precedes(self, first: Site, second: Site) -> bool:
        """Whether one run is seen to pass `first` and then `second`."""
        return any(_in_order(self.frames(first), self.frames(second)))

    def always_precedes(
        self,
        firsts: Iterable[Site],
        second: Site,
        holds_at_root: Callable[[Definition], bool] = lambda root: False,
    ) -> bool:
        """Whether every way to `second` runs one of `firsts`, or starts where it holds anyway."""
        calls, sure = self._model.calls, self._sure_places(firsts)
        pending, seen = [calls.at(second)], set()
        for caller in pending:
            code = caller.inside
            if code in sure and caller.site.file.flow.always_passes(sure[code], caller.site.node):
                continue
            if code not in seen:
                seen.add(code)
                outer = [each for each in calls.outwards(caller) if not each.guessed]
                is_open = not (outer and calls.callers(code).complete)
                if is_open and "<" in code.symbol and code.kind != "module":
                    # Whoever calls a nested function, it was defined first.
                    outer = [calls.at(self._model.site(code))]
                elif is_open and not holds_at_root(code):
                    return False
                pending += outer
        return True

    def _sure_places(self, sites: Iterable[Site]) -> dict[Definition, list[ast.AST]]:
        """By function, some sites and the calls that cannot return without running one."""
        found: dict[Definition, list[ast.AST]] = {}
        pending, done = list(sites), set()
        for site in pending:
            code = site.inside
            found.setdefault(code, []).append(site.node)
            function = self._model.site(code).node
            if code in done or not isinstance(function, ast.FunctionDef):
                continue
            if not nodes.is_generator(function) and site.file.flow.always_runs(
                found[code], function
            ):
                done.add(code)
                edges = (e for e in self._model.calls.callers(code) if e.kind == "call")
                pending += [self._model.site(e.place) for e in edges if not e.guessed]
        return found

    # --- Between making workers and starting them

    def _starts_of(self, made: Site, launcher: Launcher | None) -> Found[Site]:
        """Where a loader, an executor or a process that is made at a site is put to work.

        Incomplete if a library gets hold of it, and may start it at any time.
        """
        if nodes.calls_inherited(made.node, "__init__"):  # It is made where the subclass is.
            outer = self._model.calls.outwards(self._model.calls.at(made))
            found = [self.starts_of(each.site, launcher) for each in outer if not each.guessed]
            sites = tuple(site for each in found for site in each)
            return Found(sites, bool(found) and all(each.complete for each in found))
        uses = self._model.uses(made, parts=False)
        starting = [use for use in uses if self._may_start(use, launcher)]
        if launcher and launcher.subclass:  # A process is started only once.
            named = (u for u in starting if u.kind == "method" and u.name == launcher.subclass[0])
            for start in (use.site.at(use.call) for use in named if use.call):
                if _follows_at_once(made, start):
                    return Found((start,))
        is_lost = any(use.kind in ("escape", "send") for use in starting)
        sites = tuple(dict.fromkeys(use.site.at(use.call or use.site.node) for use in starting))
        return Found(sites, uses.complete and not is_lost)

    def _may_start(self, use: Use, launcher: Launcher | None) -> bool:
        if use.inside and use.inside[0] != KEPT and use.kind not in ("escape", "send"):
            return False  # It is a use of the list or object that holds it.
        if use.kind == "method":
            return not (launcher and use.name in launcher.attributes)
        if use.kind == "read" and use.call and not use.keys:
            return not self._model.effects(use.site.at(use.call)).does("inspects")
        return use.kind in ("iterate", "call", "send", "escape")

    def may_run_before_inner(self, site: Site, call: Site, starts: Sequence[Site]) -> bool:
        """Whether some code may run between a call of a helper, and the starts that it leads to."""
        frames, outer = self.frames(site), self.frames(call)
        unseen = (code for code in frames if code.kind != "module" and code not in outer)
        if not all(map(self._is_called_in_sight, unseen)) or self.is_cut_short(site, call, *starts):
            return True
        if any(
            call.file.flow.contains(call.node, c.site.node) for c in frames.get(call.inside, ())
        ):
            return True
        return self.precedes(call, site) and not all(self._is_within(call, each) for each in starts)

    def _is_called_in_sight(self, code: Definition) -> bool:
        """Whether it is never handed on as a value, for other code to call."""
        callers = self._model.calls.callers(code)
        return callers.complete and all(edge.kind != "callback" for edge in callers)

    def _is_within(self, call: Site, start: Site) -> bool:
        """Whether a start is over when a call returns."""
        frames = self.frames(start)
        below = {visit.function for visit in self._model.calls.below_sites([call])}
        functions = [self._model.site(code).node for code in frames if code in below]
        return start.inside in below and all(
            isinstance(node, ast.FunctionDef) and not nodes.is_generator(node) for node in functions
        )

    def may_run_between(self, site: Site, made: Site, starts: Found[Site]) -> bool:
        """Whether some code may run after workers are made and before the last of them starts."""
        frames, makers = self.frames(site), self.frames(made)
        if starts.complete and len(starts) == 1 and _follows_at_once(made, starts.items[0]):
            return any(c.site.statement is made.statement for c in frames.get(made.inside, ()))
        if self.is_cut_short(site, made, *starts):
            return True
        if not starts.complete:
            is_apart = all(code not in makers for code in frames)
            is_worker_only = is_apart and self._model.calls.runs_in(site.inside).only_worker
            return not is_worker_only and (is_apart or any(_in_order(makers, frames)))
        for start in starts:
            starters = self.frames(start)
            code = next((code for code in makers if code in starters), None)
            if code is None or any(
                _lies_between(first.site, middle.site, last.site)
                for first in makers[code]
                for middle in frames.get(code, ())
                for last in starters[code]
            ):
                return True
        return False


def _callers(frames: Frames) -> Iterator[Caller]:
    return (caller for callers in frames.values() for caller in callers)


def _in_order(firsts: Frames, seconds: Frames) -> Iterator[tuple[Caller, Caller]]:
    """The pairs in one function of which the second may run after the first."""
    for code, laters in seconds.items():
        for first in firsts.get(code, ()):
            flow = first.site.file.flow
            yield from (
                (first, later)
                for later in laters
                if flow.may_follow(later.site.node, first.site.node)
            )


def _follows_at_once(made: Site, start: Site) -> bool:
    """Whether `start` is `p.start()` in the very next statement, or in a loop that is only that."""
    block = made.file.flow.block(made.statement)
    match block[block.index(made.statement) :][:2]:
        case [ast.Assign([target]), ast.Expr(ast.Call(ast.Attribute(started, "start")) as call)]:
            return call is start.node and ast.unparse(started) == ast.unparse(target)
        case [
            ast.Assign([target]),
            ast.For(_, started, [ast.Expr(ast.Call(ast.Attribute(ast.Name(), "start")) as call)]),
        ]:
            return call is start.node and ast.unparse(started) == ast.unparse(target)
    return False


def _lies_between(first: Site, middle: Site, last: Site) -> bool:
    """Whether `middle` may run between the other two, with no new run of `first` after it."""
    flow = first.file.flow
    if middle in (first, last):  # One call does both, in an order that is not seen.
        return True
    if not (flow.may_follow(middle.node, first.node) and flow.may_follow(last.node, middle.node)):
        return False
    loops = (node for node in first.file.ancestors(middle.node) if isinstance(node, nodes.Loop))
    loop = next((node for node in loops if flow.contains(node, last.node)), None)
    is_renewed = loop is not None and flow.contains(loop, first.node)
    return not is_renewed or nodes.end(first.node) <= nodes.end(middle.node) <= nodes.end(last.node)


def _words(statement: ast.Import | ast.ImportFrom) -> list[str]:
    dotted = [getattr(statement, "module", None) or "", *(alias.name for alias in statement.names)]
    return ".".join(dotted).split(".")
