"""The job's working tree. Its HEAD, index, refs and configuration are never changed."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from safeify.bot import runner
from safeify.bot.git import GitError, git, git_bytes, with_config
from safeify.bot.runner import ActionError


@dataclass(frozen=True)
class Checkout:
    top: Path

    @classmethod
    def holding(cls, path: Path) -> Checkout:
        if not path.exists():
            raise ActionError(f"`paths` names {path}, which does not exist.")
        folder = path if path.is_dir() else path.parent
        try:
            return cls(Path(cls(folder).git("rev-parse", "--show-toplevel")).resolve())
        except GitError as error:
            if re.search("dubious ownership|unsafe repository", str(error)):
                raise ActionError(
                    "The checkout belongs to another user, as in a container job. That needs "
                    f"git 2.38 or later, and this is {git(folder, '--version')}."
                ) from None
            raise ActionError(
                f"{path} is not in a git checkout. Run actions/checkout first; if it has a "
                f"`path`, give that in `paths`. ({error})"
            ) from None

    def git(self, *arguments: str, index: Path | None = None, stdin: str = "") -> str:
        env = _trusting() | ({"GIT_INDEX_FILE": str(index)} if index else {})
        return git(self.top, *arguments, env=env, stdin=stdin)

    def content(self, blob: str) -> bytes:
        return git_bytes(self.top, "cat-file", "blob", blob, env=_trusting())

    def git_path(self, name: str) -> Path:
        return self.top / self.git("rev-parse", "--git-path", name)

    def relative(self, path: str) -> str:
        """A path from the working directory, as the repository spells it."""
        return Path(os.path.relpath(Path(path).resolve(), self.top)).as_posix()

    def branch(self) -> str:
        """The branch that is checked out; empty if HEAD is detached."""
        return self.git("branch", "--show-current")

    def blobs(self, tree: str) -> dict[str, tuple[str, str]]:
        """The mode and id of each file."""
        blobs = {}
        for row in filter(None, self.git("ls-tree", "-r", "-z", tree).split("\0")):
            entry, path = row.split("\t", 1)
            mode, _, blob = entry.split()
            blobs[path] = (mode, blob)
        return blobs

    def saves_credential(self) -> bool:
        """Whether actions/checkout left its token where any command can read it."""
        keys = self.git("config", "--local", "--includes", "--name-only", "--list").split("\n")
        return any(key.endswith(".extraheader") for key in keys)

    def snapshot(self, created: Sequence[str] = ()) -> str:
        """A tree of the tracked files as they are on disk, and of these new ones."""
        index = runner.scratch_folder() / "index"
        shutil.copy2(self.git_path("index"), index)
        self.git("add", "--update", index=index)
        self.git("update-index", "--add", "--", *created, index=index)
        return self.git("write-tree", index=index)

    def changed_paths(self, before: str, after: str) -> list[str]:
        names = self.git("diff-tree", "-r", "-z", "--name-only", before, after)
        return [name for name in names.split("\0") if name]

    def graft(self, commit: str, source: str, paths: list[str]) -> str:
        """The commit's tree, with these files as they are in the source tree."""
        index = runner.scratch_folder() / "index"
        blobs = self.blobs(source)
        rows = "".join(f"{blobs[path][0]} {blobs[path][1]}\t{path}\0" for path in paths)
        self.git("read-tree", commit, index=index)
        self.git("update-index", "-z", "--index-info", index=index, stdin=rows)
        return self.git("write-tree", index=index)

    def restore(self, source: str, paths: list[str]) -> None:
        """Put these files back as they are in the source tree, and remove those that it lacks."""
        index = runner.scratch_folder() / "index"
        known = self.blobs(source)
        for path in set(paths) - known.keys():
            (self.top / path).unlink(missing_ok=True)
        names = "\0".join(path for path in paths if path in known)
        self.git("read-tree", source, index=index)
        self.git("checkout-index", "--force", "-z", "--stdin", index=index, stdin=names)


def _trusting() -> dict[str, str]:
    """Lets git read a checkout that another user owns, as in a container job, but run no hook."""
    return with_config(("safe.directory", "*"), ("core.hooksPath", os.devnull))
