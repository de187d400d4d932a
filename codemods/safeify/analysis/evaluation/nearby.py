"""Chooses the files in which to look for the uses of a name, and their order."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Sequence

from safeify import limits
from safeify.analysis.evaluation.budget import Budget
from safeify.analysis.index.imports import stem_of
from safeify.analysis.index.modules import Module, Scope, is_test_path
from safeify.analysis.index.program import Program, shared_folders


def nearest_first(
    program: Program, budget: Budget, paths: Iterable[str], owners: Sequence[Scope]
) -> Iterator[Module]:
    """The modules that define or import one of `owners`, and then the nearest others.

    The first kind is searched before the second takes any budget, so unrelated files that use the
    same name cannot crowd them out. A file that is left out counts as a cut.
    """
    homes = {owner.module.path for owner in owners}
    home = owners[0].module.path
    words = {posixpath.basename(stem_of(path)) for path in homes} | {o.name for o in owners}
    related, tests, others = [], [], []
    for path in paths:
        imports = program.facts[path].words.get("import", "")
        if path not in homes and not any(word in imports for word in words):
            others.append(path)
        elif is_test_path(path) and not is_test_path(home):
            tests.append(path)
        else:
            related.append(path)
    related.sort(key=lambda path: path not in homes)
    if len(others) > limits.UNRELATED_FILES:
        others.sort(key=lambda path: (is_test_path(path), -shared_folders(path, home)))
        del others[limits.UNRELATED_FILES :]
        budget.cuts += 1
    for group in (related, others, tests):
        for path in budget.in_turn(group) if len(group) > (group is related) else group:
            if budget.left > 0 or path in homes:
                budget.spent += limits.FILE * (path not in homes)
                yield program.module(path)
            else:
                budget.cuts += 1
