from multiprocessing import Pool

MARGIN = 0


def main():
    global MARGIN
    MARGIN = 5
    with Pool(2) as pool:
        print(pool.map(lambda width: width + MARGIN, [10, 20]))


if __name__ == "__main__":
    main()
