"""The library entries agree with themselves, and with the libraries that are installed."""

import inspect
import pkgutil
from pathlib import Path

import pytest

from safeify.catalog import loading

CATALOG = loading.load_catalog()
FILES = sorted((Path(loading.__file__).parent / "data" / "libraries").glob("*.toml"))
TABLES = {file.stem: loading.tomllib.loads(file.read_text(encoding="utf-8")) for file in FILES}


def listed(value):
    return value if isinstance(value, list) else [value]


def entries(library, *kinds):
    return [entry for kind in kinds for entry in TABLES[library].get(kind, [])]


def arguments_by_callee(entry):
    """Each (callee, keyword, position) that an entry relies on."""
    for call in listed(entry["call"]):
        for field in ("sends", "sends_items", "keeps", "keeps_items"):
            for keyword, position in entry.get(field, {}).items():
                yield call, keyword, position
        for condition in listed(entry.get("inactive", [])) + listed(entry.get("requires", [])):
            callee = call.rpartition("()")[0] if condition.get("of_receiver") else call
            if "of_argument" not in condition:
                yield callee, condition["keyword"], condition.get("position", -1)


def parameters(name):
    owner, called, method = name.partition("()")
    callee = pkgutil.resolve_name(":".join(owner.rsplit(".", 1)))
    if not called:
        return list(inspect.signature(callee).parameters.values())
    function = getattr(callee, method.lstrip(".") or "__call__")
    return list(inspect.signature(function).parameters.values())[1:]


@pytest.mark.parametrize("library", TABLES)
def test_every_entry_names_its_source(library):
    unsourced = [
        entry
        for entry in entries(library, "boundary", "holder", "passthrough", "sent")
        if not entry.get("source")
    ]
    assert unsourced == []


@pytest.mark.parametrize("library", TABLES)
def test_a_worker_runs_only_what_is_sent(library):
    for entry in entries(library, "boundary"):
        sent = {*entry.get("sends", {}), *entry.get("sends_items", {})}
        assert {*listed(entry.get("initializers", []))} <= {*listed(entry.get("runs", []))} <= sent


def test_aliases_lead_from_and_to_names_that_resolving_meets():
    for table in TABLES.values():
        for alias, target in table.get("aliases", {}).items():
            assert CATALOG.canonical(alias) == target == CATALOG.canonical(target)


def test_no_holder_hides_another():
    names = [
        CATALOG.canonical(call)
        for library in TABLES
        for entry in entries(library, "holder")
        for call in listed(entry["call"])
    ]
    assert sorted(names) == sorted(set(names))


@pytest.mark.parametrize("library", ["torch", "joblib", "tqdm", "sklearn", "scipy"])
def test_positions_agree_with_the_installed_library(library):
    pytest.importorskip(library)
    wanted = [
        argument
        for entry in entries(library, "boundary", "holder")
        for argument in arguments_by_callee(entry)
    ]
    assert wanted
    for callee, keyword, position in wanted:
        positions = {
            parameter.name: -1 if parameter.kind is parameter.KEYWORD_ONLY else index
            for index, parameter in enumerate(parameters(callee))
        }
        assert keyword in positions, callee
        assert position in (-1, positions[keyword]), (callee, keyword)
