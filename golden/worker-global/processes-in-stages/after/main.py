import argparse
from multiprocessing import Process


def weigh(parcels):
    print("weighed", sum(parcels) + options.tare)


def bill(parcels):
    print("billed", total * options.rate)


def _run_worker(parent_options, parent_total, target, *args):
    """Give a worker that was not forked what the parent has set up."""
    global options, total
    options = parent_options
    if parent_total is not None:
        total = parent_total
    target(*args)


def run_stage(stage, parcels):
    worker = Process(
        target=_run_worker, args=(options, globals().get("total"), stage, parcels)
    )
    worker.start()
    worker.join()


if __name__ == "__main__":
    options = argparse.Namespace(tare=1, rate=2)
    run_stage(weigh, [3, 4])
    total = sum([3, 4])
    run_stage(bill, [3, 4])
