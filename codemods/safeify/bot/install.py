"""Installs the action's own copy of safeify, apart from the job's Python.

This runs as a script before safeify is there, so it imports only the standard library.
"""

import hashlib
import os
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

_LAUNCHER = """\
#!/usr/bin/env bash
export SAFEIFY_JOB_LIBRARIES="${{LD_LIBRARY_PATH-}}"
export LD_LIBRARY_PATH={libraries}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
exec -a "$0" {python} "$@"
"""
_SITECUSTOMIZE = """\
import os

if "SAFEIFY_JOB_LIBRARIES" in os.environ:
    del os.environ["LD_LIBRARY_PATH"]
    if libraries := os.environ.pop("SAFEIFY_JOB_LIBRARIES"):
        os.environ["LD_LIBRARY_PATH"] = libraries
"""


def main() -> int:
    source = Path(os.environ["GITHUB_ACTION_PATH"]).resolve()
    # A job may use the action twice, and at two refs: each ref has a folder of its own.
    key = hashlib.sha256(os.fsencode(source)).hexdigest()[:12]
    home = Path(os.environ["RUNNER_TEMP"], f"safeify-{key}")
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    finished = home / "installed"
    if not finished.exists():
        venv.create(home, clear=True, symlinks=os.name != "nt")
        if sys.platform == "linux":
            _add_launcher(home, python)
        pip = [sys.executable, "-I", "-m", "pip", "--python", str(python), "install", "--quiet"]
        done = subprocess.run([*pip, "--disable-pip-version-check", str(source)], env=_for_pip())
        if done.returncode:
            print("::error title=safeify::pip could not install safeify. Its output is above.")
            return 1
        finished.touch()
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        outputs.write(f"python={python}\n")
    return 0


def _add_launcher(home: Path, python: Path) -> None:
    """Make `python` a script that tells the loader where libpython is.

    setup-python's builds look for it only in /opt/hostedtoolcache, and in a container job or on
    another runner they lie elsewhere. Once started, Python puts the job's own path back, so that
    the project's commands do not load this libpython in place of theirs.
    """
    real, libraries = python.resolve(), Path(sys.base_prefix, "lib")
    python.unlink()
    words = {"python": shlex.quote(str(real)), "libraries": shlex.quote(str(libraries))}
    python.write_text(_LAUNCHER.format(**words), encoding="utf-8")
    python.chmod(0o755)
    packages = sysconfig.get_path("purelib", "posix_prefix", {"base": str(home)})
    Path(packages, "sitecustomize.py").write_text(_SITECUSTOMIZE, encoding="utf-8")


def _for_pip() -> dict[str, str]:
    """The job's index and proxy apply; its pins, search path and install target do not."""
    foreign = {"PYTHONPATH", "PYTHONHOME", "PIP_CONSTRAINT", "PIP_REQUIRE_HASHES", "PIP_NO_DEPS"}
    foreign |= {"PIP_USER", "PIP_TARGET", "PIP_PREFIX"}
    return {name: value for name, value in os.environ.items() if name not in foreign}


if __name__ == "__main__":
    sys.exit(main())
