"""Failures that a person can fix. Each message names the cause and the fix."""


class AutoloopError(Exception):
    """A request that can't be carried out."""


class UsageError(AutoloopError):
    """Arguments that don't make sense."""


class StateFileError(AutoloopError):
    """A state file that can't be read, or that holds a value that makes no sense."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
