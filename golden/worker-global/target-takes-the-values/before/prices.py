CURRENCY = "USD"


def label(amount):
    return f"{amount} {CURRENCY}"
