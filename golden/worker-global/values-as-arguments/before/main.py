import sys
from multiprocessing import Pool, Process


def file_name(stem):
    return f"{prefix}{stem}{SUFFIX}"


def report(word):
    print(prefix + word)


if __name__ == "__main__":
    prefix = f"{len(sys.argv[:1])}-"
    SUFFIX = f".{'txt'}"
    with Pool(2) as pool:
        print(pool.map(file_name, ["a", "b"]), flush=True)
    reporter = Process(target=report, args=("done",))
    reporter.start()
    reporter.join()
