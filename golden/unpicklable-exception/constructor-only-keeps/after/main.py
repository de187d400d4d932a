from concurrent.futures import ProcessPoolExecutor


class Stopped(Exception):
    def __init__(self, reason):
        Exception.__init__(self)
        self.reason = reason

    def __reduce__(self):
        # By default pickle calls __init__ with `args`, which is empty.
        return type(self), (self.reason,), self.__dict__


def fit():
    raise Stopped("too slow")


if __name__ == "__main__":
    with ProcessPoolExecutor(1) as pool:
        print("stopped:", pool.submit(fit).exception().reason)
