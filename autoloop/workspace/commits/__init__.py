"""Commits an agent's work on the current branch, and none of the person's."""

from autoloop.workspace.commits.history import find
from autoloop.workspace.commits.starting import Readiness, readiness

__all__ = ["Readiness", "find", "readiness"]
