from . import BASE


def make_scaler(factor):
    from . import units

    def scale(value):
        return units.whole(BASE + value * factor)

    return scale
