CURRENCY = "USD"
STYLE = {"digits": 0}
