def load(scale):
    from store.prices_table import Table

    return Table({"tea": 2, "jam": 3}, scale=scale)
