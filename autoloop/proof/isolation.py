"""Makes sure that a check in a worktree tests that worktree's code, and not the project's own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from autoloop.core.errors import UsageError
from autoloop.core.evidence import Check
from autoloop.core.lazy import lazy_regex
from autoloop.core.text import one_line
from autoloop.proof.relocation import INSTALLS_ITSELF, python_path
from autoloop.workspace import worktrees
from autoloop.workspace.project import tracked_files, untracked_entries

_MAKES_VENV = lazy_regex(r"venv|virtualenv|\b(?:poetry|pdm|flit) install|\bdevelop\b")
_INSTALLED = {"node_modules", ".venv", "venv", "site-packages"}


def environment(given: Mapping[str, str], project: Path, root: Path) -> dict[str, str]:
    """Returns the variables for a worktree's checks.

    What names a part of the project that the worktree has too now names the worktree's.
    """

    def moved(item: str) -> str:
        path = Path(item)
        if not (path.is_absolute() and path.is_relative_to(project)):
            return item
        there = root / path.relative_to(project)
        return str(there) if there.exists() else item

    found = {
        name: os.pathsep.join(map(moved, value.split(os.pathsep))) for name, value in given.items()
    }
    # A shared environment may have been pointed at another of the project's worktrees.
    siblings = f"{re.escape(f'{root.parent}{os.sep}')}[^{re.escape(os.sep)}.]+"
    old = f"{re.escape(str(project))}|{siblings}"
    site = worktrees.beside(root, "site")
    found["PYTHONPATH"] = python_path(site, old, root, found.get("PYTHONPATH"))
    if (root / ".venv").is_dir():
        found = _with_own_venv(found, root)
    # cargo goes by times, so in a shared folder it would mix up two builds.
    if (root / "Cargo.toml").exists():
        found |= dict.fromkeys(("CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"), str(root / "target"))
    return found


def for_setup(given: Mapping[str, str], root: Path, setup: str) -> dict[str, str]:
    """Returns the variables for --setup, which must not install into the person's environment."""
    return _with_own_venv(given, root) if _MAKES_VENV.search(setup) else dict(given)


def _with_own_venv(given: Mapping[str, str], root: Path) -> dict[str, str]:
    programs = root / ".venv" / ("Scripts" if os.name == "nt" else "bin")
    path = os.pathsep.join([str(programs), given.get("PATH", "")])
    return {**given, "VIRTUAL_ENV": str(root / ".venv"), "PATH": path}


def installed_from(project: Path, root: Path) -> Path | None:
    """Returns an environment of the person's that has been pointed at the worktree, if any."""
    for venv in (Path(os.environ.get("VIRTUAL_ENV") or project / "venv"), project / ".venv"):
        folders = (*venv.glob("lib/*/site-packages"), venv / "Lib/site-packages")
        files = (
            file
            for folder in folders
            for name in ("*.pth", "__editable__*.py")
            for file in folder.glob(name)
        )
        named = re.compile(re.escape(os.fsencode(root)) + rb"(?![\w-])")
        if any(named.search(file.read_bytes()) for file in files):
            return venv
    return None


def refuse_commands(project: Path, checks: Iterable[Check], setup: str) -> None:
    """Raises UsageError if a check or the setup would use the project and not the worktree.

    A check may name a program in the project's own environment, but no file of the project.
    """
    for check in checks:
        for rest in re.findall(rf"{re.escape(str(project))}(?![\w.-])([^\s'\";&|]*)", check.name):
            if not _INSTALLED & {*Path(rest).parts}:
                raise UsageError(
                    f"The check {one_line(str(check), 160)} names your own checkout, so it would "
                    "not test the worktree. Write its paths from the project's root."
                )
    if INSTALLS_ITSELF.search(setup) and "venv" not in setup:
        raise UsageError(
            "That --setup would point your own Python environment at a worktree. Leave it out, "
            "as an editable install follows into the worktree, or make a .venv there first."
        )


def leads_back(project: Path, root: Path) -> str:
    """Says why the checks would run the project's own code, if an untracked link leads there."""
    listed = untracked_entries(root)
    packages = (package for path in listed for package in _packages(root / path))
    for link in packages:
        real = link.resolve()
        is_elsewhere = real.is_relative_to(project) and not real.is_relative_to(root)
        is_installed = is_elsewhere and _INSTALLED & {*real.relative_to(project).parts}
        if is_elsewhere and not is_installed and real.is_dir() and _is_source(project, real):
            return (
                f"{one_line(link.relative_to(root).as_posix(), 200)} leads to {real}, so the "
                "checks would not test this worktree. Install the packages here: don't link them."
            )
    return ""


def _is_source(project: Path, folder: Path) -> bool:
    with suppress(OSError):
        return bool(tracked_files(project, str(folder)))
    return False


def _packages(path: Path) -> Iterator[Path]:
    """Yields the path, and each package in it if it is a node_modules."""
    inner = (*path.glob("*"), *path.glob("@*/*")) if path.name == "node_modules" else ()
    yield from (path, *inner)
