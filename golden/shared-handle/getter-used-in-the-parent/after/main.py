import os
from multiprocessing import Process


class Ledger:
    def __init__(self, path):
        self.path = path
        self._file = None
        self._file_pid = None

    def entry(self, index):
        if self._file is None or self._file_pid != os.getpid():
            self._file = open(self.path, "rb")
            self._file_pid = os.getpid()
        self._file.seek(index * 10)
        return int(self._file.read(10))

    def __getstate__(self):
        return dict(self.__dict__, _file=None)


def audit(ledger):
    print(sum(ledger.entry(index) == index for index in range(3000)), flush=True)


if __name__ == "__main__":
    with open("ledger.bin", "wb") as out:
        out.writelines(b"%010d" % index for index in range(3000))
    ledger = Ledger("ledger.bin")
    ledger.entry(0)
    for _ in range(2):
        worker = Process(target=audit, args=(ledger,))
        worker.start()
        worker.join()
