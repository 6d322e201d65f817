"""Processes, running a command, JSON lines, clocks and folders."""
