"""The step that runs safeify and `verify`. It has no token and makes no request."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from safeify.bot import runner
from safeify.bot.checkout import Checkout
from safeify.bot.inputs import AnalyseInputs
from safeify.bot.result import Result, in_file_lines, read_finding
from safeify.bot.runner import ActionError
from safeify.findings import SYNTAX_ERROR
from safeify.report.locating import Sources
from safeify.report.sarif import as_sarif

# The job's own copies of a token, and the files through which a command steers later steps.
_WITHHELD = frozenset(["GITHUB_TOKEN", "GH_TOKEN", "GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH"])


def analyse(inputs: AnalyseInputs) -> Result:
    checkouts = {Checkout.holding(Path(path)) for path in inputs.paths}
    if len(checkouts) > 1:
        raise ActionError("`paths` spans more than one repository. Use the action once for each.")
    checkout = checkouts.pop()
    if inputs.runs_the_project and checkout.saves_credential():
        runner.annotate(
            "warning",
            "actions/checkout saved its token in git's configuration, where the project's code "
            "can read it. Give that step `persist-credentials: false`.",
        )
    return (_check if inputs.mode == "check" else _rewrite)(inputs, checkout)


def _check(inputs: AnalyseInputs, checkout: Checkout) -> Result:
    result, report = _run_safeify(inputs, checkout, "--check")
    if inputs.sarif_file:
        findings = [read_finding(finding, checkout.relative) for finding in report["findings"]]
        try:
            Path(inputs.sarif_file).parent.mkdir(parents=True, exist_ok=True)
            sarif = as_sarif(findings, Sources(folder=checkout.top))
            Path(inputs.sarif_file).write_text(sarif, encoding="utf-8")
        except OSError as error:
            raise ActionError(f"`sarif-file` cannot be written: {error}") from None
    _set_outputs(result)
    return result


def _rewrite(inputs: AnalyseInputs, checkout: Checkout) -> Result:
    before = checkout.snapshot()
    result, report = _run_safeify(inputs, checkout)
    tracked = checkout.blobs(result.commit)
    # Taken from safeify's own account, since a command that it runs may write files too.
    written = {checkout.relative(f["path"]): f["created"] for f in report.get("written", ())}
    edited = sorted(written.keys() & tracked.keys())
    created = _imported_by(edited, [path for path, is_new in written.items() if is_new], checkout)
    after = checkout.snapshot(created)
    try:
        if mixed := sorted(set(edited) & set(checkout.changed_paths(result.commit, before))):
            raise ActionError(
                f"An earlier step changed {', '.join(mixed)}, and safeify did too, so the fix "
                "cannot be committed alone. Run the action before that step, or add "
                "`--exclude` to `args`."
            )
        for path in sorted({finding.path for finding in result.findings} - tracked.keys()):
            runner.log(f"Left out {path}, which is not in this repository.")
        result = replace(
            result,
            # Made before `verify` runs, so that nothing it writes can be committed.
            tree=checkout.graft(result.commit, after, edited + created) if edited else None,
            findings=tuple(finding for finding in result.findings if finding.path in tracked),
            created=created,
        )
        _set_outputs(result)
        if edited and inputs.verify:
            _verify(inputs.verify)
            return replace(result, verified=True)
        return result
    finally:
        if changed := checkout.changed_paths(before, after):
            checkout.restore(before, changed)


def _imported_by(edited: list[str], created: list[str], checkout: Checkout) -> list[str]:
    """The new modules that the edited files name. Others serve files that git does not track."""
    texts = [(checkout.top / path).read_bytes() for path in edited]
    return sorted(path for path in created if any(Path(path).stem.encode() in t for t in texts))


def _run_safeify(
    inputs: AnalyseInputs, checkout: Checkout, *options: str
) -> tuple[Result, dict[str, Any]]:
    """Returns the result, with no tree yet, and the JSON that it was read from."""
    commit = checkout.git("rev-parse", "HEAD")
    # Isolated, so that a module of the project cannot stand in for one of safeify's.
    command = [sys.executable, "-I", "-X", "utf8", "-m", "safeify", "--format", "json", *options]
    done = subprocess.run(
        [*command, *inputs.args, "--", *inputs.paths],
        env=_project_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    runner.log(done.stderr.decode(errors="replace"))
    if done.returncode not in (0, 1):
        raise ActionError(f"safeify failed with exit code {done.returncode}. See the log above.")
    try:
        report = json.loads(done.stdout)
    except ValueError:
        raise ActionError("safeify printed no findings. Check `args`, and the log above.") from None
    unparsed = {f["path"] for f in report["findings"] if f["rule"] == SYNTAX_ERROR}
    result = Result(
        inputs.mode,
        str(checkout.top),
        commit,
        findings=tuple(
            read_finding(in_file_lines(finding), checkout.relative)
            for finding in report["findings"]
        ),
        failed=done.returncode == 1,
        unexamined=sum(place["path"] not in unparsed for place in report["unexamined"]),
        verdict=report.get("verdict", []),
        verification=report.get("verification", {}),
    )
    return result, report


def _verify(command: str) -> None:
    runner.log("Running `verify` on the rewritten code.")
    # A bare "bash" would be the WSL launcher on Windows, which is searched before PATH.
    bash = shutil.which("bash") or "bash"
    done = subprocess.run(
        [bash, "--noprofile", "--norc", "-eo", "pipefail", "-c", command],
        env=_project_environment(),
        stdin=subprocess.DEVNULL,
    )
    if done.returncode:
        raise ActionError(f"`verify` failed with exit code {done.returncode}. Nothing was pushed.")


def _project_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _WITHHELD and not name.startswith("INPUT_")
    }


def _set_outputs(result: Result) -> None:
    runner.set_output("changed", "true" if result.tree else "false")
    runner.set_output("fixed", str(len(result.fixed)))
    runner.set_output("remaining", str(len(result.remaining)))
