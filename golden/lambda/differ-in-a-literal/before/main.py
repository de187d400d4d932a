from multiprocessing import Pool


def main():
    text = [" a,b;c d "]
    with Pool(2) as pool:
        commas = pool.map(lambda line: line.strip().split(sep=","), text)
        semicolons = pool.map(lambda line: line.strip().split(sep=";"), text)
        spaces = pool.map(lambda line: line.strip().split(sep=" "), text)
    print(*commas, *semicolons, *spaces)


if __name__ == "__main__":
    main()
