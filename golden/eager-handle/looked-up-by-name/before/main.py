from multiprocessing import Process
from pathlib import Path


class Notes:
    def __init__(self, path):
        self.file = open(path)

    def show(self, name):
        file = vars(self)[name]
        file.seek(0)
        print(file.read())


if __name__ == "__main__":
    Path("notes").write_text("one")
    worker = Process(target=Notes("notes").show, args=("file",))
    worker.start()
    worker.join()
