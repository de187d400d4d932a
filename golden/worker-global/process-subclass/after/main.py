from multiprocessing import Process

TOLL: int = 0


def _init_worker(toll: int) -> None:
    """Give a worker that was not forked what the parent has set up."""
    global TOLL
    TOLL = toll


class Booth(Process):
    def start(self) -> None:
        self._parent_values = (TOLL,)
        super().start()

    def run(self) -> None:
        """Charge one car."""
        _init_worker(*self._parent_values)
        print("toll", TOLL)


if __name__ == "__main__":
    booth = Booth()
    TOLL = 3
    booth.start()
    booth.join()
