"""The steps of action.yml, run against real git and the loopback server."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time

import pytest
import yaml

from bot.fake_github import READ_ONLY_TOKEN, TOKEN, Fault, basic, git
from bot.workflow import BRANCH, BROKEN, ROOT, SOUND, write
from support.notebooks import code, notebook

PUSH = "POST git-receive-pack"


def files_of_branch(github):
    return git(github.bare, "diff", "--name-only", f"main...{BRANCH}").splitlines()


def test_one_pull_request_is_opened_kept_up_to_date_and_closed(repository, github):
    base = github.branches()["main"]
    first = repository.run(labels="bug, good first issue\nci", draft="true", title="Fix $(it)")
    assert first.passed, first.log
    (pull,) = github.pulls
    assert first.outputs == {
        "changed": "true",
        "fixed": "1",
        "remaining": "0",
        "pull-request-url": pull["html_url"],
    }
    assert github.writes() == [PUSH, "POST pulls", "POST issues/1/labels"]
    assert (pull["title"], pull["draft"], pull["base"]["ref"]) == ("Fix $(it)", True, "main")
    assert [label["name"] for label in pull["labels"]] == ["bug", "good first issue", "ci"]
    assert f"/blob/{base}/train.py#L9" in pull["body"]
    assert "Prevents: `" in pull["body"]
    assert "double" in first.summary
    assert github.branches()["main"] == base
    assert "\ndef _double(" in git(github.bare, "show", f"{BRANCH}:train.py")

    unchanged = repository.run(repository.checkout(detached=True))
    assert unchanged.outputs == first.outputs
    assert github.writes() == []

    moved = repository.push({"evaluate.py": BROKEN})
    assert repository.run().outputs["fixed"] == "2"
    assert github.writes() == [PUSH, "PATCH pulls/1"]
    assert git(github.bare, "rev-parse", f"{BRANCH}^") == moved
    assert files_of_branch(github) == ["evaluate.py", "train.py"]
    assert "evaluate.py" in pull["body"]

    repository.push({"evaluate.py": SOUND, "train.py": SOUND})
    last = repository.run()
    assert last.passed
    assert (last.outputs["changed"], last.outputs["pull-request-url"]) == ("false", "")
    assert [pull["state"] for pull in github.pulls] == ["closed"]
    assert list(github.branches()) == ["main"]


def test_a_persons_commit_is_kept_and_their_closing_is_respected(repository, github):
    repository.run()
    theirs = repository.push({"NEWS": "Workers work.\n"}, BRANCH)
    repository.push({"README": "Moved on.\n"})
    github.writes()
    run = repository.run()
    assert run.passed
    assert "commits that safeify did not make" in run.annotations("warning")[0]
    assert (github.writes(), github.branches()[BRANCH]) == ([], theirs)

    github.pulls[0]["state"] = "closed"
    git(github.bare, "branch", "-D", BRANCH)
    repository.push({"train.py": '"""Every line moves."""\n\n' + BROKEN})
    run = repository.run()
    assert run.passed
    assert "closed unmerged in #1" in run.annotations("notice")[0]
    assert (github.writes(), run.outputs["pull-request-url"]) == ([], "")


def test_a_failing_verify_stops_everything(repository, github):
    workspace = repository.checkout()
    run = repository.run(workspace, verify="false | cat\necho went on")
    assert not run.passed
    assert "went on" not in run.log
    assert "`verify` failed with exit code 1" in run.annotations("error")[0]
    assert "persist-credentials: false" in run.annotations("warning")[0]
    assert github.requests == []
    assert git(workspace, "status", "--porcelain") == ""


def test_only_what_safeify_changed_is_committed(repository, github):
    repository.push({".gitattributes": "*.py text eol=crlf\n", "json.py": "raise SystemExit(3)\n"})
    top = repository.checkout(path="my code", saved=False)
    write(top, {"README": "Built.\n", "generated.py": BROKEN, "staged.txt": ""})
    git(top, "add", "staged.txt")
    write(top, {".git/hooks/pre-push": "#!/bin/sh\nexit 1\n"})
    (top / ".git/hooks/pre-push").chmod(0o755)
    state = [git(top, "status", "--porcelain", "--branch"), git(top, "for-each-ref")]
    verify = """
        cd 'my code'
        grep -q '^def _double' train.py
        echo '# by verify' >> train.py
        { env; git config --list; cat /proc/$PPID/environ || true; } > ../seen
    """
    run = repository.run(top.parent, paths="'my code'", verify=verify, env={"GIT_TRACE_CURL": "1"})
    assert run.passed, run.log
    assert (run.outputs["fixed"], run.annotations("warning")) == ("1", [])
    assert files_of_branch(github) == ["train.py"]
    assert "by verify" not in git(github.bare, "show", f"{BRANCH}:train.py")
    assert b"\r" not in subprocess.check_output(
        ["git", "show", f"{BRANCH}:train.py"], cwd=github.bare
    )
    assert "`verify` command passed" in github.pulls[0]["body"]
    assert "my%20code" not in github.pulls[0]["body"]
    seen = (top.parent / "seen").read_text()
    assert "RUNNER_TEMP" in seen
    assert TOKEN not in seen
    assert basic(TOKEN) not in seen
    assert state == [git(top, "status", "--porcelain", "--branch"), git(top, "for-each-ref")]


def test_a_file_that_an_earlier_step_changed_is_not_committed(repository, github):
    workspace = repository.checkout()
    edited = BROKEN + "KEY = 'set by the job'\n"
    write(workspace, {"train.py": edited})
    run = repository.run(workspace)
    assert "An earlier step changed train.py" in run.annotations("error")[0]
    assert (run.passed, github.requests) == (False, [])
    assert (workspace / "train.py").read_text() == edited


def test_the_setting_is_named_and_a_later_run_rides_out_faults(repository, github):
    refusal = "GitHub Actions is not permitted to create or approve pull requests."
    github.faults = [Fault("POST .*/pulls", 403, refusal)]
    run = repository.run()
    assert not run.passed
    assert "Allow GitHub Actions to create and approve pull requests" in run.annotations("error")[0]
    assert github.writes() == [PUSH, "POST pulls"]

    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()))}
    github.faults = [
        Fault("GET .*/pulls", 403, "API rate limit exceeded", spent),
        Fault(
            "POST .*/pulls", 429, "You have exceeded a secondary rate limit", {"Retry-After": "0"}
        ),
        Fault("POST .*/pulls", 502, headers={"Retry-After": "0"}, takes_effect=True),
    ]
    run = repository.run()
    assert run.passed, run.log
    assert (github.faults, github.writes()) == ([], ["POST pulls", "POST pulls"])
    assert [pull["html_url"] for pull in github.pulls] == [run.outputs["pull-request-url"]]


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        ({"mode": "fix"}, "`mode` must be"),
        ({"args": "--check"}, "`args` may not hold --check"),
        ({"args": "--update-baseline"}, "`args` may not hold --update-baseline"),
        ({"args": "--exclude 'tests"}, "`args` cannot be split"),
        ({"args": "--no-such-option"}, "safeify failed with exit code 2"),
        ({"paths": "absent"}, "absent, which does not exist"),
        ({"paths": ".."}, "Run actions/checkout first"),
        ({"sarif_file": "out.sarif"}, "needs `mode: check`"),
    ],
)
def test_a_bad_input_is_named(repository, github, inputs, complaint):
    run = repository.run(**inputs)
    assert complaint in run.annotations("error")[0]
    assert (run.passed, github.requests) == (False, [])


def test_check_annotates_the_changed_lines_with_a_read_only_token(repository, github):
    unsent = BROKEN.replace("pool.map(double, numbers)", "list(map(double, numbers))")
    repository.push({"evaluate.py": unsent})
    repository.push({"a.txt": "First page.\n", "evaluate.py": BROKEN}, "feature", start="main")
    repository.push({"evaluate.py": '"""Two lines that only the base has."""\n\n' + unsent})
    git(repository.clone, "merge", "origin/feature", "-m", "Merge")
    git(repository.clone, "push", "origin", "HEAD:refs/pull/1/merge")
    github.add_pull("feature", "main")
    github.page_size = 1

    workspace = repository.checkout("refs/pull/1/merge", detached=True)
    run = repository.run(
        workspace,
        event={"pull_request": {"number": 1}},
        mode="check",
        token=READ_ONLY_TOKEN,
        sarif_file="out/safeify.sarif",
    )
    assert (run.passed, github.writes()) == (False, [])
    assert run.outputs == {
        "changed": "false",
        "fixed": "0",
        "remaining": "2",
        "pull-request-url": "",
    }
    new, old = run.annotations("error")
    assert new.startswith("::error title=safeify (local-function),file=evaluate.py,line=9::")
    assert "outside the changed lines: 1" in old
    here, elsewhere = run.summary.split("## Elsewhere in the project")
    assert "evaluate.py" in here
    assert "train.py" in elsewhere
    sarif = json.loads((workspace / "out/safeify.sarif").read_text())
    regions = [r["locations"][0]["physicalLocation"]["region"] for r in sarif["runs"][0]["results"]]
    assert [(region["startColumn"], region["endColumn"]) for region in regions] == [(5, 26)] * 2
    assert git(workspace, "status", "--porcelain") == "?? out/"


def test_check_passes_on_sound_code(repository, github):
    repository.push({"train.py": SOUND})
    run = repository.run(mode="check", token="")
    assert (run.passed, run.annotations("error"), github.requests) == (True, [], [])
    assert "0 findings" in run.summary


def test_check_only_warns_with_exit_zero(repository):
    run = repository.run(mode="check", args="--exit-zero")
    assert (run.passed, run.annotations("error"), len(run.annotations("warning"))) == (True, [], 1)


ANOTHER_OWNER = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}


def test_a_checkout_of_another_user_is_read_whole(repository, github):
    repository.push({".gitignore": "train.py\n"})  # so only git knows that it is source
    check = repository.run(mode="check", env=ANOTHER_OWNER)
    assert (check.passed, check.outputs["remaining"]) == (False, "1")
    assert repository.run(env=ANOTHER_OWNER).passed
    assert files_of_branch(github) == ["train.py"]


def test_a_git_too_old_for_a_container_is_named(repository, tmp_path):
    # Before 2.38, git took `safe.directory` only from its files.
    old_git = f'#!/bin/sh\nGIT_CONFIG_COUNT=0 exec {shutil.which("git")} "$@"\n'
    write(tmp_path, {"bin/git": old_git})
    (tmp_path / "bin/git").chmod(0o755)
    path = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    run = repository.run(mode="check", env=ANOTHER_OWNER | path)
    assert not run.passed
    assert "needs git 2.38 or later" in run.annotations("error")[0]


VERIFY = "--verify " + shlex.quote(f"{shlex.quote(sys.executable)} main.py")
UNTIDY = """\
import train

if __name__ == "__main__":
    for name in ("README", "generated.py"):
        open(name, "w").close()
    print(train.run([1, 2]))
"""


def test_the_verdict_opens_the_body_and_what_the_command_wrote_is_left_out(repository, github):
    repository.push({"main.py": UNTIDY})
    workspace = repository.checkout()
    run = repository.run(workspace, args=VERIFY)
    assert run.passed, run.log
    text = github.pulls[0]["body"]
    assert text.startswith("**Verified.")
    assert "| spawn | failed | passed |" in text and "No tests were run" not in text
    assert files_of_branch(github) == ["train.py"]
    assert git(workspace, "status", "--porcelain", "--untracked-files=no") == ""
    assert "persist-credentials: false" in run.annotations("warning")[0]


def test_check_fails_with_the_command_though_nothing_is_found(repository):
    program = "import multiprocessing as mp\nraise SystemExit(mp.get_start_method() != 'fork')\n"
    repository.push({"train.py": SOUND, "main.py": program})
    run = repository.run(mode="check", args=VERIFY)
    assert (run.passed, run.outputs["remaining"]) == (False, "0")
    assert "fails under spawn and forkserver" in run.annotations("error")[0]
    assert "| spawn | failed |" in run.summary


def test_a_workflow_and_a_pull_request_of_the_first_release_still_work(repository, github):
    inputs = {
        "mode": "pull-request",
        "paths": ".",
        "args": "--assume-spawn",
        "token": TOKEN,
        "branch": "fixes",
        "base": "main",
        "title": "Fix",
        "labels": "bug",
        "draft": "true",
        "verify": "true",
        "sarif_file": "",
    }
    run = repository.run(**inputs)
    assert run.passed, run.log
    assert list(run.outputs) == ["changed", "fixed", "remaining", "pull-request-url"]
    # By these two marks a later run knows its own commit, and the fixes that were declined.
    assert github.pulls[0]["body"].endswith("<!-- safeify: 0dcbeb83 -->")
    tree, parent = git(github.bare, "show", "-s", "--format=%T %P", "fixes").split()
    seal = hashlib.sha256(f"{tree} {parent}".encode()).hexdigest()[:16]
    assert git(github.bare, "show", "-s", "--format=%B", "fixes").endswith(f"Safeify-Id: {seal}")


NOTEBOOK = notebook(
    code("from multiprocessing import Pool"),
    code("def double(number):\n    return number * 2"),
    code("with Pool(2) as pool:\n    print(pool.map(double, [1]))"),
).decode()
DEFINITION = 1 + next(i for i, row in enumerate(NOTEBOOK.splitlines()) if "def double" in row)


def test_a_notebooks_new_module_is_committed_with_it(repository, github):
    repository.push({"train.py": SOUND, "study.ipynb": NOTEBOOK})
    workspace = repository.checkout()
    write(workspace, {"untracked.ipynb": NOTEBOOK})
    run = repository.run(workspace, verify="test -f study_workers.py")
    assert run.passed, run.log
    assert files_of_branch(github) == ["study.ipynb", "study_workers.py"]
    assert "def double" in git(github.bare, "show", f"{BRANCH}:study_workers.py")
    text = github.pulls[0]["body"]
    assert "It added `study_workers.py`" in text
    assert re.search(rf"\[`study.ipynb:cell 2`]\(\S+/study.ipynb\?plain=1#L{DEFINITION}\b", text)
    assert not (workspace / "study_workers.py").exists()
    assert (workspace / "study.ipynb").read_text() == NOTEBOOK


def test_check_points_into_a_notebooks_file(repository):
    repository.push({"train.py": SOUND, "study.ipynb": NOTEBOOK})
    workspace = repository.checkout()
    run = repository.run(workspace, mode="check", sarif_file="out.sarif")
    assert f"file=study.ipynb,line={DEFINITION}::Cell 2: " in run.annotations("error")[0]
    (found,) = json.loads((workspace / "out.sarif").read_text())["runs"][0]["results"]
    assert found["locations"][0]["physicalLocation"]["region"]["startLine"] == DEFINITION


def test_the_pre_commit_hook_takes_a_notebook(tmp_path):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert "jupyter" in hook["types_or"]
    write(tmp_path, {"study.ipynb": NOTEBOOK})
    command = [sys.executable, "-m", hook["entry"], "study.ipynb"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "study_workers.py" in done.stdout  # the person has to add it to the commit
    assert "def double" in (tmp_path / "study_workers.py").read_text()
