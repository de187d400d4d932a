from multiprocessing import Pool
from threading import RLock

from journal import Journal


class Ledger(Journal):
    def __init__(self):
        super().__init__()
        self._totals_lock = RLock()

    def total(self, amounts):
        with self._totals_lock:
            return sum(amounts) + self.depth()

    def __getstate__(self):
        # Leave out `_totals_lock`, which cannot be pickled for a worker.
        return dict(super().__getstate__(), _totals_lock=None)

    def __setstate__(self, state):
        super().__setstate__(state)
        self._totals_lock = RLock()


if __name__ == "__main__":
    with Pool(1) as pool:
        print(pool.apply(Ledger().total, ([1, 2],)))
