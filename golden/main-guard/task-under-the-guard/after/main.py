import math
from multiprocessing import Pool

SIZE = 4


def root(count):
    return math.sqrt(count * SIZE)


if __name__ == "__main__":
    with Pool(1) as pool:
        print(pool.map(root, [1, 4]))
