import sqlite3
from multiprocessing import Pool


def double(number):
    return db.execute("select 2 * ?", (number,)).fetchone()


def _init_worker():
    """Give a worker the parent's `db`, as a fork would."""
    global db
    if "db" not in globals():  # A forked worker has the parent's.
        db = sqlite3.connect("prices.db")


if __name__ == "__main__":
    db = sqlite3.connect("prices.db")
    with Pool(1, initializer=_init_worker) as pool:
        print(pool.map(double, [1, 2]))
