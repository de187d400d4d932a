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
from safeify.rewrite.editor import FileEditor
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
        self._reserved: dict[str, set[str]] = defaultdict(set)

    def free_name(self, path: str, wanted: str) -> str:
        """Reserve a module-level name that nothing in the file uses."""
        taken = identifiers(self.project.file(path)) | self._reserved[path]
        numbered = (f"{wanted}_{number}" for number in itertools.count(2))
        name = next(
            name
            for name in itertools.chain([wanted], numbered)
            if name not in taken and not keyword.iskeyword(name) and not hasattr(builtins, name)
        )
        self._reserved[path].add(name)
        return name

    def editor(self, path: str) -> FileEditor:
        return FileEditor(self.project.file(path))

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
