import math
from multiprocessing import Pool

if __name__ == "__main__":
    SIZE = 4

    def root(count):
        return math.sqrt(count * SIZE)

    with Pool(1) as pool:
        print(pool.map(root, [1, 4]))
