import os
import shutil
from multiprocessing import Pool

OUT = "out"


def listing(_):
    return os.listdir(OUT)


if __name__ == "__main__":
    shutil.rmtree(OUT, ignore_errors=True)
    os.mkdir(OUT)

    open(os.path.join(OUT, "header.txt"), "w").close()
    with Pool(1) as pool:
        print(pool.map(listing, [1]))
