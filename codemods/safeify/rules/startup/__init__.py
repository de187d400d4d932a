"""What a fresh worker does as it imports the program, and what it lacks afterwards."""

from __future__ import annotations

from collections.abc import Iterator

from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis
from safeify.rules.startup import forks, hidden, main_guard, start_method, views, worker_global
from safeify.rules.startup.handover import Planner
from safeify.rules.startup.workers import Workers


def diagnose(context: Context) -> Iterator[Diagnosis]:
    workers = Workers(context)
    planner = Planner(context, workers)
    yield from worker_global.diagnose(context, workers, planner)
    yield from main_guard.diagnose(context, workers, planner)
    yield from hidden.diagnose(context, workers)
    yield from views.diagnose(context, workers)
    yield from start_method.diagnose(context, workers)
    yield from forks.diagnose(context)
