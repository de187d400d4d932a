import textwrap
from dataclasses import dataclass

from safeify import pipeline
from safeify.sources.reading import decode, read
from safeify.sources.settings import Settings
from safeify.sources.workspace import Workspace


def write_files(folder, files):
    """Text is dedented; bytes are written as they are. One string stands for main.py."""
    for path, content in ({"main.py": files} if isinstance(files, str) else files).items():
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def load(folder, *, targets=None, **settings):
    from safeify.analysis.project import load_project

    files = [*folder.rglob("*.py"), *folder.rglob("*.ipynb")]
    paths = tuple(sorted(path.relative_to(folder).as_posix() for path in files))
    return load_project(Workspace(folder, paths, frozenset(targets or paths), Settings(**settings)))


def make_project(folder, files, **settings):
    write_files(folder, files)
    return load(folder, **settings)


@dataclass
class Rewritten(pipeline.Outcome):
    """Here `texts` has every readable file, changed or not."""

    @property
    def summary(self):
        """Each finding as "rule symbol fixed|left"."""
        return [f"{f.rule} {f.symbol} {'fixed' if f.fixed else 'left'}" for f in self.findings]


def rewrite(folder, files=None, *, approve=None, **settings):
    """Run the pipeline and write its changes to `folder`. A crash in a rule fails the test."""
    project = make_project(folder, files or {}, **settings)
    outcome = pipeline.run(project, approve=approve)
    assert not outcome.failures, outcome.failures[0].traceback
    for change in outcome.changes:
        (folder / change.path).write_bytes(change.after)
    readable = (path for path in project.workspace.files if path not in project.unreadable)
    texts = {path: decode(read(folder / path)) for path in readable}
    return Rewritten(**vars(outcome) | {"texts": outcome.texts | texts})
