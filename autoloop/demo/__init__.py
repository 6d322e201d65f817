"""The demo: a sample project and the scripted model that works on it."""
