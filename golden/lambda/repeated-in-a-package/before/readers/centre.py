from . import WIDTH


class Reader:
    def __init__(self):
        self.width = WIDTH
        self.clean = lambda text: text.strip().lower()

    def read(self, text):
        return self.clean(text).center(self.width, ".")
