"""The one reader of shell text: for checks, for build files and for the agent's commands."""
