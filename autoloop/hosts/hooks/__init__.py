"""The engine for hosts that have Claude-style hooks."""
