from multiprocessing import Process

LABEL = "__" + "name__"


def show(commands):
    print({name: command(1) for name, command in commands.items()})


def push(count):
    return count + 1


def main():
    commands = {}

    def register(function):
        commands[getattr(function, LABEL)] = function
        return function

    register(push)

    worker = Process(target=show, args=(commands,))
    worker.start()
    worker.join()


if __name__ == "__main__":
    main()
