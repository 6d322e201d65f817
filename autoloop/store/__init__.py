"""What is kept on disk: the private record, the state file, goal files and config files."""
