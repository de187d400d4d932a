"""The steps of `--verify`: run, fix, run again, and take back what does harm."""

from __future__ import annotations

import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from safeify.analysis.project import Project
from safeify.evidence.from_trace import require_watched
from safeify.findings import Finding, FindingKey
from safeify.pipeline.outcome import Approve, FileChange, Outcome
from safeify.pipeline.verify.fixer import Fixer
from safeify.pipeline.verify.judging import deliberate_errors, judge
from safeify.pipeline.verify.output import steady_lines
from safeify.pipeline.verify.runner import Command, Execution, Runner
from safeify.pipeline.verify.verdict import RunResult, TakenBack, Verdict
from safeify.pipeline.verify.worktree import Worktree
from safeify.rules.diagnosis import Refusal

START_METHODS = ("spawn",) if sys.platform == "win32" else ("fork", "spawn", "forkserver")
_MOST_ROUNDS_OF_EVIDENCE = 10
_RUNS_TO_CLEAR_A_FAILURE = 2
_HANDLE_RULES = ("shared-handle", "eager-handle")
_ORIGINAL, _REWRITTEN = "the original", "the rewritten code"


def verify(
    project: Project,
    command: Command,
    *,
    approve: Approve | None = None,
    check_only: bool = False,
    is_excused: Callable[[Finding], bool] = lambda finding: False,
) -> tuple[Outcome, Verdict]:
    """Run the command, and unless `check_only`, leave the outcome's changes on disk.

    If it raises, as on Ctrl-C, the files are as they were. `EvidenceError` says that the command
    cannot be run or watched.
    """
    worktree = Worktree(project.workspace.root)
    fixer = Fixer(project, approve, is_excused)
    verification = _Verification(command, Runner(command, worktree, project), fixer)
    with worktree.on_trial():
        verification.run_original(check_only)
        outcome = fixer.fix(check_only=True) if check_only else verification.fix()
        outcome = fixer.completed(outcome)
        verdict = verification.verdict(outcome, check_only)
        worktree.check_out(outcome.changes)
    return outcome, verdict


class _Verification:
    def __init__(self, command: Command, runner: Runner, fixer: Fixer) -> None:
        self._command = command
        self._runner = runner
        self._fixer = fixer
        self._originals: list[Execution] = []  # under fork; none if any of them failed
        self._references: list[Execution] = []  # the same, unless a shared handle was mended
        self._accepted: set[FindingKey] = set()  # the fixes that the references ran with
        self._earlier: dict[Execution, Execution] = {}  # for a repeated run, the one before
        self._double_checked: set[str] = set()
        self._taken_back: list[TakenBack] = []
        self._rounds = 0
        self._notes: list[str] = []

    def run_original(self, check_only: bool) -> None:
        first = self._runner.run([], START_METHODS[0], _ORIGINAL)
        require_watched(first.run, self._command.line, first.stderr)
        self._runner.tolerated = deliberate_errors(first)
        if first.start_method == "fork" and self._judge([], "fork", ()).passed:
            self._references = self._originals
            self._originals.append(first)
        may_build_on_it = bool(self._originals) and self._runner.leftovers.has_visible(first.run)
        runs = len(START_METHODS) * (1 if check_only else 2) + may_build_on_it
        self._command.announce(_estimate(first, runs, check_only))
        if may_build_on_it:
            self._run_original_under_fork_again()
            self._part_runs_that_build_on_each_other()
        others = [self._runner.result([], method, _ORIGINAL) for method in START_METHODS]
        self._fixer.observations.add({}, dict.fromkeys([first, *others]))

    def _part_runs_that_build_on_each_other(self) -> None:
        """If each run adds files and prints something else, start all from the first run's files.

        Otherwise little of the output would repeat, and so little would be compared.
        """
        leftovers = self._runner.leftovers
        if not self._originals or leftovers.are_kept_apart:
            return
        first, second = self._originals
        is_same = sorted(first.output.lines) == sorted(second.output.lines)
        if not is_same and leftovers.set_aside(second.run, second.log):
            leftovers.keep_apart(
                "Each run adds files to the project. Those of the first run are in place, and "
                "those of the others were moved next to their logs."
            )
            self._originals.remove(first)

    def _run_original_under_fork_again(self) -> None:
        execution = self._runner.run([], "fork", f"{_ORIGINAL} again")
        if self._judge([], "fork", ()).passed:
            self._originals.append(execution)
        else:
            self._originals.clear()
            self._notes.append(
                "The original passed under fork and then failed, so its output is no reference."
            )

    def fix(self) -> Outcome:
        """Fix until spawn passes or no fix is left, with no start method the worse for it."""
        outcome = self._fixer.fix()
        while True:
            outcome = self._fix_what_spawn_shows(outcome)
            method = next((m for m in START_METHODS if self._harm(outcome, m)), None)
            if method is None:
                return outcome
            if method not in self._double_checked:
                self._double_check(outcome, method)
                continue
            if self._was_chance(outcome, method):
                continue
            guilty, trial = self._bisect(outcome, method)
            result = self._judge(trial.changes, method, self._references_for(trial.changes))
            if result.state == "differs" and self._has_mended_shared_handle(guilty, outcome):
                self._accept_new_output(guilty, trial, result)
            else:
                self._take_back(guilty, method, self._harm(trial, method) or result.error)
                outcome = self._fixer.fix()

    def _fix_what_spawn_shows(self, outcome: Outcome) -> Outcome:
        while outcome.changes and not self._judge(outcome.changes, "spawn", ()).passed:
            if self._rounds >= _MOST_ROUNDS_OF_EVIDENCE:
                self._notes.append(f"Stopped after {self._rounds} rounds of fixes; run it again.")
                break
            failed = self._runner.result(outcome.changes, "spawn", _REWRITTEN)
            self._fixer.observations.add(outcome.texts, [failed])
            earlier, outcome = outcome, self._fixer.fix()
            if outcome.texts == earlier.texts:
                break
            self._rounds += 1
        return outcome

    def _judge(
        self,
        changes: Sequence[FileChange],
        method: str,
        references: Sequence[Execution],
        what: str = _REWRITTEN,
    ) -> RunResult:
        execution = self._runner.result(changes, method, what if changes else _ORIGINAL)
        peer = self._runner.known(changes, "spawn" if method == "fork" else "fork")
        result = judge(self._runner, execution, references, peer)
        if result.state == "differs" and references is self._originals and len(references) == 1:
            self._run_original_under_fork_again()  # Only what it prints twice counts.
            return judge(self._runner, execution, references, peer)
        return result

    def _harm(self, outcome: Outcome, method: str, what: str = _REWRITTEN) -> str | None:
        """A clause on how the command does worse with these fixes, if it does."""
        before = self._judge([], method, self._originals)
        after = self._judge(outcome.changes, method, self._references_for(outcome.changes), what)
        return after.harm_since(before) if outcome.changes else None

    def _references_for(self, changes: Sequence[FileChange]) -> list[Execution]:
        """The runs whose output must be repeated. With no original to go by, these files' own."""
        if not changes or self._references:
            return self._references if changes else self._originals
        if "fork" not in START_METHODS or not self._judge(changes, "fork", ()).passed:
            return []
        return self._twice_under_fork(changes)

    def _double_check(self, outcome: Outcome, method: str) -> None:
        """Run the original once more before a fix is blamed: the command may be unsteady."""
        self._double_checked.add(method)
        differs = self._judge(outcome.changes, method, self._references).state == "differs"
        if self._originals and (differs or method == "fork"):
            self._run_original_under_fork_again()
        before = self._judge([], method, self._originals)
        if before.suite or (method != "fork" and before.passed):
            self._runner.run([], method, f"{_ORIGINAL} again")

    def _was_chance(self, outcome: Outcome, method: str) -> bool:
        """Whether the harm fails to repeat, as with a race of the program's own.

        An unsafe fix gets no second chance: the race may be its doing.
        """
        if any(each.fixed and each.safety == "unsafe" for each in outcome.findings):
            return False
        harm = self._harm(outcome, method) or ""
        for _ in range(_RUNS_TO_CLEAR_A_FAILURE):
            self._runner.run(outcome.changes, method, f"{_REWRITTEN} again")
            if self._harm(outcome, method):
                return False
        self._notes.append(
            f"Once under {method}, {harm.rstrip('.')}. That did not happen in "
            f"{_RUNS_TO_CLEAR_A_FAILURE} more runs, so no fix was blamed. Look for a race."
        )
        return True

    def _bisect(self, outcome: Outcome, method: str) -> tuple[Finding, Outcome]:
        """The first fix that does harm, with the outcome of it and of those before it."""
        fixed = {each.key: each for change in outcome.changes for each in change.findings}
        # Until a shared handle is mended, the output may vary. Unsafe fixes take the blame first.
        suspects = sorted(
            (each for key, each in fixed.items() if key not in self._accepted),
            key=lambda each: (each.rule not in _HANDLE_RULES, each.safety == "unsafe", each.key),
        ) or sorted(fixed.values(), key=lambda each: each.key)
        trials = {len(suspects) - 1: outcome}

        def does_harm(last: int) -> bool:
            trials[last] = self._fixer.fix(without=suspects[last + 1 :])
            return bool(self._harm(trials[last], method, f"{last + 1} of {len(suspects)} fixes"))

        index = bisect_left(range(len(suspects) - 1), True, key=does_harm)
        return suspects[index], trials[index]

    def _has_mended_shared_handle(self, guilty: Finding, outcome: Outcome) -> bool:
        """Whether the output changed because the original was wrong, and all methods now agree."""
        if guilty.rule not in _HANDLE_RULES or guilty.key in self._accepted:
            return False
        if not self._originals or not self._agree(outcome.changes):
            return False
        if guilty.rule == "shared-handle":
            return True
        # Any eager handle is inherited under fork. The question is whether that mattered.
        if sys.platform != "linux":
            return any(each.run.events("moved") for each in self._originals)
        unshared = self._runner.run_with_unshared_offsets()
        return judge(self._runner, unshared, self._originals, None).state == "differs"

    def _agree(self, changes: Sequence[FileChange]) -> bool:
        references = self._twice_under_fork(changes)
        return all(self._judge(changes, method, references).passed for method in START_METHODS)

    def _twice_under_fork(self, changes: Sequence[FileChange]) -> list[Execution]:
        latest = self._runner.result(changes, "fork", _REWRITTEN)
        if latest not in self._earlier:
            again = self._runner.run(changes, "fork", f"{_REWRITTEN} again")
            self._earlier[again], latest = latest, again
        return [self._earlier[latest], latest]

    def _accept_new_output(self, guilty: Finding, trial: Outcome, result: RunResult) -> None:
        self._references = self._twice_under_fork(trial.changes)
        self._accepted = {each.key for change in trial.changes for each in change.findings}
        self._accepted.add(guilty.key)
        self._notes.append(
            f"The output changed: {result.error}. Forked workers shared `{guilty.symbol}`, "
            "which made the original wrong, and all start methods now agree."
        )

    def _take_back(self, guilty: Finding, method: str, cause: str) -> None:
        self._taken_back.append(TakenBack(guilty, method, cause))
        self._fixer.taken_back[guilty.key] = Refusal(
            f"its fix was tried, and taken back: under {method}, {cause}",
            "make the change by hand",
        )
        if guilty.key in self._accepted:
            self._references, self._accepted = self._originals, set()

    def _check_that_it_repeats(self) -> None:
        """A failure that does not point to workers may be that of any run after the first."""
        for method in START_METHODS:
            if self._judge([], method, self._originals).passed or len(self._originals) != 1:
                continue
            if not self._runner.result([], method, _ORIGINAL).has_worker_error:
                self._run_original_under_fork_again()

    def verdict(self, outcome: Outcome, check_only: bool) -> Verdict:
        if not outcome.changes:
            self._check_that_it_repeats()
        changes, references = outcome.changes, self._references_for(outcome.changes)
        before = {method: self._judge([], method, self._originals) for method in START_METHODS}
        runs = {method: self._runner.result(changes, method, _REWRITTEN) for method in before}
        observations = self._fixer.observations
        left = [each for each in outcome.findings if not each.fixed]
        final = {}
        for method, execution in runs.items():
            final[method] = result = self._judge(changes, method, references)
            if result.state in ("failed", "differs"):
                nearest = observations.nearest(outcome.texts, execution, left)
                final[method] = replace(result, nearest=nearest)
        sites = (
            observations.sites({}, (self._runner.result([], m, _ORIGINAL) for m in before)),
            observations.sites(outcome.texts, runs.values()),
        )
        self._notes += self._runner.leftovers.notes
        pinned = self._runner.result([], "spawn", _ORIGINAL).worker_methods
        if "fork" in pinned - runs["spawn"].worker_methods:
            self._notes.append("The original asked for fork by name, in its spawn run too.")
        for trouble in runs["spawn"].troubles[:1] if final["spawn"].passed else ():
            self._notes.append(f"It passes though {trouble}. The original does the same.")
        fixed = [each for each in outcome.findings if each.fixed]
        is_exercised = {each: observations.is_exercised(each, *sites) for each in fixed}
        return Verdict(
            self._command.line,
            before=final if check_only else before,
            after={} if check_only else final,
            worker_methods=runs["spawn"].worker_methods,
            exercised=tuple(each for each in fixed if is_exercised[each]),
            unexercised=tuple(each for each in fixed if not is_exercised[each]),
            taken_back=tuple(self._taken_back),
            notes=tuple(
                dict.fromkeys([*self._notes, *_notes(before["spawn"], final["spawn"], references)])
            ),
        )


def _notes(before: RunResult, after: RunResult, references: Sequence[Execution]) -> Iterator[str]:
    """What the table does not show of the runs under spawn."""
    outputs = [reference.output for reference in references]
    if after.passed and outputs and outputs[0].lines and not steady_lines(outputs):
        yield "No line of the output is the same from run to run, so none was compared."
    if before.suite and after.suite and len(after.suite.failed) < len(before.suite.failed):
        was, now = len(before.suite.failed), len(after.suite.failed)
        yield f"Under spawn, the number of failing tests went from {was} to {now}."


def _estimate(first: Execution, runs: int, check_only: bool) -> str:
    seconds = first.run.seconds
    total = max(seconds * runs, 1)
    duration = f"{total:.0f} s" if total < 120 else f"{total / 60:.0f} minutes"
    idle = "" if first.worker_methods else ", and started no worker"
    more = "" if check_only else ", and more for each round of fixes or fix taken back"
    return f"The first run took {seconds:.1f} s{idle}. Expect {runs} runs, about {duration}{more}."
