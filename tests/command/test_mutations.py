"""Mutated programs never crash safeify, and are never damaged by it.

MUTANTS=100 runs a longer search: that many of each golden case.
"""

import ast
import io
import os
import random
import re
import tokenize
import warnings

import pytest

from safeify.sources.reading import decode
from support import write_files
from support.golden import CASES, contents

SEEDS = range(int(os.environ.get("MUTANTS", 1)))
REWRITTEN = {"/".join(c.folder.parts[-2:]): c for c in CASES if (c.folder / "after").is_dir()}
WORD = rb"[A-Za-z_]\w*"
SCRAPS = [b"\r\n", b"\r", b"\t", b"\f", b"\\\n", b"\xff", b"\0", b"(", b"'", b"*", "é".encode()]
STATEMENTS = [b"pass", b"# kept", b"del %s", b"global %s", b"%s = None", b"%s: int", b"return %s"]


def mutate(source, rng):
    lines = source.splitlines(keepends=True) or [b"\n"]
    here, there = rng.randrange(len(lines)), rng.randrange(len(lines))
    line, word = lines[here], rng.choice(re.findall(WORD, source) or [b"x"])
    indent = re.match(rb"[ \t]*", line)[0]
    cut = rng.randrange(len(line) + 1)
    old = rng.choice(re.findall(WORD, line) or [b"x"])
    lines[here] = rng.choice(
        [
            b"",
            line + line,
            line + lines[there],
            indent + lines[there].lstrip(),
            line.replace(old, word),
            line.replace(old, b"(%s)" % old, 1),
            line.rstrip() + b"  # remark\n",
            line.rstrip() + b"; %s\n" % word,
            line.replace(b"(", b"(  # inside\n", 1),
            line.replace(b" = ", b" = \\\n", 1),
            indent + b"if %s: " % word + line.lstrip(),
            indent + rng.choice(STATEMENTS).replace(b"%s", word) + b"\n" + line,
            line[:cut] + rng.choice(SCRAPS) + line[cut:],
        ]
    )
    return b"".join(lines)


def compiles(source, flags=0):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(source, "mutant", "exec", flags)
        except (SyntaxError, ValueError):
            return False
    return True


def comments(source):
    tokens = tokenize.generate_tokens(io.StringIO(decode(source)).readline)
    return {token.string.strip("# \t\f") for token in tokens if token.type == tokenize.COMMENT}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", REWRITTEN)
def test_mutant(safeify, tmp_path, name, seed):
    # Seeded by name, so that a new case leaves the mutants of the others as they are.
    case, rng = REWRITTEN[name], random.Random(f"{name} {seed}")
    before = contents(case.folder / "before")
    for _ in range(rng.randint(1, 4)):
        path = rng.choice([path for path in before if path.endswith(".py")])
        # Mostly programs that parse, since only they get past the reader.
        mutants = [mutate(before[path], rng) for _ in range(rng.choice([1, 6, 6, 6]))]
        before[path] = next((m for m in mutants if compiles(m, ast.PyCF_ONLY_AST)), mutants[0])
    write_files(tmp_path, before)

    assert safeify("--no-cache", *case.args, tmp_path).code in (0, 1)
    after = contents(tmp_path)
    assert before.keys() <= after.keys() <= {*before, *contents(case.expected())}
    for path in (path for path in before if path.endswith(".py") and after[path] != before[path]):
        # `return` outside a function parses, and fails only when it is compiled.
        assert compiles(after[path], 0 if compiles(before[path]) else ast.PyCF_ONLY_AST)
        homes = [path, *after.keys() - before.keys()]  # A comment may move to a new module.
        kept = [comment for home in homes for comment in comments(after[home])]
        assert all(any(old in new for new in kept) for old in comments(before[path]))
    assert safeify("--no-cache", *case.args, tmp_path).code in (0, 1)
    assert contents(tmp_path) == after
