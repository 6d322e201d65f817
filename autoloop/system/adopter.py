"""A script for Linux that runs a shell command, and adopts the daemons that it leaves.

It exits as the command does. A forked copy stays for as long as any of them runs, so that each can
be found as its child, even one that has written over its environment as redis does.
"""

import ctypes
import os
import subprocess
import sys
from contextlib import suppress

_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Makes this process the parent of every orphan among its descendants."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def wrapped(command: str) -> str | list[str]:
    """Returns what to run in the place of a shell command. Only Linux has a way to adopt."""
    return [sys.executable, "-I", "-S", __file__, command] if sys.platform == "linux" else command


def _run_and_stay(command: str, exit_code_pipe: int) -> None:
    adopt_orphans()
    shell = subprocess.Popen(command, shell=True)
    # The command's process group is ended when it exits, and its output is read to the end.
    os.setpgid(0, 0)
    os.close(sys.stdout.fileno())
    os.close(sys.stderr.fileno())
    with suppress(ChildProcessError):  # no child is left
        while True:
            pid, status = os.wait()
            if pid == shell.pid and shell.returncode is None:
                shell.returncode = os.waitstatus_to_exitcode(status)
                code = shell.returncode if shell.returncode >= 0 else 128 - shell.returncode
                os.write(exit_code_pipe, bytes([code]))


def main() -> None:
    reading_end, writing_end = os.pipe()
    if os.fork() == 0:
        _run_and_stay(sys.argv[1], writing_end)
        os._exit(0)
    os.close(writing_end)
    code = os.read(reading_end, 1)
    sys.exit(code[0] if code else 1)


if __name__ == "__main__":
    main()
