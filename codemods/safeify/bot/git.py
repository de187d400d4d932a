"""Runs git."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from safeify.bot.runner import ActionError


class GitError(ActionError):
    pass


def git(folder: Path, *arguments: str, env: Mapping[str, str] = {}, stdin: str = "") -> str:
    """The command's output as text, less its last line break."""
    output = git_bytes(folder, *arguments, env=env, stdin=stdin)
    return output.decode("utf-8", "surrogateescape").removesuffix("\n")


def git_bytes(folder: Path, *arguments: str, env: Mapping[str, str] = {}, stdin: str = "") -> bytes:
    """The command's output. A failure raises `GitError`, and is never an empty answer."""
    # A trace would print the request headers, and with them the token.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GIT_TRACE", "GIT_CURL_VERBOSE", "INPUT_"))
    }
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env={**inherited, "LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", **env},
            input=stdin.encode("utf-8", "surrogateescape"),
            capture_output=True,
        )
    except FileNotFoundError:
        raise ActionError("git is not on PATH. Install it before actions/checkout.") from None
    if done.returncode:
        raise GitError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def with_config(*settings: tuple[str, str]) -> dict[str, str]:
    """Variables that configure one command. No file and no command line holds the values."""
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    env = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings, first):
        env[f"GIT_CONFIG_KEY_{number}"] = key
        env[f"GIT_CONFIG_VALUE_{number}"] = value
    return env
