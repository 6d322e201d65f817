"""Starts the service: `python -m autoloop.hosts.hooks HOST PID DIRECTORY`."""

import gc
import os
import sys

if __name__ == "__main__":
    gc.disable()  # until the `Service` is set up

from autoloop.hosts.hooks import service

# On Esc a host kills a hook with all its descendants, so the service must not be one.
if hasattr(os, "fork") and os.fork():
    os._exit(0)
service.main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
