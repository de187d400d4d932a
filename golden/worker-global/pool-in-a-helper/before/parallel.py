from collections.abc import Callable
from multiprocessing import Pool


def map_all(task: Callable[[str], int], names: list[str]) -> list[int]:
    with Pool(2) as pool:
        return pool.map(task, names)
