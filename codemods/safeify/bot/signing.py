"""Commits made through GitHub's API, which signs them for an App's token such as the job's own."""

from __future__ import annotations

import base64
from urllib.parse import quote

from safeify.bot.api import Api, ApiError
from safeify.bot.checkout import Checkout
from safeify.bot.remote import Commit, Remote, moved_meanwhile, sealed
from safeify.bot.runner import ActionError


class Signer:
    def __init__(self, api: Api, checkout: Checkout, remote: Remote) -> None:
        self._api = api
        self._checkout = checkout
        self._remote = remote

    def commit(self, tree: str, parent: str, message: str) -> Commit:
        """Make the commit on GitHub, on no branch yet."""
        try:
            self._upload(tree, parent)
            # With an author or a committer of our choosing, GitHub would not sign it.
            fields = {"message": sealed(message, tree, parent), "tree": tree, "parents": [parent]}
            made = self._api.send("POST", "git/commits", fields)
        except ApiError as error:
            if error.status == 403:
                raise ActionError(
                    f"{error}. Give the job `permissions: contents: write`."
                ) from None
            raise
        return Commit(made["sha"], tree, (parent,), message, made["verification"]["verified"])

    def move(self, branch: str, old: str | None, new: str) -> None:
        """Point the branch at `new`. The API has no lease, so look just before that it is `old`."""
        if self._remote.tip(branch) != old:
            raise moved_meanwhile(branch)
        if old:
            self._api.send("PATCH", f"git/refs/heads/{quote(branch)}", {"sha": new, "force": True})
        else:
            fields = {"ref": f"refs/heads/{branch}", "sha": new}
            self._api.send("POST", "git/refs", fields, done=lambda: self._remote.tip(branch) == new)

    def _upload(self, tree: str, parent: str) -> None:
        blobs = self._checkout.blobs(tree)
        entries = []
        for path in self._checkout.changed_paths(parent, tree):
            mode, blob = blobs[path]
            content = base64.b64encode(self._checkout.content(blob)).decode()
            self._api.send("POST", "git/blobs", {"content": content, "encoding": "base64"})
            entries.append({"path": path, "mode": mode, "type": "blob", "sha": blob})
        base = self._checkout.git("rev-parse", f"{parent}^{{tree}}")
        made = self._api.send("POST", "git/trees", {"base_tree": base, "tree": entries})
        if made["sha"] != tree:
            raise ActionError("GitHub made another tree than the rewrite's. Nothing was pushed.")
