"""`eager-handle` and `shared-handle`: an open file, database or client reaches another process."""

from __future__ import annotations

from collections.abc import Iterator

from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis
from safeify.rules.handles import loose
from safeify.rules.handles.caches import finding
from safeify.rules.handles.holdings import Holdings
from safeify.rules.handles.instances import InstanceHandles
from safeify.rules.handles.safety.files import FileEvents
from safeify.rules.helpers import place_helpers


def diagnose(context: Context) -> Iterator[Diagnosis]:
    holdings, events = Holdings(context.model), FileEvents(context.model)
    found = InstanceHandles(context, holdings, events).diagnose()
    yield from place_helpers(context.project, list(found))
    yield from finding.diagnose(context, events)
    yield from loose.diagnose(context, holdings.outside)
