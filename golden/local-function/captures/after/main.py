import functools
from multiprocessing import Pool


def _double(number):
    """Twice the number."""
    return number * 2


def doubler():
    return _double


# Cut, never round up.
def _cut(digits: int, value: float) -> float:
    import math

    return math.floor(value * 10**digits) / 10**digits


def _cut_half(cut, value):
    return cut(value / 2)


def rounder(digits: int):
    cut = functools.partial(_cut, digits)

    return functools.partial(_cut_half, cut)


def _charge(invoice_class, cents):
    return cents + invoice_class.fee


class Invoice:
    fee = 3

    def __init__(self, tax):
        self.tax = tax

    def printer(self, currency):
        return functools.partial(self._show, currency)

    def _show(self, currency, cents):
        return f"""{currency}
            {cents + self.tax}""".split()

    @classmethod
    def charger(cls):
        return functools.partial(_charge, cls)


if __name__ == "__main__":
    with Pool(1) as pool:
        for task in doubler(), rounder(1), Invoice(2).printer("EUR"), Invoice.charger():
            print(pool.map(task, [7]))
