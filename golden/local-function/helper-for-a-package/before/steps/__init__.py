BASE = 0
LOADED = []


def announce(name):
    LOADED.append(name)
