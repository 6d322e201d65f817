"""Starts the engine: `python -m autoloop.hosts.hooks HOST PID DIRECTORY`."""

import os
import sys

from autoloop.hosts.hooks import engine

# On Esc a host kills a hook with all its descendants, so the engine must not be one.
if hasattr(os, "fork") and os.fork():
    os._exit(0)
engine.main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
