"""What the search for files asks of git."""

from __future__ import annotations

import os
from pathlib import Path

from safeify.sources.usage import UsageProblem


def repository_of(folder: Path) -> Path | None:
    return next((up for up in (folder, *folder.parents) if os.path.exists(up / ".git")), None)


def tracked_files(folder: Path, repository: Path) -> list[str] | None:
    """The files that git tracks under `folder`, relative to it. None if git is not installed.

    A failure stops the run: taken for an empty answer, it would hide files from a check.
    """
    import subprocess

    # In a container the checkout belongs to another user, and git would refuse to list it. Of
    # that user's configuration, listing could run only the file monitor, which is turned off.
    options = ["-c", f"safe.directory={repository.as_posix()}", "-c", "core.fsmonitor="]
    try:
        listed = subprocess.run(
            ["git", *options, "ls-files", "-z"],
            cwd=folder,
            env={**os.environ, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError:
        return None
    # A copy of a submodule or a work tree keeps a `.git` that leads nowhere, and tracks nothing.
    if listed.returncode and b"not a git repository" not in listed.stderr:
        reason = listed.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise UsageProblem(f"`git ls-files` failed, so tracked files could be missed: {reason}")
    return os.fsdecode(listed.stdout).split("\0")
