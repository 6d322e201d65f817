"""Starts the service: `python -m autoloop.hosts.hooks HOST PID DIRECTORY`."""

import os
import sys

from autoloop.hosts.hooks import service

# On Esc a host kills a hook with all its descendants, so the service must not be one.
if hasattr(os, "fork") and os.fork():
    os._exit(0)
service.main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
