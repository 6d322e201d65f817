"""Runs a program that may run the person's own, such as a hook or a signer. None can prompt."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence

from autoloop.system import command
from autoloop.workspace import git

_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": ":", "SSH_ASKPASS_REQUIRE": "never"}
# Windows has no `env`.
_ENV = """
import json, os, subprocess, sys
dropped, added = json.loads(sys.argv[1])
env = {name: value for name, value in os.environ.items() if name not in dropped} | added
sys.exit(subprocess.call(sys.argv[2:], env=env))
"""


def run(program: str, arguments: Sequence[str], terms: command.Terms, **more: str) -> command.Exit:
    dropped = sorted({*os.environ} - {*git.environment()} | {"GPG_TTY"})
    added = _NO_PROMPT | more
    if os.name == "nt":
        start = [sys.executable, "-ISc", _ENV, json.dumps([dropped, added])]
    else:
        start = ["env", *(f"-u{name}" for name in dropped), *map("=".join, added.items())]
    return command.run([*start, program, *arguments], terms, apart=False)
