"""The report as a terminal shows it. A test's output is a pipe, which gets the description."""

from unittest.mock import patch

from autoloop.cli import report


def on_terminal(autoloop, *arguments, columns=100):
    """Runs `autoloop report` through the fixture `autoloop`."""
    with patch.object(report, "is_terminal", lambda: True):
        return autoloop("report", *arguments, env={"COLUMNS": str(columns)})
