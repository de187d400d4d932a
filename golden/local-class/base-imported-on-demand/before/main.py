from multiprocessing import Pool

from store.prices import load

if __name__ == "__main__":
    with Pool(2) as pool:
        print(pool.map(load(10).price, ["tea", "jam"]))
