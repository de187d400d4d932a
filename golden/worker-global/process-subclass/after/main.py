from multiprocessing import Process

TOLL: int = 0


class Booth(Process):
    def start(self) -> None:
        # Unless it is forked, the new process would lack this.
        self._inherited_toll = TOLL
        super().start()

    def run(self) -> None:
        """Charge one car."""
        global TOLL
        TOLL = self._inherited_toll
        print("toll", TOLL)


if __name__ == "__main__":
    booth = Booth()
    TOLL = 3
    booth.start()
    booth.join()
