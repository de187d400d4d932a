from . import announce

announce("units")


def whole(value):
    return int(value)
