import zipfile
from multiprocessing import Process


class Archive:
    __slots__ = ("members",)

    def __init__(self, path):
        self.members = zipfile.ZipFile(path)

    def show(self, name):
        print(self.members.read(name))


if __name__ == "__main__":
    with zipfile.ZipFile("notes.zip", "w") as out:
        out.writestr("a", "one")
    worker = Process(target=Archive("notes.zip").show, args=("a",))
    worker.start()
    worker.join()
