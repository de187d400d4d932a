import sys
from multiprocessing import Pool


def _convert_if_imperial(metres):
    return metres * 39


def _convert_unless_imperial(metres):
    return metres * 100


if __name__ == "__main__":
    imperial = "--imperial" in sys.argv
    if imperial:
        convert = _convert_if_imperial
    else:
        convert = _convert_unless_imperial

    with Pool(2) as pool:
        print(pool.map(convert, [1, 2]))
