from concurrent.futures import ProcessPoolExecutor


class Options(dict):
    __delattr__ = dict.__delitem__

    def __getattr__(self, name):
        # Unpickling asks for `__setstate__` before any attribute is set.
        if name in ("__getstate__", "__setstate__"):
            raise AttributeError(name)
        return dict.get(self, name)


def read(options):
    return options.depth, options.source, options.missing


if __name__ == "__main__":
    options = Options(depth=3)
    options.source = "defaults"
    with ProcessPoolExecutor(1) as executor:
        print(executor.submit(read, options).result())
