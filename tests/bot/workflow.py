"""A repository, its maintainer, and a runner that takes its steps from action.yml."""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from bot.fake_github import ISOLATED, READ_ONLY_TOKEN, REPOSITORY, TOKEN, basic, git

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
BRANCH = "safeify/main"

BROKEN = """\
import multiprocessing


def run(numbers):
    def double(number):
        return number * 2

    with multiprocessing.Pool(2) as pool:
        return pool.map(double, numbers)
"""

SOUND = "def run(numbers):\n    return [number * 2 for number in numbers]\n"


@dataclass
class Run:
    passed: bool = True
    log: str = ""
    summary: str = ""
    outputs: dict = field(default_factory=dict)

    def annotations(self, level):
        return [line for line in self.log.splitlines() if line.startswith(f"::{level} ")]


class Repository:
    def __init__(self, github, folder):
        self.github = github
        self.folder = folder
        self.clone = folder / "maintainer"
        git(folder, "init", "--template=", "--initial-branch=main", self.clone)
        git(self.clone, "remote", "add", "origin", github.bare)

    def push(self, files, branch="main", *, start=None, amend=False):
        """Commit as the maintainer."""
        if self.github.branches():
            git(self.clone, "fetch", "origin")
            git(self.clone, "checkout", "--detach", f"origin/{start or branch}")
        write(self.clone, files)
        git(self.clone, "add", "--all")
        git(self.clone, "commit", *(["--amend", "--no-edit"] if amend else ["-m", "Change"]))
        git(self.clone, "push", "--force", "origin", f"HEAD:refs/heads/{branch}")
        return git(self.clone, "rev-parse", "HEAD")

    def checkout(self, ref="main", *, detached=False, saved=True, path="."):
        """What actions/checkout leaves: one commit, and its own token in git's configuration."""
        top = Path(tempfile.mkdtemp(dir=self.folder)) / path
        git(self.folder, "init", "--template=", top)
        git(top, "remote", "add", "origin", f"{self.github.url}/{REPOSITORY}")
        git(top, "fetch", "--depth=1", self.github.bare.as_uri(), ref)
        git(top, "checkout", *(["--detach"] if detached else ["-B", ref]), "FETCH_HEAD")
        if saved:
            header = f"AUTHORIZATION: basic {basic(READ_ONLY_TOKEN)}"
            git(top, "config", f"http.{self.github.url}/.extraheader", header)
        return top

    def environment(self, event=None):
        temp = self.folder / "runner"
        temp.mkdir(exist_ok=True)
        payload = {"repository": {"default_branch": "main"}, **(event or {})}
        (temp / "event.json").write_text(json.dumps(payload))
        return ISOLATED | {
            "HOME": str(temp),
            "RUNNER_TEMP": str(temp),
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_API_URL": f"{self.github.url}/api/v3",
            "GITHUB_SERVER_URL": self.github.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_REF": "refs/heads/main",
            "GITHUB_EVENT_PATH": str(temp / "event.json"),
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_STEP_SUMMARY": str(temp / "summary"),
        }

    def run(self, workspace=None, *, event=None, env=None, install=False, python=None, **inputs):
        """Run the action. `python`, or this one, stands in for the one of setup-python."""
        workspace = workspace or self.checkout()
        job = self.environment(event) | (env or {})
        context = {"github.token": TOKEN}
        inputs = {name.replace("_", "-"): value for name, value in inputs.items()}
        assert inputs.keys() <= ACTION["inputs"].keys()
        for name, declared in ACTION["inputs"].items():
            context[f"inputs.{name}"] = inputs.get(name, _expand(declared["default"], context))

        run = Run()
        for step in ACTION["runs"]["steps"]:
            if "uses" in step:
                outputs = {"python-path": str(python or sys.executable)}
            elif step["id"] == "install" and not install:
                outputs = {"python": sys.executable}
            else:
                own = {name: _expand(value, context) for name, value in step["env"].items()}
                outputs = _run_step(step, workspace, job | own, run)
            context |= {f"steps.{step['id']}.outputs.{k}": v for k, v in outputs.items()}
            if not run.passed:
                break
        run.outputs = {k: _expand(v["value"], context) for k, v in ACTION["outputs"].items()}

        assert "Traceback" not in run.log, run.log
        written = [p for p in Path(job["RUNNER_TEMP"]).glob("*/*") if p.is_file()]
        written += workspace.glob("**/.git/config")
        for secret in (TOKEN, basic(TOKEN)):
            assert secret not in run.log + run.summary
            assert not [path for path in written if secret.encode() in path.read_bytes()]
        return run


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def _run_step(step, workspace, env, run):
    assert step["shell"] == "bash"
    output, summary = Path(env["GITHUB_OUTPUT"]), Path(env["GITHUB_STEP_SUMMARY"])
    output.write_text("")
    summary.write_text("")
    done = subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
        cwd=workspace,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=300,
    )
    run.passed = done.returncode == 0
    run.log += done.stdout
    run.summary += summary.read_text(encoding="utf-8")
    return dict(line.split("=", 1) for line in output.read_text().splitlines())


def _expand(text, context):
    return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context.get(match[1], ""), text)
