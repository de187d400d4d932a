import math


def load(scale):
    from store.plugin import Rows

    # Prices are whole numbers.
    class Table(Rows):
        def __init__(self, rows, scale=scale):
            super().__init__(rows)
            self.scale = scale

        def price(self, name):
            return math.floor(self.rows[name] * self.scale)

    return Table({"tea": 2, "jam": 3})
