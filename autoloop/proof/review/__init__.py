"""What a reviewer is told, and the scratch copy in which it works."""
