import functools
import os
from multiprocessing import Process

NUMBERS = open("numbers.txt", "rb", buffering=0)
_NUMBERS_BY_PID = {os.getpid(): NUMBERS}


def _get_numbers():
    """Forked workers must not share the parent's handle."""
    if os.getpid() not in _NUMBERS_BY_PID:
        _NUMBERS_BY_PID[os.getpid()] = open("numbers.txt", "rb", buffering=0)
    return _NUMBERS_BY_PID[os.getpid()]


@functools.lru_cache(maxsize=None)
def _open_letters_in_process(pid, path):
    return open(path, "rb", buffering=0)


def open_letters(path):
    """Opened once in each process."""
    return _open_letters_in_process(os.getpid(), path)


def show():
    _get_numbers().seek(0)
    print(_get_numbers().read(1), open_letters("letters.txt").read(1), flush=True)


if __name__ == "__main__":
    open_letters("letters.txt")
    for _ in range(2):
        worker = Process(target=show)
        worker.start()
        worker.join()
