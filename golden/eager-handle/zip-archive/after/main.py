import os
import zipfile
from multiprocessing import Pool


class Recipes:
    def __init__(self, folder):
        self._archive_path = folder + "/recipes.zip"
        self._archive = self._archive_pid = None

    @property
    def archive(self):
        """Opened on first use, once in each process."""
        if self._archive_pid != os.getpid():
            self._archive = zipfile.ZipFile(self._archive_path)
            self._archive_pid = os.getpid()
        return self._archive

    def steps(self, name):
        return self.archive.read(name).decode().split(", ")

    def close(self):
        if self._archive_pid == os.getpid():
            self.archive.close()

    def __getstate__(self):
        # Open handles cannot be pickled for a worker process.
        return dict(self.__dict__, _archive=None, _archive_pid=None)


if __name__ == "__main__":
    with zipfile.ZipFile("recipes.zip", "w") as out:
        out.writestr("tea", "boil, steep")
        out.writestr("toast", "slice, heat, butter")
    recipes = Recipes(".")
    with Pool(1) as pool:
        print(pool.map(recipes.steps, ["tea", "toast"]))
    recipes.close()
