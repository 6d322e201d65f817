"""Finds the ways in which a project's tests ask for less than they did at the start."""

from autoloop.verify.weakening.snapshot import compare, take

__all__ = ["compare", "take"]
