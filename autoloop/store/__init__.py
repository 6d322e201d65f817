"""What is kept on disk: the state file and the private record."""
