"""`mode: pull-request`: brings the branch and its pull request to the state that is wanted."""

from __future__ import annotations

import os
from collections import Counter

from safeify.bot import body, declined, runner
from safeify.bot.api import Api, ApiError
from safeify.bot.checkout import Checkout
from safeify.bot.git import GitError
from safeify.bot.inputs import PublishInputs
from safeify.bot.pulls import Pull, Pulls
from safeify.bot.remote import Origin, Remote
from safeify.bot.result import Result
from safeify.bot.runner import ActionError
from safeify.bot.signing import Signer


def reconcile(result: Result, inputs: PublishInputs) -> str:
    """Returns the address of the pull request that is open afterwards, if one is."""
    if not inputs.token:
        raise ActionError("`token` is empty. If it comes from a secret, check the secret's name.")
    checkout = Checkout(result.top)
    origin = Origin.of(checkout)
    runner.write_summary(body.summary(result, origin.files_at(result.commit)))
    return _Reconciler(result, inputs, checkout, origin).run()


class _Reconciler:
    def __init__(
        self, result: Result, inputs: PublishInputs, checkout: Checkout, origin: Origin
    ) -> None:
        self.result = result
        self.inputs = inputs
        self.files_url = origin.files_at(result.commit)
        self.base, self.branch = _branch_names(inputs, checkout)
        self.api = Api(origin.repository, inputs.token)
        self.remote = Remote(checkout, origin, inputs.token)
        self.signer = Signer(self.api, checkout, self.remote)
        self.pulls = Pulls(self.api, origin.repository.partition("/")[0], self.branch)

        self.is_behind = self._is_behind_base()
        self.history = self.pulls.history()
        self.pull = next((pull for pull in self.history if pull.is_open), None)
        self.tip = self.remote.fetch(self.branch)

    def run(self) -> str:
        if reason := self._reason_to_keep_off():
            runner.annotate("warning", reason)
        elif self.result.tree:
            self._offer(self.result.tree)
        else:
            self._withdraw()
        return self.pull.url if self.pull else ""

    def _is_behind_base(self) -> bool:
        commit, base_tip = self.result.commit, self.remote.tip(self.base)
        if base_tip is None:
            raise ActionError(f"The base branch {self.base} does not exist. Set `base`.")
        if base_tip == commit:
            return False
        try:
            # A shallow checkout has no history in which to look this up.
            status = self.api.get(f"compare/{base_tip}...{commit}", per_page=1)["status"]
        except ApiError as error:
            if error.status != 404:
                raise
            status = "never pushed"
        if status != "behind":
            raise ActionError(
                f"The checked-out commit {commit[:7]} is not on {self.base}, so a pull request "
                f"would bring other changes with it. Give actions/checkout `ref: {self.base}`, "
                "or set `base`."
            )
        return True

    def _reason_to_keep_off(self) -> str | None:
        if self.pull and self.pull.base != self.base:
            return (
                f"{self.pull.url} merges {self.branch} into {self.pull.base}, not {self.base}, "
                "so it was left alone. Close it, or set another `branch`."
            )
        if self.tip and not self.tip.is_ours:
            merged = any(pull.head_sha == self.tip.sha for pull in self._merged())
            if self.pull or (self.result.tree and not merged):
                return (
                    f"{self.branch} has commits that safeify did not make, so it was left alone. "
                    "Merge or delete the branch to get updates again."
                )
        return None

    def _merged(self) -> list[Pull]:
        return [pull for pull in self.history if pull.merged and declined.recorded_in(pull.body)]

    def _is_outdated(self) -> bool:
        """Whether later work has overtaken this commit, as when an old job is run again."""
        if not self.is_behind:
            return False
        keys = declined.keys_of(self.result.fixed)
        if any(keys & declined.recorded_in(pull.body) for pull in self._merged()):
            return True
        if not (self.tip and self.tip.is_ours):
            return False
        (parent,) = self.tip.parents
        if parent == self.result.commit:
            return False
        comparison = self.api.get(f"compare/{parent}...{self.result.commit}", per_page=1)
        return bool(comparison["status"] == "behind")

    def _offer(self, tree: str) -> None:
        keys = declined.keys_of(self.result.fixed)
        refusals = {pull: keys & offered for pull, offered in self._refusals(keys, tree).items()}
        numbers = sorted(pull.number for pull, shared in refusals.items() if shared)
        if not self.pull and numbers and keys == frozenset().union(*refusals.values()):
            closed = ", ".join(f"#{number}" for number in numbers)
            runner.annotate("notice", f"These fixes were closed unmerged in {closed}.")
            return
        if self._is_outdated():
            runner.annotate(
                "notice", f"Nothing was pushed: {self.base} has moved past this commit."
            )
            return

        pushed = self._push(tree)
        runner.log(
            f"Pushed {pushed[:7]} to {self.branch}." if pushed else f"{self.branch} is up to date."
        )
        text = body.pull_request(self.result, self.files_url, numbers)
        if not self.pull:
            self.pull = self._open(text)
        elif self.pull.body.strip() != text.strip():
            self.pulls.update(self.pull, body=text)
            runner.log(f"Updated {self.pull.url}")

    def _push(self, tree: str) -> str | None:
        """Bring the branch to one commit of this tree. Returns that commit, if it is a new one."""
        tip, parent, sign = self.tip, self.result.commit, self.inputs.sign_commits
        is_current = tip and tip.is_ours and (tip.tree, tip.parents) == (tree, (parent,))
        if tip and is_current and (tip.is_signed or not sign):
            return None
        if not tip and (other := self.remote.clash(self.branch)):
            raise ActionError(
                f"git cannot have a branch {self.branch} beside the branch {other}. "
                "Set `branch` to another name, such as `worker-fixes`."
            )
        message, old = _message(self.inputs.title, self.result), tip.sha if tip else None
        if not sign:
            sha = self.remote.commit(tree, parent, message)
            self.remote.move(self.branch, old, sha)
            return sha
        commit = self.signer.commit(tree, parent, message)
        if not commit.is_signed:
            runner.annotate(
                "warning",
                "GitHub did not sign the commit. It signs for the job's own token and a GitHub "
                "App's, not for a personal one.",
            )
            if is_current:
                return None
        self.signer.move(self.branch, old, commit.sha)
        return commit.sha

    def _refusals(self, keys: frozenset[str], tree: str) -> dict[Pull, frozenset[str]]:
        """The fixes in each pull request that was closed unmerged."""
        refusals = {}
        for pull in self.history:
            withdrawn = body.WITHDRAWN in pull.body.splitlines()
            if pull.is_open or pull.merged or withdrawn or pull.base != self.base:
                continue
            # If the record was edited out of the body, the branch may still show what it held.
            same = self.tip and (self.tip.sha, self.tip.tree) == (pull.head_sha, tree)
            refusals[pull] = keys if same else declined.recorded_in(pull.body)
        return refusals

    def _open(self, text: str) -> Pull:
        inputs = self.inputs
        pull = self.pulls.create(base=self.base, title=inputs.title, body=text, draft=inputs.draft)
        runner.log(f"Opened {pull.url}")
        if inputs.labels:
            try:
                self.pulls.label(pull, inputs.labels)
            except ApiError as error:
                advice = "A label that does not exist yet needs `permissions: issues: write`."
                runner.annotate("warning", f"The labels were not added. {error}. {advice}")
        return pull

    def _withdraw(self) -> None:
        runner.log("There is nothing for safeify to fix.")
        if not self.pull or self._is_outdated():
            return
        text = body.withdrawal(self.result, self.files_url)
        self.pulls.update(self.pull, state="closed", body=text)
        runner.log(f"Closed {self.pull.url}")
        self.pull = None
        if self.tip:
            self.remote.move(self.branch, self.tip.sha, None)


def _branch_names(inputs: PublishInputs, checkout: Checkout) -> tuple[str, str]:
    base = inputs.base or checkout.branch() or _branch_of_event()
    if not base:
        raise ActionError("No branch is checked out. Set `base`.")
    branch = inputs.branch or f"safeify/{base}"
    if branch == base:
        raise ActionError(f"`branch` and `base` are both {base}. safeify never pushes to the base.")
    if branch == _default_branch():
        raise ActionError(f"`branch` is {branch}, the default branch. Name one for safeify alone.")
    for name in (base, branch):
        try:
            checkout.git("check-ref-format", f"refs/heads/{name}")
        except GitError:
            raise ActionError(f"`{name}` is not a valid name for a branch.") from None
    return base, branch


def _branch_of_event() -> str:
    ref = os.environ.get("GITHUB_REF", "")
    if ref.startswith("refs/heads/"):
        return ref.removeprefix("refs/heads/")
    return os.environ.get("GITHUB_HEAD_REF") or _default_branch()


def _default_branch() -> str:
    return str(runner.event().get("repository", {}).get("default_branch", ""))


def _message(title: str, result: Result) -> str:
    # No names from the code: GitHub reads mentions in commit messages, and nothing escapes them.
    counts = sorted(Counter(finding.rule for finding in result.fixed).items())
    return (
        f"{title}\n\n"
        "Worker processes could not be given these, or must not share them.\n"
        "Rewritten by safeify:\n\n" + "\n".join(f"- {rule}: {count}" for rule, count in counts)
    )
