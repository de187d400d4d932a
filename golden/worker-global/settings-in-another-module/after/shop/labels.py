from concurrent.futures import ProcessPoolExecutor

from . import settings
from .settings import STYLE


def announce(word):
    print(word, flush=True)


def label(amount):
    return f"{amount:.{STYLE['digits']}f} {settings.CURRENCY}"


def _init_worker(currency, style, *args):
    """Give a worker the parent's `CURRENCY` and `STYLE`, as a fork would."""
    settings.CURRENCY = currency
    STYLE.update(style)
    announce(*args)


def print_all(amounts):
    with ProcessPoolExecutor(
        1, initializer=_init_worker, initargs=(settings.CURRENCY, STYLE, "open")
    ) as pool:
        return list(pool.map(label, amounts))
