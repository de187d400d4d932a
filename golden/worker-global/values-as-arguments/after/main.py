import functools
import sys
from multiprocessing import Pool, Process


def file_name(suffix, prefix, stem):
    return f"{prefix}{stem}{suffix}"


def report(prefix, word):
    print(prefix + word)


if __name__ == "__main__":
    prefix = f"{len(sys.argv[:1])}-"
    SUFFIX = f".{'txt'}"
    with Pool(2) as pool:
        print(
            pool.map(functools.partial(file_name, SUFFIX, prefix), ["a", "b"]),
            flush=True,
        )
    reporter = Process(target=report, args=(prefix, "done"))
    reporter.start()
    reporter.join()
