"""Commits an agent's work on the current branch, and none of the person's."""
