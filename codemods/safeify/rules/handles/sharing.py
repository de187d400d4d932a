"""A shared opener, for libraries that refuse to open one path twice in a process."""

from __future__ import annotations

import ast

from safeify.analysis.model import WorkerEntry
from safeify.rewrite.annotations import is_annotated
from safeify.rewrite.edits import Edit
from safeify.rewrite.edits.reopening import SHARED_DOCSTRING, shared_opener
from safeify.rules.context import Context
from safeify.rules.handles import closing
from safeify.rules.handles.attributes import HandleAttribute
from safeify.rules.handles.openings import Opening
from safeify.semantic import nodes
from safeify.semantic.files import Site


def needing_opener(members: list[HandleAttribute]) -> list[Opening]:
    """The opens that a process may run while it has the same path open already."""
    return [
        opening
        for member in members
        for opening in member.openings
        if opening.entry.once_per_process
        and (opening.after_fork != "use" or is_sent_per_task(member) or is_copied(member))
    ]


def is_copied(attribute: HandleAttribute) -> bool:
    """Whether the parent makes copies of the object, by `copy` or by pickling it."""
    model, cls = attribute.model, attribute.cls
    classes = [each.definition for each in (cls, *cls.subclasses)]
    dumps = model.project.calls_to(*model.catalog.effects.calls("pickles"))
    dumped = (model.project.resolve_in_call(call.place, 0).instances for call in dumps)
    copies = model.copies(*classes, kinds=("copies-argument", "deep-copies"))
    return not copies.is_surely_empty or any(set(classes) & set(each) for each in dumped)


def is_sent_per_task(attribute: HandleAttribute) -> bool:
    """A pool unpickles a new copy for each task, where a `Process` or a loader gets just one."""
    project, cls = attribute.model.project, attribute.cls
    classes = {each.definition for each in (cls, *cls.subclasses)}

    def may_use_it(worker: WorkerEntry) -> bool:
        if cls.path not in (worker.boundary.path, *project.imports(worker.boundary.path)):
            return False
        users = {access.site.inside for access in attribute.accesses}
        visits = attribute.model.calls.run_by(worker, guesses=True)
        return not visits.complete or any(visit.function in users for visit in visits)

    return not attribute.passage.inherited or any(
        worker.receiver in classes or may_use_it(worker)
        for worker in project.crossings.workers
        if not worker.passage.inherited and not worker.initializer
    )


def is_shared_opener(function: ast.AST | None) -> bool:
    """Whether a function is one that an earlier fix wrote."""
    docstring = ast.get_docstring(function) if isinstance(function, nodes.Def) else None
    return (docstring or "").endswith(SHARED_DOCSTRING.partition("{}")[2])


class SharedOpeners:
    """Names one opener for each library in each file."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._names: dict[tuple[str, str], tuple[str, str]] = {}

    def define(self, opening: Opening, members: list[HandleAttribute]) -> tuple[str, list[Edit]]:
        """The opener's name, and the edits that define it where an open stands."""
        context, site, entry = self._context, opening.site, opening.entry
        file, library = site.file, entry.call[0].partition(".")[0]
        wanted = f"_open_{library}", f"_{library.upper()}_HANDLES"
        if (origin := context.project.global_origin(file.path, wanted[0])) and any(
            is_shared_opener(node)
            for node in context.model.file(origin[0]).global_named(origin[1]).bindings
        ):
            return wanted[0], []
        if (file.path, library) not in self._names:
            name, table = (context.free_name(file.path, each) for each in wanted)
            self._names[file.path, library] = name, table
        names = self._names[file.path, library]
        assert opening.call
        closers = (method for member in members for method, _ in closing.closing_calls(member))
        helper = shared_opener(
            file.path,
            file.top_statement(site.node),
            names,
            entry.call[0],
            keyword=next(iter(entry.path)),
            returns=opening.annotation(file) if is_annotated(file.tree) else "",
            is_imported=_is_imported_with_module(site.at(nodes.root_of(opening.call))),
            takes_more=len(opening.call.args) > 1,
            may_be_closed=not all(map(members[0].is_own, closers)),
        )
        return names[0], [helper]


def _is_imported_with_module(name: Site) -> bool:
    variable = name.file.variable(name.node) if isinstance(name.node, ast.Name) else None
    return bool(variable and variable.is_global and ast.alias in map(type, variable.bindings))
