from . import BASE


def make_shifter(offset):
    def shift(value):
        return BASE + value + offset

    return shift
