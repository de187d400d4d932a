from concurrent.futures import ProcessPoolExecutor


class Grader:
    def __init__(self, pass_mark):
        self.pass_mark = pass_mark
        self.executor = ProcessPoolExecutor(1)

    def __del__(self):
        if self.executor is None:  # a copy, in another process
            return
        self.executor.shutdown()

    def passes(self, mark):
        return mark >= self.pass_mark

    def grade(self, marks):
        return list(self.executor.map(self.passes, marks))

    def __getstate__(self):
        # Leave out `executor`, which cannot be pickled for a worker.
        return dict(self.__dict__, executor=None)


if __name__ == "__main__":
    grader = Grader(50)
    print(grader.grade([40, 60]))
