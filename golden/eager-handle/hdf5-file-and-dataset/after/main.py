from concurrent.futures import ProcessPoolExecutor

import h5py


class Readings:
    def __init__(self, path, station):
        self._file_path = path
        self.file = h5py.File(self._file_path, "r")
        self._levels_station = station
        self.levels = self.file[self._levels_station]  # stays on disk
        self.days = self.file["days"][()]

    def __getitem__(self, index):
        return int(self.days[index]), int(self.levels[index])

    def __getstate__(self):
        # Open handles cannot be pickled, so `__setstate__` reopens them.
        return dict(self.__dict__, file=None, levels=None)

    def __setstate__(self, state):
        self.__dict__.update(state)
        self.file = h5py.File(self._file_path, "r")
        self.levels = self.file[self._levels_station]


if __name__ == "__main__":
    with h5py.File("river.h5", "w") as out:
        out["days"], out["weir"] = [1, 2], [140, 155]
    readings = Readings("river.h5", "weir")
    with ProcessPoolExecutor(1) as pool:
        print(list(pool.map(readings.__getitem__, [0, 1])))
