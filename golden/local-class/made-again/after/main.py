from multiprocessing import Process


class Numbers:
    def get(self):
        return 2


class Loud:
    def shout(self):
        return f"{self.get()}!"


def _make_scaled_class(factor):
    class Scaled(Numbers):
        def get(self):
            return super().get() * factor

        def __reduce__(self):
            # Pickle cannot find this class by name, so say how to make it again.
            return _blank_scaled, (factor,), self.__dict__

    return Scaled


def _blank_scaled(*arguments):
    cls = _make_scaled_class(*arguments)
    return cls.__new__(cls)


def scaled(factor):
    Scaled = _make_scaled_class(factor)

    return Scaled()


def _blank_negated(*arguments):
    cls = negated(*arguments)
    return cls.__new__(cls)


def negated(base):
    class Negated(base):
        def get(self):
            return -super().get()

        def __reduce__(self):
            # Pickle cannot find this class by name, so say how to make it again.
            return _blank_negated, (base,), self.__dict__

    return Negated


def _mixed_class(name, bases):
    def __reduce_ex__(self, protocol):
        # Pickle cannot find this class by name, so say how to make it again.
        return (_blank_mixed, (name, bases), *object.__reduce_ex__(self, 2)[2:])

    return type(name, bases, {"__reduce_ex__": __reduce_ex__})


def _blank_mixed(*arguments):
    cls = _mixed_class(*arguments)
    return cls.__new__(cls)


def mixed(base):
    return _mixed_class("Loud" + base.__name__, (Loud, base))()


def show(first, second, third):
    print(first.get(), second.get(), third.shout())


if __name__ == "__main__":
    worker = Process(target=show, args=(scaled(5), negated(Numbers)(), mixed(Numbers)))
    worker.start()
    worker.join()
