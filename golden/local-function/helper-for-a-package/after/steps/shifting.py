from . import BASE
from ._partials import _NamedPartial


def _shift(offset, value):
    return BASE + value + offset


def make_shifter(offset):
    shift = _NamedPartial(_shift, offset)
    shift.__name__ = "shift"

    return shift
