"""Reads files out of a checkpoint, and makes what a scratch copy needs of git."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from autoloop.workspace import git
from autoloop.workspace.checkpoints.compare import NO_FILE, Difference
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.git import as_input, paths_in

PLAIN = "100644"


@dataclass(frozen=True)
class File:
    data: bytes
    # As git writes it. A link's data is its target.
    kind: str = PLAIN


def files(store: Store, name: str, paths: Iterable[str] | None = None) -> list[Difference]:
    """Each as if it had been added: all, or those of `paths` that the checkpoint holds."""
    named = None if paths is None else list(paths)
    if named == []:
        return []
    how = ["-r"] if named is None else []
    tree = store.point(name).tree
    printed = store.git("--literal-pathspecs", "ls-tree", "-z", *how, tree, "--", *named or ())
    entries = (line.split(None, 2) for line in paths_in(printed))
    return [
        Difference(rest[41:], NO_FILE, kind, "", rest[:40])
        for kind, sort, rest in entries
        if sort == "blob"
    ]


def paths(store: Store, name: str) -> list[str]:
    return paths_in(store.git("ls-tree", "-rz", "--name-only", store.point(name).tree))


def folders(store: Store, name: str) -> list[str]:
    return paths_in(store.git("ls-tree", "-rdz", "--name-only", store.point(name).tree))


def read(store: Store, name: str, paths: Iterable[str]) -> dict[str, bytes]:
    found = files(store, name, paths)
    contents = store.blobs([one.new for one in found])
    return {one.path: data for one, data in zip(found, contents, strict=True)}


def taken_at(store: Store, name: str) -> float:
    """When the files were first seen to be so, by the file system's clock."""
    return (store.folder / "points" / name).stat().st_mtime


def with_files(store: Store, name: str, changes: Mapping[str, File | None]) -> str:
    """A checkpoint like this one but for `changes`. The project is not touched."""

    def difference(path: str, file: File | None) -> Difference:
        if file is None:
            return Difference(path, new_kind=NO_FILE, new="0" * 40)
        blob = store.git("hash-object", "-w", "--stdin", given=file.data).decode().strip()
        return Difference(path, new_kind=file.kind, new=blob)

    return with_differences(store, name, [difference(*change) for change in changes.items()])


def with_differences(store: Store, name: str, changes: Iterable[Difference]) -> str:
    """As `with_files`, with the new side of each."""
    point = store.point(name)
    draft = secrets.token_hex(6)
    entries = as_input(f"{one.new_kind} {one.new}\t{one.path}" for one in changes)
    with store.locked():
        try:
            store.git("read-tree", point.tree, index=draft)
            store.git("update-index", "-z", "--index-info", index=draft, given=entries)
            tree = store.git("write-tree", index=draft).decode().strip()
        finally:
            store.index(draft).unlink(missing_ok=True)
        return store.keep_point(replace(point, tree=tree))


def copy_repository(project: Path, copy: Path) -> None:
    """Gives `copy` the project's branches, tags and index. Objects are borrowed, and only read."""
    own = copy / ".git"
    git.run(copy, "clone", "-q", "--mirror", "--shared", "--template=", str(project), str(own))
    git.run(own, "config", "--file", "config", "core.bare", "false")
    # Or a check could push to the project.
    git.run(own, "config", "--file", "config", "--remove-section", "remote.origin")
    staged = git.run(project, "ls-files", "-z", "--stage")
    git.run(copy, "update-index", "-z", "--index-info", given=staged)
    excluded = os.fsdecode(git.run(project, "rev-parse", "--git-path", "info/exclude"))
    (own / "info").mkdir(exist_ok=True)
    with suppress(FileNotFoundError):
        shutil.copyfile(project / excluded.rstrip("\n"), own / "info/exclude")


def content_names(store: Store, name: str) -> dict[str, str]:
    """By path, git's name for each file's content."""
    listed = paths_in(store.git("ls-tree", "-r", "-z", store.point(name).tree))
    entries = (entry.partition("\t") for entry in listed)
    return {path: about[12:] for about, _, path in entries if about.startswith("100")}
