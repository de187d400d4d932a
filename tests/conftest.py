import sys

import pytest

RECURSION_LIMIT = sys.getrecursionlimit()


@pytest.fixture(autouse=True)
def usual_recursion_limit():
    """mypy raises the limit for good, and a test of endless recursion would then crash Python."""
    sys.setrecursionlimit(RECURSION_LIMIT)
