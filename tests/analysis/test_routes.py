"""One language feature in each program. `HAZARD` is a lambda that is sent; `SAFE` is not."""

import textwrap

import pytest

from support import make_project

HEADER = """\
import functools, pickle
from multiprocessing import Pool, Process

def send(value):
    Process(target=print, args=(value,)).start()

"""

PROGRAMS = {
    "assignment": "a = HAZARD; b = a; c = SAFE; send(b)",
    "rebinding": "a = SAFE\na = HAZARD\nsend(a)",
    "binding after the send": "a = HAZARD\nsend(a)\na = SAFE",
    "either branch": "if input():\n    a = HAZARD\nelse:\n    a = HAZARD\nsend(a)",
    "a branch that returns": """
        def pick():
            a = HAZARD
            if input():
                a = SAFE
                return None
            return a
        send(pick())
    """,
    "a loop brings a binding round": "a = None\nfor _ in 'ab':\n    send(a)\n    a = HAZARD",
    "conditional expression": "send(HAZARD if input() else None or HAZARD)",
    "walrus": "print(a := HAZARD)\nsend(a)",
    "unpacking": "a, b = HAZARD, SAFE\nsend(a)",
    "list": "send([1, (2, HAZARD)])",
    "list index": "pair = [SAFE, HAZARD]\nsend(pair[1])",
    "append": "steps = []\nsteps.append(HAZARD)\nsend(steps)",
    "dict key": "table = {'a': HAZARD, 'b': SAFE}\nsend(table['a'])",
    "dict get": "table = dict(a=HAZARD, b=SAFE)\nsend(table.get('a'))",
    "item assignment": "table = {}\ntable['a'] = HAZARD\nsend(table)",
    "comprehension": "send([step for step in (HAZARD, HAZARD)])",
    "zip": "for a, b in zip([HAZARD], [SAFE]):\n    send(a)",
    "defaultdict": "import collections\nsend(collections.defaultdict(HAZARD))",
    "partial": "send(functools.partial(print, key=HAZARD))",
    "return": "def make():\n    return HAZARD\nsend(make())",
    "calls match returns": "def same(x):\n    return x\nsend(same(HAZARD))\nsame(SAFE)",
    "keyword": "def second(a, b):\n    return b\nsend(second(b=HAZARD, a=SAFE))",
    "default": "def run(step=HAZARD):\n    send(step)\nrun()",
    "unused default": "def run(step=SAFE):\n    send(step)\nrun(HAZARD)",
    "star arguments": "def run(*a, **k):\n    send(k['x'])\nrun(SAFE, x=HAZARD, y=SAFE)",
    "constant argument picks a branch": """
        def pick(kind):
            if kind == 'a':
                return HAZARD
            return SAFE
        send(pick('a'))
    """,
    "a loop changes a constant argument": """
        def pick(size):
            step = None
            for _ in 'ab':
                size = size + size
            if size > 2:
                step = HAZARD
            return step
        send(pick(2))
    """,
    "isinstance": """
        def run(steps):
            if isinstance(steps, (list, tuple)):
                send(steps)
        run([HAZARD])
        run(SAFE)
    """,
    "yield": "def steps():\n    yield HAZARD\nfor step in steps():\n    send(step)",
    "context manager": """
        import contextlib
        @contextlib.contextmanager
        def lent():
            yield HAZARD
        with lent() as step:
            send(step)
    """,
    "capture": """
        def make():
            inner = HAZARD
            other = SAFE
            return functools.partial(print, inner)
        send(make())
    """,
    "global": "def set_up():\n    global step\n    step = HAZARD\nset_up()\nsend(step)",
    "attribute": """
        class Job:
            def __init__(self, step):
                self.step = step
        send(Job(HAZARD))
        Job(SAFE)
    """,
    "a constant argument rules out a store": """
        class Job:
            def __init__(self, verbose=False):
                if verbose:
                    self.log = SAFE
                else:
                    self.log = HAZARD
        send(Job())
        Job(verbose=True)
    """,
    "stored while a generator runs": """
        class Job:
            def items(self):
                self.current = SAFE
                yield 1
        send(Job())
    """,
    "attribute set from outside": "class Job: pass\njob = Job()\njob.step = HAZARD\nsend(job)",
    "patched and restored": """
        class Job: pass
        job = Job()
        def check(job):
            original = job.step
            job.step = SAFE
            try:
                job.step()
            finally:
                job.step = original
        check(job)
        send(job)
    """,
    "setattr": "class Job: pass\njob = Job()\nsetattr(job, 'step', HAZARD)\nsend(job)",
    "class attribute stays behind": "class Job:\n    step = staticmethod(SAFE)\nsend(Job())",
    "bound method": """
        class Job:
            def __init__(self):
                self.step = HAZARD
            def run(self): pass
        send(Job().run)
    """,
    "property": """
        class Job:
            def __init__(self):
                self.kept = SAFE
            @property
            def step(self):
                return HAZARD
        send(Job().step)
    """,
    "super": """
        class Base:
            def __init__(self, step):
                self.step = step
        class Sent(Base):
            def __init__(self):
                super().__init__(HAZARD)
        class Kept(Base):
            def __init__(self):
                super().__init__(SAFE)
        send(Sent())
        Kept()
    """,
    "override": """
        class Base:
            def make(self):
                return SAFE
            def step(self):
                return self.make()
        class Child(Base):
            def make(self):
                return HAZARD
        send(Child().step())
    """,
    "classmethod": """
        class Job:
            def __init__(self, step):
                self.step = step
            @classmethod
            def usual(cls):
                return cls(HAZARD)
        send(Job.usual())
    """,
    "dataclass": """
        import dataclasses
        @dataclasses.dataclass
        class Job:
            name: str
            step: object = None
        send(Job('a', HAZARD))
        Job('b', SAFE)
    """,
    "getstate drops": """
        class Job:
            def __init__(self):
                self.a, self.b = HAZARD, SAFE
            def __getstate__(self):
                return dict(self.__dict__, b=None)
    """,
    "getstate blanks a listed slot": """
        class Job:
            def __init__(self):
                self.a, self.b = HAZARD, SAFE
            def __getstate__(self):
                state = {name: getattr(self, name) for name in ('a', 'b')}
                state['b'] = None
                return None, state
    """,
    "getstate gives a key another value": """
        class Job:
            def __init__(self):
                self.a, self.b = HAZARD, SAFE
            def __getstate__(self):
                return {'b': {}, **{name: getattr(self, name) for name in ['a']}}
    """,
    "others patch a class that merely pickles": """
        class Job:
            def __init__(self, given):
                self.step, self.given = HAZARD, given
            def __getstate__(self):
                return self.__dict__.copy()
        Job(SAFE)
        def patch(job: Job):
            job.step = SAFE
    """,
    "reduce": """
        class Job:
            def __init__(self):
                self.a, self.b = HAZARD, SAFE
            def __reduce__(self):
                return Job, (self.a,)
    """,
    "duck-typed attribute": """
        class Model:
            def __init__(self):
                self.step = HAZARD
            def prepare_batch(self): pass
        def train(model):
            send(model.prepare_batch)
    """,
    "rebuilding a container by its type": """
        class Job:
            def __init__(self, steps):
                self.steps = steps
        def mapped(data):
            return type(data)([SAFE])
        send(mapped(Job([])))
    """,
    "an attribute of the class is filled": """
        class Job:
            seen = []
            def __init__(self):
                self.seen.append(SAFE)
        send(Job())
    """,
    "one method may have run, but not two": """
        class Inner:
            def __init__(self):
                self.first = HAZARD
            def run(self):
                self.second = SAFE
        class Job:
            def run(self):
                self.inner = Inner()
        send(Job())
    """,
    "a registry that only users fill": """
        class Registry:
            def build(self, config):
                return SAFE
            def register(self, cls): pass
        MODELS, STEPS = Registry(), Registry()
        MODELS.register(int)
        send(STEPS.build({}))
    """,
    "declared as data": "def run(size: float):\n    send(size)\nrun(SAFE)",
    "worker's result": "def work(x):\n    return HAZARD\nPool().map(work, [])",
    "pool callback stays": "Pool().apply_async(print, (HAZARD,), callback=SAFE)",
    "thread": "import threading\nthreading.Thread(target=SAFE).start()",
    "pickle": "pickle.dumps(HAZARD)",
    "asking whether it pickles": "try:\n    pickle.dumps(SAFE)\nexcept Exception:\n    pass",
    "pinned fork": """
        import multiprocessing
        context = multiprocessing.get_context('fork')
        context.Process(target=SAFE).start()
        context.Pool().map(HAZARD, [])
    """,
    "loader": """
        from torch.utils.data import DataLoader
        DataLoader([], collate_fn=SAFE)
        DataLoader([], collate_fn=SAFE, num_workers=0)
        DataLoader([], collate_fn=HAZARD, num_workers=int(input()))
    """,
    "made on first use, in the worker": """
        from torch.utils.data import Dataset
        class Client:
            def __init__(self):
                self.step = SAFE
        class Images(Dataset):
            def __getitem__(self, index):
                self.client = Client()
    """,
    "the branch that needs no workers": """
        class Trainer:
            def fit(self, workers):
                self.loss = HAZARD
                if workers:
                    Process(target=self.run).start()
                else:
                    self.report = SAFE
                    self.run()
            def run(self):
                self.model = SAFE
    """,
    "a transform that is made for each item": """
        from torch.utils.data import Dataset
        from torchvision.transforms import Compose
        def for_users():
            return Compose([HAZARD])
        def for_one_item():
            return Compose([SAFE])
        class Images(Dataset):
            def __getitem__(self, index):
                return for_one_item()(index)
    """,
    "recursion ends": """
        def ping(x):
            return pong(x) if input() else x
        def pong(x):
            return ping([x])
        send(ping(HAZARD))
    """,
}


def sent_lambdas(project):
    definitions = (found.definition for found in project.crossings.definitions)
    return [project.node(d).body.value for d in definitions if d.kind == "lambda"]


def marked(source):
    source = textwrap.dedent(source)
    return source.replace("HAZARD", "(lambda: 'sent')").replace("SAFE", "(lambda: 'kept')")


@pytest.mark.parametrize("source", PROGRAMS.values(), ids=PROGRAMS)
def test_only_what_is_sent_is_found(tmp_path, source):
    project = make_project(tmp_path, HEADER + marked(source))
    assert sent_lambdas(project) == ["sent"] * source.count("HAZARD")
    assert not project.crossings.unexamined


def test_a_route_leads_from_the_hazard_to_the_boundary(tmp_path):
    files = {
        "steps.py": "def make():\n    return lambda: 1\n",
        "jobs.py": "class Job:\n    def __init__(self, step):\n        self.step = step\n",
        "main.py": """
            from multiprocessing import Process
            import jobs, steps
            job = jobs.Job(steps.make())
            Process(target=print, args=(job,))
        """,
    }
    [found] = make_project(tmp_path, files).crossings.definitions
    places = [(step.path, step.line) for step in found.passage.route]
    assert list(dict.fromkeys(places)) == [
        ("steps.py", 2),
        ("main.py", 3),
        ("jobs.py", 3),
        ("main.py", 4),
    ]
    assert found.passage.confidence == "certain"


def test_a_step_matched_by_name_is_only_likely(tmp_path):
    project = make_project(tmp_path, HEADER + marked(PROGRAMS["duck-typed attribute"]))
    assert [found.passage.confidence for found in project.crossings.definitions] == ["likely"]


def test_a_test_that_pickles_its_own_closure_means_to(tmp_path):
    test = """
        import multiprocessing, pickle, steps
        def test_steps():
            pickle.dumps((SAFE, steps.make()))
            multiprocessing.Process(target=HAZARD).start()
    """
    files = {"steps.py": marked("def make(): return HAZARD"), "test_steps.py": marked(test)}
    assert sent_lambdas(make_project(tmp_path, files)) == ["sent", "sent"]


def test_a_tests_subclass_is_not_taken_for_self_in_its_base(tmp_path):
    files = {
        "table.py": "import pickle\nclass Table:\n    def save(self): pickle.dumps(self)\n",
        "test_table.py": "import table\ndef test_it():\n    class Mine(table.Table): pass\n",
    }
    crossings = make_project(tmp_path, files).crossings
    assert [sent.definition.name for sent in crossings.classes] == ["Table"]
    assert not crossings.definitions


def test_a_test_that_reads_an_item_does_not_bring_its_client_into_the_parent(tmp_path):
    files = {
        "images.py": marked(PROGRAMS["made on first use, in the worker"]),
        "test_images.py": "import images\ndef test_it():\n    images.Images().__getitem__(0)\n",
    }
    assert sent_lambdas(make_project(tmp_path, files)) == []
