"""Runs the checks again with the tests and settings that they had at the start.

All that a check measures with is its *yardstick*. edits.py finds what was done to that, changes.py
says so test by test, scratch.py runs a check in a copy of the project, and verdict.py decides.
project_copy.py keeps that copy up to date.
"""

from autoloop.proof.replay.changes import new_skips
from autoloop.proof.replay.edits import edits_tests_or_settings
from autoloop.proof.replay.old_copy import from_old_copy
from autoloop.proof.replay.verdict import Claim, ReplayVerdict, runs_in_copy, weigh

__all__ = [
    "Claim",
    "ReplayVerdict",
    "edits_tests_or_settings",
    "from_old_copy",
    "new_skips",
    "runs_in_copy",
    "weigh",
]
