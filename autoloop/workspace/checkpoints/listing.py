"""Which files a checkpoint is to hold: those that git does not ignore, in every repository."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from autoloop.workspace import git, project
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.git import paths_in

MOST_NEW_FILES = 50_000
# Outside a repository nobody has had a reason to write a .gitignore.
_INSTALLED = ("node_modules/", ".venv/", "__pycache__/", ".pytest_cache/")


def of_project(store: Store, nested: Iterable[str], crowded: Collection[str]) -> bytes:
    """Paths, each ending in a zero byte. git names a nested repository as if it were one file."""
    listed = _of_folder(store, "", [*crowded, *own_folders(store)])
    for folder in sorted(nested):
        prefix = os.fsencode(folder)
        is_listed = any(b"\0" + prefix + end in b"\0" + listed for end in (b"\0", b"/\0"))
        if is_listed and is_real_folder(store, folder):
            names = _of_folder(store, f"{folder}/", crowded).split(b"\0")[:-1]
            listed += b"".join(b"%s/%s\0" % (prefix, name) for name in names)
    return listed


def own_folders(store: Store) -> list[str]:
    """autoloop's state folder, if that is in the project."""
    state = store.folder.parent.parent.resolve()
    return [f"{state.relative_to(store.root).as_posix()}/"] if store.root in state.parents else []


def ignored(store: Store, nested: Iterable[str]) -> list[str]:
    """The files, and the whole folders, that are there and that git ignores."""
    found: set[str] = set()
    for prefix in ("", *(f"{folder}/" for folder in nested if is_real_folder(store, folder))):
        listed = _of_folder(store, prefix, (), "--ignored", "--directory", "--no-empty-directory")
        found.update(prefix + path for path in paths_in(listed))
    # git also names a folder that merely has nothing else in it.
    above = {f"{up}/" for path in found for up in PurePosixPath(path).parents}
    return sorted(found - above)


def is_real_folder(store: Store, path: str) -> bool:
    """Reached through no link, which could lead out of the project."""
    folder = store.root / path
    return folder.is_dir() and folder.resolve() == folder


def _of_folder(store: Store, prefix: str, left_out: Collection[str], *how: str) -> bytes:
    folder = store.root / prefix
    inner = (path.removeprefix(prefix) for path in left_out if path.startswith(prefix))
    others = ["ls-files", "-z", "--others", "--exclude-standard", *how]
    others += ("--exclude=/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path) for path in inner)
    if project.is_repository(folder):
        env = git.environment(GIT_CEILING_DIRECTORIES=str(folder.parent))
        try:
            return git.start(
                folder, others if how else [*others, "--cached"], env, store.seconds, b""
            )()
        except TimeoutError:
            raise
        except OSError:
            pass  # it is broken or someone else's, and its files still count
    # The store stands in as an empty repository, so that the person's own ignore rules hold.
    env = git.environment(GIT_DIR=str(store.folder), GIT_WORK_TREE=str(folder))
    others += (f"--exclude={pattern}" for pattern in _INSTALLED)
    return git.start(folder, others, env, store.seconds, b"")()


def crowd(store: Store, new: Collection[str]) -> str | None:
    """The folder to leave out, if too many files have come at once. Empty if none would help."""
    if len(new) <= MOST_NEW_FILES:
        return None
    with suppress(OSError):
        if project.is_repository(store.root):
            tracked = os.fsdecode(git.run(store.root, "ls-files", "-z", "--recurse-submodules"))
            new = set(new) - set(tracked.split("\0"))
    if len(new) <= MOST_NEW_FILES:
        return None
    folder = ""
    while True:
        inside = (path.removeprefix(folder) for path in new if path.startswith(folder))
        sizes = Counter(path.partition("/")[0] for path in inside if "/" in path.rstrip("/"))
        name, size = next(iter(sizes.most_common(1)), ("", 0))
        if not size or (folder and size < MOST_NEW_FILES / 2):
            return folder
        folder += f"{name}/"
