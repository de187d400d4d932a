import multiprocessing.util
from multiprocessing import Process
from pathlib import Path


class Notes:
    def __init__(self, path):
        self._file_path = path
        self._open_file()
        multiprocessing.util.register_after_fork(self, type(self)._open_file)

    def _open_file(self):
        """Runs in each process that gets the object."""
        self.file = open(self._file_path)

    def show(self, name):
        file = vars(self)[name]
        file.seek(0)
        print(file.read())

    def __getstate__(self):
        # Open handles cannot be pickled, so `__setstate__` reopens them.
        return dict(self.__dict__, file=None)

    def __setstate__(self, state):
        self.__dict__.update(state)
        self._open_file()
        multiprocessing.util.register_after_fork(self, type(self)._open_file)


if __name__ == "__main__":
    Path("notes").write_text("one")
    worker = Process(target=Notes("notes").show, args=("file",))
    worker.start()
    worker.join()
