"""Runs git, with no effect on what the agent's own git is doing."""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from autoloop.system import command
from autoloop.system.process import DETACHED

# These would point git at another repository than the one that is meant.
_REDIRECTS = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
)
# Gives what git has printed, once it has ended.
Started = Callable[[], bytes]


def run(folder: Path, *arguments: str, seconds: float = 60, given: bytes = b"") -> bytes:
    """Raises OSError if git is missing, fails or takes too long."""
    return start(folder, arguments, environment(), seconds, given)()


def environment(**more: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _REDIRECTS} | more


def start(
    folder: Path, arguments: Sequence[str], env: Mapping[str, str], seconds: float, given: bytes
) -> Started:
    # The agent must not find the index locked, and the repository could name any program to run.
    git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(folder)]
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        [*git, *arguments], stdin=pipe, stdout=pipe, stderr=pipe, env=env, **DETACHED
    )

    def finish() -> bytes:
        # A time-out of `communicate` polls for the exit, which takes as long as a small git call.
        timer = threading.Timer(seconds, process.kill)
        timer.daemon = True
        timer.start()
        with process:
            try:
                printed, complaint = process.communicate(given)
                is_late = timer.finished.is_set() or process.returncode < 0
            finally:
                timer.cancel()
                process.kill()
        if process.returncode and is_late:
            raise TimeoutError(f"git was ended, or took over {seconds:g} seconds")
        if process.returncode:
            raise OSError(complaint.decode(errors="replace").strip().partition("\n")[0])
        return bytes(printed)

    return finish


def paths_in(printed: bytes) -> list[str]:
    return os.fsdecode(printed).split("\0")[:-1]


def as_input(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


_LONG_SECONDS = 1800


# These commands only move files about, which is no news to the person's hooks.
_QUIETLY = ("-c", f"core.hooksPath={os.devnull}", "-c", "rerere.enabled=false")


def run_without_hooks(
    root: Path, *arguments: str, given: bytes = b"", index: Path | None = None
) -> str:
    """With an `index`, git uses that file in the place of the worktree's own."""
    asked = (*_QUIETLY, "--literal-pathspecs", *arguments)
    variables = environment(GIT_INDEX_FILE=str(index)) if index else environment()
    return os.fsdecode(start(root, asked, variables, _LONG_SECONDS, given)())


def listed_paths(root: Path, *arguments: str) -> list[str]:
    """The paths that a git command prints, when it is given `-z`."""
    return paths_in(os.fsencode(run_without_hooks(root, *arguments)))


# A hook may hold the person's unstaged edits aside, and has to put them back when it is stopped.
CLEAN_UP_SECONDS = 30
_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": ":", "SSH_ASKPASS_REQUIRE": "never"}


def run_unattended(
    program: str, arguments: Sequence[str], terms: command.CommandOptions, **more: str
) -> command.Exit:
    dropped = dict.fromkeys({*os.environ} - {*environment()} | {"GPG_TTY"})
    variables = {**terms.variables, **dropped, **_NO_PROMPT, **more}
    terms = replace(terms, variables=variables, grace_seconds=CLEAN_UP_SECONDS)
    try:
        return command.run([program, *arguments], terms, apart=False)
    except FileNotFoundError:
        return command.Exit(127, f"{program} is not on PATH")
