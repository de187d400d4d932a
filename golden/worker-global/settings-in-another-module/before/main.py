from shop import labels, settings

if __name__ == "__main__":
    settings.CURRENCY = "CHF"
    settings.STYLE.update(digits=2)
    print(labels.print_all([3]))
