"""Code that worker processes import, as they cannot import __main__.py."""

import re


def count(line):
    return len(line.split())


def longest(line):
    return max(re.split(" +", line), key=len)
