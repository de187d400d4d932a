"""Kept until the handle rules take `CONSTRUCTORS` from the semantic model."""

from safeify.semantic.classes import CONSTRUCTORS

__all__ = ["CONSTRUCTORS"]
