"""OpenCode 1.x and 2.x: a JavaScript plugin that forwards, and a Python service that acts."""
