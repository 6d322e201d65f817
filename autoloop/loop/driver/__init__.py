"""Drives the loops of one host process, on its event loop."""
