"""Runs the checks again with the tests and settings that they had at the start."""

from autoloop.proof.replay.changes import new_skips
from autoloop.proof.replay.edits import touches_yardstick
from autoloop.proof.replay.model import Claim, Weighed
from autoloop.proof.replay.old_copy import from_old_copy
from autoloop.proof.replay.weighing import weigh

__all__ = ["Claim", "Weighed", "from_old_copy", "new_skips", "touches_yardstick", "weigh"]
