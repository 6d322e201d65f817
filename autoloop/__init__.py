"""Keeps a coding agent working until its task is done."""
