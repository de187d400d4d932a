import ast

import pytest

from safeify.semantic.model import Model
from support import make_project


class Program:
    """A project's model, whose nodes and definitions are found by their text."""

    def __init__(self, folder, files):
        self.model = Model(make_project(folder, files))

    def site(self, text, path="main.py", index=0):
        file = self.model.file(path)
        located = (n for n in ast.walk(file.tree) if isinstance(n, ast.expr | ast.arg))
        found = [n for n in located if file.parsed.source(n) == text]
        return file.site(sorted(found, key=lambda n: (n.lineno, n.col_offset))[index])

    def definition(self, symbol):
        project = self.model.project
        found = (d for path in project.paths for d in project.definitions(path))
        return next(d for d in found if d.symbol == symbol)


@pytest.fixture
def program(tmp_path):
    return lambda files: Program(tmp_path, files)
