"""The shells that run checks: bash, a plain sh where there is none, and cmd.exe on Windows."""

from __future__ import annotations

import os
import re
import shutil
import sys
from pathlib import Path

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.shell.parser import parse
from autoloop.core.shell.tree import Script, ShellError, commands
from autoloop.core.text import unix_lines

_BASH_BUILTINS = {
    *("source", "shopt", "declare", "typeset", "let", "mapfile", "readarray", "pushd", "popd"),
}
# cmd.exe's own conditions, such as `if exist x` and `if a == b`, which run nothing.
_CMD_IF = lazy_regex(
    r"(?:^|(?<=[&|(]))\s*@?if (?:/i )?(?:not )?(?:(?:exist|defined|errorlevel) +(?:\"[^\"]*\"|\S+)"
    r"|\S+ *(?:==| (?:equ|neq|lss|leq|gtr|geq) ) *\S+)",
    re.I,
)


# What bash spells in another way: a quoted string, an escape, a single `&`, and its own signs.
_CMD_SPELLINGS = lazy_regex(r""""[^"]*"?|\^.|(?<![&<>])&(?!&)|(?<!\S)@|['`$#;]""")


@dataclass(frozen=True)
class Shell:
    # bash, sh or cmd.
    name: str
    path: str = ""
    # Whether `sh -c` knows bash's syntax, as on macOS and Fedora.
    is_sh_bash: bool = False

    def command(self, text: str) -> str | list[str]:
        """Returns the command that runs the text in this shell."""
        if self.name != "bash":
            return text
        # Under sshd, bash would read ~/.bashrc.
        return [self.path, "--norc", "-c", text, "bash"]

    def read(self, text: str) -> Script:
        """Parses text that is written for this shell. Raises ShellError."""
        text = unix_lines(text)
        return parse(_from_cmd(text.strip()) if self.name == "cmd" else text)


def system_shell() -> Shell:
    if os.name == "nt":
        return Shell("cmd")
    bash = shutil.which("bash") or shutil.which("bash", path=os.defpath)
    if not bash:
        return Shell("sh")
    is_sh_bash = sys.platform == "darwin" or Path("/bin/sh").resolve().name == "bash"
    return Shell("bash", bash, is_sh_bash)


def needs_bash(script: Script) -> str:
    """Returns a piece of the script that a plain sh would refuse or misread, if any."""
    for command in commands(script.body):
        match command.texts:
            case [name, *_] if name in _BASH_BUILTINS and not command.kind:
                return name
            case ["set", *options] if "pipefail" in options:
                return "pipefail"
            case ["[" | "test", *operands] if "==" in operands:
                return "=="
        if any(
            redirect.operator == ">&" and not redirect.target.text.isdigit()
            for redirect in command.redirects
        ):
            return ">&"
    return script.bash_syntax


def _from_cmd(text: str) -> str:
    """Respells cmd.exe's commands for bash. The result is only read, never run."""
    if "\n" in text:
        raise ShellError("cmd.exe runs only its first line", fix="Join the lines with &&")
    bare = re.sub(r'"[^"]*"|\^.', "_", text)
    if "&>" in bare or "|&" in bare:
        raise ShellError("cmd.exe has no &> or |&", fix="Write > file 2>&1")
    # A list of paths may hold one, as in `set PATH=a;b`.
    if re.search(r";(?:\s|$)|(?:^|\s)[^\s=%\\;]*;", bare):
        raise ShellError("cmd.exe does not end a command at ;", fix="Join the commands with &&")
    if re.search(r"(?:^|[&|(])\s*@?for\s", bare, re.I):
        raise ShellError(
            "cmd.exe loses a failure inside a for loop", fix="Move the loop to a script"
        )

    def respell(found: re.Match[str]) -> str:
        if found[0].startswith('"'):
            return "'" + found[0].strip('"').replace("'", "_") + "'"
        return {"&": ";", "@": ""}.get(found[0], f"\\{found[0][-1]}")

    text = re.sub(r"%CD%", ".", _CMD_IF.sub(" ", text), flags=re.I).replace("\\", "/")
    text = re.sub(r"\)\s*else\b", ") &&", text, flags=re.I)
    return _CMD_SPELLINGS.sub(respell, text)
