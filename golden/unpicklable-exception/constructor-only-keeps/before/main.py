from concurrent.futures import ProcessPoolExecutor


class Stopped(Exception):
    def __init__(self, reason):
        Exception.__init__(self)
        self.reason = reason


def fit():
    raise Stopped("too slow")


if __name__ == "__main__":
    with ProcessPoolExecutor(1) as pool:
        print("stopped:", pool.submit(fit).exception().reason)
