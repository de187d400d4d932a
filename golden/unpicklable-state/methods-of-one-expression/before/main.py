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
        return dict(self.__dict__, count=0)

    def __setstate__(self, state):
        return super().__setstate__(state)

    def read(self):
        with self.lock:
            return self.count


class Ferry:
    def __init__(self):
        self.crew = ["a"]
        self.seats = threading.Semaphore(len(self.crew))

    def board(self):
        return sum(self.seats.acquire(blocking=False) for _ in self.crew)


class Ledger:
    def __init__(self):
        self.lock = threading.Lock()
        self.rows = []

    def __getstate__(self):
        state = self.__dict__
        return state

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
