"""Whether a path still leads to the same file when a worker comes to open it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from safeify.analysis.found import Found
from safeify.analysis.model import Definition
from safeify.catalog.effects import Does
from safeify.rules.diagnosis import Refused
from safeify.rules.handles.openings import Opening, named_for
from safeify.rules.handles.safety.paths import PathParts
from safeify.semantic import nodes
from safeify.semantic.arguments import argument
from safeify.semantic.calls import Caller
from safeify.semantic.classes import Class
from safeify.semantic.files import Site
from safeify.semantic.model import Model

Likeness = Literal["same", "maybe", None]


@dataclass(frozen=True)
class Removal:
    """A call that takes away, or may take away, a file that has been opened."""

    call: Site
    is_sure: bool
    is_temporary: bool = False  # It makes the file, which goes when its holder ends.
    is_fixed: bool = False  # Each run of it takes away the same file.

    @property
    def clause(self) -> str:
        fate = "temporary" if self.is_temporary else "removed or replaced"
        return f"its file {'is' if self.is_sure else 'may be'} {fate} ({self.call.where})"


class FileEvents:
    """What the project does to files and to the working directory, and when."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.calls_that = cache(self._calls_that)
        self._meetings = cache(model.calls.meetings)
        self._path = cache(lambda site: PathParts(model.origins(site)))

    def _calls_that(self, does: Does) -> list[Site]:
        calls = self.model.project.calls_to(*self.model.catalog.effects.calls(does))
        return [
            site for c in calls if isinstance((site := self.model.site(c.place)).node, ast.Call)
        ]

    def may_follow(self, later: Site, earlier: Site) -> bool:
        """Whether one run of a program may come to `later` once it has passed `earlier`."""
        meetings = self._meetings(earlier, later)
        return (
            not meetings.complete
            or self.model.calls.runs_in(later.inside).worker
            or any(
                isinstance(second.site.parent, ast.withitem)  # It acts again as the block ends.
                or first.site.file.flow.may_follow(second.site.node, first.site.node)
                for first, second in meetings
            )
        )

    @cached_property
    def _starts(self) -> list[Site]:
        """Each boundary, and each start of a process or a loader that one has made."""
        model, found = self.model, []
        workers = model.project.crossings.workers
        for place, is_made in dict.fromkeys((w.boundary, w.passage.inherited) for w in workers):
            found.append(site := model.files.site_near(place))
            if is_made and isinstance(site.node, ast.Call):
                uses = (u for u in model.uses(site, "here", parts=False) if u.value.is_itself)
                found += [
                    u.when for u in uses if u.kind in ("iterate", "read") or u.name == "start"
                ]
        return found

    def workers_may_start_after(self, place: Site) -> bool:
        return any(self.may_follow(start, place) for start in self._starts)

    @cached_property
    def _above_starts(self) -> Found[Caller]:
        searches = [self.model.calls.above(start) for start in self._starts]
        callers = tuple(caller for found in searches for caller in found)
        return Found(callers, all(found.complete for found in searches))

    def starts_seen_after(self, place: Site) -> Found[Site]:
        """Where the code that a place is in goes on to start workers, itself or by a call."""
        callers, flow = self._above_starts, place.file.flow
        beside = (caller.site for caller in callers if caller.inside == place.inside)
        later = tuple(site for site in beside if flow.may_follow(site.node, place.node))
        return Found(later, callers.complete)

    def directory_change(self, opened: Site) -> Site | None:
        """Where the working directory may change after an open."""
        changes = self.calls_that("changes-directory")
        return next((change for change in changes if self.may_follow(change, opened)), None)

    def removals(self, openings: list[Opening]) -> list[Removal]:
        """The calls that concern the same paths as some opens, whenever they run."""
        found: list[Removal] = []
        for opening in openings:
            if opening.entry.remote or not (path := opening.path):
                continue
            found += self._rewrites(opening)
            for call in self.calls_that("copies-file"):
                target = isinstance(call.node, ast.Call) and argument(call.node, "dst", 1)
                if target and self._likeness(call.at(target), opening, True) == "same":
                    found.append(Removal(call, is_sure=False))
            origins = self.model.origins(path)
            for call in (o.site for o in origins if isinstance(o.site.node, ast.Call)):
                effects = self.model.effects(call)
                if effects.does("temporary") and getattr(effects.keyword("delete"), "value", True):
                    found.append(Removal(call, True, is_temporary=True))
            for call in self.calls_that("removes"):
                effects = self.model.effects(call)
                is_file = effects.word in ("remove", "unlink", "mkfifo")
                likenesses = {
                    self._likeness(call.at(n), opening, is_file) for n in effects.operands
                }
                if likenesses - {None}:
                    is_fixed = all(nodes.is_literal(operand) for operand in effects.operands)
                    found.append(Removal(call, "same" in likenesses, is_fixed=is_fixed))
        return list(dict.fromkeys(found))

    def _rewrites(self, opening: Opening) -> Iterator[Removal]:
        """The opens that write the same archive, whose index a reader took in as it opened."""
        entry, model = opening.entry, self.model
        if entry.position or entry.statements or entry.creates or not entry.mode:
            return
        for call in model.project.calls_to(*entry.call):
            other = Opening(model, model.site(call.place), entry)
            writes = other != opening and other.known_values(entry.mode) - set(entry.mode.reads)
            if writes and other.path and self._likeness(other.path, opening, True) == "same":
                yield Removal(other.site, is_sure=False)

    def _likeness(self, removed: Site, opening: Opening, is_file: bool) -> Likeness:
        """Whether a path is the one that is opened or, unless it `is_file`, a folder above it."""
        gone, kept = self._path(removed), self._path(opening.path or opening.site)
        if opening.site in gone.wholes:
            return "same"  # The handle was asked for its name.
        pairs = list(kept.in_common_with(gone, is_file))
        if any(one.is_whole and (other.is_whole or not is_file) for one, other in pairs):
            return "same"
        names, others = gone.file_names, kept.file_names
        if (
            names
            and others
            and not any(a.endswith(b) or b.endswith(a) for a in names for b in others)
        ):
            return None
        # What adds to the path that is opened, such as `path + ".lock"`, is another file.
        is_longer = any(other.is_whole for _, other in pairs)
        shared = (one for one, _ in pairs if not one.is_whole and not nodes.string(one.site.node))
        is_open = not (gone.origins.complete and kept.origins.complete)
        is_open |= bool(names and others and gone.is_written_pattern)
        return "maybe" if is_open or (any(shared) and not is_longer) else None

    def check(self, opened: Site, openings: list[Opening], cls: Class | None) -> Iterator[str]:
        """Raises `Refused` if the file goes while it is needed, and yields the first doubt."""
        is_doubted = False
        for removal in self.removals(openings):
            if is_doubted and not removal.is_sure:
                continue  # It could only add a doubt, and the search of its callers is costly.
            if removal.is_sure and nodes.called_name(removal.call.node) == "mkfifo":
                raise Refused(
                    f"its path is a named pipe ({removal.call.where}), whose data can be read "
                    "only once",
                    "open it only in the process that reads it",
                )
            if not self._is_too_soon(removal, opened, cls):
                continue
            if removal.is_sure and self._meetings(opened, removal.call).complete:
                raise Refused(
                    f"{removal.clause}, so a worker could not open it again",
                    "leave the file in place until the workers end, or read it into memory",
                )
            if not is_doubted:
                yield f"{removal.clause}, perhaps before a worker opens it again"
            is_doubted = True

    def _is_too_soon(self, removal: Removal, opened: Site, cls: Class | None) -> bool:
        model, meetings = self.model, self._meetings(opened, removal.call)
        method = model.classes.method_around(removal.call)
        is_own = bool(cls and method and method.owner in cls.relatives)
        if not meetings.complete:
            return True
        if not meetings.items:
            is_removal = not model.effects(
                removal.call
            ).handles  # A writer may have run long before.
            return is_removal and (is_own or model.calls.runs_in(removal.call.inside).worker)
        for first, second in meetings:
            start, end = first.site, second.site
            if start.node is end.node or self._is_test_without_workers(first.inside):
                continue
            time = nodes.start(end.node)
            if isinstance(end.parent, ast.withitem):
                time = nodes.end(end.statement)
            elif removal.is_temporary and end == removal.call:
                time = first.inside.end_line + 1, 0
            is_later = time > nodes.start(start.node) or start.file.flow.may_follow(
                end.node, start.node
            )
            is_later = is_later or (removal.is_fixed and self._runs_again(first.inside))
            if is_later and (
                is_needed_after(model, start, time, cls)
                if cls
                else self.workers_may_start_after(end)
            ):
                return True
        return False

    def _runs_again(self, function: Definition) -> bool:
        """Whether a function is called from two places, or in a loop."""
        calls = [self.model.site(edge.place) for edge in self.model.calls.calls_of(function)]
        return len(calls) > 1 or any(c.file.flow.repeats(c.node, c.file.tree) for c in calls)

    def _is_test_without_workers(self, code: Definition) -> bool:
        """Then only the first handle outlives its file, and that one is opened where it was."""
        starts = (worker.boundary for worker in self.model.project.crossings.workers)
        return code.name.startswith("test") and not any(
            start.path == code.place.path and code.place.line <= start.line <= code.end_line
            for start in starts
        )


def is_needed_after(model: Model, opened: Site, time: nodes.Point, cls: Class) -> bool:
    """Whether the code around an open uses the object after a time, or lets it out."""
    file, method = opened.file, model.classes.method_around(opened)
    code = file.function_around(opened.node) or file.tree
    if method and method.owner in cls.relatives:
        return True
    family = {each.definition for each in (cls, *cls.subclasses)}

    def holds(node: ast.AST | None) -> bool:
        if not node or is_separate_instance(model, opened, node, cls):
            return False
        values = file.values_at(node) if isinstance(node, ast.Name) else ()
        starters = (
            v for v in values if isinstance(v, ast.Call) and _makes_workers(model, file.site(v))
        )
        given = (part for call in starters for part in model.effects(file.site(call)).operands)
        searches = (model.project.held_by(file.path, each) for each in (node, *given))
        # A value that cannot be resolved has the object only by a way that `followed` covers.
        return any(held.met_limit or not family.isdisjoint(held) for held in searches)

    is_holder = holds(opened.node) or _makes_workers(model, opened)
    followed = {use.site.node for use in model.uses(opened, "here", parts=False) if is_holder}
    later = [n for n in nodes.own_nodes(code) if nodes.start(n) >= nodes.start(opened.statement)]
    known = {file.variable(n) for n in later if isinstance(n, ast.Name) and nodes.start(n) < time}
    for node in later:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            variable, user = file.variable(node), file.parent(node)
            is_tidying = named_for(file, "closes", user) or nodes.last_name(user) == "exitcode"
            if nodes.start(node) < time or variable not in known or is_tidying:
                continue
            values = (
                b for b in file.flow.reaching(variable, node) if isinstance(b, ast.Name | ast.arg)
            )
            if any(nodes.start(each) < time for each in values) and (
                node in followed or holds(node)
            ):
                return True
        elif isinstance(node, ast.Return) and (node.value in followed or holds(node.value)):
            return True
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and code is not file.tree:
            outlives = not isinstance(node, ast.Name) or file.variable(node).is_global
            if isinstance(node.ctx, ast.Store) and outlives and holds(file.source_of(node)):
                return True
    return False


def is_separate_instance(model: Model, made: Site, value: ast.AST | None, cls: Class) -> bool:
    """Whether `made` makes an instance, and `value` is another, made without the first."""
    file, family = made.file, {each.definition for each in cls.relatives}

    def may_hold_one(argument: ast.expr) -> bool:
        held = model.project.held_by(file.path, argument)
        if held.met_limit or not family.isdisjoint(held):
            return True
        # An unresolved value can have the first only if that went out of sight.
        return not held.complete and not model.uses(made, parts=False).complete

    def makes(node: ast.AST | None) -> bool:
        if not isinstance(node, ast.Call) or family.isdisjoint(file.callee(node).classes):
            return False
        given = (*node.args, *(keyword.value for keyword in node.keywords))
        return not any(map(may_hold_one, given))

    values = file.values_at(value) if isinstance(value, ast.Name) else Found((value,))
    is_elsewhere = values.complete and made.node not in values.items
    return is_elsewhere and makes(made.node) and all(map(makes, values))


def _makes_workers(model: Model, call: Site) -> bool:
    """Whether a call makes a process or the like, which keeps its arguments until it starts."""
    makers = (name.removesuffix("()") for name in call.resolve().library)
    boundaries = (each for name in makers for each in model.catalog.boundaries.get(name, ()))
    return any(each.is_bare_start for each in boundaries)
