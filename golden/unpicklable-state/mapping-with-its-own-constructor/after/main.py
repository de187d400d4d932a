from collections import Counter, OrderedDict, defaultdict
from concurrent.futures import ProcessPoolExecutor


class Links(defaultdict):
    def __init__(self):
        super().__init__(list)

    def __reduce__(self):
        # Rebuilt without __init__, which does not take what the base class would pass.
        state = self.__dict__, {"default_factory": self.default_factory}
        return type(self).__new__, (type(self),), state, None, iter(self.items())


class Tally(Counter):
    def __init__(self, text, separator):
        super().__init__(text.split(separator))

    def __reduce__(self):
        # Rebuilt without __init__, which does not take what the base class would pass.
        state = self.__dict__
        return type(self).__new__, (type(self),), state, None, iter(self.items())


class Recent(OrderedDict):
    def __init__(self, size):
        super().__init__()
        self.size = size

    def __reduce__(self):
        # Rebuilt without __init__, which does not take what the base class would pass.
        state = self.__dict__
        return type(self).__new__, (type(self),), state, None, iter(self.items())


class Plain(OrderedDict):
    def __init__(self, size=1):
        super().__init__()
        self.size = size


def describe(links, tally, recent, plain):
    return links["a"], links["b"], tally["x"], recent.size, list(recent), plain.size


if __name__ == "__main__":
    links, recent = Links(), Recent(2)
    links["a"].append(1)
    recent["k"] = 0
    with ProcessPoolExecutor(1) as pool:
        print(*pool.submit(describe, links, Tally("x,x", ","), recent, Plain(3)).result())
