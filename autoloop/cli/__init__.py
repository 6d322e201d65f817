"""The terminal commands and their display."""
