"""Code that worker processes import, as they cannot import study.ipynb."""

import math

DIGITS = 1


def area(radius):
    return round(math.pi * radius**2, DIGITS)  # in cm²
