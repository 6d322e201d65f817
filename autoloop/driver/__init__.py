"""The Host protocol, the event loop, slash commands and the agent's tools."""
