from collections.abc import Callable
from multiprocessing import Pool


def map_all(
    task: Callable[[str], int],
    names: list[str],
    initializer: "Callable[..., object] | None" = None,
    initargs: tuple[object, ...] = (),
) -> list[int]:
    with Pool(2, initializer=initializer, initargs=initargs) as pool:
        return pool.map(task, names)
