"""Reads the files that a checkpoint holds, and makes what a scratch copy of the project needs.

In each function, `name` is that of the checkpoint.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from autoloop.core.lazy import dataclass
from autoloop.workspace import git, project
from autoloop.workspace.checkpoints.compare import LINK, NO_FILE, PLAIN, Difference
from autoloop.workspace.checkpoints.store import Point, Store
from autoloop.workspace.git import Version, paths_in

# git knows this tree without storing it.
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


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


def changes_between(store: Store, old: Point, new: Point) -> list[Difference]:
    """Returns the held files that differ. An `old` with no tree stands for no files."""
    if old.tree == new.tree:
        return []
    trees = (old.tree or _EMPTY_TREE, new.tree)
    fields = paths_in(store.git("diff-tree", "-r", "-z", "--no-renames", *trees))
    changes = []
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        old_kind, new_kind, old_content, new_content, _ = facts[1:].split()
        changes.append(Difference(path, old_kind, new_kind, old_content, new_content))
    return changes


def repository_files(root: Path) -> dict[str, bytes]:
    """Returns the files for a `.git` folder with the project's branches, tags and index, by path.

    Objects are borrowed, and only read. A clone would do the same, and take many times as long.
    There are no files if git can't read the project's repository.
    """
    try:
        own, common, hashing = _layout(root, (root / ".git").stat().st_ino)
        refs, head = _refs_and_head(root)
    except OSError as error:
        if error.errno or isinstance(error, TimeoutError):  # that is not git's own refusal
            raise
        return {}
    extension = "" if hashing == "sha1" else f"[extensions]\nobjectformat = {hashing}\n"
    core = f"repositoryformatversion = {1 if extension else 0}\nfilemode = {os.name != 'nt'}\n"
    contents = {
        "HEAD": head + b"\n",
        "config": f"[core]\n{core}{extension}".encode(),
        "objects/info/alternates": bytes(common / "objects") + b"\n",
        "packed-refs": refs,
        "refs/.keep": b"",
    }
    sources = {"index": own, "shallow": common, "info/exclude": common}
    sources |= {shared.name: own for shared in own.glob("sharedindex.*")}
    for name, folder in sources.items():
        with suppress(FileNotFoundError):
            contents[name] = (folder / name).read_bytes()
    return contents


@lru_cache  # a repository that is made anew has another inode
def _layout(root: Path, _inode: int) -> tuple[Path, Path, str]:
    """Returns git's folder, the one that a worktree shares with others, and the kind of hash."""
    printed = git.run(root, "rev-parse", "--git-dir", "--git-common-dir", "--show-object-format")
    own, common, hashing = os.fsdecode(printed).splitlines()
    return root / own, root / common, hashing


def _refs_and_head(root: Path) -> tuple[bytes, bytes]:
    """Returns the contents of `packed-refs` and of `HEAD`, however the project stores its refs."""
    printed = git.run(root, "for-each-ref", "--format=%(HEAD)%(objectname) %(refname)")
    lines = printed.splitlines(keepends=True)
    refs = b"".join(line[1:] for line in lines)
    current = [line.split()[1] for line in lines if line.startswith(b"*")]
    if current:
        return refs, b"ref: " + current[0]
    # HEAD is detached, or else its branch has no commit yet.
    head = project.head(root).encode()
    return refs, head or b"ref: " + git.run(root, "symbolic-ref", "HEAD").strip()
