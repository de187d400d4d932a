"""When `--verify` takes a quiet spell for a hang."""

import pytest

from safeify.pipeline.verify.monitor import Monitor

DIED = {"event": "trouble", "stage": "run", "error": "ValueError: closed", "text": "Traceback"}
REPLACED = {"event": "replaced", "status": 1, "of": 4}


@pytest.mark.parametrize(
    ("records", "usual_seconds", "waits"),
    [
        ([DIED], None, 120),
        ([DIED], 5, 5),
        ([DIED, REPLACED], None, 10),
        ([{**DIED, "stage": "start"}], None, 10),
    ],
)
def test_it_waits_longer_for_a_death_that_may_be_usual(records, usual_seconds, waits):
    monitor = Monitor(lambda: 0, (), usual_seconds, None)
    assert not monitor.gives_up(records, 0)
    assert not monitor.gives_up([], waits - 1)
    assert monitor.gives_up([], waits + 1)
