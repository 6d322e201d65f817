"""Decides how a shell check is run, or why it can't be."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from autoloop.core.shell.tree import ShellError
from autoloop.core.text import one_line
from autoloop.proof.shell import intent, support
from autoloop.proof.shell.dialects import Shell, needs_bash
from autoloop.proof.shell.fates import Fate, Findings, Scope
from autoloop.proof.shell.programs import Program
from autoloop.proof.shell.rewrite import Rewrite
from autoloop.proof.shell.tracer import Tracer


class UnfitError(Exception):
    """The message follows the check's name, and ends with the fix."""


@dataclass(frozen=True)
class Plan:
    command: str | list[str]
    # The parts that report their own failure, by the index that they write to the log.
    watched: list[str]
    # The programs that it can't do without.
    needed: list[str]
    # `tail` or `head`, if the check ends in a pipe to one.
    cutter: str


@lru_cache(maxsize=64)
def plan(text: str, shell: Shell, *, is_output_judged: bool, log: str = "") -> Plan:
    """Raises UnfitError."""
    found = Findings(is_output_judged, shell.is_sh_bash)
    try:
        script = shell.read(text)
        rewrite = Rewrite(script.text, log, [])
        Tracer(script, rewrite, found).trace(Fate.KEPT, Scope())
    except ShellError as error:
        fix = "" if ". " in str(error) else ". Correct it, or move it to a script"
        raise UnfitError(f"can't be read: {error}{fix}.") from None
    if shell.name == "sh" and (syntax := needs_bash(script)):
        raise UnfitError(
            f"needs bash for {one_line(syntax, 40)}, and there is none here. "
            "Install bash, or write the check for /bin/sh."
        )
    _refuse_unsound(found, has_commands=bool(script.body))
    dropped = [each.text for each in rewrite.watched if not each.if_silent]
    if shell.name == "cmd" and dropped:
        raise UnfitError(
            f"would pass in cmd.exe even if {dropped[0]} failed. "
            "Join commands with &&, and leave out a pipe that only shapes the output."
        )
    every = intent.programs_in(script.body)
    # `gmake || make` means to try both.
    needed = [] if "||" in text else [p.words[0].text for p in every if p.words]
    stages = script.body[-1].pipelines[-1].stages
    end = Program(stages[-1]).name if stages[1:] and dropped else ""
    cutter = end if end in ("tail", "head") else ""
    if shell.name != "cmd":
        text = rewrite.result()
    return Plan(shell.command(text), [each.text for each in rewrite.watched], needed, cutter)


def refuse_unsupported(text: str, shell: Shell) -> None:
    """Raises UnfitError if this machine's shell can't run the check, which `plan` has accepted."""
    complaint = support.complaint(shell.read(text), shell)
    if complaint:
        raise UnfitError(
            f"can't be run by {complaint}. Write it in a way that this shell knows, such as "
            "2>&1 | for |&, or put a newer bash first on PATH."
        )


def _refuse_unsound(found: Findings, *, has_commands: bool) -> None:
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
    work = found.hidden or ("" if found.can_fail else found.work)
    if work:
        fix = (
            "End -exec with + in the place of \\;, or pipe the names to xargs."
            if work.startswith("find ") and " ;" in work
            else "Leave out what hides its exit code, or follow that with exit 1. "
            "A step whose failure does not matter takes || true."
        )
        raise UnfitError(f"can't fail when {one_line(work, 60)} does. {fix}")
