from . import BASE
from ._partials import _NamedPartial


def _scale(factor, value):
    from . import units

    return units.whole(BASE + value * factor)


def make_scaler(factor):
    from . import units  # noqa: F401

    scale = _NamedPartial(_scale, factor)
    scale.__name__ = "scale"

    return scale
