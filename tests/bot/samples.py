from dataclasses import replace

from safeify.bot.result import Result
from safeify.findings import Finding, Step


def finding(**fields):
    sample = Finding(
        rule="local-function",
        path="train.py",
        line=5,
        end_line=6,
        symbol="run.<locals>.double",
        problem="`double` is defined inside `run`, so pickle cannot find it.",
        error="AttributeError: Can't pickle local object 'run.<locals>.double'",
        remedy="Moved to module level.",
        fixable=True,
        fixed=True,
        confidence="certain",
        route=(Step("train.py", 5, "defined here"), Step("train.py", 9, "sent by `Pool.map`")),
    )
    return replace(sample, **fields)


def result(*findings, **fields):
    return replace(Result("pull-request", ".", "c0ffee", "7ree", findings=findings), **fields)
