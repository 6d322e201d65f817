"""Runs the checks again with the tests and settings that they had at the start."""

from autoloop.verify.replay.changes import new_skips
from autoloop.verify.replay.edits import touches_yardstick
from autoloop.verify.replay.model import Claim, Weighed
from autoloop.verify.replay.old_copy import from_old_copy
from autoloop.verify.replay.weighing import weigh

__all__ = ["Claim", "Weighed", "from_old_copy", "new_skips", "touches_yardstick", "weigh"]
