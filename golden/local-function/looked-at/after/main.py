import copy
import functools
from multiprocessing import Process


class _NamedPartial(functools.partial):
    """A partial that keeps attributes such as `__name__` when multiprocessing pickles it."""


def _within(limit, error):
    """Whether the error is small."""
    return error <= limit


class _MethodPartial(functools.partial):
    """A partial that binds as a method, like a function."""

    def __get__(self, instance, owner=None):
        return self if instance is None else functools.partial(self, instance)


class _SharedPartial(functools.partial):
    """A partial that deep copies share, as they share a function."""

    def __deepcopy__(self, memo):
        return self


def metric(limit):
    within = _NamedPartial(_within, limit)
    within.__name__ = "within"
    within.__doc__ = _within.__doc__

    return within


def _cost(text):
    return len(text)


def weighted(weight):
    cost = _NamedPartial(_cost)

    cost.weight = weight
    return cost


def _describe(word, self):
    return f"{word} {type(self).__name__}"


def describer(word):
    return _MethodPartial(_describe, word)


def _record(log, entry):
    log.append(entry)


def recorder(log):
    return {"record": _SharedPartial(_record, log)}


class Plain:
    describe = describer("a")


def use(check, costs, describe, hooks):
    print(check.__name__, check.__doc__, check(1))
    print([cost.weight * cost("ab") for cost in costs], describe(1), len(hooks))


if __name__ == "__main__":
    entries = []
    hooks = copy.deepcopy(recorder(entries))
    hooks["record"]("copied")
    print(entries, Plain().describe(), flush=True)
    arguments = metric(2), [weighted(1), weighted(5)], describer("an"), hooks
    worker = Process(target=use, args=arguments)
    worker.start()
    worker.join()
