import functools
import textwrap
import typing
from multiprocessing import Pool, Process


class _CountState:
    total: int


def _bump(state: _CountState, loud: bool) -> None:
    state.total += 1
    if loud:
        print(state.total, flush=True)


def count() -> int:
    state = _CountState()
    state.total = 0

    bump = functools.partial(_bump, state)

    bump(False)
    worker = Process(target=bump, args=(True,))
    worker.start()
    worker.join()
    return state.total


def _pad(blank: typing.Any, word: str) -> str:
    result: str = blank + word
    return result


def pad_all(words: list[str]) -> list[str]:
    blank = textwrap.indent("-", "  ").rstrip("-")

    pad = functools.partial(_pad, blank)

    with Pool(1) as pool:
        return pool.map(pad, words)


if __name__ == "__main__":
    print(count(), pad_all(["a"]))
