"""Rewritten, a generated program prints under every start method what it printed under fork.

Set `SAFEIFY_SEEDS` to try more programs than the suite does.
"""

import os
import random
import textwrap

import pytest

from support import rewrite, write_files
from support.programs import START_METHODS, run_program

SEEDS = range(int(os.environ.get("SAFEIFY_SEEDS", "10")))

# Each is what conf.py has, what main.py has, what sets it to `{v}`, and what reads it.
# `{n}` is its name.
GLOBALS = {
    "unbound on import": ("", "", "{n} = {v}", "{n}"),
    "with a default": ("", "{n} = 0", "{n} = {v}", "{n}"),
    "by a setter": (
        "",
        "{n} = None\ndef set_{n}(value):\n    global {n}\n    {n} = [value]",
        "set_{n}({v})",
        "{n}",
    ),
    "only by a setter": (
        "",
        "def set_{n}(value):\n    global {n}\n    {n} = value",
        "set_{n}({v})",
        "{n}",
    ),
    "a list": ("", "{n} = [0]", "{n}.append({v})", "{n}"),
    "a list, by its alias": ("", "{n} = []\n{n}_too = {n}", "{n}.append({v})", "{n}_too"),
    "a default argument": (
        "",
        "{n} = []\ndef get_{n}(held={n}):\n    return [held, len({n})]",
        "{n}.append({v})",
        "get_{n}()",
    ),
    "another module's": ("{n} = 0", "", "conf.{n} = {v}", "conf.{n}"),
    "behind a getter": (
        "{n} = 0\ndef get_{n}():\n    return {n}",
        "",
        "conf.{n} = {v}",
        "conf.get_{n}()",
    ),
    "an imported dict": ("{n} = {{'a': 0}}", "from conf import {n}", "{n}['a'] = {v}", "{n}"),
    "a dict that shrinks": (
        "{n} = dict.fromkeys(range(100))",
        "from conf import {n} as {n}_here",
        "conf.{n}.pop({v})",
        "sum({n}_here)",
    ),
    "a set": ("{n} = set()", "", "conf.{n}.add({v})", "sorted(conf.{n})"),
    "a counter": (
        "import collections\n{n} = collections.Counter('a')",
        "",
        "conf.{n}.update(['a'] * {v})",
        "conf.{n}['a']",
    ),
    "a class attribute": ("", "class {n}:\n    size = 0", "{n}.size = {v}", "{n}().size"),
    "a new class attribute": ("class {n}:\n    pass", "", "conf.{n}.size = {v}", "conf.{n}.size"),
    "a settings object": (
        "class Kind_{n}:\n    def __init__(self):\n        self.size = 0\n"
        "    def load(self, **values):\n        vars(self).update(values)\n{n} = Kind_{n}()",
        "from conf import {n}",
        "{n}.load(size={v})",
        "{n}.size",
    ),
    "a namespace": (
        "",
        "import argparse\n{n} = argparse.Namespace(size=0)",
        "{n}.size += {v}",
        "{n}.size",
    ),
}
# Each is what main.py has, and what runs `task{s}`. `{between}` may change the globals again.
STARTS = {
    "pool": ("", "with mp.Pool(1) as pool:\n    pool.map(task{s}, [{s}])"),
    "pool with an initializer": (
        "def greet{s}(word):\n    print(word, flush=True)",
        "with mp.Pool(1, greet{s}, ('hello',)) as pool:\n    pool.apply(task{s}, ({s},))",
    ),
    "pool in a function": (
        "def launch{s}():\n    with mp.Pool(1) as pool:\n        pool.map(task{s}, [{s}])",
        "launch{s}()",
    ),
    "pool, then a change": (
        "",
        "with mp.Pool(1) as pool:\n    {between}\n    pool.map(task{s}, [{s}])",
    ),
    "executor": ("", "with Executor(1) as executor:\n    executor.submit(task{s}, {s}).result()"),
    "a change, then the executor's first task": (
        "",
        "with Executor(1) as executor:\n    {between}\n    executor.submit(task{s}, {s}).result()",
    ),
    "process": ("", "worker = mp.Process(target=task{s}, args=({s},))\n{start}"),
    "a change, then the process's start": (
        "",
        "worker = mp.Process(target=task{s}, kwargs={{'stage': {s}}})\n{between}\n{start}",
    ),
    "process from a factory": (
        "def make{s}(target):\n    return mp.Process(target=target, args=[{s}])",
        "worker = make{s}(task{s})\n{between}\n{start}",
    ),
    "subclass": (
        "class Worker{s}(mp.Process):\n    def run(self):\n        task{s}({s})",
        "worker = Worker{s}()\n{between}\n{start}",
    ),
}
HEAD = (
    "import multiprocessing as mp\n"
    "from concurrent.futures import ProcessPoolExecutor as Executor\n"
    "import conf"
)
START = "worker.start()\nworker.join()\nassert worker.exitcode == 0"


def generate(seed):
    chance = random.Random(seed)
    numbers = iter(chance.sample(range(1, 100), 60))
    chosen = chance.sample(sorted(GLOBALS), chance.randint(1, 3))
    kinds = {f"G{index}": GLOBALS[kind] for index, kind in enumerate(chosen)}
    conf = [kind[0].format(n=name) for name, kind in kinds.items()]
    top = [kind[1].format(n=name) for name, kind in kinds.items()]

    def setting(name):
        return kinds[name][2].format(n=name, v=f"int('{next(numbers)}')")

    work, known = [], []
    for stage in range(chance.randint(1, 3)):
        changed = chance.sample(sorted(kinds), chance.randint(1, len(kinds)))
        known = sorted({*known, *changed})
        reads = ", ".join(kinds[name][3].format(n=name) for name in known)
        top.append(f"def task{stage}(stage):\n    print(stage, {reads}, flush=True)")
        helper, start = STARTS[chance.choice(sorted(STARTS))]
        top.append(helper.format(s=stage))
        work += [*map(setting, changed), f"print('stage {stage}', flush=True)"]
        work.append(start.format(s=stage, between=setting(chance.choice(known)), start=START))
    body = "\n".join(work)
    style = chance.choice(["guard", "main", "bare"])
    if style == "main":
        body = f"global {', '.join(kinds)}\n{body}"
        top.append(f"def main():\n{textwrap.indent(body, '    ')}")
        body = "main()"
    if style != "bare":
        body = f"if __name__ == '__main__':\n{textwrap.indent(body, '    ')}"
    return {
        "main.py": "\n".join(filter(None, [HEAD, *top, body])) + "\n",
        "conf.py": "\n".join(filter(None, ["NAME = 'conf'", *conf])) + "\n",
    }


@pytest.mark.skipif("fork" not in START_METHODS, reason="fork gives the right output")
@pytest.mark.parametrize("seed", SEEDS)
def test_fresh_workers_get_what_forked_ones_had(seed, tmp_path):
    write_files(tmp_path, generate(seed))
    expected = run_program(tmp_path, "fork")
    assert expected.returncode == 0, expected.stderr
    result = rewrite(tmp_path)
    text = result.texts["main.py"]
    assert result.findings
    assert [finding.message for finding in result.findings if not finding.fixed] == [], text
    assert text.count("__main__") == 1, text
    for method in START_METHODS:
        run = run_program(tmp_path, method)
        assert (run.returncode, run.stdout) == (0, expected.stdout), f"{method}\n{text}{run.stderr}"
    assert rewrite(tmp_path).findings == []
