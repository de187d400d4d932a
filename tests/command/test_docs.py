"""The manual says what the command does."""

import re
from pathlib import Path

import pytest

from safeify.cli import main
from safeify.sources.configuration import KEYS

ROOT = Path(__file__).parents[2]
EXAMPLE = {"train.py": (ROOT / "docs/example/train.py").read_bytes()}


def page(name):
    return (ROOT / name).read_text("utf-8")


def block(name, start):
    return re.search(rf"```{start}.*?(?=```)", page(name), re.DOTALL)[0].partition("\n")[2]


def test_the_readme_shows_the_real_diff(project, safeify):
    project(EXAMPLE)
    assert block("README.md", "diff") in safeify("--diff").out


def test_the_manual_shows_a_real_finding(project, safeify):
    project(EXAMPLE)
    assert block("docs/usage.md", "text\ntrain").split() == safeify("--check").out.split()


def test_every_option_json_key_and_setting_is_listed(project, safeify):
    project(EXAMPLE)
    options = [name for option in main.params for name in option.opts if name.startswith("-")]
    for name in (*options, *safeify("--format=json").findings[0]):
        assert re.search(f"`{name}[` ]", page("docs/usage.md")), name
    assert not [key for key in KEYS if f"`{key}`" not in page("docs/settings.md")]


def test_the_manual_shows_the_stored_baseline():
    assert block("docs/baseline.md", "text") == page("tests/command/stored/baseline-1.txt")


@pytest.mark.parametrize(
    "name",
    ["README.md", "docs/usage.md", "docs/settings.md", "docs/limits.md", "docs/notebooks.md"],
)
def test_links_lead_somewhere(name):
    links = re.findall(r"\]\(([\w./-]+\.md)", page(name))
    assert links
    assert not [link for link in links if not (ROOT / name).parent.joinpath(link).exists()]
