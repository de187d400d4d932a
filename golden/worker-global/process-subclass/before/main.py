from multiprocessing import Process

TOLL: int = 0


class Booth(Process):
    def run(self) -> None:
        """Charge one car."""
        print("toll", TOLL)


if __name__ == "__main__":
    booth = Booth()
    TOLL = 3
    booth.start()
    booth.join()
