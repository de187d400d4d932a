import sys
from multiprocessing import Pool

if __name__ == "__main__":
    imperial = "--imperial" in sys.argv
    if imperial:

        def convert(metres):
            return metres * 39

    else:

        def convert(metres):
            return metres * 100

    with Pool(2) as pool:
        print(pool.map(convert, [1, 2]))
