import argparse
from multiprocessing import Process

total = None  # Set later, and handed to workers.


def weigh(parcels):
    print("weighed", sum(parcels) + options.tare)


def bill(parcels):
    print("billed", total * options.rate)


def _run_with_globals(parent_options, parent_total, target, *args):
    """Run `target` with the parent's `options` and `total`."""
    global options, total
    options = parent_options
    total = parent_total
    target(*args)


def run_stage(stage, parcels):
    worker = Process(target=_run_with_globals, args=(options, total, stage, parcels))
    worker.start()
    worker.join()


if __name__ == "__main__":
    options = argparse.Namespace(tare=1, rate=2)
    run_stage(weigh, [3, 4])
    total = sum([3, 4])
    run_stage(bill, [3, 4])
