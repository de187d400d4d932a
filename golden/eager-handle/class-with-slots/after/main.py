import os
import zipfile
from multiprocessing import Process


class Archive:
    __slots__ = ("_members", "_members_pid", "_members_path")

    def __init__(self, path):
        self._members_path = path
        self._members = zipfile.ZipFile(self._members_path)
        self._members_pid = os.getpid()

    @property
    def members(self):
        """Opened again in each other process."""
        if self._members_pid != os.getpid():
            self._members = zipfile.ZipFile(self._members_path)
            self._members_pid = os.getpid()
        return self._members

    def show(self, name):
        print(self.members.read(name))

    def __getstate__(self):
        # Open handles cannot be pickled for a worker process.
        names = ("_members", "_members_pid", "_members_path")
        state = {name: getattr(self, name) for name in names if hasattr(self, name)}
        state["_members"] = None
        state["_members_pid"] = None
        return None, state


if __name__ == "__main__":
    with zipfile.ZipFile("notes.zip", "w") as out:
        out.writestr("a", "one")
    worker = Process(target=Archive("notes.zip").show, args=("a",))
    worker.start()
    worker.join()
