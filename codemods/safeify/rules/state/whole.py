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
        outer = map(self._held_by, holders(self._model, passage))
        blocker = own[0] if all(own) else next(filter(None, outer), None)
        if blocker is None:
            return None
        return f"the object would still fail on `{blocker.symbol}` ({blocker.path}:{blocker.line})"

    def _held_by(self, cls: Class) -> Diagnosis | None:
        stores = _stores(self._model, cls)
        return next((each for each in self._left if not stores.isdisjoint(_lines(each))), None)


def holders(model: Model, passage: Passage) -> list[Class]:
    """The sent classes that have something in an attribute, on its way to the boundary."""
    steps = {(step.path, step.line) for step in passage.route[1:]}
    paths = {path for path, _ in steps}
    classes = model.classes.all_of(sent.definition for sent in model.project.crossings.classes)
    return [c for c in classes if c.path in paths and not steps.isdisjoint(_stores(model, c))]


def _stores(model: Model, cls: Class) -> set[Line]:
    return {(store.site.path, store.site.line) for store in model.attributes.stores_of(cls)}


def _lines(diagnosis: Diagnosis) -> set[Line]:
    steps = {(step.path, step.line) for step in diagnosis.passage.route}
    return {(diagnosis.path, diagnosis.line), *steps}
