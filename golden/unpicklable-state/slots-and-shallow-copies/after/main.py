import copy
import threading
from multiprocessing import Pool


class Cursor:
    __slots__ = ("position", "lock")

    def __init__(self):
        self.position = 0
        self.lock = threading.Lock()

    def moved(self, steps):
        other = copy.copy(self)
        other.position += steps
        return other.position, other.lock is self.lock

    def __getstate__(self):
        # Leave out `lock`, which cannot be pickled for a worker.
        names = ("position", "lock")
        state = {name: getattr(self, name) for name in names if hasattr(self, name)}
        state["lock"] = None
        return None, state

    def __setstate__(self, state):
        for name, value in state[1].items():
            setattr(self, name, value)
        self.lock = threading.Lock()

    def __copy__(self):
        # A shallow copy shares what __getstate__ leaves out.
        clone = type(self).__new__(type(self))
        for name in ("position", "lock"):
            if hasattr(self, name):
                object.__setattr__(clone, name, getattr(self, name))
        return clone


if __name__ == "__main__":
    with Pool(1) as pool:
        print(pool.apply(Cursor().moved, (2,)))
