from multiprocessing import Process

import prices


def announce(currency, amount):
    # Only a forked worker inherits `CURRENCY`.
    prices.CURRENCY = currency

    print(prices.label(amount))


if __name__ == "__main__":
    prices.CURRENCY = "EUR"
    announcer = Process(target=announce, args=(prices.CURRENCY, 3))
    announcer.start()
    announcer.join()
