"""What a shell check runs, whether it can fail, and how to run it so that no failure is lost."""

from autoloop.verify.shell.dialects import Shell, system_shell
from autoloop.verify.shell.plan import Plan, UnfitError, plan
from autoloop.verify.shell.scripts import scripts

__all__ = ["Plan", "Shell", "UnfitError", "plan", "scripts", "system_shell"]
