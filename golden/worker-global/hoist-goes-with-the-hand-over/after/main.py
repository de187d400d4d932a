from multiprocessing import Pool

MARGIN = 0


def _init_worker(margin):
    """Give a worker the parent's `MARGIN`, as a fork would."""
    global MARGIN
    MARGIN = margin


def _add_margin(width):
    return width + MARGIN


def main():
    global MARGIN
    MARGIN = 5
    with Pool(2, initializer=_init_worker, initargs=(MARGIN,)) as pool:
        print(pool.map(_add_margin, [10, 20]))


if __name__ == "__main__":
    main()
