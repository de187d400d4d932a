"""Functions that several modules here send to worker processes."""


def clean(text):
    return text.strip().lower()
