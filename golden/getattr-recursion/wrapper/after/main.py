from concurrent.futures import ProcessPoolExecutor


class Labelled:
    def __init__(self, value, label):
        self.value = value
        self.label = label

    def __getattr__(self, name):
        # Unpickling asks for `__setstate__` before any attribute is set.
        if name in ("__getstate__", "__setstate__"):
            raise AttributeError(name)
        return getattr(self.value, name)


def describe(number):
    return number.label, number.imag


if __name__ == "__main__":
    with ProcessPoolExecutor(1) as executor:
        print(executor.submit(describe, Labelled(2j, "phase")).result())
