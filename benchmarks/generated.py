"""Programs of any size, each with one kind of hazard many times over in one file."""

from __future__ import annotations

from collections.abc import Callable


def closures(count: int) -> str:
    makers = "".join(
        f"def make_{n}(factor):\n"
        f"    def scale_{n}(value):\n        return value * factor + {n}\n\n"
        f"    return scale_{n}\n\n\n"
        for n in range(count)
    )
    sends = "".join(f"        print(pool.map(make_{n}(2), [1]))\n" for n in range(count))
    return (
        f"from multiprocessing import Pool\n\n\n{makers}"
        f'if __name__ == "__main__":\n    with Pool(2) as pool:\n{sends}'
    )


def handle_classes(count: int) -> str:
    classes = "".join(
        f"class Table{n}(Dataset):\n"
        f'    def __init__(self, path):\n        self.file = h5py.File(path, "r")\n\n'
        f'    def __getitem__(self, index):\n        return self.file["rows"][index]\n\n\n'
        for n in range(count)
    )
    sends = "".join(
        f'    list(DataLoader(Table{n}("{n}.h5"), num_workers=2))\n' for n in range(count)
    )
    return (
        "import h5py\nfrom torch.utils.data import DataLoader, Dataset\n\n\n"
        f'{classes}if __name__ == "__main__":\n{sends}'
    )


def chained_globals(count: int) -> str:
    """Each is set under the guard, from the one before, and the worker reads them all."""
    reads = "".join(f"    value += size_{n}\n" for n in range(count))
    chain = "".join(f"    size_{n} = size_{n - 1} + 1\n" for n in range(1, count))
    return (
        "import sys\nfrom multiprocessing import Pool\n\n\n"
        f"def work(value):\n{reads}    return value\n\n\n"
        f'if __name__ == "__main__":\n    size_0 = len(sys.argv)\n{chain}'
        "    with Pool(2) as pool:\n        print(pool.map(work, [1]))\n"
    )


def data_file(megabytes: int) -> str:
    """A table of numbers, and one closure."""
    row = "    [" + ", ".join(f"{n * 7919 % 10007}.5" for n in range(10)) + "],\n"
    return f"TABLE = [\n{row * (megabytes * 10**6 // len(row))}]\n{closures(1)}"


# Each with the smaller of the two sizes that are timed. The larger is ten times that.
SCALED: dict[str, tuple[Callable[[int], str], int]] = {
    "closures": (closures, 100),
    "handle classes": (handle_classes, 20),
    "chained globals": (chained_globals, 40),
}
