from multiprocessing import Process


def isolated(function):
    def run(*args):
        worker = Process(target=function, args=args)
        worker.start()
        worker.join()

    return run


def _report(rows):
    print(len(rows), "rows")


# Not written as a decorator: pickle must find the function under its own name.
report = isolated(_report)


if __name__ == "__main__":
    report([1, 2, 3])
