from bot import samples
from bot.fake_github import READ_ONLY_TOKEN, Fault
from safeify.bot.check import report_check


def test_every_finding_is_annotated_when_the_changes_cannot_be_read(
    repository, github, job, capsys
):
    repository.environment({"pull_request": {"number": 1}})
    github.faults = [Fault("GET .*/files", 403, "Resource not accessible by integration")]
    result = samples.result(
        samples.finding(fixed=False), checkout=str(repository.checkout()), failed=True
    )
    assert report_check(result, READ_ONLY_TOKEN) == 1
    notice, error = capsys.readouterr().out.splitlines()
    assert "Annotating all findings" in notice
    assert "file=train.py,line=5::" in error
