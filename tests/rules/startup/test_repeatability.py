"""`X` stays importable only if each worker would compute the same as the parent."""

import pytest

from support import rewrite

SCRIPT = """\
import datetime, multiprocessing, random, time
import numpy as np, pandas as pd, torch, lib
from sklearn.model_selection import train_test_split
{}
def task(item):
    return X
multiprocessing.Pool(2).map(task, [1])
"""
DIFFERENT = [
    "random.seed(0)\nX = np.random.rand(3)",
    "np.random.seed(0)\nX = torch.randn(3)",
    "torch.cuda.manual_seed(0)\nX = torch.randn(3)",
    "random.Random(1).seed(0)\nX = random.random()",
    "lib.Env().seed(0)\nX = random.random()",
    "random.seed()\nX = random.random()",
    "SEED = None\nrandom.seed(SEED)\nX = random.random()",
    "random.seed(0)\nrandom.seed()\nX = random.random()",
    "args = lib.parse()\nif args.seed:\n    random.seed(args.seed)\nX = random.random()",
    "X = np.random.default_rng(None).random()",
    "X = random.SystemRandom().random()",
    "X = pd.read_csv('a').sample(3)",
    "X, rest = train_test_split([1, 2])",
    "X = datetime.datetime.today()",
    "X = datetime.date.today()",
    "X = pd.Timestamp.now()",
    "X = time.asctime()",
    "X = time.time()",
    "np.random.seed(0)\nX = np.random.rand(3)",
    "X = list({'a': 1}.keys() | {'b': 2}.keys())",
    "X = lib.load()",
]
SAME = [
    "X = np.arange(3) * 2",
    "X = pd.read_csv('a')",
    "X = sorted({'a', 'b'})",
    "X = {'a', 'b'} | {'c'}",
    "X = datetime.timedelta(days=1)",
]


@pytest.mark.parametrize("code", DIFFERENT)
def test_a_value_of_its_own_is_handed_over(code, tmp_path):
    result = rewrite(tmp_path, SCRIPT.format(code))
    assert result.summary == ["main-guard <module> fixed"]
    assert "initargs=(X,)" in result.texts["main.py"]


@pytest.mark.parametrize("code", SAME)
def test_a_repeatable_value_stays_importable(code, tmp_path):
    result = rewrite(tmp_path, SCRIPT.format(code))
    assert result.summary == ["main-guard <module> fixed"]
    assert f"\n{code}\n" in result.texts["main.py"]
