"""Reads the files that a checkpoint holds, and makes what a scratch copy of the project needs.

In each function, `name` is that of the checkpoint.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from autoloop.workspace import git, project
from autoloop.workspace.checkpoints.compare import LINK, NO_FILE, PLAIN, Difference
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.git import Version, paths_in


@dataclass(frozen=True)
class File:
    # For a link, this is its target.
    data: bytes
    kind: str = PLAIN


def files(store: Store, name: str, paths: Iterable[str] | None = None) -> list[Difference]:
    """Returns all files, or those of `paths` that are held, each as if it had been added."""
    named = [] if paths is None else list(paths)
    if paths is None:
        entries = store.files_in(store.point(name).tree)
    elif named:
        tree = store.point(name).tree
        printed = store.git("--literal-pathspecs", "ls-tree", "-z", tree, "--", *named)
        entries = git.tree_entries(printed)
    else:
        return []
    return [
        Difference(path, NO_FILE, version.mode, "", version.id)
        for path, version in entries.items()
        if version.is_file or version.mode == LINK
    ]


def paths(store: Store, name: str) -> list[str]:
    return paths_in(store.git("ls-tree", "-rz", "--name-only", store.point(name).tree))


def folders(store: Store, name: str) -> list[str]:
    return paths_in(store.git("ls-tree", "-rdz", "--name-only", store.point(name).tree))


def content_names(store: Store, name: str) -> dict[str, str]:
    """Returns git's name for the content of each file that is no link, by path."""
    entries = store.files_in(store.point(name).tree)
    return {path: version.id for path, version in entries.items() if version.is_file}


def read(store: Store, name: str, paths: Iterable[str]) -> dict[str, bytes]:
    """Returns the content of those of the files that are held."""
    found = files(store, name, paths)
    contents = store.blobs([one.new for one in found])
    return {one.path: data for one, data in zip(found, contents, strict=True)}


def taken_at(store: Store, name: str) -> float:
    """Returns when the files were first seen to be so, by the file system's clock."""
    return (store.folder / "points" / name).stat().st_mtime


def with_files(store: Store, name: str, changes: Mapping[str, File | None]) -> str:
    """Returns a checkpoint like this one but for `changes`. The project is not touched."""
    entries = {}
    for path, file in changes.items():
        if file is None:
            entries[path] = Version(NO_FILE, "")
        else:
            printed = store.git("hash-object", "-w", "--stdin", given=file.data)
            entries[path] = Version(file.kind, printed.decode().strip())
    return with_versions(store, name, entries)


def with_differences(store: Store, name: str, changes: Iterable[Difference]) -> str:
    """Returns a checkpoint like this one, but with the new side of each difference."""
    return with_versions(store, name, {one.path: Version(one.new_kind, one.new) for one in changes})


def with_versions(store: Store, name: str, entries: Mapping[str, Version]) -> str:
    """Returns a checkpoint like this one, but with these versions, which the store has."""
    point = store.point(name)
    with store.locked():
        return store.keep_point(replace(point, tree=store.edited_tree(point.tree, entries)))


def copy_repository(root: Path, copy: Path) -> None:
    """Gives `copy` the project's branches, tags and index. Objects are borrowed, and only read."""
    git_folder = copy / ".git"
    git.run(copy, "clone", "-q", "--mirror", "--shared", "--template=", str(root), str(git_folder))
    git.run(git_folder, "config", "--file", "config", "core.bare", "false")
    # With that remote, a check could push to the project.
    git.run(git_folder, "config", "--file", "config", "--remove-section", "remote.origin")
    staged = git.run(root, "ls-files", "-z", "--stage")
    git.run(copy, "update-index", "-z", "--index-info", given=staged)
    exclude = root / project.git_path(root, "info/exclude")
    (git_folder / "info").mkdir(exist_ok=True)
    with suppress(FileNotFoundError):
        shutil.copyfile(exclude, git_folder / "info/exclude")
