from multiprocessing import Pool

MARGIN = compile("0", "<margin>", "eval")


def main():
    global MARGIN
    MARGIN = compile("5", "<margin>", "eval")
    with Pool(2) as pool:
        print(pool.map(lambda width: width + eval(MARGIN, {}), [10, 20]))


if __name__ == "__main__":
    main()
