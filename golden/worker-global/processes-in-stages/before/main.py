import argparse
from multiprocessing import Process


def weigh(parcels):
    print("weighed", sum(parcels) + options.tare)


def bill(parcels):
    print("billed", total * options.rate)


def run_stage(stage, parcels):
    worker = Process(target=stage, args=(parcels,))
    worker.start()
    worker.join()


if __name__ == "__main__":
    options = argparse.Namespace(tare=1, rate=2)
    run_stage(weigh, [3, 4])
    total = sum([3, 4])
    run_stage(bill, [3, 4])
