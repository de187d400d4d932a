import functools
from concurrent.futures import ProcessPoolExecutor


def _area(side):
    return side * side


OPERATIONS = {"area": _area}


def _finish(value):
    return value + 1


def _identity(value):
    return value


class Step:
    def __init__(self, transform=None, finish=_finish):
        self.transform = transform or _identity
        self.finish = finish

    def __call__(self, value):
        return self.finish(self.transform(value))


def _add_margin(margin, value):
    return value + margin


def _power(power):
    return 2**power


def main(margin):
    steps = [
        Step(),
        Step(transform=functools.partial(_add_margin, margin)),
        Step(
            transform=functools.partial(_add_margin, margin), finish=OPERATIONS["area"]
        ),
    ]
    with ProcessPoolExecutor(1) as executor:
        print([executor.submit(step, 2).result() for step in steps])
        futures = [
            executor.submit(functools.partial(_power, power=power)) for power in (3, 4)
        ]
        print([future.result() for future in futures])


if __name__ == "__main__":
    main(10)
