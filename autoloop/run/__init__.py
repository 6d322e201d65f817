"""One loop with no TUI."""
