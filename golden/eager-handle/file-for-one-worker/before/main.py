from multiprocessing import Process
from pathlib import Path


def write(words, out):
    out.write(words)
    out.flush()


def main():
    out = open("words", "w")
    worker = Process(target=write, args=("ab", out))
    worker.start()
    worker.join()
    out.close()


if __name__ == "__main__":
    main()
    print(Path("words").read_text())
