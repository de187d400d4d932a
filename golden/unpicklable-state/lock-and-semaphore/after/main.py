import threading
from multiprocessing import Pool


class Ferry:
    def __init__(self, capacity):
        self.lock = threading.Lock()
        self._capacity = capacity
        self.seats = threading.Semaphore(capacity)

    def board(self, queue):
        with self.lock:
            return [name for name in queue if self.seats.acquire(blocking=False)]

    def __getstate__(self):
        # Leave out `lock` and `seats`, which cannot be pickled for a worker.
        return dict(self.__dict__, lock=None, seats=None)

    def __setstate__(self, state):
        self.__dict__.update(state)
        self.lock = threading.Lock()
        self.seats = threading.Semaphore(self._capacity)


if __name__ == "__main__":
    with Pool(1) as pool:
        print(pool.apply(Ferry(2).board, ("xyz",)))
