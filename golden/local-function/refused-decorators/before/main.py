import functools
from multiprocessing import Pool, Process


def logged(function):
    @functools.wraps(function)
    def wrapper(item):
        print("calling")
        return function(item)

    return wrapper


def detached(function):
    if not function.__doc__:
        return function

    @functools.wraps(function)
    def start():
        def announce():
            print("starting")
            function()

        Process(target=announce).start()

    return start


@logged
def negate(item):
    return -item


@detached
def clean_up():
    """Remove what is left."""
    print("clean")


def cached(pool, modulus):
    @functools.lru_cache(maxsize=None)
    def remainder(item):
        return item % modulus

    return pool.map(remainder, [5])


if __name__ == "__main__":
    clean_up()
    with Pool(1) as pool:
        cached(pool, 3)
        pool.map(logged(abs), [negate(1)])
