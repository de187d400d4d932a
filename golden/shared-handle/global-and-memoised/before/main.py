import functools
from multiprocessing import Process

NUMBERS = open("numbers.txt", "rb", buffering=0)


@functools.lru_cache(maxsize=None)
def open_letters(path):
    return open(path, "rb", buffering=0)


def show():
    NUMBERS.seek(0)
    print(NUMBERS.read(1), open_letters("letters.txt").read(1), flush=True)


if __name__ == "__main__":
    open_letters("letters.txt")
    for _ in range(2):
        worker = Process(target=show)
        worker.start()
        worker.join()
