"""The install step, with real pip and no index."""

import shutil
import sys
import sysconfig
import zipfile
from importlib import metadata, util
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from bot.workflow import ROOT

try:
    import tomllib
except ImportError:
    import tomli as tomllib


def lend_dependencies(folder):
    """Wheels that only point at the packages which this test runs with."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = map(
        Requirement, project["build-system"]["requires"] + project["project"]["dependencies"]
    )
    folder.mkdir()
    for name in [r.name for r in wanted if not r.marker or r.marker.evaluate()]:
        installed = metadata.distribution(name)
        stem = f"{name.replace('-', '_')}-{installed.version}"
        places = [installed.locate_file(""), metadata.distribution("packaging").locate_file("")]
        with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.pth", "".join(f"{place}\n" for place in places))
            info = f"Metadata-Version: 2.1\nName: {name}\nVersion: {installed.version}\n"
            wheel.writestr(f"{stem}.dist-info/METADATA", info)
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")


OFFLINE = {"PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": "/dev/null", "PIP_NO_COMPILE": "0"}
pytestmark = pytest.mark.skipif(
    not all(map(util.find_spec, ["hatchling", "pip"])), reason="needs the dev extra"
)


def test_the_action_installs_its_own_copy_once(repository, github, tmp_path):
    lend_dependencies(tmp_path / "wheels")
    (tmp_path / "pins.txt").write_text("black==1.0\n")
    job = {"PIP_FIND_LINKS": str(tmp_path / "wheels"), "PIP_CONSTRAINT": str(tmp_path / "pins.txt")}
    packages = Path(sysconfig.get_path("purelib"))
    before = set(packages.glob("*-info"))

    run = repository.run(install=True, env=OFFLINE | job)
    assert run.passed, run.log
    assert len(github.pulls) == 1
    (copy,) = tmp_path.glob("runner/safeify-*/lib/*/site-packages/safeify/bot/body.py")
    assert copy.read_bytes() == (ROOT / "codemods/safeify/bot/body.py").read_bytes()
    assert set(packages.glob("*-info")) == before

    # With no wheels to be had, only the first installation can serve.
    run = repository.run(install=True, env=OFFLINE, mode="check")
    assert run.outputs["remaining"] == "1", run.log


def moved_python(folder):
    """A copy of this Python that cannot find its libpython unless it is told where to look."""
    real = Path(sys.executable).resolve()
    name = sysconfig.get_config_var("INSTSONAME")
    if sys.platform != "linux" or not name.startswith("libp") or ".so" not in name:
        pytest.skip("needs a Python on Linux that loads libpython")
    renamed = name.replace("libp", "libq", 1)
    (folder / "bin").mkdir(parents=True)
    (folder / "bin/python").write_bytes(real.read_bytes().replace(name.encode(), renamed.encode()))
    shutil.copymode(real, folder / "bin/python")
    stdlib = Path(sysconfig.get_path("stdlib"))
    (folder / "lib").mkdir()
    (folder / "lib" / stdlib.name).symlink_to(stdlib)
    (folder / "lib" / renamed).symlink_to(Path(sysconfig.get_config_var("LIBDIR"), name))
    return folder / "bin/python"


def test_a_python_from_another_tool_cache_runs_and_the_job_keeps_its_path(repository, tmp_path):
    lend_dependencies(tmp_path / "wheels")
    job = {"PIP_FIND_LINKS": str(tmp_path / "wheels"), "LD_LIBRARY_PATH": "/the/jobs/own"}
    run = repository.run(
        install=True,
        python=moved_python(tmp_path / "tool cache"),
        env=OFFLINE | job,
        verify='echo "[$LD_LIBRARY_PATH]"',
    )
    assert (run.passed, run.outputs["fixed"]) == (True, "1"), run.log
    assert "[/the/jobs/own]" in run.log
