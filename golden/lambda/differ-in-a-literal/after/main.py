import functools
from multiprocessing import Pool


def _split_with_sep(sep, line):
    return line.strip().split(sep=sep)


def main():
    text = [" a,b;c d "]
    with Pool(2) as pool:
        commas = pool.map(functools.partial(_split_with_sep, ","), text)
        semicolons = pool.map(functools.partial(_split_with_sep, ";"), text)
        spaces = pool.map(functools.partial(_split_with_sep, " "), text)
    print(*commas, *semicolons, *spaces)


if __name__ == "__main__":
    main()
