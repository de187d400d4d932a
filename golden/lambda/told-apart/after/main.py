import functools
from multiprocessing import Process


def _identity(event):
    return event


def new_hook():
    return functools.partial(_identity)


def subscribe(hooks, hook):
    if hook not in hooks:
        hooks.append(hook)


def show(hooks, first, price):
    print(len(hooks), first(row="ab"), price(100))


def _get_first(row):
    return row[0]


def _net_fn(rate, net):
    return (
        net  # as agreed
        + net // rate  # tax
    )


def main(rate):
    hooks = []
    subscribe(hooks, new_hook())
    subscribe(hooks, new_hook())
    arguments = (
        hooks,
        _get_first,
        functools.partial(_net_fn, rate),
    )
    worker = Process(target=show, args=arguments)
    worker.start()
    worker.join()


if __name__ == "__main__":
    main(5)
