"""Copies of a project's files, in a git store of autoloop's own. The project's is only read."""
