"""Asks the installed shell whether it can run a check, without running any of the check.

The parser reads the newest bash, and macOS has 3.2. A check that the shell can't run never passes.
"""

from __future__ import annotations

import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator

from autoloop.core.shell.parser import parse
from autoloop.core.shell.tree import Body, Script, commands
from autoloop.core.text import one_line
from autoloop.proof.shell import intent
from autoloop.proof.shell.dialects import Shell
from autoloop.proof.shell.programs import DECLARES, Program

_SECONDS = 30
_IS_UNKNOWN = re.compile(r"bad substitution|(?:invalid|illegal) (?:shell )?option", re.I)
# An expansion that runs nothing, and does not need its variable to be set.
_PLAIN_EXPANSION = re.compile(r"\$\{[^$`()!?]*\}")


def complaint(script: Script, shell: Shell) -> str:
    """The shell's path and what it says of the first thing that it does not know, if any."""
    if shell.name == "cmd":
        return ""
    return next(_complaints(script, shell.path or "/bin/sh"), "")


def _complaints(script: Script, path: str) -> Iterator[str]:
    # Only reading the text does not run its `shopt -s extglob`, which changes the syntax.
    options = ["-O", "extglob"] if re.search("shopt -s .*extglob", script.text) else []
    for text in (script.text, *_substitutions(script)):
        ended = _ask(path, *options, "-n", "-c", text)
        if ended.returncode:
            yield _quote(path, ended.stderr)
    trials = "\n".join(f"({trial})" for trial in _trials(script.body))
    if trials:
        for line in _ask(path, "-c", trials).stderr.splitlines():
            if _IS_UNKNOWN.search(line):
                yield _quote(path, line)
    for program in intent.programs_in(script.body):
        if program.code and not program.is_elsewhere:
            # A shell that is named by a path may be the project's own, and is not started here.
            name = program.shell.text if program.shell else ""
            inner = shutil.which(name) if name else path
            if inner and (name.startswith(("/bin/", "/usr/")) or "/" not in name):
                yield from _complaints(parse("_".join(program.code.parts[::2])), inner)


def _substitutions(script: Script) -> Iterator[str]:
    """The text of each `$(…)`, which an old bash reads only when it gets there."""
    for command in commands(script.body):
        for body in filter(None, command.substitutions):
            text = script.text[body[0].start : body[-1].end]
            # A here-document lies outside this span, and backticks change what a backslash means.
            if "<<" not in text and "`" not in script.text:
                yield text


def _trials(body: Body) -> Iterator[str]:
    """Harmless commands with the same expansions, and the same options of the shell's builtins."""
    for statement in body:
        # As in `shopt -s globstar || true`, the check may be ready for an old shell.
        is_ready = any(pipeline.operator == "||" for pipeline in statement.pipelines)
        for command in (stage for each in statement.pipelines for stage in each.stages):
            for word in command.all_words:
                plain = filter(_PLAIN_EXPANSION.fullmatch, word.parts[1::2])
                yield from (f': "{expansion}"' for expansion in plain)
            for inner in (*command.substitutions, *command.bodies):
                yield from _trials(inner)
            if not is_ready:
                yield from _options_tried(Program(command))


def _options_tried(program: Program) -> Iterator[str]:
    if program.name in ("set", "shopt") and "$" not in program.line:
        yield shlex.join([program.name, *program.arguments])
    elif program.name in (*DECLARES, "wait", "read"):
        options = [word for word in program.arguments if re.fullmatch("-[a-zA-Z]+", word)]
        # `local` works only in a function.
        yield f"f() {{ {shlex.join([program.name, *options])}; }}; f"


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        env={"LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_SECONDS,
        check=False,
    )


def _quote(path: str, said: str) -> str:
    first = re.sub(rf"^{re.escape(path)}: (?:-c: )?(?:(?:line )?\d+: )?", "", said).split("\n")[0]
    return f"{path} ({one_line(first, 100)})"
