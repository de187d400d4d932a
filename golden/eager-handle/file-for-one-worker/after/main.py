from multiprocessing import Process
from pathlib import Path


def write(words, out):
    out.write(words)
    out.flush()


def _write_with_file(words, path):
    # An open file cannot be sent to another process, so this one gets its name.
    with open(path, "w") as out:
        write(words, out)


def main():
    # The worker opens its own; this open makes a bad path fail here.
    out = open("words", "w")
    worker = Process(target=_write_with_file, args=("ab", out.name))
    worker.start()
    worker.join()
    out.close()


if __name__ == "__main__":
    main()
    print(Path("words").read_text())
