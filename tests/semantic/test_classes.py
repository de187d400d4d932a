"""A class's attributes, and what its pickling methods do."""

import pytest

CLASSES = """
class Base:
    def __init__(self, flag):
        self.__secret = 1
        self.set_up()
        if flag:
            self.sometimes = 1

    def set_up(self):
        self.always = 1

class Child(Base):
    SKIPPED = ("always", "sometimes")

    def read(self):
        return getattr(self, "always", None), self.__dict__["always"]

    def __getstate__(self):
        state = self.__dict__.copy()
        for name in self.SKIPPED:
            del state[name]
        return state
"""
USER = "from main import Child\n\nchild = Child(1)\nchild.always = child.always + 1\n"


@pytest.fixture
def code(program):
    return program({"main.py": CLASSES, "user.py": USER})


def attribute(code, name):
    return code.model.attribute(code.model.cls(code.definition("Base")), name)


def test_accesses_in_subclasses_by_name_and_from_outside(code):
    accesses = attribute(code, "always").accesses
    assert accesses.complete
    assert [(each.kind, each.site.path, each.by_name) for each in accesses] == [
        ("store", "main.py", False),
        ("read", "main.py", True),
        ("read", "main.py", True),
        ("store", "user.py", False),
        ("read", "user.py", False),
    ]


@pytest.mark.parametrize(
    ("name", "is_set"), [("always", True), ("_Base__secret", True), ("sometimes", False)]
)
def test_always_set(code, name, is_set):
    assert attribute(code, name).always_set == is_set


def test_getstate_is_read(code):
    sending = code.model.pickling(code.model.cls(code.definition("Child"))).sending
    assert sending.whole
    assert sending.complete
    assert [(edit.key, edit.removes) for edit in sending.edits] == [
        ("always", True),
        ("sometimes", True),
    ]


def test_a_deep_copy_reaches_what_its_argument_holds(program):
    code = program(CLASSES + "import copy\ncopy.deepcopy([Child(1)])\ncopy.copy([Base(1)])\n")
    assert [each.kind for each in code.model.copies(code.definition("Child"))] == ["deep-copies"]
    assert not code.model.copies(code.definition("Base"))


@pytest.mark.parametrize(
    ("line", "complete"),
    [
        ("def twin(thing):\n    return copy.deepcopy(thing)", True),
        ("def twin(thing):\n    return copy.copy(thing)", False),
        ("twins = map(copy.copy, [Base(1)])", False),
    ],
)
def test_shallow_copies_are_asked_for_apart(program, line, complete):
    code = program(f"{CLASSES}import copy\n{line}\n")
    copies = code.model.copies(code.definition("Base"), kinds=("copies-argument",))
    assert copies.complete == complete
