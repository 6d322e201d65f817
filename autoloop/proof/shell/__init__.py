"""What a shell check runs, whether it can fail, and how to run it so that no failure is lost."""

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
