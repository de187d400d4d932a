"""Code that worker processes import, as they cannot import __main__.py."""


def count(line):
    return len(line.split())
