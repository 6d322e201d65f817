"""Status, history and the live view. It only reads."""
