import functools
import types
from multiprocessing import Process


def _greet(name):
    return f"hello {name}"


def bound_later():
    name = "Ada"
    return functools.partial(_greet, name)


def _shift(shifted, offset):
    return 1 + offset if shifted else 1


def bound_in_a_branch(shifted):
    offset = None
    if shifted:
        offset = 10

    return functools.partial(_shift, shifted, offset)


def _report(state):
    return state.level


def rebound():
    state = types.SimpleNamespace(level=1)

    reports = [functools.partial(_report, state)]
    state.level = 2
    return reports


def _step(state):
    state.count += 1
    return state.count


def _peek(state):
    return state.count


def counter():
    state = types.SimpleNamespace(count=0)

    return functools.partial(_step, state), functools.partial(_peek, state)


def call_all(functions):
    print([function() for function in functions], flush=True)


def _announce(rank):
    print("rank", rank, flush=True)


def main():
    step, peek = counter()
    step()
    functions = [bound_later(), bound_in_a_branch(False), *rebound(), step, peek]
    worker = Process(target=call_all, args=(functions,))
    worker.start()
    worker.join()
    for rank in range(2):
        announcer = Process(target=_announce, args=(rank,))
        announcer.start()
        announcer.join()


if __name__ == "__main__":
    main()
