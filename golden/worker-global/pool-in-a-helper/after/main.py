from parallel import map_all

PRICES: dict[str, int] = {}


def price(name: str) -> int:
    return PRICES[name]


def _init_worker(prices: "dict[str, int]") -> None:
    """Give a worker the parent's `PRICES`, as a fork would."""
    global PRICES
    PRICES = prices


if __name__ == "__main__":
    PRICES = {name: len(name) for name in ("tea", "rice")}
    print(map_all(price, ["tea", "rice"], initializer=_init_worker, initargs=(PRICES,)))
