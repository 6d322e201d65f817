"""The service for hosts that have Claude-style hooks."""
