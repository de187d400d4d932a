"""What the property that safeify writes adds to reading and decoding a 4 kB record.

    python benchmarks/lazy_read.py [--rounds 200]

Rewrites one module, then times the original and the rewritten classes in turn, in one process and
with the files in the page cache. It prints the CPU time of the best round of each.
"""

from __future__ import annotations

import argparse
import io
import pickle
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import lmdb
import numpy
from PIL import Image

RECORDS = 200

PROGRAM = """\
import io, pickle
import lmdb, numpy
from multiprocessing import Process
from PIL import Image

class Unlocked:
    def __init__(self, path):
        self.env = lmdb.open(path, readonly=True, lock=False)
    def __getitem__(self, index):
        with self.env.begin() as txn:
            return pickle.loads(txn.get(b"array %d" % index))

class Locked:
    def __init__(self, path):
        self.env = lmdb.open(path, readonly=True)
    def __getitem__(self, index):
        with self.env.begin() as txn:
            return pickle.loads(txn.get(b"array %d" % index))

class Pictures:
    def __init__(self, path):
        self.env = lmdb.open(path, readonly=True)
    def __getitem__(self, index):
        with self.env.begin() as txn:
            return numpy.asarray(Image.open(io.BytesIO(txn.get(b"picture %d" % index))))

def send(path):
    Process(args=(Unlocked(path), Locked(path), Pictures(path))).start()
"""
CASES = {
    "LMDB, lock=False, pickled array": ("Unlocked", "records.lmdb"),
    "LMDB, pickled array": ("Locked", "records.lmdb"),
    "LMDB, PNG": ("Pictures", "records.lmdb"),
}


def write_records(folder: Path) -> None:
    rows = numpy.random.default_rng(0).integers(256, size=(RECORDS, 4096), dtype="uint8")
    with lmdb.open(str(folder / "records.lmdb")) as env, env.begin(write=True) as txn:
        for index, row in enumerate(rows):
            picture = io.BytesIO()
            Image.fromarray(row.reshape(64, 64)).save(picture, "PNG")
            txn.put(b"picture %d" % index, picture.getvalue())
            txn.put(b"array %d" % index, pickle.dumps(row))


def microseconds_per_read(dataset: Any) -> float:
    began = time.process_time()
    for index in range(RECORDS):
        dataset[index]
    return (time.process_time() - began) / RECORDS * 1e6


def compare(folders: list[Path], name: str, data: str, rounds: int) -> list[float]:
    datasets = [runpy.run_path(str(f / "readers.py"))[name](str(f / data)) for f in folders]
    if vars(datasets[0]).keys() == vars(datasets[1]).keys():
        raise SystemExit(f"safeify did not rewrite {name}")
    times = [[microseconds_per_read(dataset) for dataset in datasets] for _ in range(rounds)]
    return [min(side) for side in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=200)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        before, after = Path(scratch, "before"), Path(scratch, "after")
        before.mkdir()
        (before / "readers.py").write_text(PROGRAM)
        write_records(before)
        shutil.copytree(before, after)
        subprocess.run([sys.executable, "-m", "safeify", "-q", "."], cwd=after, check=True)
        print(f"{'microseconds':<34}{'before':>8}{'after':>8}{'added':>8}")
        for label, (name, data) in CASES.items():
            # lmdb refuses to open a path again while an earlier case's environment is alive.
            folders = [shutil.copytree(f, f.with_name(f.name + name)) for f in (before, after)]
            old, new = compare(folders, name, data, rounds)
            print(f"{label:<34}{old:>8.2f}{new:>8.2f}{new / old - 1:>+8.1%}")


if __name__ == "__main__":
    main()
