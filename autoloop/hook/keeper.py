"""Starts another service if its own is killed, on a host where no hook might come to do that.

Its input is a pipe from that service, which writes to it when it ends on purpose.
"""

import sys
import time

from autoloop.hook import relay

# So that a service which keeps dying does not keep a core busy.
_RESTART_SECONDS = 1


def main() -> None:
    host, pid, directory = sys.argv[1:]
    if not sys.stdin.buffer.read():
        time.sleep(_RESTART_SECONDS)
        relay.start_service(host, int(pid), directory)
