"""What a rule is given, for one round."""

from __future__ import annotations

import builtins
import contextlib
import itertools
import keyword
import traceback
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from safeify.findings import Unexamined
from safeify.rewrite.names import identifiers
from safeify.rules.diagnosis import Diagnosis
from safeify.semantic.model import Model

if TYPE_CHECKING:
    from safeify.analysis.project import Project


@dataclass(frozen=True)
class Failure:
    """A bug in safeify that stopped a part of the run."""

    message: str
    traceback: str


class Context:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.model = Model(project)
        self.settings = project.settings
        self.failures: list[Failure] = []
        self.diagnoses: list[Diagnosis] = []  # of the rules that have run so far in this round
        self.unexamined_places: list[Unexamined] = []
        self._taken: dict[str, set[str]] = {}
        self._numbers: dict[object, Iterator[int]] = defaultdict(lambda: itertools.count(2))

    def free_name(self, path: str, wanted: str) -> str:
        """Reserve a module-level name that nothing in the file uses."""
        if path not in self._taken:
            reserved = (*keyword.kwlist, *dir(builtins), *self.submodules(path))
            self._taken[path] = {*identifiers(self.project.file(path)), *reserved}
        name = wanted
        while name in self._taken[path]:
            name = f"{wanted}_{next(self._numbers[path, wanted])}"
        self._taken[path].add(name)
        return name

    def submodules(self, path: str) -> set[str]:
        """The names that imports may bind in a package's `__init__.py`, from outside it."""
        file = self.project.workspace.root / path
        if file.name != "__init__.py" or not file.parent.is_dir():
            return set()
        return {entry.name.partition(".")[0] for entry in file.parent.iterdir()}

    def unexamined(self, path: str, line: int, reason: str) -> None:
        """Record a place where a finding may hide behind an unfinished search."""
        self.unexamined_places.append(Unexamined(path, line, reason))

    @contextlib.contextmanager
    def isolated(self, subject: str) -> Iterator[None]:
        """Record a crash and go on. Put it around the work on each hazard, to spare the others."""
        try:
            yield
        except Exception as error:
            message = f"safeify failed on {subject}: {type(error).__name__}: {error}"
            self.failures.append(Failure(message, traceback.format_exc()))
