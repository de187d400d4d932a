from multiprocessing import Process

_file = None


def entry(index):
    global _file
    if _file is None:
        _file = open("ledger.bin", "rb")
    _file.seek(index * 10)
    return int(_file.read(10))


def audit():
    print(sum(entry(index) == index for index in range(3000)), flush=True)


if __name__ == "__main__":
    with open("ledger.bin", "wb") as out:
        out.writelines(b"%010d" % index for index in range(3000))
    entry(0)
    for _ in range(2):
        worker = Process(target=audit)
        worker.start()
        worker.join()
