"""Files as people save them get the same fix and keep their form; the unreadable get one line."""

import os
import sys

import pytest

from safeify.report.explain import load_explanations
from safeify.sources.reading import MAX_BYTES
from support.samples import FIXABLE


def coded(encoding, comment):
    return lambda text: f"# coding: {encoding}\n{text}".replace("note", comment).encode(encoding)


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("pool:\n", "pool:\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": coded("latin-1", "café"),
    "gbk": coded("gbk", "数据"),
    "shift_jis": coded("shift_jis", "表示"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two spaces": lambda text: text.replace("    ", "  ").encode(),
    "form feed": lambda text: text.replace("\n\nif", "\n\f\nif").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "non-ascii names": lambda text: text.replace("factor", "係数").encode(),
    "line separators in a comment": lambda text: text.replace("note", "a\u2028b\x85\x0bc").encode(),
}


@pytest.mark.parametrize("save", FORMS.values(), ids=FORMS)
def test_same_fix_in_the_same_form(project, safeify, save):
    root = project({"clean.py": FIXABLE, "saved here/é.py": save(FIXABLE)})
    assert safeify().code == 0
    fixed = (root / "clean.py").read_text()
    assert fixed != FIXABLE
    assert (root / "saved here/é.py").read_bytes() == save(fixed)


EXAMPLES = {rule: e for rule, e in load_explanations().items() if e.before and not e.by_hand}


@pytest.mark.parametrize("indent", ["\t", "  "], ids=["tabs", "two spaces"])
@pytest.mark.parametrize("rule", EXAMPLES)
def test_every_rule_keeps_the_form(project, safeify, rule, indent):
    def save(text):
        text = text.replace("    ", indent).replace("\n", "\r\n").replace("value", "値")
        return f"# coding: shift_jis\r\n{text.rstrip()}".encode("shift_jis")

    example = EXAMPLES[rule]
    root = project({example.path: save(example.before), "tally/__init__.py": ""})
    assert safeify().code == 0
    assert (root / example.path).read_bytes() == save(example.after)


UNREADABLE = {
    "python 2": (b"x = 1\nprint 'x'\n", 2, "Python 2"),
    "async as a name": (b"x.cuda(async=True)\n", 1, "non_blocking"),
    "template": (b"import {{ project.name }}\n", 1, "template"),
    "binary": (b"\x7fELF\x00\x01\xff", 1, "binary"),
    "utf-16": ("x = 1\n".encode("utf-16"), 1, "UTF-16"),
    "undeclared encoding": (b"x = 1\r\n\r\n# caf\xe9\r\n", 3, "0xe9 is not utf-8"),
    "unknown encoding": (b"# coding: klingon\n", 1, "klingon"),
    "not a text encoding": (b"# coding: hex\n", 1, "hex"),
    "conflict": (b"<<<<<<< HEAD\nx = 1\n", 1, "merge conflict"),
    "too large": (b"#" * (MAX_BYTES + 1), 1, "limit of 10 MB"),
    "brackets": (b"x = " + b"[" * 300 + b"]" * 300, 1, "nested too deeply"),
    "chain": (b"x = a" + b".b()" * 100_000, 1, "nested too deeply"),
    "prefixes": (b"x = " + b"-" * 100_000 + b"1", 1, "nested too deeply"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_file_gets_one_line(project, safeify, name):
    content, line, words = UNREADABLE[name]
    root = project({"bad.py": content, "main.py": FIXABLE})
    ran = safeify()
    assert ran.code == 1
    [said] = [text for text in ran.out.splitlines() if "bad.py" in text]
    assert said.startswith(f"bad.py:{line}: syntax-error: ") and words in said
    assert (root / "bad.py").read_bytes() == content
    assert (root / "main.py").read_text() != FIXABLE


@pytest.mark.parametrize(
    "code",
    [
        "x = " + "[" * 90 + "]" * 90,
        "x = 'a'" + " + 'a'" * 400,
        "x = 0\nif x == 0:\n    pass\n"
        + "".join(f"elif x == {n}:\n    pass\n" for n in range(300)),
    ],
    ids=["brackets", "operators", "branches"],
)
def test_deep_code_below_the_limits_is_fixed(project, safeify, code):
    project(f"{FIXABLE}{code}\n")
    assert safeify().code == 0


NEWER_SYNTAX = [
    ((3, 11), "try:\n    pass\nexcept* OSError:\n    pass"),
    ((3, 11), "def spread(*args: *tuple[int, ...]): ..."),
    ((3, 12), "type Number = int"),
    ((3, 12), "class Box[T]: ..."),
    ((3, 12), "def first[T: (int, str)](x: T = 1): ..."),
    ((3, 12), 'x = f"{dict(a=1)["a"]}"'),
    ((3, 12), "x = f'{\n1}'"),
    ((3, 13), "class Box[T = int]: ..."),
    ((3, 14), "x = t'{1}'"),
    ((3, 14), "try:\n    pass\nexcept OSError, KeyError:\n    pass"),
]


@pytest.mark.parametrize(("version", "code"), NEWER_SYNTAX)
def test_newer_syntax_is_read_or_its_python_is_named(project, safeify, version, code):
    project(f"{FIXABLE}{code}\n")
    [finding] = safeify("--format=json").findings
    if sys.version_info >= version:
        assert finding["fixed"]
    else:
        assert "needs Python {}.{} or later".format(*version) in finding["message"]


def test_a_folder_that_cannot_be_listed_is_reported(project, safeify, monkeypatch):
    project({"locked/main.py": FIXABLE})
    scandir = os.scandir

    def guarded(path):
        if str(path).endswith("/locked/"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    [finding] = safeify("--format=json").findings
    assert (finding["rule"], finding["path"]) == ("syntax-error", "locked")
