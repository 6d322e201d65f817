"""Tells what a shell check runs and whether it can fail, and runs it so that no failure is lost.

A shell gives only its last command's exit code, so `pytest; echo done` always passes. `prepare`
follows each exit code through the check (tracer.py), and adds to the text what reports a failure
that the shell would drop (rewrite.py).
"""

from autoloop.proof.shell.counts import Counting, counting
from autoloop.proof.shell.dialects import Shell, system_shell
from autoloop.proof.shell.preparation import PreparedCheck, UnfitError, prepare, refuse_unsupported
from autoloop.proof.shell.scripts import scripts

__all__ = [
    "Counting",
    "PreparedCheck",
    "Shell",
    "UnfitError",
    "counting",
    "prepare",
    "refuse_unsupported",
    "scripts",
    "system_shell",
]
