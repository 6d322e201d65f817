"""Runs a loop's checks."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autoloop.core.errors import UsageError
from autoloop.core.evidence import NOT_STARTED, Check, Result
from autoloop.core.text import one_line, unix_lines
from autoloop.core.values import spell_seconds
from autoloop.proof import shell, tallies
from autoloop.proof.output import first_failure, gist, plain_text, useful_end
from autoloop.system import command
from autoloop.system.command import CommandOptions, Exit
from autoloop.system.masking import masked
from autoloop.workspace import env_files
from autoloop.workspace.paths import inside

_NOT_FOUND = 127
_MOST_SEARCHED_BYTES = 64 * 1024 * 1024
_MOST_READ_BYTES = 8 * 1024 * 1024
_INTERPRETERS = {".js": "node", ".mjs": "node", ".cjs": "node", ".sh": "sh"}


def validate(root: Path, checks: Sequence[Check]) -> None:
    """Refuses a path that leads out, a missing script, and a check that can't fail."""
    for check in checks:
        if check.file:
            inside(root, check.file)
        elif check.script and not inside(root, check.script).is_file():
            raise UsageError(
                f"There is no script {one_line(check.script, 200)}. Paths in checks start at the "
                f"project's root, {root}, and a script's arguments go under args."
            )
        elif check.command:
            _validate_command(root, check)


def _validate_command(root: Path, check: Check) -> None:
    name = one_line(check.command, 160)
    if not inside(root, check.folder).is_dir():
        raise UsageError(
            f"There is no folder {one_line(check.folder, 200)} for the check {name}. "
            f"Paths in checks start at the project's root, {root}."
        )
    try:
        cutter = _prepare(check).cutter
        shell.refuse_unsupported(check.command, shell.system_shell())
    except shell.UnfitError as error:
        raise UsageError(f"The check {name} {error}") from None
    if cutter:
        raise UsageError(
            f"In a shell the check {name} would pass whenever {cutter} does, and it cuts off "
            f"what the agent needs. Leave out the pipe to {cutter}: autoloop keeps the useful end."
        )


def run(check: Check, options: CommandOptions) -> Result:
    """Runs one check. Whatever keeps it from running is its failure, and is not raised."""
    try:
        if check.file:
            return Result(check, _fault_in_file(check, inside(options.folder, check.file)))
        options = replace(options, kept_bytes=_MOST_READ_BYTES)
        if check.command:
            result = _run_command(check, options)
        else:
            program = [*_launcher(inside(options.folder, check.script), options), *check.args]
            ended = command.run(program, options, apart=check.equals is not None)
            result = _result(check, ended, options)
        if result.failure:  # what it printed may be from a file that has only just been written
            env_files.search(options.folder)
        # The stored tallies that this one is compared with are masked too.
        tally = masked(result.tally)
        first = first_failure(result.printed, tally)
        return replace(result, gist=gist(result.output, tally), tally=tally, first_failure=first)
    except shell.UnfitError as error:
        return Result(check, "was not run", f"The check {error}", gist=f"It {error}")
    except UsageError:
        return Result(check, "leads outside the project")
    except (OSError, ValueError) as error:
        if check.file:
            return Result(check, "can't be read", str(error))
        return Result(check, NOT_STARTED, str(error), is_missing=True)


def _prepare(check: Check, log: str = "") -> shell.PreparedCheck:
    is_judged = check.equals is not None
    return shell.prepare(check.command, shell.system_shell(), is_output_judged=is_judged, log=log)


def _run_command(check: Check, options: CommandOptions) -> Result:
    """Runs a shell check, which also fails if a part of it has noted a failure in the log."""
    folder = inside(options.folder, check.folder) if check.folder else options.folder
    if not folder.is_dir():
        return Result(check, f"its folder {one_line(check.folder or str(folder), 200)} is gone")
    prepared = _prepare(check)
    apart = check.equals is not None
    options = replace(options, folder=folder)
    if not prepared.watched:
        ended = command.run(prepared.command, options, apart=apart)
        return _result(check, ended, options, prepared)
    with tempfile.TemporaryDirectory(prefix="autoloop-", ignore_cleanup_errors=True) as scratch:
        log = Path(scratch, "failures")
        log.touch()
        ended = command.run(_prepare(check, str(log)).command, options, apart=apart)
        if not log.exists():
            return Result(check, "removed the temporary file in which its failures are noted")
        noted = [line.split() for line in log.read_text(errors="replace").splitlines()]
    failed_parts = len(noted) + bool(ended.code)
    if noted and noted[0]:
        index = int(noted[0][0])
        code = int(noted[0][1])
        if ended.code in (0, code):
            remark = f"{prepared.watched[index]} failed, with exit code {code}"
            ended = replace(ended, code=code, stderr=f"{ended.stderr}\n{remark}".strip())
    return _result(check, ended, options, prepared, failed_parts)


def _result(
    check: Check,
    ended: Exit,
    options: CommandOptions,
    prepared: shell.PreparedCheck | None = None,
    failed_parts: int = 1,
) -> Result:
    printed = plain_text(f"{ended.stdout}\n{ended.stderr}")
    result = _verdict(check, ended, printed, options, prepared.needed if prepared else ())
    if result.failure:
        result = replace(result, printed=printed)
    if ended.is_cut or ended.code is None or ended.code < 0 or result.is_missing:
        return result
    suites = prepared.suites if prepared else ["tests"]
    tally = tallies.of_check(check, printed, suites, max(failed_parts, 1) if result.failure else 0)
    return replace(result, tally=tally)


def _verdict(
    check: Check, ended: Exit, printed: str, options: CommandOptions, needed: Sequence[str]
) -> Result:
    if ended.code is None:
        return Result(
            check, f"timed out after {spell_seconds(options.seconds)}", useful_end(printed)
        )
    if _names_missing_program(needed, printed):
        failure = f"exit {ended.code}" if ended.code else "a program is missing"
        return Result(check, failure, useful_end(printed), is_missing=True)
    if ended.code:
        failure = f"exit {ended.code}" if ended.code > 0 else f"killed by signal {-ended.code}"
        return Result(check, failure, useful_end(printed), is_missing=ended.code == _NOT_FOUND)
    found = unix_lines(ended.stdout).strip()
    if check.equals is not None and found != unix_lines(check.equals).strip():
        failure = f"printed {one_line(found, 60)!r}, not {one_line(check.equals, 60)!r}"
        return Result(check, failure, useful_end(printed))
    return Result(check)


def _names_missing_program(needed: Sequence[str], printed: str) -> bool:
    """Whether the shell said that one of the needed programs is missing.

    The exit code does not tell in a pipeline, such as `pytets | sort`, or on Windows.
    """
    complaint = r"(?:: (?:command )?not found|: No such file or directory|' is not recognized)"
    shells = r"(?:^\S*sh: (?:(?:line )?\d+: )?|^')"
    return any(re.search(shells + re.escape(name) + complaint, printed, re.M) for name in needed)


def _launcher(script: Path, options: CommandOptions) -> list[str]:
    """Returns the command that starts a script.

    A checkout or Windows may have lost the mode that lets it start by itself.
    """
    if os.name != "nt" and os.access(script, os.X_OK):
        with script.open("rb") as file:
            if file.read(2) == b"#!":
                return [str(script)]
    if script.suffix == ".py":
        # The person's Python has the project's packages, and autoloop's own may not.
        name = "python" if os.name == "nt" else "python3"
        python = shutil.which(name, path=options.environment.get("PATH")) or sys.executable
        return [python, str(script)]
    if script.suffix in _INTERPRETERS:
        return [_INTERPRETERS[script.suffix], str(script)]
    return [str(script)]


def _fault_in_file(check: Check, path: Path) -> str:
    if not path.is_file():
        return "is not a file" if path.exists() else "does not exist"
    if check.sha256:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
            if found != check.sha256:
                return f"has the sha256 {found}"
    if check.contains is not None:
        if path.stat().st_size > _MOST_SEARCHED_BYTES:
            return "is over 64 MiB, too large to search"
        if unix_lines(check.contains) not in path.read_text(encoding="utf-8", errors="replace"):
            return f"does not contain {one_line(check.contains, 60)!r}"
    return ""
