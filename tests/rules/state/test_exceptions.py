import textwrap

import pytest


def program(parameters, body, arguments, base="Exception", extra="", above=""):
    return (
        f"{above}\nclass Failure({base}):\n    def __init__(self, {parameters}):\n"
        f"{textwrap.indent(body, ' ' * 8)}\n\n{textwrap.indent(extra, ' ' * 4)}\n\n"
        f"def make():\n    return Failure({arguments})\n\n"
        "def work(error):\n"
        "    names = ('errno', 'filename', 'name', 'code')\n"
        "    fields = [getattr(error, name, None) for name in names]\n"
        "    return type(error).__name__, str(error), vars(error), fields\n"
    )


def each(cases):
    return pytest.mark.parametrize("source", cases.values(), ids=list(cases))


QUIET_BASE = (
    "class Base(Exception):\n    def __init__(self, note=None):\n        super().__init__()\n"
)
CURED = {
    "fewer args": program("a, b", "super().__init__(a)\nself.b = b", "1, 2"),
    "swapped": program("a, b", "super().__init__(b, a)", "1, 2"),
    "a base of the standard library": program(
        "a, b",
        "super().__init__(f'{a}{b}')",
        "1, 2",
        "configparser.Error",
        "",
        "import configparser",
    ),
    "more args": program("a", "Exception.__init__(self, 'bad', a)", "1"),
    "keyword only": program("a, *, b", "super().__init__(a)\nself.b = b", "1, b=2"),
    "called by keyword": program("a, b", "self.a, self.b = a, b", "1, b=2"),
    "doubled": program("a", "super().__init__(f'bad {a}')", "1"),
    "doubled through a local": program(
        "a, b=0", "text = 'bad %s' % a\nsuper().__init__(text)", "1"
    ),
    "doubled through an attribute": program(
        "a", "self.text = 'bad {}'.format(a)\nsuper().__init__(self.text)", "1"
    ),
    "message taken for a number": program(
        "a",
        "self.a = a\nsuper().__init__(f'bad {a.real}')",
        "1",
        extra="def __str__(self):\n    return 'bad'",
    ),
    "shifted": program("code, *rest", "super().__init__(*rest)", "1, 'a', 'b'"),
    "assigns args": program("a, b", "self.args = (a,)", "1, 2"),
    "base passes nothing": program(
        "a", "self.a = a\nsuper().__init__(note='x')", "1", "Base", above=QUIET_BASE
    ),
    "errno": program("path", "super().__init__(2, 'gone', path)", "'a'", "FileNotFoundError"),
    "OSError with a message": program("a, b", "super().__init__(a + b)", "'a', 'b'", "IOError"),
    "ImportError": program("a, b", "super().__init__(a, name=b)", "'a', 'b'", "ImportError"),
    "SystemExit": program("a, b", "super().__init__(a)", "3, 'b'", "SystemExit"),
    "reduce loses a flag": program(
        "a, fatal=False",
        "super().__init__(a)\nself.a = a\nself.fatal = fatal",
        "1, True",
        extra="def __reduce__(self):\n    return type(self), (self.a,)",
    ),
    "dataclass called by keyword": (
        "import dataclasses\n@dataclasses.dataclass\nclass Failure(Exception):\n    code: int\n"
        "def make():\n    return Failure(code=1)\ndef work(error):\n    return error.code\n"
    ),
}


@each(CURED)
def test_cured(trial, source):
    trial(source).assert_cured()


SOUND = {
    "passes all": program("a, b", "super().__init__(a, b)", "1, 2"),
    "passes nothing on": program("a, b", "self.a = a", "1, 2"),
    "optional extras": program("a, b=None, *, c=1", "super().__init__(a)\nself.b = b", "1, 2"),
    "star args": program("*args, **more", "super().__init__(*args)", "1, 2"),
    "default message": program("a=None", "if a is None:\n    a = 'bad'\nsuper().__init__(a)", ""),
    "default by or": program("a=None", "super().__init__(a or 'bad')", ""),
    "suffix only the first time": program(
        "a, b=None", "super().__init__(f'{a} {b}' if b else a)", "'a', 'b'"
    ),
    "own text": program(
        "a",
        "self.a = a\nsuper().__init__(f'bad {a}')",
        "1",
        extra="def __str__(self):\n    return str(self.a)",
    ),
    "own reduce": program(
        "a, b",
        "self.a, self.b = a, b\nsuper().__init__(a)",
        "1, 2",
        extra="def __reduce__(self):\n    return Failure, (self.a, self.b)",
    ),
}


@each(SOUND)
def test_sound(trial, source):
    run = trial(source)
    run.assert_untouched()
    copied, original = run.outcome(run.before)
    assert copied == original


def test_a_reduce_that_does_not_match_is_reported(trial):
    extra = "def __reduce__(self):\n    return type(self), (self.a,)"
    trial(program("a, b", "self.a = a", "1, 2", extra=extra)).assert_refused(
        "match the constructor"
    )


def test_slots_are_sent_too(trial):
    source = program("a, b", "super().__init__(a)\nself.b = b", "1, 2", extra="__slots__ = ('b',)")
    trial(source.replace("'code')", "'b')")).assert_cured()


_KEEPS = "super().__init__()\nself.a = a\nself.b = b"
_TEXT = "def __str__(self):\n    return f'{self.a} {self.b}'"


def test_arguments_go_to_the_base_where_the_message_stays(trial):
    run = trial(program("a, b", _KEEPS, "1, b=2", extra=_TEXT))
    run.assert_cured()
    assert run.after == run.before.replace("__init__()", "__init__(a, b)")


@each(
    {
        "no text of its own": program("a, b", _KEEPS, "1, 2"),
        "the base's text": program(
            "a, b", _KEEPS, "1, 2", extra="def __str__(self):\n    return super().__str__()"
        ),
        "its repr": program(
            "a, b", _KEEPS, "1, 2", extra="def __str__(self):\n    return repr(self)"
        ),
        "args are read": program(
            "a, b", _KEEPS, "1, 2", extra=f"{_TEXT}\ndef size(self):\n    return len(self.args)"
        ),
        "a value is given up": program(
            "a, b", _KEEPS, "1, 2", extra=f"{_TEXT}\ndef strip(self):\n    self.b = None"
        ),
    }
)
def test_args_stay_empty_where_that_shows(trial, source):
    run = trial(source)
    run.assert_cured()
    assert "super().__init__()" in run.after
