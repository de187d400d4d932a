import re
from multiprocessing import Pool

from app.workers import count


def longest(line):
    return max(re.split(" +", line), key=len)


if __name__ == "__main__":
    with Pool(1) as pool:
        print(pool.map(count, ["a  ccc"]), pool.map(longest, ["a  ccc"]))
