from multiprocessing import Process

TRAIN = "train set"


class Data:
    def __init__(self, split):
        self.split = split

    def show(self):
        print(isinstance(self.split, str) and self.split == TRAIN)


if __name__ == "__main__":
    worker = Process(target=Data(TRAIN).show)
    worker.start()
    worker.join()
