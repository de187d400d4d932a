from parallel import map_all

PRICES: dict[str, int] = {}


def price(name: str) -> int:
    return PRICES[name]


if __name__ == "__main__":
    PRICES = {name: len(name) for name in ("tea", "rice")}
    print(map_all(price, ["tea", "rice"]))
