from multiprocessing import Pool

from readers import centre, left, right


def read(reader):
    return reader.read(" AB ")


if __name__ == "__main__":
    with Pool(1) as pool:
        print(pool.map(read, [left.Reader(), right.Reader(), centre.Reader()]))
