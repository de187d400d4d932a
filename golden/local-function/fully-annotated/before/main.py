import textwrap
from multiprocessing import Pool, Process


def count() -> int:
    total: int = 0

    def bump(loud: bool) -> None:
        nonlocal total
        total += 1
        if loud:
            print(total, flush=True)

    bump(False)
    worker = Process(target=bump, args=(True,))
    worker.start()
    worker.join()
    return total


def pad_all(words: list[str]) -> list[str]:
    blank = textwrap.indent("-", "  ").rstrip("-")

    def pad(word: str) -> str:
        return blank + word

    with Pool(1) as pool:
        return pool.map(pad, words)


if __name__ == "__main__":
    print(count(), pad_all(["a"]))
