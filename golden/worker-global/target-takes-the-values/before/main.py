from multiprocessing import Process

import prices


def announce(amount):
    print(prices.label(amount))


if __name__ == "__main__":
    prices.CURRENCY = "EUR"
    announcer = Process(target=announce, args=(3,))
    announcer.start()
    announcer.join()
