from multiprocessing import Process


def isolated(function):
    def run(*args):
        worker = Process(target=function, args=args)
        worker.start()
        worker.join()

    return run


@isolated
def report(rows):
    print(len(rows), "rows")


if __name__ == "__main__":
    report([1, 2, 3])
