import sqlite3
from multiprocessing import Pool


def double(number):
    return db.execute("select 2 * ?", (number,)).fetchone()


if __name__ == "__main__":
    db = sqlite3.connect("prices.db")
    with Pool(1) as pool:
        print(pool.map(double, [1, 2]))
