"""Runs git, with no effect on what the agent's own git is doing, and reads what it prints."""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from autoloop.system import command, sandbox
from autoloop.system.command import CommandOptions, Exit
from autoloop.system.process import DETACHED

# A hook may hold the person's unstaged edits aside, and has to put them back when it is stopped.
CLEAN_UP_SECONDS = 30
# Checking out a large project takes long.
_CHECKOUT_SECONDS = 1800
# These variables would point git at another repository than the one that is meant.
_REDIRECTS = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
)
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}", "-c", "rerere.enabled=false")
_NO_PROMPT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_EDITOR": ":",
    "SSH_ASKPASS_REQUIRE": "never",
    "GPG_TTY": None,
}

# Waits for a git command that has been started, and returns what it has printed.
Started = Callable[[], bytes]


class Version(NamedTuple):
    """One version of a file, as a tree or an index holds it."""

    mode: str
    # git's name for the content.
    id: str

    @property
    def is_file(self) -> bool:
        """False for a link, a submodule and a file that is absent."""
        return self.mode.startswith("100")


def run(folder: Path, *arguments: str, seconds: float = 60, given: bytes = b"") -> bytes:
    """Returns what git prints. Raises OSError if git is missing, fails or takes too long."""
    finish = start(folder, arguments, environment(), seconds, given)
    return finish()


def run_without_hooks(
    root: Path, *arguments: str, given: bytes = b"", index: Path | None = None
) -> str:
    """Runs a command that only moves files about, which is no news to the person's hooks.

    Paths are taken letter for letter. With an `index`, git uses that file in the place of its own.
    """
    variables = environment(GIT_INDEX_FILE=str(index)) if index else environment()
    all_arguments = (*_NO_HOOKS, "--literal-pathspecs", *arguments)
    finish = start(root, all_arguments, variables, _CHECKOUT_SECONDS, given)
    return os.fsdecode(finish())


def listed_paths(root: Path, *arguments: str) -> list[str]:
    """Returns the paths that a git command prints. The arguments have to include `-z`."""
    return run_without_hooks(root, *arguments).split("\0")[:-1]


def run_unattended(
    program: str, arguments: Sequence[str], options: CommandOptions, **more_variables: str
) -> Exit:
    """Runs a program that may start the person's own, as a hook or a signer. None can prompt."""
    unset = dict.fromkeys(_REDIRECTS)
    variables = {**options.variables, **unset, **_NO_PROMPT, **more_variables}
    options = replace(options, variables=variables, grace_seconds=CLEAN_UP_SECONDS)
    options = replace(options, unguarded=_settings_with_edits(options.folder))
    try:
        return command.run([program, *arguments], options, apart=False)
    except FileNotFoundError:
        return Exit(127, f"{program} is not on PATH")


def _settings_with_edits(root: Path) -> tuple[str, ...]:
    """Returns those of the settings that a sandbox guards which have edits that are in no commit.

    A hook such as pre-commit sets all such edits aside while it runs. If one file refuses, it
    brings none of the others back.
    """
    confinement = sandbox.current()
    if not confinement:
        return ()
    guarded = confinement.project_settings
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=no")
    edited = [row[3:] for row in listed_paths(root, "status", *flags, "--", *guarded)]
    return tuple(name for name in guarded if any(Path(p).is_relative_to(name) for p in edited))


def environment(**more: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
    return inherited | more


def start(
    folder: Path,
    arguments: Sequence[str],
    variables: Mapping[str, str],
    seconds: float,
    given: bytes = b"",
) -> Started:
    """Starts git without waiting for it, so that several commands can run side by side."""
    # The agent must not find the index locked, and the repository could name any program to run.
    git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(folder)]
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        [*git, *arguments], stdin=pipe, stdout=pipe, stderr=pipe, env=variables, **DETACHED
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
    """Splits what a command with `-z` has printed."""
    return os.fsdecode(printed).split("\0")[:-1]


def as_input(paths: Iterable[str]) -> bytes:
    """Joins paths for a command with `-z --stdin`."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def tree_entries(printed: bytes) -> dict[str, Version]:
    """Reads what `ls-tree -z` has printed."""
    entries = {}
    for row in paths_in(printed):
        facts, _, path = row.partition("\t")
        mode, _, name = facts.split()
        entries[path] = Version(mode, name)
    return entries


def index_info(entries: Mapping[str, Version], id_length: int) -> bytes:
    """Writes the input for `update-index -z --index-info`."""
    # A deletion has the mode 000000, and so comes first and makes room for the rest.
    ordered = sorted(entries.items(), key=lambda item: item[1].mode)
    no_id = "0" * id_length
    return as_input(f"{version.mode} {version.id or no_id}\t{path}" for path, version in ordered)


def contents_in(printed: bytes, names: Sequence[str], holder: str) -> Iterator[bytes]:
    """Reads what `cat-file --batch` has printed for these objects of the repository `holder`."""
    position = 0
    for name in names:
        start = printed.index(b"\n", position) + 1
        size = printed[position:start].split()[-1]
        if not size.isdigit():
            raise OSError(f"{holder} has lost the object {name}")
        end = start + int(size)
        yield printed[start:end]
        position = end + 1
