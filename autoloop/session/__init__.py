"""What a host's session can ask and tell: slash commands, the agent's tools and the `Port`."""
