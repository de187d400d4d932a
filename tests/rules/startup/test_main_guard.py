"""In these scripts, `>` marks the lines that must end up under a guard."""

import ast
import re
import textwrap

import pytest

from support import rewrite

HEAD = "import multiprocessing as mp\n"
TASK = "def task(item):\n    return item, X\n"
START = "mp.Pool(2).map(task, [1])\n"
LOADER = (
    "from torch.utils.data import DataLoader\n"
    "def make():\n    return DataLoader([1], num_workers=2)\n"
)


def chain(length, last):
    steps = "".join(f"def step{n}():\n    return step{n + 1}()\n" for n in range(length))
    return f"{steps}def step{length}():\n    return {last}\n"


GUARDED = {
    "a default that only the parent uses": (
        f"import time\nX = 1\n{TASK}def took(since=time.time()):\n    return since\n>{START}"
    ),
    "a seed that fork would have renewed": (
        f"import random\ndef task(item):\n    return random.random()\n>random.seed(0)\n>{START}"
    ),
    "made far down": f"{chain(9, '1')}X = step0()\n{TASK}>{START}",
    "plain call": f"X = 1\n{TASK}def main():\n    {START}>main()\n",
    "handed to a runner": f"import fire\nX = 1\n{TASK}def main():\n    {START}>fire.Fire(main)\n",
    "set-up stays": (
        "import os, sys, warnings\nsys.path.append('..')\nos.environ['A'] = '1'\n"
        f"warnings.simplefilter('ignore')\nX = 1\n{TASK}>os.mkdir('out')\n>{START}"
    ),
    "start method": f"X = 1\n{TASK}>mp.set_start_method('spawn')\n>{START}",
    "registered by a function": (
        f"X = {{}}\n{TASK}def put(key):\n    X[key] = 1\nput(1)\n>print('a')\n>{START}"
    ),
    "filled through an argument": f"X = {{}}\n{TASK}def put(to):\n    to[1] = 1\nput(X)\n>{START}",
    "data that only the parent needs": f"import lib\nX = 1\n{TASK}>rows = lib.load()\n>{START}",
    "a reused name": (
        f"with open('a') as f:\n    X = f.read()\n{TASK}"
        f">{START}>with open('b', 'w') as f:\n>    f.write('1')\n"
    ),
    "changed after the last start": f"X = [1]\n{TASK}>{START}>X.clear()\n>del X\n",
    "rebound to the result": f"X = [1]\n{TASK}>X = {START}",
    "a class made by a call": (
        f"from collections import namedtuple\nX = 1\n{TASK}Row = namedtuple('Row', 'a')\n>{START}"
    ),
    "an optional import": (
        f"try:\n    import lib as X\nexcept ImportError:\n    print(0)\n    X = 1\n{TASK}>{START}"
    ),
    "a function of the parent reads the result": (
        f"X = 1\n{TASK}def show():\n    print(rows)\n>rows = {START}>show()\n"
    ),
    "changed through a part": f"X = [[1]]\n{TASK}for row in X:\n    row.append(2)\n>{START}",
    "changed through an alias": f"X = {{'a': {{}}}}\n{TASK}a = X['a']\na['b'] = 1\n>{START}",
    "a sorted set": f"X = list(enumerate(sorted(set('ab'))))\n{TASK}>{START}",
    "an inherited variable": f"import os\nX = 1\n{TASK}>os.environ['A'] += 'b'\n>{START}",
    "a manager": "def show():\n    print(shared)\n>shared = mp.Manager().dict()\n>show()\n",
    "processes in a list": (
        f"X = 1\n{TASK}>hands = [mp.Process(target=task, args=(1,))]\n"
        ">for hand in hands:\n>    hand.start()\n"
    ),
    "an iterated loader": f"{LOADER}>loader = make()\n>for batch in loader:\n>    print(batch)\n",
    "a model and a seed, which a loader's workers do not need": (
        f"import torch\n{LOADER}class Net(torch.nn.Module):\n    def forward(self):\n"
        "        return size\n>torch.manual_seed(0)\n>size = torch.load('a')\n>list(make())\n"
    ),
    "a loader in a global": (
        f"{LOADER}def train():\n    return list(loader)\n>loader = make()\n>train()\n"
    ),
}
HANDED_OVER = {
    "what would stand between two guards": (
        f"{TASK}open('a', 'w').write('1')\nX = open('a').read()\n{START}"
    ),
    "workers would share a seed": (
        "import random\nrandom.seed(0)\nX = random.random()\n"
        f"def task(item):\n    return X + random.random()\n{START}"
    ),
    "stages differ": (f"X = 1\n{TASK}{START}X = 2\n{START}"),
    "a loop sets it": (f"{TASK}for X in (1, 2):\n    {START}"),
    "from a first stage": (f"{TASK}n = mp.Pool().map(abs, [1])\nX = n[0]\n{START}"),
    "asked of the user": (f"{TASK}X = input()\n{START}"),
    "random": (f"import random\n{TASK}X = random.random()\n{START}"),
    "the time": (f"import time\n{TASK}X = time.strftime('%S')\n{START}"),
    "made by a function that prints": (
        f"{TASK}def load():\n    print('a')\n    return 1\nX = load()\n{START}"
    ),
    "the order of a set": (f"{TASK}X = list(set('ab'))\n{START}"),
    "a folder that is left": (f"import os\n{TASK}X = os.getcwd()\nos.chdir('a')\n{START}"),
    "a file that is removed": (f"import os\n{TASK}X = open('a').read()\nos.remove('a')\n{START}"),
    "an iterator that the parent advances": (f"{TASK}X = iter('a')\nprint(next(X))\n{START}"),
    "a model that is trained": (
        f"import lib\n{TASK}X = lib.Net()\nsgd = lib.SGD(X.parameters())\n"
        f"for _ in 'ab':\n    sgd.step()\n    print('a')\n{START}"
    ),
    "drawn by a sort key": (
        f"import random\n{TASK}X = sorted('ab', key=lambda _: random.random())\n{START}"
    ),
    "made by a field's factory": (
        "import dataclasses, uuid\n@dataclasses.dataclass\nclass Run:\n"
        f"    name: str = dataclasses.field(default_factory=uuid.uuid4)\nX = Run()\n{TASK}{START}"
    ),
    "a variable that is set later": (
        f"import os\n{TASK}X = os.getenv('A')\nos.environ['A'] = 'b'\n{START}"
    ),
    "a variable that is taken": (f"import os\n{TASK}X = os.environ.pop('A')\n{START}"),
    "arguments that change later": (
        f"import sys\n{TASK}X = len(sys.argv)\nsys.argv.append('a')\n{START}"
    ),
    "numbered in a loop over a set": (
        f"{TASK}X = {{}}\nfor w in {{'a', 'b'}}:\n    X[w] = len(X)\n{START}"
    ),
    "drawn far down": (f"import random\n{chain(4, 'random.random()')}X = step0()\n{TASK}{START}"),
    "read far down": (f"X = input()\n{chain(9, 'X')}def task(item):\n    return step0()\n{START}"),
    "added arguments, which workers inherit": (
        f"import sys\nsys.argv += ['a']\nX = len(sys.argv)\n{TASK}{START}"
    ),
    "a message far down": f"{chain(4, 'print(1)')}X = step0()\n{TASK}{START}",
    "prepared by its own methods": f"import lib\nX = lib.Model()\nX.eval()\n{TASK}{START}",
    "seeded": f"import random\nrandom.seed(0)\nX = random.random()\n{TASK}{START}",
    "only added to by workers": (
        f"import lib\nX = lib.make()\ndef task(item):\n    X.append(item)\n{START}"
    ),
}
REFUSED = {
    "task defined twice": (f"X = 1\n{TASK}{START}{TASK}{START}", "line 6 changes"),
    "drawn in a class": (
        f"import random\nclass X:\n    n = random.random()\n{TASK}{START}",
        "random",
    ),
    "drawn for a default": (
        f"import random\ndef task(item, n=random.random()):\n    return n\n{START}",
        "random.random",
    ),
    "a log that each worker would empty": (
        "import logging\nlogging.basicConfig(filename='a', filemode='w')\n"
        f"def task(item):\n    logging.error(item)\n{START}",
        "workers log",
    ),
    "looked up by name": (
        f"import lib\nY = lib.load()\ndef task(name):\n    return globals()[name]\n{START}",
        "may want `Y`",
    ),
}
SOUND = {
    "guarded backwards": f"X = 1\n{TASK}if __name__ != '__main__':\n    pass\nelse:\n    {START}",
    "guarded in the function": (
        f"X = 1\n{TASK}def go():\n    if mp.parent_process():\n        return\n    {START}go()\n"
    ),
    "never called": f"X = 1\n{TASK}def main():\n    {START}",
    "a pinned fork": f"X = 1\n{TASK}mp.get_context('fork').Pool(2).map(task, [1])\n",
    "threads": f"import multiprocessing.dummy as d\nX = 1\n{TASK}d.Pool(2).map(task, [1])\n",
    "a loader used under the guard": (
        f"{LOADER}rows = make()\nprint(len(rows))\nif __name__ == '__main__':\n    list(rows)\n"
    ),
    "an executor used under the guard": (
        "from concurrent.futures import ProcessPoolExecutor\nexecutor = ProcessPoolExecutor()\n"
        "if __name__ == '__main__':\n    executor.submit(abs, 1)\n"
    ),
    "a forced start method": (
        f"mp.set_start_method('spawn', force=True)\nX = 1\n{TASK}"
        f"if __name__ == '__main__':\n    {START}"
    ),
}


def marked(text):
    """Undoes the guards, and marks their lines."""
    lines = text.split("\n")
    for node in ast.parse(text).body:
        if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
            lines[node.lineno - 1] = ""
            for index in range(node.lineno, node.end_lineno):
                lines[index] = lines[index] and ">" + lines[index][4:]
    return "".join(f"{line}\n" for line in lines if line)


@pytest.mark.parametrize("shape", GUARDED)
def test_guarded(shape, tmp_path):
    expected = HEAD + GUARDED[shape]
    result = rewrite(tmp_path, re.sub("(?m)^>", "", expected))
    assert result.summary == ["main-guard <module> fixed"], result.findings
    assert marked(result.texts["main.py"]) == expected


@pytest.mark.parametrize("shape", HANDED_OVER)
def test_what_is_not_shown_to_repeat_is_guarded_and_handed_over(shape, tmp_path):
    result = rewrite(tmp_path, HEAD + HANDED_OVER[shape])
    assert result.summary == ["main-guard <module> fixed"], result.findings
    _, guarded = result.texts["main.py"].split("if __name__")
    assert "initargs=(X,)" in guarded or "partial(task, X)" in guarded


@pytest.mark.parametrize("shape", REFUSED)
def test_refused(shape, tmp_path):
    source, words = REFUSED[shape]
    result = rewrite(tmp_path, HEAD + source)
    assert not result.changes
    (found,) = [finding for finding in result.findings if finding.rule == "main-guard"]
    assert words in found.message


@pytest.mark.parametrize("shape", SOUND)
def test_sound(shape, tmp_path):
    assert rewrite(tmp_path, HEAD + SOUND[shape]).findings == []


@pytest.mark.parametrize("other", [{"app.py": "import lib.pools"}, {"lib/__init__.py": ""}])
def test_a_module_that_may_be_imported_is_only_reported(other, tmp_path):
    result = rewrite(tmp_path, {"lib/pools.py": HEAD + "POOL = mp.Pool(2)\n", **other})
    assert result.summary == ["main-guard <module> left"]
    assert not result.changes


def test_unrelated_files_hide_no_start(tmp_path):
    files = {f"unrelated/m{number}.py": "" for number in range(450)}
    files["steps.py"] = HEAD + chain(8, "mp.Pool(2).map(abs, [1])")
    files["main.py"] = "import steps\nsteps.step0()\n"
    assert rewrite(tmp_path, files).summary == ["main-guard <module> fixed"]


def test_the_main_module_of_a_package_is_not_imported_again(tmp_path):
    assert rewrite(tmp_path, {"app/__main__.py": f"{HEAD}mp.Pool(2).map(abs, [1])"}).findings == []


def test_a_start_method_set_on_import_joins_the_guard(tmp_path):
    head, choice = f"{HEAD}X = 1\n{TASK}", "mp.set_start_method('spawn')\n"
    guard = "if __name__ == '__main__':\n"
    result = rewrite(tmp_path, f"{head}\n{choice}{guard}    {START}")
    assert result.texts["main.py"] == f"{head}\n{guard}    {choice}    {START}"


GUARD = "if __name__ == '__main__':\n"


def test_start_up_code_sinks_past_definitions_to_share_one_guard(tmp_path):
    result = rewrite(tmp_path, f"{HEAD}\nprint('a')\n\nX = 1\n{TASK}\n{START}")
    assert (
        result.texts["main.py"] == f"{HEAD}\nX = 1\n{TASK}\n\n{GUARD}    print('a')\n\n    {START}"
    )


@pytest.mark.parametrize("lead_in", ["", "n = 0\nn = 1\n"])
def test_a_banner_and_a_counter_stay_with_their_stage(lead_in, tmp_path):
    early, stage = "# == Hello ==\n\nprint('a')\n", f"# == Work ==\n\n{lead_in}{START}"
    result = rewrite(tmp_path, f"{HEAD}\n{early}\nX = 1\n{TASK}\n{stage}")
    guarded = textwrap.indent(f"{early}\n{stage}", "    ")
    assert result.texts["main.py"] == f"{HEAD}\nX = 1\n{TASK}\n\n{GUARD}{guarded}"


def test_it_sinks_into_a_guard_that_is_there(tmp_path):
    head, tail = f"{HEAD}\n", f"X = 1\n{TASK}\n{GUARD}"
    result = rewrite(tmp_path, f"{head}pool = mp.Pool()\n\n{tail}    pool.map(task, [1])\n")
    assert (
        result.texts["main.py"] == f"{head}{tail}    pool = mp.Pool()\n\n    pool.map(task, [1])\n"
    )


def test_it_does_not_sink_past_a_definition_that_replaces_what_it_calls(tmp_path):
    twice = "def show():\n    print({})\n"
    source = f"{HEAD}X = 1\n{TASK}{twice.format(1)}show()\n{twice.format(2)}{START}"
    assert rewrite(tmp_path, source).texts["main.py"].count("__main__") == 2


@pytest.mark.parametrize("under", ["import math as X\n", "class Base: ...\nclass X(Base): ...\n"])
def test_what_workers_need_comes_out_from_under_the_guard(under, tmp_path):
    source = HEAD + TASK + GUARD + textwrap.indent(under + START, "    ")
    result = rewrite(tmp_path, source)
    assert result.summary == ["main-guard X fixed"]
    assert result.texts["main.py"].endswith(f"{GUARD}    {START}")


@pytest.mark.parametrize(
    ("under", "words"),
    [
        ("size = int(input())\nclass X:\n    width = size\n", "needs `size`"),
        ("if mp:\n    import X\n", "inside another statement"),
    ],
)
def test_what_rests_on_the_guard_stays_under_it(under, words, tmp_path):
    result = rewrite(tmp_path, HEAD + TASK + GUARD + textwrap.indent(under + START, "    "))
    assert not result.changes
    assert words in result.findings[0].message


def test_tabs_comments_and_strings_survive(tmp_path):
    head = f"{HEAD}def task(item):\n\treturn item\n\n\n"
    result = rewrite(tmp_path, f"{head}# Go.\n{START}print('''a\nb''')  # Done.\n")
    assert result.texts["main.py"] == (
        f"{head}if __name__ == \"__main__\":\n\t# Go.\n\t{START}\tprint('''a\nb''')  # Done.\n"
    )
