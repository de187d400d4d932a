from multiprocessing import Pool

from app.workers import count, longest

if __name__ == "__main__":
    with Pool(1) as pool:
        print(pool.map(count, ["a  ccc"]), pool.map(longest, ["a  ccc"]))
