"""Helpers that let objects be sent to worker processes."""

import functools


class _NamedPartial(functools.partial):
    """A partial that keeps attributes such as `__name__` when multiprocessing pickles it."""
