from . import WIDTH
from ._clean import _clean


class Reader:
    def __init__(self):
        self.width = WIDTH
        self.clean = _clean

    def read(self, text):
        return self.clean(text).rjust(self.width, ".")
