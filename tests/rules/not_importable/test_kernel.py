"""Notebooks in a real kernel, before and after the rewrite, under every start method."""

import os

import nbclient
import nbformat
import pytest

from support import START_METHODS, rewrite, write_files
from support.notebooks import markdown, notebook

POOL = (
    "%load_ext autoreload\nimport asyncio\nfrom concurrent.futures import ProcessPoolExecutor",
    markdown("# Scaling"),
    "OFFSET = 1\nfactor = await asyncio.sleep(0, 10)",
    "%%time\ndef scale(x):\n    return x * factor + OFFSET",
    "!echo {OFFSET}\npool = ProcessPoolExecutor(2)\n%time found = list(pool.map(scale, [1, 2]))",
    "pool.shutdown()\nprint(found, scale(3))",
)
LOADER = (
    "import torch\nfrom torch.utils.data import DataLoader, Dataset",
    """
    class Squares(Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return torch.tensor(index * index)
    """,
    "loader = DataLoader(Squares(), 2, num_workers=1, collate_fn=lambda batch: sum(batch).item())",
    "print(list(loader))",
)


def last_output(folder, start_method):
    """What the last cell prints, or None if a cell fails."""
    default = (
        "from multiprocessing import context as c\n"
        f"c._default_context._default_context = c._concrete_contexts[{start_method!r}]\n"
    )
    write_files(folder.parent, {"site/sitecustomize.py": default})
    own = {"PYTHONPATH": "site", "IPYTHONDIR": "ipython"}
    environment = os.environ | {name: str(folder.parent / path) for name, path in own.items()}
    saved = nbformat.read(folder / "study.ipynb", as_version=nbformat.NO_CONVERT)
    nbformat.validate(saved)
    try:
        nbclient.NotebookClient(saved, timeout=120).execute(cwd=str(folder), env=environment)
    except nbclient.exceptions.CellExecutionError:
        return None
    outputs = saved.cells[-1].outputs
    return "".join(each.text for each in outputs if each.get("name") == "stdout").strip()


@pytest.mark.parametrize(
    ("cells", "printed"), [(POOL, "[11, 21] 31"), (LOADER, "[1, 13]")], ids=["pool", "loader"]
)
def test_a_notebook_runs_under_every_start_method(tmp_path, cells, printed):
    if cells is LOADER:
        pytest.importorskip("torch")
    folder = tmp_path / "project"
    write_files(folder, {"study.ipynb": notebook(*cells)})
    for method in START_METHODS:
        assert last_output(folder, method) == (printed if method == "fork" else None), method
    findings = rewrite(folder).findings
    assert findings and all(finding.fixed for finding in findings), findings
    for method in START_METHODS:
        assert last_output(folder, method) == printed, method
