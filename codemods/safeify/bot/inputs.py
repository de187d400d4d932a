"""The action's inputs, read from the environment and checked."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass, field

from safeify.bot import runner
from safeify.bot.runner import ActionError

MODES = ("pull-request", "check")

# Each of these would stop safeify from rewriting, or from printing its findings as JSON.
_RESERVED_OPTIONS = (
    *("--check", "--diff", "--dry-run", "-i", "--interactive"),
    *("--format", "--explain", "--update-baseline"),
)


@dataclass(frozen=True)
class AnalyseInputs:
    mode: str
    paths: tuple[str, ...]
    args: tuple[str, ...]
    verify: str
    sarif_file: str

    @property
    def options(self) -> list[str]:
        return [word.partition("=")[0] for word in self.args]

    @property
    def runs_the_project(self) -> bool:
        has_verify = self.mode != "check" and self.verify
        return bool(has_verify or {"--verify", "--trace"} & set(self.options))

    @classmethod
    def read(cls) -> AnalyseInputs:
        inputs = cls(
            mode=_text("mode"),
            paths=_words("paths") or (".",),
            args=_words("args"),
            verify=_text("verify"),
            sarif_file=_text("sarif-file"),
        )
        if inputs.mode not in MODES:
            raise ActionError(f"`mode` must be `pull-request` or `check`, not `{inputs.mode}`.")
        if inputs.sarif_file and inputs.mode != "check":
            raise ActionError("`sarif-file` needs `mode: check`.")
        for option in inputs.options:
            if option in _RESERVED_OPTIONS:
                raise ActionError(
                    f"`args` may not hold {option}. Use `mode: check` to report without "
                    "rewriting, and `sarif-file` for SARIF."
                )
        return inputs


@dataclass(frozen=True)
class PublishInputs:
    token: str = field(repr=False)
    branch: str
    base: str
    title: str
    labels: tuple[str, ...]
    draft: bool
    sign_commits: bool = False

    @classmethod
    def read(cls) -> PublishInputs:
        token = _text("token")
        runner.hide(token)
        if not re.fullmatch(r"[!-~]*", token):
            raise ActionError("`token` holds a space or another character that no token has.")
        title = " ".join(_text("title").split())
        if not title:
            raise ActionError("`title` is empty. Give one, or leave it out for the default.")
        labels = (label.strip() for label in re.split(r"[,\n]", _text("labels")))
        return cls(
            token=token,
            branch=_text("branch").removeprefix("refs/heads/"),
            base=_text("base").removeprefix("refs/heads/"),
            title=title,
            labels=tuple(filter(None, labels)),
            draft=_switch("draft"),
            sign_commits=_switch("sign-commits"),
        )


def _text(name: str) -> str:
    return os.environ.get("INPUT_" + name.upper().replace("-", "_"), "").strip()


def _switch(name: str) -> bool:
    text = _text(name).lower() or "false"
    if text not in ("true", "false"):
        raise ActionError(f"`{name}` must be `true` or `false`, not `{text}`.")
    return text == "true"


def _words(name: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(_text(name)))
    except ValueError as error:
        raise ActionError(f"`{name}` cannot be split into words: {error}.") from None
