"""A file that passes `mypy --strict` still does after each kind of rewrite.

The programs are in `typed/*.txt`, one file for each family of rules.
"""

import re
from pathlib import Path

from mypy import api

from support import write_files
from support.cases import parse

FILES = sorted(Path(__file__).with_name("typed").glob("*.txt"))
CASES = [case for path in FILES for case in parse(path.read_text("utf-8"))]


def test_types_survive(tmp_path, request):
    checked = {}
    for index, case in enumerate(CASES):
        result = case.check(tmp_path / f"project{index}")
        assert result.changes, case.title
        after = result.texts["main.py"]
        assert "type: ignore" not in after and "cast(" not in after, after
        if not case.extra.get("may_use_any"):
            assert ("Any" in after) == ("Any" in case.files["main.py"]), after
        name = re.sub(r"\W+", "_", case.title)
        checked |= {f"before_{name}.py": case.files["main.py"], f"after_{name}.py": after}
    folder = tmp_path / "checked"
    write_files(folder, checked)
    cache = getattr(request.config, "cache", None)
    where = cache.mkdir("mypy") if cache else tmp_path / "cache"
    report, errors, status = api.run(
        ["--strict", "--config-file=", f"--cache-dir={where}", str(folder)]
    )
    failing = "\n".join(text for name, text in checked.items() if name in report)
    assert status == 0, report + errors + failing
