"""Sets up `--sandbox` for a run: decides the rules, proves that they hold, and clears up after.

What it does not guard:
- On Linux, a setting that is missing or is a link, and one that the person replaces during a run,
  as `git config` does, until the host starts again.
- A setting with uncommitted edits, from commit hooks, since pre-commit has to write it.
- Files in a host's folder that are not its known settings, such as Copilot CLI's config.json.
- On macOS, /tmp and /var/folders, which are shared.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import autoloop
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.lazy import lazy_regex
from autoloop.core.text import names, one_line
from autoloop.hook.door import VARIABLE as DOOR_VARIABLE
from autoloop.hosts import confinement
from autoloop.loop.commands import config
from autoloop.proof import copy_folders
from autoloop.run import door, sandbox_paths
from autoloop.system import command, folders, sandbox
from autoloop.system.sandbox import Sandbox, kept_in_sight, rules_of
from autoloop.system.sandbox_rules import Access
from autoloop.workspace import project, worktrees

_SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_PROBE_SECONDS = 30
_REFUSAL = lazy_regex("read-only|EROFS|not permitted|EPERM", re.I)
_BUBBLEWRAP_FIX = (
    "bubblewrap needs user namespaces. On Ubuntu, give bwrap an AppArmor profile that allows "
    "userns. In a container, have it allow them, or let the container be the sandbox."
)
_MACOS_FIX = "sandbox-exec does not work inside another sandbox. Start from a plain terminal."


@contextmanager
def entered(
    root: Path, *, in_worktrees: bool, subfolder: Path = Path()
) -> Iterator[dict[str, str]]:
    """Confines all that this process starts for the project meanwhile, or raises with the fix.

    It gives the variables that a host has to have. `subfolder` is where in the project that starts.
    """
    program = _program()
    if not in_worktrees and Path.home().resolve().is_relative_to(root):
        raise UsageError(
            f"The project, {root}, holds your home folder, so --sandbox would not protect that. "
            "Start in a repository of its own."
        )
    added = config.sandbox_paths()
    with ExitStack() as stack:
        # A socket's path has to be short, and TMPDIR may not be.
        own = stack.enter_context(_private_folder("/tmp"))
        temporary = stack.enter_context(_private_folder(tempfile.gettempdir()))
        (own / "tmp").mkdir()
        (own / "placeholder").mkdir()
        (own / "placeholder" / ".gitignore").write_text("*\n")
        (temporary / "tmp").mkdir()  # the folder around it can't be removed from inside
        caches = sandbox_paths.caches()
        rules = _rules(root, [own, temporary], caches) | {str(temporary / "tmp"): Access.WRITE}
        sandbox.use(
            Sandbox(
                program=program,
                project=str(root),
                worktrees=str(worktrees.folder_for(root)) if in_worktrees else "",
                rules=rules,
                caches=[str(cache.resolve()) for cache in caches if cache.is_dir()],
                project_settings=confinement.project_settings(subfolder),
                placeholders=confinement.placeholders(subfolder),
                added=added,
                own_folder=str(own),
            )
        )
        stack.callback(sandbox.use, None)
        stack.enter_context(_as_temporary_folder(temporary / "tmp"))
        _prove(root, temporary / "tmp")
        stack.enter_context(door.opened(own / "door"))
        yield {"TMPDIR": str(temporary / "tmp"), DOOR_VARIABLE: str(own / "door")}


def announcement() -> str:
    """Words what the sandbox that has been entered does, and what it does not."""
    current = sandbox.current()
    assert current
    places = [
        "the worktree" if current.worktrees else "the project",
        "a temporary folder",
        "package caches",
        "the host's sessions",
    ]
    added = f" You added: {names(current.added)}." if current.added else ""
    return (
        f"Sandbox: writes go only to {', '.join(places[:-1])} and {places[-1]}.{added} "
        "SSH keys and cloud credentials are hidden. The network stays open."
    )


def explained(error: AutoloopError) -> AutoloopError:
    """Adds the fix to the failure of a host or of `--setup`, if the sandbox may have caused it."""
    # A host that does not start may word its cause in any way.
    if isinstance(error, UsageError) and not _REFUSAL.search(str(error)):
        return error
    return type(error)(
        f"{error}\nIf it needs a path that the sandbox keeps from it, such as its own folder or a "
        f"login, add that to {config.SANDBOX_PATHS} in {config.user_file()}"
    )


def _program() -> str:
    if sys.platform == "darwin":
        return _SANDBOX_EXEC
    if sys.platform != "linux":
        raise UsageError(
            "--sandbox works on Linux and macOS. On Windows, run autoloop in WSL 2, or leave out "
            f"--sandbox and the sandbox line in {config.user_file()}"
        )
    program = shutil.which("bwrap")
    if not program:
        raise UsageError(
            "--sandbox needs bubblewrap, and bwrap is not on PATH. Install your system's package, "
            "as with: sudo apt install bubblewrap"
        )
    return str(Path(program).absolute())


def _rules(root: Path, own_folders: list[Path], caches: list[Path]) -> dict[str, Access]:
    """Returns the rules that hold for every program, wherever in the project it starts."""
    home = Path.home()
    needed = [root, *own_folders, sys.executable, sys.prefix, autoloop.__file__, *_sockets()]
    named = [item for value in os.environ.values() for item in value.split(os.pathsep)]
    rules = kept_in_sight([*map(str, needed), *named])
    # They may be inside a place that can be written.
    rules |= rules_of([home, root, worktrees.folder_for(root).parent], Access.READ)
    rules |= rules_of(caches, Access.WRITE)
    if project.is_repository(root):
        # A worktree's commits go there too.
        git_folder = (root / project.git_path(root, "config")).parent
        (git_folder / "hooks").mkdir(exist_ok=True)
        rules |= kept_in_sight([str(git_folder)]) | rules_of([git_folder], Access.WRITE)
    own = [folders.state_folder(), config.user_file().parent]
    rules |= rules_of([*own, *confinement.user_settings()], Access.READ)
    return rules | rules_of(sandbox_paths.credentials(), Access.HIDDEN)


def _sockets() -> list[Path]:
    """Returns the sockets in /tmp, at which a local database may be reached."""
    with os.scandir("/tmp") as entries:
        others = [entry for entry in entries if not (entry.is_dir() or entry.is_file())]
    sockets = []
    for entry in others:
        with suppress(OSError):
            if Path(entry).is_socket() and not entry.is_symlink():
                sockets.append(Path(entry))
    return sockets


@contextmanager
def _private_folder(parent: str) -> Iterator[Path]:
    copy_folders.sweep(parent)  # of runs that were killed
    folder = copy_folders.make("sandbox", parent)
    try:
        yield folder
    finally:
        copy_folders.remove(folder)


@contextmanager
def _as_temporary_folder(folder: Path) -> Iterator[None]:
    """Has this process make its temporary files where confined programs can use them."""
    earlier = os.environ.get("TMPDIR")
    os.environ["TMPDIR"] = str(folder)
    tempfile.tempdir = None
    try:
        yield
    finally:
        del os.environ["TMPDIR"]
        if earlier is not None:
            os.environ["TMPDIR"] = earlier
        tempfile.tempdir = None


def _prove(root: Path, temporary: Path) -> None:
    """Raises unless a confined program can write to `temporary`, and not beside the record."""
    allowed = temporary / "probe"
    # This process has just made the file, so only the sandbox can keep another from writing it.
    with tempfile.NamedTemporaryFile(dir=folders.state_folder(), prefix="probe-") as forbidden:
        script = 'echo written > "$1"; echo written > "$2"'
        words = ["/bin/sh", "-c", script, "sh", forbidden.name, str(allowed)]
        ended = command.run(words, command.CommandOptions(root, _PROBE_SECONDS), apart=False)
        has_leaked = bool(forbidden.read())
    if has_leaked:
        raise UsageError(
            f"The sandbox does not hold: it let a program write in {folders.state_folder()}. Take "
            f"that out of {config.SANDBOX_PATHS} in {config.user_file()}, or reinstall {_program()}"
        )
    if not allowed.exists():
        fix = _MACOS_FIX if sys.platform == "darwin" else _BUBBLEWRAP_FIX
        raise UsageError(f"The sandbox does not start ({one_line(ended.stdout, 300)}). {fix}")
    allowed.unlink()
