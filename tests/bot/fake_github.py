"""A GitHub Enterprise Server on loopback: git over HTTP, and the endpoints that the action calls.

Statuses, fields and defaults follow GitHub's REST description.
"""

import base64
import json
import os
import re
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

REPOSITORY = "acme/trainer"
API = f"/api/v3/repos/{REPOSITORY}/"
TOKEN = "ghs_fromTheTokenInput"
READ_ONLY_TOKEN = "ghs_savedByTheCheckout"

ISOLATED = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
}


def git(folder, *arguments):
    person = ["-c", "user.name=maintainer", "-c", "user.email=maintainer@example.invalid"]
    done = subprocess.run(
        ["git", *person, *arguments], cwd=folder, env=ISOLATED, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def basic(token):
    return base64.b64encode(f"x-access-token:{token}".encode()).decode()


@dataclass
class Fault:
    """Answers the next request whose "METHOD path" matches. Status 0 hangs up."""

    request: str
    status: int
    message: str = "Server Error"
    headers: dict = field(default_factory=dict)
    takes_effect: bool = False


class FakeGitHub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.folder = folder
        self.bare = folder / REPOSITORY
        self.bare.mkdir(parents=True)
        git(self.bare, "init", "--bare", "--template=", "--initial-branch=main")
        git(self.bare, "config", "http.receivepack", "true")
        git(self.bare, "config", "receive.autogc", "false")
        git(self.bare, "config", "uploadpack.allowFilter", "true")
        self.pulls = []
        self.faults = []
        self.requests = []
        self.page_size = 100
        self.signs = True  # as for an App's token, and not for a personal one
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def branches(self):
        rows = git(self.bare, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)")
        return dict(row.split() for row in rows.splitlines())

    def writes(self):
        """The requests that could change something, since this was last asked."""
        requests, self.requests = self.requests, []
        return [
            request.replace(API, "").replace(f"/{REPOSITORY}/", "")
            for request in requests
            if not request.startswith("GET") and not request.endswith("upload-pack")
        ]

    def add_pull(self, head, base, **fields):
        number = len(self.pulls) + 1
        pull = {
            "number": number,
            "html_url": f"{self.url}/{REPOSITORY}/pull/{number}",
            "state": "open",
            "merged_at": None,
            "head": {"ref": head, "sha": self.branches()[head]},
            "base": {"ref": base},
            "body": None,
            "draft": False,
            "labels": [],
        }
        self.pulls.append(pull | fields)
        return self.pulls[-1]

    def answer(self, method, path, query, body):
        branches = self.branches()
        for pull in self.pulls:
            if pull["state"] == "open" and pull["head"]["ref"] in branches:
                pull["head"]["sha"] = branches[pull["head"]["ref"]]
        if len((body or {}).get("body", "")) > 65536:
            return _invalid("body is too long (maximum is 65536 characters)")
        match method, path.split("/"):
            case "GET", ["pulls"]:
                return 200, [
                    pull
                    for pull in reversed(self.pulls)
                    if query.get("state", "open") in ("all", pull["state"])
                    and query.get("head") in (None, f"acme:{pull['head']['ref']}")
                ]
            case "POST", ["pulls"]:
                return self._create(body, branches)
            case "PATCH", ["pulls", number]:
                assert body.keys() <= {"title", "body", "state", "base"}
                self.pulls[int(number) - 1].update(body)
                return 200, self.pulls[int(number) - 1]
            case "POST", ["issues", number, "labels"]:
                labels = self.pulls[int(number) - 1]["labels"]
                labels += [{"name": name} for name in body["labels"]]
                return 200, labels
            case "GET", ["pulls", number, "files"]:
                return 200, self._files(self.pulls[int(number) - 1])
            case "GET", ["git", "blobs", sha]:
                content = subprocess.check_output(["git", "cat-file", "blob", sha], cwd=self.bare)
                return 200, {"encoding": "base64", "content": base64.encodebytes(content).decode()}
            case "POST", ["git", "blobs"]:
                assert body["encoding"] == "base64"
                return 201, {"sha": self._store("blob", base64.b64decode(body["content"]))}
            case "POST", ["git", "trees"]:
                return 201, {"sha": self._tree(**body)}
            case "POST", ["git", "commits"]:
                return 201, self._commit(**body)
            case "POST", ["git", "refs"]:
                if body["ref"].removeprefix("refs/heads/") in branches:
                    return 422, {"message": "Reference already exists"}
                git(self.bare, "update-ref", body["ref"], body["sha"])
                return 201, {"ref": body["ref"]}
            case "PATCH", ["git", "refs", *name]:
                if not body.get("force"):
                    return 422, {"message": "Update is not a fast forward"}
                git(self.bare, "update-ref", unquote("/".join(["refs", *name])), body["sha"])
                return 200, {"object": {"sha": body["sha"]}}
            case "GET", ["compare", pair]:
                if set(pair.split("...")) <= set(git(self.bare, "rev-list", "--all").split()):
                    counts = git(self.bare, "rev-list", "--left-right", "--count", pair).split()
                    statuses = [["identical", "ahead"], ["behind", "diverged"]]
                    return 200, {"status": statuses[counts[0] != "0"][counts[1] != "0"]}
        return 404, {"message": "Not Found"}

    def _store(self, kind, content):
        command = ["git", "hash-object", "-w", "-t", kind, "--stdin"]
        return subprocess.check_output(command, cwd=self.bare, input=content).decode().strip()

    def _tree(self, base_tree, tree):
        git(self.bare, "read-tree", base_tree)
        for entry in tree:
            details = (entry["mode"], entry["sha"], entry["path"])
            git(self.bare, "update-index", "--add", "--cacheinfo", *details)
        return git(self.bare, "write-tree")

    def _commit(self, message, tree, parents, **identity):
        is_signed = self.signs and not identity
        headers = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
        headers += [f"{role} App <app@example.invalid> 1 +0000" for role in ("author", "committer")]
        headers += ["gpgsig a signature"] * is_signed
        sha = self._store("commit", "\n".join([*headers, "", message]).encode())
        return {"sha": sha, "verification": {"verified": is_signed}}

    def _create(self, body, branches):
        if not {body["head"], body["base"]} <= branches.keys():
            return 422, {
                "message": "Validation Failed",
                "errors": [{"resource": "PullRequest", "field": "head", "code": "invalid"}],
            }
        if any(p["state"] == "open" and p["head"]["ref"] == body["head"] for p in self.pulls):
            return _invalid(f"A pull request already exists for acme:{body['head']}.")
        return 201, self.add_pull(**body)

    def _files(self, pull):
        head = pull["head"]["sha"]
        span = f"{pull['base']['ref']}...{head}"
        files = []
        for path in git(self.bare, "diff", "--name-only", span).splitlines():
            diff = git(self.bare, "diff", span, "--", path)
            patch = diff[diff.index("@@") :]
            files.append(
                {
                    "filename": path,
                    "sha": git(self.bare, "rev-parse", f"{head}:{path}"),
                    "changes": len(re.findall(r"^[-+]", patch, re.MULTILINE)),
                    "patch": patch,
                }
            )
        return files


def _invalid(message):
    error = {"resource": "PullRequest", "code": "custom", "message": message}
    return 422, {"message": "Validation Failed", "errors": [error]}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle_any(self):
        address = urlsplit(self.path)
        payload = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {address.path}"
        self.server.requests.append(request)
        serve = self._api if address.path.startswith("/api/") else self._git
        fault = next((f for f in self.server.faults if re.search(f.request, request)), None)
        if not fault:
            return self._send(*serve(address, payload))
        self.server.faults.remove(fault)
        if fault.takes_effect:
            serve(address, payload)
        if fault.status:
            self._send(fault.status, {"message": fault.message}, fault.headers)

    do_GET = do_POST = do_PATCH = handle_any

    def _api(self, address, payload):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in (TOKEN, READ_ONLY_TOKEN):
            return 401, {"message": "Bad credentials"}, {}
        if token != TOKEN and self.command != "GET":
            needs = {"X-Accepted-GitHub-Permissions": "pull_requests=write"}
            return 403, {"message": "Resource not accessible by integration"}, needs
        query = dict(parse_qsl(address.query))
        path = address.path.removeprefix(API)
        status, data = self.server.answer(self.command, path, query, json.loads(payload or "null"))
        headers = {}
        if self.command == "GET" and isinstance(data, list):
            size = min(int(query.get("per_page", 30)), self.server.page_size)
            page = int(query.get("page", 1))
            if len(data) > page * size:
                start = f"{self.server.url}{address.path}?"
                headers["Link"] = (
                    f'<{start}{urlencode(query | {"page": 1})}>; rel="first", '
                    f'<{start}{urlencode(query | {"page": page + 1})}>; rel="next"'
                )
            data = data[(page - 1) * size : page * size]
        return status, data, headers

    def _git(self, address, payload):
        credentials = self.headers.get_all("Authorization", [])
        if len(credentials) > 1:
            return 400, b'Duplicate header: "Authorization"', {}
        credential = "".join(credentials).rpartition(" ")[2]
        if credential not in (basic(TOKEN), basic(READ_ONLY_TOKEN)):
            return 401, b"Invalid username or token.", {"WWW-Authenticate": 'Basic realm="GitHub"'}
        if "receive-pack" in self.path and credential != basic(TOKEN):
            return 403, b"Permission denied.", {}
        cgi = {
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(
            ["git", "http-backend"], env=ISOLATED | cgi, input=payload, capture_output=True
        ).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200").split()[0]), content, headers

    def _send(self, status, data, headers):
        content = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(content))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
