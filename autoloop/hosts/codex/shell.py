"""The shell in which Codex runs hooks, chosen as its `default_user_shell` chooses it."""

from __future__ import annotations

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

_POWERSHELLS = ("pwsh", "powershell")
_KNOWN = ("bash", "zsh", "sh", *_POWERSHELLS)


def for_hooks() -> list[str]:
    """The program and the arguments that come before a hook's line."""
    program = next(filter(None, map(shutil.which, _candidates())), None)
    if not program:
        return ["cmd.exe", "/c"] if sys.platform == "win32" else ["/bin/sh", "-c"]
    is_powershell = Path(program).stem in _POWERSHELLS
    return [program, "-NoProfile", "-Command"] if is_powershell else [program, "-c"]


def _candidates() -> list[str]:
    if sys.platform == "win32":
        # Whole paths, since for a bare name `which` would look in the project first.
        return [
            *(str(Path(folder, "pwsh.exe")) for folder in os.get_exec_path() if folder),
            r"C:\Program Files\PowerShell\7\pwsh.exe",
            *(str(Path(folder, "powershell.exe")) for folder in os.get_exec_path() if folder),
            r"C:\Windows\System32\WindowsPowerShell\v1.0\powershell.exe",
        ]
    import pwd

    names = ["zsh", "bash"] if sys.platform == "darwin" else ["bash", "zsh"]
    usual = [place for name in names for place in (name, f"/bin/{name}")]
    with suppress(KeyError):  # a container's user may have no account
        own = Path(pwd.getpwuid(os.getuid()).pw_shell)  # Codex does not look at $SHELL
        if own.stem in _KNOWN:
            return [str(own), own.stem, *usual]
    return usual
