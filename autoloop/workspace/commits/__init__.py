"""Commits an agent's work on the current branch, and none of the person's."""

from autoloop.workspace.commits.committing import Committed, Outcome, commit
from autoloop.workspace.commits.history import TRAILER, find
from autoloop.workspace.commits.starting import Readiness, readiness

__all__ = ["TRAILER", "Committed", "Outcome", "Readiness", "commit", "find", "readiness"]
