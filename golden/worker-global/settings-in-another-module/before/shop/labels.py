from concurrent.futures import ProcessPoolExecutor

from . import settings
from .settings import STYLE


def announce(word):
    print(word, flush=True)


def label(amount):
    return f"{amount:.{STYLE['digits']}f} {settings.CURRENCY}"


def print_all(amounts):
    with ProcessPoolExecutor(1, initializer=announce, initargs=("open",)) as pool:
        return list(pool.map(label, amounts))
