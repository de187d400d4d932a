"""Tells which files can be run as a program, but never imported by a fresh worker."""

from __future__ import annotations

NOTEBOOK_SUFFIX = ".ipynb"
# How the docstring starts in a module that takes definitions from such a file.
WORKER_MODULE_MARK = "Code that worker processes import"


def is_notebook(path: str) -> bool:
    return path.endswith(NOTEBOOK_SUFFIX)


def is_unimportable(path: str) -> bool:
    """Whether the file runs as `__main__` in the parent alone.

    A kernel's `__main__` has no file, and `multiprocessing.spawn` does not run the
    `__main__.py` of a package, a folder or a zip file again.
    """
    return is_notebook(path) or path.rpartition("/")[2] == "__main__.py"
