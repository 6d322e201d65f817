"""Kills this process, or fills its disk, at the nth thing that autoloop does to the disk."""

import errno
import os
import sys
from contextlib import contextmanager

from tests.controller.dying import KILLED

KILL = "kill"
FULL_DISK = "full disk"


class Trouble:
    """One to a process, since an audit hook can't be removed."""

    def __init__(self):
        self.kind = None
        self.steps_left = 0
        self.has_struck = False
        sys.addaudithook(self._count)

    @contextmanager
    def after(self, steps, kind):
        """A disk that has filled stays full until the block ends."""
        self.steps_left = steps
        self.has_struck = False
        self.kind = kind
        try:
            yield
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        finally:
            self.kind = None

    def _count(self, event, details):
        if not self.kind or not (event == "open" or event.startswith(("os.", "subprocess."))):
            return
        self.steps_left -= 1
        if self.steps_left >= 0:
            return
        if self.kind == KILL:
            os._exit(KILLED)
        if event == "subprocess.Popen" or (event == "open" and details[2] & os.O_CREAT):
            self.has_struck = True
            raise OSError(errno.ENOSPC, "No space left on device")
