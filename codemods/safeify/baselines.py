"""`--baseline` and `--update-baseline`, over all the workspaces of a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from safeify.report.result import Report, Result
from safeify.sources.baseline import Baseline, Entry, checked_entries, read_baseline, write_baseline
from safeify.sources.configuration import shown
from safeify.sources.usage import UsageProblem
from safeify.sources.workspace import Workspace
from safeify.wording import count


class Baselines:
    """The baseline files of a run. The packages of a monorepo may share one, or have their own."""

    def __init__(self, workspaces: Sequence[Workspace], *, to_update: bool) -> None:
        files = dict.fromkeys(workspace.settings.baseline for workspace in workspaces)
        if to_update and None in files:
            raise UsageProblem("--update-baseline needs --baseline FILE, or the setting `baseline`")
        self._to_update = to_update
        self._entries = {file: read_baseline(file, to_update=to_update) for file in files if file}

    def entries(self, workspace: Workspace) -> list[Entry]:
        """Those that hide findings in this run."""
        file = workspace.settings.baseline
        return self._entries[file] if file and not self._to_update else []

    def matcher(self, workspace: Workspace, sources: Mapping[str, bytes]) -> Baseline | None:
        file = workspace.settings.baseline
        return Baseline(file, self.entries(workspace), workspace.root, sources) if file else None

    def stale(self, results: Sequence[Result]) -> list[str]:
        """The entries that the run looked for and did not find, described."""
        stale: list[Entry] = []
        for file, entries in self._entries.items():
            own = _using(file, results)
            found = Counter(entry for result in own for entry in result.accepted)
            stale += (Counter(_checked(file, entries, own)) - found).elements()
        return [f"{entry.path}: {entry.rule} `{entry.symbol}`" for entry in stale]

    def update(self, results: Sequence[Result]) -> Report:
        """Write the findings. Entries for files and rules that the run left out are kept."""
        if any(result.crashes for result in results):
            return Report(results)  # some findings are missing
        sentences = []
        for file, entries in self._entries.items():
            own = _using(file, results)
            kept = Counter(entries) - Counter(_checked(file, entries, own))
            for result in own:
                baseline = Baseline(file, (), result.workspace.root, result.sources)
                kept.update(map(baseline.entry_for, result.findings))
            write_baseline(file, kept.elements())
            sentences.append(f"Wrote {count(kept.total(), 'finding')} to {shown(file)}.")
        return Report([replace(result, findings=()) for result in results], updated=sentences)


def _using(file: Path, results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.workspace.settings.baseline == file]


def _checked(file: Path, entries: list[Entry], results: list[Result]) -> list[Entry]:
    unread = [result.workspace.root / place.path for result in results for place in result.unread]
    return checked_entries(file, entries, [result.workspace for result in results], unread)
