"""The repository on GitHub, through git.

Commands run in a bare repository that borrows the checkout's objects. So the credential
that the checkout saved, its hooks and its push settings have no say, and it stays as it is.
"""

from __future__ import annotations

import base64
import hashlib
import re
import shutil
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from safeify.bot import runner
from safeify.bot.checkout import Checkout
from safeify.bot.git import GitError, git, with_config
from safeify.bot.runner import ActionError

_NAME = "github-actions[bot]"
_EMAIL = "41898282+github-actions[bot]@users.noreply.github.com"
_PASSING_FAULT = re.compile(r"(returned error:|HTTP) 5\d\d|Connection reset|timed out|Empty reply")
_RETRY_SECONDS = (1, 4)


@dataclass(frozen=True)
class Origin:
    url: str  # for git; holds no credential
    repository: str  # owner/name

    @classmethod
    def of(cls, checkout: Checkout) -> Origin:
        server = runner.variable("GITHUB_SERVER_URL").rstrip("/")
        url = checkout.git("remote", "get-url", "origin")
        # A checkout made over SSH is pushed to over HTTPS, as that is what a token opens.
        address = urlsplit(re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", url))
        if address.hostname == urlsplit(server).hostname:
            repository = address.path.strip("/").removesuffix(".git")
            return cls(f"{server}/{repository}", repository)
        return cls(url, runner.variable("GITHUB_REPOSITORY"))

    def files_at(self, commit: str) -> str:
        return f"{runner.variable('GITHUB_SERVER_URL').rstrip('/')}/{self.repository}/blob/{commit}"


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    parents: tuple[str, ...]
    message: str
    is_signed: bool

    @property
    def is_ours(self) -> bool:
        """Made by the action, and not since amended, rebased or built upon."""
        return _seal(self.tree, self.parents) in self.message.splitlines()


def sealed(message: str, tree: str, parent: str) -> str:
    """The message, with the trailer by which `is_ours` knows the commit."""
    return f"{message}\n\n{_seal(tree, (parent,))}\n"


def moved_meanwhile(branch: str) -> ActionError:
    return ActionError(f"Someone pushed to {branch} during this run, so it was left alone.")


def _seal(tree: str, parents: tuple[str, ...]) -> str:
    # The author proves nothing: an amend keeps it, and other workflows commit under it too.
    digest = hashlib.sha256(" ".join([tree, *parents]).encode()).hexdigest()
    return f"Safeify-Id: {digest[:16]}"


class Remote:
    def __init__(self, checkout: Checkout, origin: Origin, token: str) -> None:
        self._url = origin.url
        self._folder = runner.scratch_folder()
        git(self._folder, "init", "--quiet", "--bare", "--template=")
        alternates = self._folder / "objects/info/alternates"
        alternates.write_bytes(checkout.git_path("objects").as_posix().encode() + b"\n")
        if (shallow := checkout.git_path("shallow")).exists():
            shutil.copyfile(shallow, self._folder / "shallow")

        credential = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        runner.hide(credential)
        header = f"http.{runner.variable('GITHUB_SERVER_URL').rstrip('/')}/.extraHeader"
        self._signed_in = with_config(
            (header, ""),  # an empty value drops the headers that are configured already
            (header, f"Authorization: Basic {credential}"),
            ("credential.helper", ""),
            ("maintenance.auto", "false"),
        )

    def tip(self, branch: str) -> str | None:
        return self._tips(branch).get(branch)

    def clash(self, branch: str) -> str | None:
        """A branch that keeps this one from being made: git cannot have both `a` and `a/b`."""
        parts = branch.split("/")
        above = ["/".join(parts[:end]) for end in range(1, len(parts))]
        return min(self._tips(*above, f"{branch}/*"), default=None)

    def _tips(self, *patterns: str) -> dict[str, str]:
        listed = self._contact("ls-remote", self._url, *(f"refs/heads/{p}" for p in patterns))
        rows = (row.split("\t") for row in listed.splitlines())
        return {name.removeprefix("refs/heads/"): sha for sha, name in rows}

    def fetch(self, branch: str) -> Commit | None:
        if not self.tip(branch):
            return None
        self._contact("fetch", "--no-tags", "--depth=1", self._url, f"refs/heads/{branch}")
        sha = self._git("rev-parse", "FETCH_HEAD")
        # The raw object, because `git log` hides the parents of a shallow commit.
        headers, _, message = self._git("cat-file", "commit", sha).partition("\n\n")
        (tree,) = re.findall(r"^tree (\w+)$", headers, re.MULTILINE)
        parents = re.findall(r"^parent (\w+)$", headers, re.MULTILINE)
        return Commit(sha, tree, tuple(parents), message, is_signed="\ngpgsig" in headers)

    def commit(self, tree: str, parent: str, message: str) -> str:
        identity: dict[str, str] = {}
        for role in ("AUTHOR", "COMMITTER"):
            identity |= {f"GIT_{role}_NAME": _NAME, f"GIT_{role}_EMAIL": _EMAIL}
        text = sealed(message, tree, parent)
        return self._git("commit-tree", tree, "-p", parent, env=identity, stdin=text)

    def move(self, branch: str, old: str | None, new: str | None) -> None:
        """Point the branch at `new`, or delete it, but only if it is still at `old`."""
        ref = f"refs/heads/{branch}"
        lease = f"--force-with-lease={ref}:{old or ''}"
        try:
            # Not thin: a partial clone may lack the objects that deltas would be based on.
            self._contact(
                "push", "--no-verify", "--no-thin", lease, self._url, f"{new or ''}:{ref}"
            )
        except GitError as error:
            if "stale info" in str(error):
                raise moved_meanwhile(branch) from None
            if "must have verified signatures" in str(error):
                raise ActionError(
                    f"{branch} takes only signed commits. Set `sign-commits: true`."
                ) from None
            if re.search(r"returned error: 403|Permission to .* denied", str(error)):
                raise ActionError(
                    f"The token may not push. Give the job `permissions: contents: write`. {error}"
                ) from None
            raise

    def _contact(self, *arguments: str) -> str:
        for seconds in _RETRY_SECONDS:
            try:
                return self._git(*arguments, env=self._signed_in)
            except GitError as error:
                if not _PASSING_FAULT.search(str(error)):
                    raise
                runner.log(f"{error}\nTrying again in {seconds} s.")
                time.sleep(seconds)
        return self._git(*arguments, env=self._signed_in)

    def _git(self, *arguments: str, env: dict[str, str] | None = None, stdin: str = "") -> str:
        here = {"GIT_DIR": str(self._folder)}
        return git(self._folder, *arguments, env=here | (env or {}), stdin=stdin)
