"""Has `autoloop run` start a service outside the sandbox, in the place of this process.

A service writes the record, which nothing in the sandbox can. It is given this process's standard
streams, so it talks to the host as directly as ever. `run.door` is the other end.
"""

import os
import sys

# The path of the run's socket. It is set only under `--sandbox`.
VARIABLE = "AUTOLOOP_DOOR"


def service_command(module: str) -> list[str]:
    """Returns the command that starts a service where there is no sandbox, or outside it."""
    # -E and -P keep a project's PYTHONPATH and files out of the service's imports.
    return [sys.executable, "-E", "-P", "-m", module]


def command_through_door(module: str) -> list[str]:
    """Returns the command that does the same from inside."""
    return [sys.executable, "-I", "-S", __file__, module]


def main() -> None:
    # `signal` and `socket` would double the time that this takes to start.
    import _signal  # type: ignore[import-not-found]
    import _socket
    import marshal
    import struct

    # A service outlasts these, so that it can still pause its loops.
    for number in (_signal.SIGINT, _signal.SIGHUP, _signal.SIGTERM):
        _signal.signal(number, _signal.SIG_IGN)
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect(os.environ[VARIABLE])
    except OSError:
        sys.exit("its run has ended")
    streams = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("3i", 0, 1, 2))
    connection.sendmsg([b"."], [streams])
    connection.sendall(marshal.dumps((sys.argv[1:], os.getcwd(), dict(os.environ))))
    # The service has the other end too, so this returns when it exits, even if the run is gone.
    exit_code = connection.recv(1)
    if exit_code and exit_code[0] > 128:  # the host tells a killed service from a broken one
        os.kill(os.getpid(), _signal.SIGKILL)
    sys.exit(exit_code[0] if exit_code else 1)


if __name__ == "__main__":
    main()
