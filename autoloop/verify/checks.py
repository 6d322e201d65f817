"""Runs a loop's checks."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autoloop.core.errors import UsageError
from autoloop.core.evidence import Check, Result
from autoloop.core.text import one_line, unix_lines
from autoloop.core.values import spell_seconds
from autoloop.verify import command, shell
from autoloop.verify.command import Exit, Terms
from autoloop.verify.output import gist, useful_end
from autoloop.verify.paths import inside

_NOT_FOUND = 127
_MOST_SEARCHED_BYTES = 64 * 1024 * 1024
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
        elif check.equals is None and (pager := shell.masking_pager(check.command)):
            raise UsageError(
                f"The check {one_line(check.command, 160)} would pass whenever {pager} does. "
                f"Leave out the pipe to {pager}: autoloop keeps the useful end of the output."
            )
        elif "\n" in check.command and os.name == "nt":
            raise UsageError("cmd.exe runs only a check's first line. Join the lines with &&.")


def run_all(checks: Sequence[Check], terms: Terms, *, with_reviews: bool) -> tuple[Result, ...]:
    """A review runs only once all else has passed, so it can veto and never override."""
    results = [run(check, terms) for check in checks if not check.review]
    if with_reviews and not any(result.failure for result in results):
        results += (run(check, terms) for check in checks if check.review)
    return tuple(results)


def run(check: Check, terms: Terms) -> Result:
    try:
        if check.file:
            return Result(check, _fault_in_file(check, inside(terms.folder, check.file)))
        # Otherwise only the last of several lines could fail it.
        text = f"set -e; {check.command}" if "\n" in check.command else check.command
        program = text or [*_launcher(inside(terms.folder, check.script)), *check.args]
        result = _result(check, command.run(program, terms, apart=check.equals is not None), terms)
        return replace(result, gist=gist(result.output))
    except UsageError:
        return Result(check, "leads outside the project")
    except (OSError, ValueError) as error:
        if check.file:
            return Result(check, "can't be read", str(error))
        return Result(check, "can't be started", str(error), is_missing=True)


def _result(check: Check, ended: Exit, terms: Terms) -> Result:
    printed = f"{ended.stdout}\n{ended.stderr}"
    if ended.code is None:
        return Result(check, f"timed out after {spell_seconds(terms.seconds)}", useful_end(printed))
    if _names_missing_program(check, printed):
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


def _names_missing_program(check: Check, printed: str) -> bool:
    """The exit code does not tell in a pipeline, such as `pytets | sort`, or on Windows."""
    complaint = r"(?:: (?:command )?not found|: No such file or directory|' is not recognized)"
    shells = r"(?:^\S*sh: (?:(?:line )?\d+: )?|^')"
    return any(
        re.search(f"{shells}{re.escape(program)}{complaint}", printed, re.M)
        for program in shell.programs(check.command)
        # `gmake || make` means to try both.
        if "||" not in check.command
    )


def _launcher(script: Path) -> list[str]:
    """A checkout or Windows may have lost the mode that lets a script start by itself."""
    if os.name != "nt" and os.access(script, os.X_OK):
        with script.open("rb") as file:
            if file.read(2) == b"#!":
                return [str(script)]
    if script.suffix == ".py":
        # The person's Python has the project's packages, and autoloop's own may not.
        return [
            shutil.which("python" if os.name == "nt" else "python3") or sys.executable,
            str(script),
        ]
    return [*filter(None, [_INTERPRETERS.get(script.suffix)]), str(script)]


def _fault_in_file(check: Check, path: Path) -> str:
    if not path.is_file():
        return "is not a file" if path.exists() else "does not exist"
    if check.sha256:
        with path.open("rb") as file:
            if (found := hashlib.file_digest(file, "sha256").hexdigest()) != check.sha256:
                return f"has the sha256 {found}"
    if check.contains is not None:
        if path.stat().st_size > _MOST_SEARCHED_BYTES:
            return "is over 64 MiB, too large to search"
        if unix_lines(check.contains) not in path.read_text(encoding="utf-8", errors="replace"):
            return f"does not contain {one_line(check.contains, 60)!r}"
    return ""
