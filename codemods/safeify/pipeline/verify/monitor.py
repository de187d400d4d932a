"""Tells, while the command runs, that it will never finish."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from safeify.evidence.running import Record

# A worker may well end on these as the program shuts down, or because another has failed.
_AFTER_EFFECTS = ("BrokenPipeError", "ConnectionResetError", "EOFError", "KeyboardInterrupt")
# How long nothing may happen after a worker's error, before the program counts as waiting for it.
_QUIET_SECONDS = 10.0
_LEAST_QUIET_SECONDS = 2.0
# Until a run has passed, a bare process may die as a matter of course, as a test's helper does.
_QUIET_SECONDS_IN_DOUBT = 120.0
_MOST_RESTARTS_OF_EACH_WORKER = 2
_STAGES = {
    "start": "a worker died as it started",
    "run": "a worker died",
    "send": "a queue dropped a message",
    "receive": "a pool could not read a result",
}


@dataclass(frozen=True)
class Trouble:
    """An error in a worker or in a helper thread. The command may exit with 0 all the same."""

    stage: str
    error: str  # on one line
    traceback: str = ""

    @property
    def signature(self) -> str:
        """What stays the same from run to run."""
        return re.sub(r"0x\w+|\d+|__(?:mp_)?main__\.", "", self.error)

    def __str__(self) -> str:
        return f"{_STAGES[self.stage]}: {self.error}"


def troubles_in(records: Iterable[Record]) -> list[Trouble]:
    """Each one once, the most telling first."""
    found = []
    for record in records:
        if record["event"] == "trouble" and not record["error"].startswith(_AFTER_EFFECTS):
            found.append(Trouble(record["stage"], record["error"], record["text"]))
        elif record["event"] == "replaced" and record["status"]:
            found.append(Trouble("run", f"exit status {record['status']}"))
    return sorted(dict.fromkeys(found), key=lambda each: not each.traceback)


class Monitor:
    def __init__(
        self,
        printed: Callable[[], int],
        tolerated: Collection[str],
        usual_seconds: float | None,
        most_seconds: float | None,
    ) -> None:
        """`printed` counts the output so far. The rest is known from a run that passed, if any."""
        self.reason = ""  # a clause, once it has given up
        self._printed = printed
        self._tolerated = tolerated
        self._most_seconds = most_seconds
        self._patience = min(max(usual_seconds or 1e9, _LEAST_QUIET_SECONDS), _QUIET_SECONDS)
        self._size = 0
        self._last_activity = 0.0
        self._restarts = 0
        self._is_usual_known = usual_seconds is not None
        self._most_quiet = float("inf")  # seconds, given the troubles so far

    def gives_up(self, records: list[Record], seconds: float) -> bool:
        size = self._printed()
        if records or size != self._size:
            self._size, self._last_activity = size, seconds
        replaced = [record for record in records if record["event"] == "replaced"]
        for trouble in troubles_in(records):
            if trouble.signature not in self._tolerated:
                is_sure = self._is_usual_known or replaced or trouble.stage != "run"
                patience = self._patience if is_sure else _QUIET_SECONDS_IN_DOUBT
                self._most_quiet = min(self._most_quiet, patience)
        has_result = any(record["event"] == "result" for record in records)
        self._restarts = 0 if has_result else self._restarts + len(replaced)
        if replaced and self._restarts > _MOST_RESTARTS_OF_EACH_WORKER * replaced[-1]["of"] + 1:
            self.reason = "a pool restarts its workers for ever"
        elif seconds - self._last_activity > self._most_quiet:
            self.reason = "it hangs"
        elif self._most_seconds is not None and seconds > self._most_seconds:
            self.reason = f"it hangs: it had not finished after {seconds:.0f} s"
        return bool(self.reason)
