import functools
from multiprocessing import Process

LABEL = "__" + "name__"


def show(commands):
    print({name: command(1) for name, command in commands.items()})


class _NamedPartial(functools.partial):
    """Like a function, it keeps its name and attributes when it is sent to a worker."""


def _push(count):
    return count + 1


def main():
    commands = {}

    def register(function):
        commands[getattr(function, LABEL)] = function
        return function

    push = _NamedPartial(_push)
    push.__name__ = "push"
    push = register(push)

    worker = Process(target=show, args=(commands,))
    worker.start()
    worker.join()


if __name__ == "__main__":
    main()
