"""Confines the programs that a process starts, while it works for a run with `--sandbox`.

autoloop's own processes stay outside, as they write the record. Whatever starts a host, or a
command that may run the project's code, passes it through `confined`.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from autoloop.core.lazy import dataclass
from autoloop.system import sandbox_rules
from autoloop.system.sandbox_rules import PRIVATE_ON_LINUX, Access, Rules, is_within

# By this a run passes its sandbox on to a service.
VARIABLE = "AUTOLOOP_SANDBOX"
# In a git folder: what names programs for git to run, or leads git to another folder.
_GIT_SETTINGS = ("config", "config.worktree", "hooks", "commondir", "gitdir")


@dataclass(frozen=True)
class Sandbox:
    """One run's confinement. The rules for the tree in which a program starts are added to it."""

    # bwrap, or sandbox-exec.
    program: str
    project: str
    # The folder of the project's worktrees if the run works in those, or else empty.
    worktrees: str
    rules: dict[str, Access]
    # The package caches among those, which a host with a sandbox of its own has to open too.
    caches: list[str]
    # The hosts' settings in a project, by their paths from its root.
    project_settings: list[str]
    # Those of them that may be empty folders, made only so that they can be guarded.
    placeholders: list[str]
    # The paths that the person has added, which outrank every other rule for the same path.
    added: list[str]
    # It has `tmp`, which a program on Linux sees as /tmp, and `placeholder`.
    own_folder: str

    def tree_of(self, folder: Path) -> Path | None:
        """Returns the one tree that a program which starts in this folder may write to."""
        if not self.worktrees:
            return Path(self.project)
        folder = folder.resolve()
        inner_first = (folder, *folder.parents)
        return next((tree for tree in inner_first if str(tree.parent) == self.worktrees), None)


_current: Sandbox | None = None


def current() -> Sandbox | None:
    return _current


def use(sandbox: Sandbox | None) -> None:
    """Sets the sandbox for the whole process, so that no caller can forget to pass it along."""
    global _current
    _current = sandbox


def for_service() -> dict[str, str]:
    """Returns what a service has to have in its environment to `inherit` the sandbox."""
    return {VARIABLE: json.dumps(vars(_current))} if _current else {}


def inherit() -> None:
    """Takes on the sandbox of the run that has started this process, if it has one."""
    passed = os.environ.pop(VARIABLE, "")
    if passed:
        fields = json.loads(passed)
        fields["rules"] = {path: Access(access) for path, access in fields["rules"].items()}
        use(Sandbox(**fields))


def confined(
    command: str | Sequence[str],
    folder: Path,
    more: Rules | None = None,
    *,
    unguarded: Collection[str] = (),
    search_path: str | None = None,
) -> list[str]:
    """Returns the words that run a command, which is to start in `folder`, in the sandbox.

    A text is a line for the shell. `unguarded` are the project's settings that it may change,
    and `search_path` is its PATH if that is not ours.
    """
    words = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    sandbox = _current
    if not sandbox:
        return words
    # Inside, a program that is missing would look like one that has run and failed.
    if not shutil.which(str(folder / words[0]) if "/" in words[0] else words[0], path=search_path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), words[0])
    rules = _rules_for(sandbox, folder, more or {}, unguarded)
    if sys.platform == "darwin":
        return [sandbox.program, "-p", sandbox_rules.seatbelt_profile(rules), *words]
    # Only a path that is there can have a mount of its own.
    present = {path: access for path, access in rules.items() if Path(path).exists()}
    stand_ins = _stand_ins(sandbox, folder, present)
    options = sandbox_rules.bubblewrap_options(present, stand_ins, f"{sandbox.own_folder}/tmp")
    # Where the folder is missing bwrap would start the command in HOME.
    return [sandbox.program, *options, "--chdir", str(folder), "--", *words]


def rules_of(paths: Iterable[Path | str], access: Access) -> dict[str, Access]:
    """Returns the same rule for each of the paths, with their links followed."""
    return {os.path.realpath(path): access for path in paths}


def kept_in_sight(paths: Iterable[str]) -> dict[str, Access]:
    """Returns the rules by which these paths can still be read where /tmp is a private folder."""
    rules = {}
    for given in filter(os.path.isabs, paths):
        for path in (os.path.normpath(given), os.path.realpath(given)):
            for private in PRIVATE_ON_LINUX:
                if path.startswith(f"{private}/"):
                    # A program seldom needs only its own file, so all of that entry is kept.
                    entry = Path(path).relative_to(private).parts[0]
                    rules[f"{private}/{entry}"] = Access.READ
    return rules


def _rules_for(
    sandbox: Sandbox, folder: Path, more: Rules, unguarded: Collection[str]
) -> dict[str, Access]:
    rules = {**sandbox.rules, **more}
    tree = sandbox.tree_of(folder)
    if tree:
        rules[str(tree)] = Access.WRITE
    # What was only to be kept in sight must not take away from a place that can be written.
    writable = [path for path, access in rules.items() if access is Access.WRITE] + sandbox.added
    for path in [path for path in rules if os.path.dirname(path) in PRIVATE_ON_LINUX]:  # noqa: PTH120
        if rules[path] is Access.READ and any(is_within(path, place) for place in writable):
            del rules[path]
    # All trees share the project's git folder, which a program in a scratch copy can reach too.
    guarded = list(_git_settings(Path(sandbox.project)))
    if tree:
        guarded += _git_settings(tree)
        guarded += [tree / name for name in sandbox.project_settings if name not in unguarded]
    rules |= rules_of(set(guarded), Access.READ)
    return rules | dict.fromkeys(sandbox.added, Access.WRITE)


def _stand_ins(sandbox: Sandbox, folder: Path, rules: Rules) -> dict[str, str]:
    """Returns what Linux is to show in the place of a hidden file, and of a placeholder."""
    hidden = [path for path, access in rules.items() if access is Access.HIDDEN]
    stand_ins = {path: os.devnull for path in hidden if not Path(path).is_dir()}
    tree = sandbox.tree_of(folder)
    for path in [tree / name for name in sandbox.placeholders] if tree else []:
        # `git clean` and `git stash -u` would fail on an empty folder that they can't remove.
        if path.is_dir() and not any(path.iterdir()):
            stand_ins[str(path)] = f"{sandbox.own_folder}/placeholder"
    return stand_ins


def _git_settings(tree: Path) -> Iterator[Path]:
    """Yields git's settings and hooks for a work tree, whose `.git` may only name its folder."""
    folder = tree / ".git"
    if folder.is_file():
        yield folder
        folder = tree / os.fsdecode(folder.read_bytes()).removeprefix("gitdir:").strip()
    yield from _settings_in(folder)
    with suppress(OSError):  # only a linked worktree has this file
        yield from _settings_in(folder / os.fsdecode((folder / "commondir").read_bytes()).strip())


def _settings_in(git_folder: Path) -> Iterator[Path]:
    """Yields the settings and hooks in one git folder, and in those of its submodules."""
    yield from (git_folder / name for name in _GIT_SETTINGS)
    for place, folders, files in os.walk(git_folder / "modules"):
        if "HEAD" in files:
            folders.clear()
            yield from _settings_in(Path(place))
