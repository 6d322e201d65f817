"""Runs the hook as its host would, for `autoloop doctor`. A host says little when one fails."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from autoloop.core.text import one_line
from autoloop.hook.main import PROBE
from autoloop.hosts.catalog import HostKind
from autoloop.hosts.hooks import plugin_files
from autoloop.hosts.setup import Finding

_ANSWER_SECONDS = 30


def finding(kind: HostKind, root: Path, shell: list[str] | None = None) -> Finding:
    """`shell` is what the host puts before the hook's line, if it uses a shell."""
    command = plugin_files.hook_command(kind.name)
    hook = f"The hook for {kind.title}"
    # By itself first, to tell a fault of autoloop's from one of the shell's.
    fault = _fault(command, root)
    if fault:
        fix = f"Reinstall autoloop for {sys.executable}, then run: autoloop install {kind.name}"
        return f"{hook} does not answer, so no loop can run: {fault}", fix
    if not shell:
        return f"{hook} answers.", ""
    fault = _fault([*shell, plugin_files.shell_line(command)], root)
    if fault:
        fix = (
            "Install PowerShell 7, so that pwsh is on PATH and runs."
            if sys.platform == "win32"
            else f"Mend that shell's start-up files: {' '.join(shell)} true must print nothing."
        )
        return f"{hook} does not answer in {shell[0]}, so no loop can run: {fault}", fix
    return f"{hook} answers in {shell[0]}.", ""


def _fault(command: list[str], root: Path) -> str:
    try:
        result = subprocess.run(
            command, cwd=root, input=PROBE, capture_output=True, timeout=_ANSWER_SECONDS
        )
    except OSError as error:
        return f"it can't be started: {error.strerror}."
    except subprocess.TimeoutExpired:
        return f"it said nothing for {_ANSWER_SECONDS} seconds."
    if result.returncode:
        last = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return f"it exits with {result.returncode}. {one_line(last, 300)}".rstrip()
    if result.stdout.strip() == PROBE:
        return ""
    # A host drops an answer that has other text around it.
    noise = one_line(result.stdout.replace(PROBE, b"").decode(errors="replace"), 300)
    return f'it prints "{noise}".' if noise else "it prints nothing."
