import threading
from multiprocessing import Process


class Restored:
    def __setstate__(self, state):
        self.__dict__.update(state)


class Counter(Restored):
    def __init__(self):
        self.lock = threading.Lock()
        self.count = 0

    def __getstate__(self):
        return dict(self.__dict__, count=0, lock=None)

    def __setstate__(self, state):
        super().__setstate__(state)
        self.lock = threading.Lock()

    def read(self):
        with self.lock:
            return self.count


class Ferry:
    def __init__(self):
        self.crew = ["a"]
        self._seats_argument = len(self.crew)
        self.seats = threading.Semaphore(self._seats_argument)

    def board(self):
        return sum(self.seats.acquire(blocking=False) for _ in self.crew)

    def __getstate__(self):
        # Leave out `seats`, which cannot be pickled for a worker.
        return dict(self.__dict__, seats=None)

    def __setstate__(self, state):
        self.__dict__.update(state)
        self.seats = threading.Semaphore(self._seats_argument)


class Ledger:
    def __init__(self):
        self.lock = threading.Lock()
        self.rows = []

    def __getstate__(self):
        state = self.__dict__.copy()
        state["lock"] = None
        return state

    def __setstate__(self, state):
        self.__dict__.update(state)
        self.lock = threading.Lock()

    def read(self):
        with self.lock:
            return self.rows


def show(counter, ferry, ledger):
    print(counter.read(), ferry.board(), ledger.read())


if __name__ == "__main__":
    ferry = Ferry()
    ferry.crew.append("b")
    worker = Process(target=show, args=(Counter(), ferry, Ledger()))
    worker.start()
    worker.join()
