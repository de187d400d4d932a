"""Helpers that let objects be sent to worker processes."""


def _clean(text):
    return text.strip().lower()
