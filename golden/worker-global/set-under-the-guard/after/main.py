from multiprocessing import Pool

UNIT = "m"


def label(length):
    return f"{length}{UNIT}"


def _init_worker(unit):
    """Give a worker the parent's `UNIT`, as a fork would."""
    global UNIT
    UNIT = unit


if __name__ == "__main__":
    UNIT = "ft"
    with Pool(2, initializer=_init_worker, initargs=(UNIT,)) as pool:
        print(pool.map(label, [1, 2]))
