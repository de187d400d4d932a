import pytest

from safeify.catalog.loading import ENTRY_TYPES
from safeify.sources.configuration import CATALOG_TABLES, load_settings
from safeify.sources.usage import UsageProblem
from support import write_files


@pytest.fixture
def settings(tmp_path):
    def load(text, **others):
        write_files(tmp_path, {"pyproject.toml": text, **others})
        return load_settings(tmp_path)

    return load


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("exlude = []", "unknown key `exlude`; did you mean `exclude`?"),
        ("assume_spawn = true", "did you mean `assume-spawn`?"),
        ("[[tool.safeify.boundaries]]", "did you mean `boundary`?"),
        ("ignore = ['lambdas']", "unknown rule `lambdas`; did you mean `lambda`?"),
        ("select = 'lambda'", "`select` must be a list of strings"),
        ("exclude = [1]", "`exclude` must be a list of strings"),
        ("everywhere = 'yes'", "true or false"),
        ("line-length = true", "a positive integer"),
        ("line-length = 0", "a positive integer"),
        ("oops", "line 2"),
    ],
)
def test_a_mistake_is_named(settings, line, words):
    with pytest.raises(UsageProblem) as raised:
        settings(f"[tool.safeify]\n{line}\n")
    assert "pyproject.toml" in str(raised.value) and words in str(raised.value)


@pytest.mark.parametrize(
    ("text", "others", "length"),
    [
        ("", {}, 88),
        ("[tool.black]\nline-length = 79", {}, 79),
        ("[tool.black]\nline_length = '120'", {}, 120),
        ("[tool.ruff]\nline-length = 100", {}, 100),
        ("[tool.ruff]\nline-length = 100", {"ruff.toml": "line-length = 110"}, 110),
        ("[tool.ruff]\nline-length = 100\n[tool.black]\nline-length = 79", {}, 79),
        ("[tool.ruff]\nline-length = 100\n[tool.black]\npreview = false", {}, 88),
        ("[tool.black]\nline-length = 79\n[tool.safeify]\nline-length = 60", {}, 60),
        (b"\xef\xbb\xbf[tool.black]\r\nline-length = 79\r\n", {}, 79),
    ],
)
def test_line_length(settings, text, others, length):
    assert settings(text, **others).line_length == length


@pytest.mark.parametrize(
    ("required", "minor"),
    [(">=3.9", 9), ("<4, >= 3.10.2", 10), ("~=3.8", 8), ("==3.11.*", 11), (">3.7", 7), ("^3.9", 9),
     ("<3.13", 6), ("<=3.12", 6), (">=2.7, !=3.0.*", 6), ("!=3.9.1, >=3.12", 12), (">=3", 6)],
)  # fmt: skip
def test_oldest_python(settings, required, minor):
    assert settings(f"[project]\nrequires-python = '{required}'").oldest_python == (3, minor)
    assert settings(f"[tool.poetry.dependencies]\npython = '{required}'").oldest_python[1] == minor


def test_selecting_a_rule_does_not_hide_unreadable_files(settings):
    assert settings("[tool.safeify]\nselect = ['lambda']").rules == ("lambda", "syntax-error")


def test_every_catalog_table_is_a_setting():
    assert set(CATALOG_TABLES) == {*ENTRY_TYPES, "aliases", "modules"}


_HOOKS = "repos:\n- repo: x\n  hooks:\n  - id: black\n{}  - id: isort\n    args: [-l, '70']\n"


@pytest.mark.parametrize(
    ("name", "text", "length"),
    [
        ("Makefile", "lint:\n\tpython -m black --check -l 120 .\n", 120),
        ("Makefile", "lint:\n\tblack \\\n\t  --line-length=99 .\n", 99),
        ("Makefile", "lint:\n\tblack . && isort -l 70 .\n\t# black -l 60 .\n", None),
        (".pre-commit-config.yaml", _HOOKS.format("    args: ['--line-length', '100']\n"), 100),
        (".pre-commit-config.yaml", _HOOKS.format("    args:\n    - -l\n    - '110'\n"), 110),
        (".pre-commit-config.yaml", _HOOKS.format(""), None),
        (".github/workflows/a.yml", "steps:\n  - run: black -l79 --check .\n", 79),
        (".github/workflows/a.yml", "- uses: psf/black@stable\n  with:\n    options: -l 90\n", 90),
        (".github/workflows/a.yml", "- run: isort --profile=black -l 70 .\n", None),
        (".github/workflows/a.yml", "- run: isort --profile black -l 70 .\n", None),
    ],
)
def test_the_length_that_black_is_run_with(settings, name, text, length):
    found = settings("", **{name: text})
    assert (found.line_length, found.states_line_length) == (length or 88, bool(length))


@pytest.mark.parametrize(
    ("name", "text", "is_stated"),
    [
        ("README.md", "conda create -n demo python=3.6\n", True),
        ("README.md", "conda create -n demo python=3.10\n", False),
        ("README.md", "We dropped Python 3.6.\n", False),
        ("environment.yml", "dependencies:\n  - python=3.6.9\n", True),
        ("environment.yml", "dependencies:\n  - ipython=3.2\n", False),
        ("setup.py", "setup(python_requires='>=3.5')\n", True),
        ("setup.cfg", "[options]\npython_requires = >=3.8\n", False),
    ],
)
def test_a_recipe_shows_that_python_3_6_is_in_use(settings, name, text, is_stated):
    found = settings("", **{name: text})
    assert (found.oldest_python, found.states_python) == ((3, 6), is_stated)
    assert settings("[project]\nrequires-python = '>=3.9'").oldest_python == (3, 9)
