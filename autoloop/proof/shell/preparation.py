"""Decides how a shell check is run, or why it can't be."""

from __future__ import annotations

import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from functools import lru_cache

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.shell.parser import parse
from autoloop.core.shell.tree import Body, Script, ShellError, commands
from autoloop.core.text import one_line
from autoloop.proof.shell.dialects import Shell, needs_bash
from autoloop.proof.shell.failure_handling import programs_in
from autoloop.proof.shell.programs import DECLARES, Program
from autoloop.proof.shell.rewrite import ShellRewrite
from autoloop.proof.shell.tracer import FailureFate, Scope, Tracer, TraceResult


class UnfitError(Exception):
    """A check can't be trusted to fail. The message follows its name, and ends with the fix."""


@dataclass(frozen=True)
class PreparedCheck:
    """A shell check as it is to be run."""

    command: str | list[str]
    # The parts that report their own failure, by the index that they write to the log.
    watched: list[str]
    # The programs that it can't do without.
    needed: list[str]
    # `tail` or `head`, if the check ends in a pipe to one.
    cutter: str
    # What each command that may be a suite is for: `tests`, `lint`, `build`, or empty if unknown.
    suites: list[str]


@lru_cache(maxsize=64)
def prepare(text: str, shell: Shell, *, is_output_judged: bool, log: str = "") -> PreparedCheck:
    """Rewrites a check so that it notes in `log` each failure that the shell would drop.

    `is_output_judged` says that the check is compared with an expected output. Raises UnfitError.
    """
    found = TraceResult(is_output_judged=is_output_judged, is_sh_bash=shell.is_sh_bash)
    try:
        script = shell.read(text)
        rewrite = ShellRewrite(script.text, log, watched=[])
        Tracer(script, rewrite, found).trace(FailureFate.KEPT, Scope())
    except ShellError as error:
        fix = "" if error.has_fix else ". Correct it, or move it to a script"
        raise UnfitError(f"can't be read: {error}{fix}.") from None
    if shell.name == "sh":
        _refuse_bash_syntax(script)
    _refuse_unsound(found, has_commands=bool(script.body))
    dropped = [watched.text for watched in rewrite.watched if not watched.if_silent]
    if shell.name == "cmd" and dropped:
        raise UnfitError(
            f"would pass in cmd.exe even if {dropped[0]} failed. "
            "Join commands with &&, and leave out a pipe that only shapes the output."
        )
    return PreparedCheck(
        command=shell.command(text if shell.name == "cmd" else rewrite.result()),
        watched=[watched.text for watched in rewrite.watched],
        needed=_needed_programs(text, script),
        cutter=_cutter(script) if dropped else "",
        suites=[
            program.purpose
            for program in programs_in(script.body)
            if program.may_be_suite and not program.is_server
        ],
    )


def _needed_programs(text: str, script: Script) -> list[str]:
    if "||" in text:  # `gmake || make` means to try both
        return []
    programs = programs_in(script.body)
    return [program.words[0].text for program in programs if program.words]


def _cutter(script: Script) -> str:
    stages = script.body[-1].pipelines[-1].stages
    last = Program(stages[-1]).name
    return last if len(stages) > 1 and last in ("tail", "head") else ""


def _refuse_bash_syntax(script: Script) -> None:
    syntax = needs_bash(script)
    if syntax:
        raise UnfitError(
            f"needs bash for {one_line(syntax, 40)}, and there is none here. "
            "Install bash, or write the check for /bin/sh."
        )


def refuse_unsupported(text: str, shell: Shell) -> None:
    """Raises UnfitError if the installed shell can't run a check that `prepare` has accepted.

    The parser reads the newest bash, and macOS has 3.2. The shell is asked without running any of
    the check.
    """
    script = shell.read(text)
    if shell.name == "cmd":
        return
    complaint = next(_complaints(script, shell.path or "/bin/sh"), "")
    if complaint:
        raise UnfitError(
            f"can't be run by {complaint}. Write it in a way that this shell knows, such as "
            "2>&1 | for |&, or put a newer bash first on PATH."
        )


def _refuse_unsound(found: TraceResult, *, has_commands: bool) -> None:
    """Raises UnfitError if the trace shows that the check could pass while its work fails."""
    if not has_commands:
        raise UnfitError("is only a comment. Give the command to run.")
    if found.misread:
        raise UnfitError(
            f"gives {one_line(found.misread, 40)} to sh, which does not know it. Use bash -c."
        )
    if found.abandoned:
        raise UnfitError(
            f"never waits for {one_line(found.abandoned, 60)}. Write && for &, or end with wait. "
            "If it is a server, stop it at the end: CMD & pid=$!; …; kill $pid"
        )
    if found.is_output_judged:
        return
    if found.inverted:
        raise UnfitError(
            f"would pass only when {one_line(found.inverted, 60)} reports a failure. "
            "Leave out the search: autoloop keeps the lines that name a failure."
        )
    work = found.hidden
    if not work and not found.can_fail:
        work = found.work
    if work:
        fix = (
            "End -exec with + in the place of \\;, or pipe the names to xargs."
            if work.startswith("find ") and " ;" in work
            else "Leave out what hides its exit code, or follow that with exit 1. "
            "A step whose failure does not matter takes || true."
        )
        raise UnfitError(f"can't fail when {one_line(work, 60)} does. {fix}")


_SECONDS = 30
# What a shell says of an expansion or an option that it does not know.
_IS_UNKNOWN = lazy_regex(r"bad substitution|(?:invalid|illegal) (?:shell )?option", re.I)
# An expansion that runs nothing, and does not need its variable to be set.
_PLAIN_EXPANSION = lazy_regex(r"\$\{[^$`()!?]*\}")


def _complaints(script: Script, path: str) -> Iterator[str]:
    """Yields what the shell at `path` says of each thing in the script that it does not know."""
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
    for program in programs_in(script.body):
        if program.code and not program.is_elsewhere:
            # A shell that is named by a path may be the project's own, and is not started here.
            name = program.shell.text if program.shell else ""
            inner = shutil.which(name) if name else path
            if inner and (name.startswith(("/bin/", "/usr/")) or "/" not in name):
                yield from _complaints(parse("_".join(program.code.literals)), inner)


def _substitutions(script: Script) -> Iterator[str]:
    """Yields the text of each `$(…)`, which an old bash reads only when it gets there."""
    for command in commands(script.body):
        for body in command.substitutions:
            if not body:
                continue
            text = script.text[body[0].start : body[-1].end]
            # A here-document lies outside this span, and backticks change what a backslash means.
            if "<<" not in text and "`" not in script.text:
                yield text


def _trials(body: Body) -> Iterator[str]:
    """Yields harmless commands that have the body's expansions, and its builtins' options."""
    for statement in body:
        # As in `shopt -s globstar || true`, the check may be ready for an old shell.
        is_ready = any(pipeline.operator == "||" for pipeline in statement.pipelines)
        stages = [stage for pipeline in statement.pipelines for stage in pipeline.stages]
        for command in stages:
            for word in command.all_words:
                plain = filter(_PLAIN_EXPANSION.fullmatch, word.expansions)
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
    """Returns the shell's path with the first line of what it said."""
    first = re.sub(rf"^{re.escape(path)}: (?:-c: )?(?:(?:line )?\d+: )?", "", said).split("\n")[0]
    return f"{path} ({one_line(first, 100)})"
