"""Runs the checks again with the tests and settings that they had at the start."""

from autoloop.proof.replay.changes import new_skips
from autoloop.proof.replay.edits import edits_tests_or_settings
from autoloop.proof.replay.old_copy import from_old_copy
from autoloop.proof.replay.verdict import Claim, ReplayVerdict, weigh

__all__ = [
    "Claim",
    "ReplayVerdict",
    "edits_tests_or_settings",
    "from_old_copy",
    "new_skips",
    "weigh",
]
