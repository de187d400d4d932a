"""Whether an object crosses whole once it has its pickling methods. Half a fix cures nothing."""

from __future__ import annotations

from collections.abc import Iterable

from safeify.analysis.model import Passage
from safeify.rules.diagnosis import Diagnosis, Fix
from safeify.semantic.classes import Class
from safeify.semantic.model import Model

Line = tuple[str, int]  # a path and a line


class Blockers:
    """The hazards that pickle stops at, and that no safe fix removes."""

    def __init__(self, model: Model, diagnoses: Iterable[Diagnosis]) -> None:
        self._model = model
        self._left = [
            diagnosis
            for diagnosis in diagnoses
            if diagnosis.passage.pickled
            and not diagnosis.passage.speculative
            and not diagnosis.hidden_by
            and diagnosis.rule != "shared-handle"
            and not (isinstance(diagnosis.remedy, Fix) and not diagnosis.remedy.doubt)
        ]

    def doubt(self, carriers: list[Class], passage: Passage) -> str | None:
        """A doubt, if one of them is held by each of some classes, or by what holds those."""
        if not self._left:
            return None
        own = [self._held_by(carrier) for carrier in carriers]
        blocker = own[0] if all(own) else None
        blocker = blocker or next(filter(None, map(self._held_by, self._holders(passage))), None)
        if blocker is None:
            return None
        return f"the object would still fail on `{blocker.symbol}` ({blocker.path}:{blocker.line})"

    def _held_by(self, cls: Class) -> Diagnosis | None:
        stores = self._stores(cls)
        return next((each for each in self._left if not stores.isdisjoint(_lines(each))), None)

    def _holders(self, passage: Passage) -> list[Class]:
        """The sent classes that have the object in an attribute, on its way to the boundary."""
        steps = {(step.path, step.line) for step in passage.route[1:]}
        paths = {path for path, _ in steps}
        crossing = (sent.definition for sent in self._model.project.crossings.classes)
        classes = self._model.classes.all_of(crossing)
        return [c for c in classes if c.path in paths and not steps.isdisjoint(self._stores(c))]

    def _stores(self, cls: Class) -> set[Line]:
        sites = (store.site for store in self._model.attributes.stores_of(cls))
        return {(site.path, site.line) for site in sites}


def _lines(diagnosis: Diagnosis) -> set[Line]:
    steps = {(step.path, step.line) for step in diagnosis.passage.route}
    return {(diagnosis.path, diagnosis.line), *steps}
