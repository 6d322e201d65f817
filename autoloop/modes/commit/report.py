"""A loop that commits is shown as a plain one is. Its commit is in its task's account."""

from autoloop.report.mode import ModeReport

REPORT = ModeReport
