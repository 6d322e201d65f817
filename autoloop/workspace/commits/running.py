"""Runs a program that may run the person's own, such as a hook or a signer. None can prompt."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from autoloop.system import command
from autoloop.workspace import git

# A hook may hold the person's unstaged edits aside, and has to put them back when it is stopped.
CLEAN_UP_SECONDS = 30
_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": ":", "SSH_ASKPASS_REQUIRE": "never"}


def run(program: str, arguments: Sequence[str], terms: command.Terms, **more: str) -> command.Exit:
    dropped = dict.fromkeys({*os.environ} - {*git.environment()} | {"GPG_TTY"})
    variables = {**terms.variables, **dropped, **_NO_PROMPT, **more}
    terms = replace(terms, variables=variables, grace_seconds=CLEAN_UP_SECONDS)
    try:
        return command.run([program, *arguments], terms, apart=False)
    except FileNotFoundError:
        return command.Exit(127, f"{program} is not on PATH")
