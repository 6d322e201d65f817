"""OpenCode 1.x and 2.x: a JavaScript plugin that forwards, and a Python child that acts."""
