import decimal
import fractions
import importlib
from multiprocessing import Pool


class Menu:
    def __init__(self, prices, exact):
        self.prices = prices
        self.dishes = prices.keys()
        self.rounding = fractions if exact else decimal

    def add(self, dish):
        self.prices[dish] = 1
        return list(self.dishes), self.rounding.__name__

    def __getstate__(self):
        # Leave out `dishes`, which cannot be pickled for a worker.
        return dict(self.__dict__, dishes=None, rounding=self.rounding.__name__)

    def __setstate__(self, state):
        self.__dict__.update(state)
        self.dishes = self.prices.keys()
        self.rounding = importlib.import_module(self.rounding)


if __name__ == "__main__":
    with Pool(1) as pool:
        print(pool.apply(Menu({"soup": 4}, exact=True).add, ("pie",)))
