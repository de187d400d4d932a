import os
from concurrent.futures import ProcessPoolExecutor

import h5py


class Readings:
    def __init__(self, path, station):
        self._file_path = path
        self._levels_station = station
        # `self.file` is opened on first use.
        self._file = self._levels = self._file_pid = None
        self.days = self.file["days"][()]

    def _open_file(self):
        """Open the handles on first use, once in each process."""
        if self._file_pid != os.getpid():
            # Let go of what a fork inherited, or the library would reuse it.
            self._file = self._levels = None
            self._file = h5py.File(self._file_path, "r")
            self._levels = self._file[self._levels_station]  # stays on disk
            self._file_pid = os.getpid()

    @property
    def file(self):
        self._open_file()
        return self._file

    @property
    def levels(self):
        self._open_file()
        return self._levels

    def __getitem__(self, index):
        return int(self.days[index]), int(self.levels[index])

    def __getstate__(self):
        # Handles cannot be pickled for a worker process.
        return dict(self.__dict__, _file=None, _levels=None, _file_pid=None)


if __name__ == "__main__":
    with h5py.File("river.h5", "w") as out:
        out["days"], out["weir"] = [1, 2], [140, 155]
    readings = Readings("river.h5", "weir")
    with ProcessPoolExecutor(1) as pool:
        print(list(pool.map(readings.__getitem__, [0, 1])))
