"""`Table` is imported on demand, and pickle needs it at module level."""

import math

from store.plugin import Rows


# Prices are whole numbers.
class Table(Rows):
    def __init__(self, rows, scale):
        super().__init__(rows)
        self.scale = scale

    def price(self, name):
        return math.floor(self.rows[name] * self.scale)
