import os
import tempfile
from concurrent.futures import ProcessPoolExecutor


def stamp(name):
    open(os.path.join(SCRATCH, name), "w").close()


def _init_worker(scratch):
    """Give a worker the parent's `SCRATCH`, as a fork would."""
    global SCRATCH
    SCRATCH = scratch


if __name__ == "__main__":
    SCRATCH = tempfile.mkdtemp(dir=".")

    with ProcessPoolExecutor(
        2, initializer=_init_worker, initargs=(SCRATCH,)
    ) as executor:
        list(executor.map(stamp, "ab"))
    print(sorted(os.listdir(SCRATCH)))
