"""The publish step in process, given a rewrite: the states that a branch can be found in."""

from dataclasses import replace

import pytest

from bot import samples
from bot.fake_github import READ_ONLY_TOKEN, TOKEN, Fault, git
from bot.workflow import BRANCH, BROKEN, SOUND, write
from safeify.bot.checkout import Checkout
from safeify.bot.inputs import PublishInputs
from safeify.bot.pull_request import reconcile
from safeify.bot.remote import Origin, Remote
from safeify.bot.runner import ActionError
from safeify.bot.signing import Signer

INPUTS = PublishInputs(TOKEN, branch="", base="", title="Fix", labels=(), draft=False)


@pytest.fixture
def publish(repository, job):
    def publish(top=None, fixes=("train.py",), **inputs):
        top = top or repository.checkout()
        write(top, dict.fromkeys(fixes, SOUND))
        result = samples.result(
            *(samples.finding(path=path) for path in fixes),
            checkout=str(top),
            commit=git(top, "rev-parse", "HEAD"),
            tree=Checkout(top).snapshot() if fixes else None,
        )
        return reconcile(result, replace(INPUTS, **inputs))

    return publish


def squash_merge(repository, github):
    github.pulls[-1].update(state="closed", merged_at="2030-01-01T00:00:00Z")
    github.pulls[-1]["head"]["sha"] = github.branches()[BRANCH]
    repository.push({"train.py": SOUND, "evaluate.py": BROKEN})


@pytest.mark.parametrize("fixes", [["train.py"], []], ids=["fixes", "nothing left"])
def test_an_amended_commit_is_a_persons(publish, repository, github, fixes):
    url = publish()
    theirs = repository.push({"train.py": SOUND + "# better\n"}, BRANCH, amend=True)
    github.writes()
    assert publish(fixes=fixes) == url
    assert (github.writes(), github.branches()[BRANCH]) == ([], theirs)


def test_a_push_during_the_run_is_not_overwritten(publish, repository, github, monkeypatch):
    publish()
    repository.push({"README": "Moved on.\n"})
    commit, theirs = Remote.commit, []

    def commit_while_they_push(*arguments):
        theirs.append(repository.push({"NEWS": ""}, BRANCH))
        return commit(*arguments)

    monkeypatch.setattr(Remote, "commit", commit_while_they_push)
    with pytest.raises(ActionError, match="Someone pushed"):
        publish()
    assert [github.branches()[BRANCH]] == theirs


def test_the_branch_is_reused_once_a_persons_commits_are_merged(publish, repository, github):
    publish()
    repository.push({"NEWS": ""}, BRANCH)
    squash_merge(repository, github)
    assert publish(fixes=["evaluate.py"]).endswith("/pull/2")
    assert git(github.bare, "diff", "--name-only", f"main...{BRANCH}") == "evaluate.py"


def test_someone_elses_branch_is_never_taken_over(publish, repository, github, capsys):
    theirs = repository.push({"NEWS": ""}, "develop", start="main")
    github.add_pull("develop", "main", state="closed", merged_at="2030-01-01T00:00:00Z")
    assert publish(branch="develop") == ""
    assert (github.writes(), github.branches()["develop"]) == ([], theirs)
    assert "::warning" in capsys.readouterr().out


def test_a_retargeted_pull_request_is_left_alone(publish, github):
    publish()
    github.pulls[0]["base"]["ref"] = "release"
    github.writes()
    publish(fixes=[])
    assert github.writes() == []


def test_a_new_fix_is_offered_after_a_refusal_on_any_page(publish, repository, github):
    publish()
    github.pulls[0]["state"] = "closed"
    repository.push({"evaluate.py": BROKEN})
    github.add_pull(BRANCH, "main", state="closed")["head"]["sha"] = "0" * 40
    github.page_size = 1
    assert publish() == ""
    assert publish(fixes=["train.py", "evaluate.py"]).endswith("/pull/3")
    assert "were in #1, closed unmerged" in github.pulls[2]["body"]


def test_a_refusal_holds_when_the_body_was_replaced(publish, github):
    publish()
    github.pulls[0].update(state="closed", body="No, thanks.")
    assert publish() == ""


def test_the_actions_own_closing_is_no_refusal(publish):
    publish()
    assert publish(fixes=[]) == ""
    assert publish().endswith("/pull/2")


def test_an_old_job_run_again_undoes_nothing(publish, repository, github):
    old, older = repository.checkout(), repository.checkout()
    repository.push({"README": "Moved on.\n"})
    publish()
    github.writes()
    publish(old)
    publish(older, fixes=[])
    squash_merge(repository, github)
    git(github.bare, "branch", "-D", BRANCH)
    assert publish(old) == ""
    assert github.writes() == []


def test_a_tag_behind_the_default_branch_is_fixed(publish, repository, github, monkeypatch):
    top = repository.checkout(detached=True)
    repository.push({"README": "Moved on.\n"})
    monkeypatch.setenv("GITHUB_REF", "refs/tags/v1")
    publish(top)
    assert github.pulls[0]["base"]["ref"] == "main"
    assert git(github.bare, "diff", "--name-only", f"main...{BRANCH}") == "train.py"


def test_a_partial_and_sparse_clone_can_push(publish, repository, github, tmp_path):
    repository.push({"docs/big.txt": "Never fetched.\n"})
    top = tmp_path / "sparse"
    git(tmp_path, "clone", "--depth=1", "--filter=blob:none", "--sparse", github.bare.as_uri(), top)
    git(top, "remote", "set-url", "origin", f"{github.url}/acme/trainer.git")
    publish(top)
    assert git(github.bare, "diff", "--name-only", f"main...{BRANCH}") == "train.py"


@pytest.mark.parametrize("pushed", [True, False])
def test_commits_that_are_not_on_the_base_are_not_proposed(publish, repository, github, pushed):
    repository.push({"NEWS": ""}, "feature", start="main")
    top = repository.checkout("feature", detached=True)
    if not pushed:
        git(top, "commit", "--allow-empty", "-m", "Made by the job")
    with pytest.raises(ActionError, match="is not on main"):
        publish(top)
    assert github.writes() == []


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        ({"branch": "main"}, "never pushes to the base"),
        ({"branch": "main", "base": "release"}, "the default branch"),
        ({"branch": "a b:main"}, "not a valid name"),
        ({"base": "absent"}, "absent does not exist"),
        ({"token": ""}, "`token` is empty"),
        ({"token": READ_ONLY_TOKEN}, "contents: write"),
    ],
)
def test_nothing_is_pushed_with_a_bad_input(publish, github, inputs, complaint):
    with pytest.raises(ActionError, match=complaint):
        publish(**inputs)
    assert list(github.branches()) == ["main"]


def test_the_token_wins_over_a_global_credential(publish, github, tmp_path, monkeypatch):
    config = tmp_path / "gitconfig"
    config.write_text(f'[http "{github.url}/"]\nextraheader = AUTHORIZATION: basic other\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    assert publish()


def test_a_failed_push_is_retried_and_failed_labels_only_warn(publish, github, job, capsys):
    github.faults = [Fault("POST .*receive-pack", 502), Fault("POST .*labels", 422, "Invalid")]
    assert publish(labels=("bug",))
    assert (github.faults, job.waits) == ([], [1])
    warning = capsys.readouterr().out.partition("::warning title=safeify::")[2]
    assert warning.startswith("The labels were not added") and "issues: write" in warning


@pytest.mark.parametrize("theirs", ["safeify", "safeify/main/draft"])
def test_a_branch_that_is_in_the_way_is_named(publish, repository, github, theirs):
    repository.push({"NEWS": ""}, theirs, start="main")
    with pytest.raises(ActionError, match=f"beside the branch {theirs}. Set `branch`"):
        publish()
    assert github.writes() == []
    assert publish(branch="worker-fixes")


def is_signed(github):
    return "\ngpgsig " in git(github.bare, "cat-file", "commit", BRANCH)


def test_a_signed_commit_is_made_and_kept_up_to_date_by_the_api(publish, repository, github):
    publish(sign_commits=True)
    uploads = ["POST git/blobs", "POST git/trees", "POST git/commits"]
    assert github.writes() == [*uploads, "POST git/refs", "POST pulls"]
    assert is_signed(github)
    assert git(github.bare, "show", f"{BRANCH}:train.py") == SOUND.strip()

    publish(sign_commits=True)
    assert github.writes() == []

    moved = repository.push({"README": "Moved on.\n"})
    publish(sign_commits=True)
    assert github.writes() == [*uploads, f"PATCH git/refs/heads/{BRANCH}", "PATCH pulls/1"]
    assert git(github.bare, "rev-parse", f"{BRANCH}^") == moved


def test_an_open_pull_request_is_signed_once_that_is_asked_for(publish, github):
    url = publish()
    assert not is_signed(github)
    assert publish(sign_commits=True) == url
    assert is_signed(github)


def test_a_token_that_cannot_sign_warns_and_does_not_push_again(publish, github, capsys):
    github.signs = False
    publish(sign_commits=True)
    assert "::warning title=safeify::GitHub did not sign" in capsys.readouterr().out
    github.writes()
    publish(sign_commits=True)
    assert not [request for request in github.writes() if "refs" in request]


def test_signing_overwrites_no_push_and_names_its_permission(
    publish, repository, github, monkeypatch
):
    with pytest.raises(ActionError, match="contents: write"):
        publish(sign_commits=True, token=READ_ONLY_TOKEN)
    publish()
    commit, theirs = Signer.commit, []

    def commit_while_they_push(*arguments):
        theirs.append(repository.push({"NEWS": ""}, BRANCH))
        return commit(*arguments)

    monkeypatch.setattr(Signer, "commit", commit_while_they_push)
    with pytest.raises(ActionError, match="Someone pushed"):
        publish(sign_commits=True)
    assert [github.branches()[BRANCH]] == theirs


def test_a_branch_that_takes_only_signed_commits_names_the_input(publish, github):
    hook = "#!/bin/sh\necho '- Commits must have verified signatures.' >&2\nexit 1\n"
    write(github.bare, {"hooks/pre-receive": hook})
    (github.bare / "hooks/pre-receive").chmod(0o755)
    with pytest.raises(ActionError, match="Set `sign-commits: true`"):
        publish()
    assert publish(sign_commits=True)


@pytest.mark.parametrize(
    "url",
    [
        "git@git.example.invalid:other/name.git",
        "ssh://git@git.example.invalid/other/name",
        "https://user:password@git.example.invalid/other/name.git/",
    ],
)
def test_the_origin_is_reached_by_https_without_its_own_credential(
    repository, job, monkeypatch, url
):
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://git.example.invalid")
    git(repository.clone, "remote", "set-url", "origin", url)
    expected = Origin("https://git.example.invalid/other/name", "other/name")
    assert Origin.of(Checkout(repository.clone)) == expected
