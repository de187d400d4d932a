"""`not-importable`: workers need a function or class from a notebook or a `__main__.py`.

Pickle sends such a definition by its name in `__main__`, and a fresh worker has another
`__main__`. The fix moves it to a module of its own.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from safeify.analysis.model import SentDefinition
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Refused
from safeify.rules.not_importable.destination import Destination, find_destination
from safeify.rules.not_importable.plan import plan_move
from safeify.rules.startup.workers import Workers
from safeify.semantic.files import File
from safeify.sources.entry_points import is_notebook


def diagnose(context: Context) -> Iterator[Diagnosis]:
    by_path: dict[str, list[SentDefinition]] = defaultdict(list)
    for sent in context.project.crossings.unimportable:
        by_path[sent.definition.place.path].append(sent)
    reserved: set[str] = set()
    workers = Workers(context)
    for path, hazards in by_path.items():
        with context.isolated(path):
            file = context.model.file(path)
            roots = [file.statement(context.model.site(each.definition).node) for each in hazards]
            try:
                destination = find_destination(context.model, file, reserved)
                remedies = _remedies(workers, file, roots, destination)
            except Refused as refused:
                remedies = dict.fromkeys(roots, refused.refusal)
            for sent, root in zip(hazards, roots, strict=True):
                yield _diagnosis(sent, remedies[root])


def _remedies(
    workers: Workers, file: File, roots: list[ast.stmt], destination: Destination
) -> dict[ast.stmt, Fix | Refusal]:
    """All that can safely move shares one fix, so that one doubt or refusal holds back no other."""

    def plan(statements: list[ast.stmt]) -> Fix | Refusal:
        try:
            return plan_move(workers, file, statements, destination)
        except Refused as refused:
            return refused.refusal

    remedies = {root: plan([root]) for root in roots}
    safe = [root for root, each in remedies.items() if isinstance(each, Fix) and not each.doubt]
    if len(safe) > 1:
        remedies.update(dict.fromkeys(safe, plan(safe)))
    return remedies


def _diagnosis(sent: SentDefinition, remedy: Fix | Refusal) -> Diagnosis:
    definition = sent.definition
    path, name = definition.place.path, definition.name
    kind = "function" if definition.kind == "function" else "class"
    home = "a notebook" if is_notebook(path) else "a `__main__.py`"
    return Diagnosis(
        "not-importable",
        path,
        definition.place.line,
        definition.end_line,
        definition.symbol,
        f"Workers need the {kind} `{name}`, and a fresh worker cannot import {home}.",
        f"Can't get attribute '{name}' on <module '__main__' (built-in)>",
        sent.passage,
        remedy,
    )
