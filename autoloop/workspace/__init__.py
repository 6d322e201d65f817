"""The project's files. The only caller of git."""
