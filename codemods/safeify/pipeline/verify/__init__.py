"""`--verify`: runs the user's command before and after, and keeps only what does no harm."""

from safeify.pipeline.verify.loop import verify
from safeify.pipeline.verify.runner import Command
from safeify.pipeline.verify.verdict import RunResult, TakenBack, Verdict
from safeify.pipeline.verify.worktree import recover

__all__ = ["Command", "RunResult", "TakenBack", "Verdict", "recover", "verify"]
