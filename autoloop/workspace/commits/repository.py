"""The project's own repository: where its parts are, and what its trees and index hold."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path

from autoloop.workspace import git
from autoloop.workspace.checkpoints.store import Store, paths_in
from autoloop.workspace.commits.merging import ABSENT, Objects, Step, Version, tree_entries, version

# A clean filter may have a large file to read.
SECONDS = 300
# Windows allows a command line of 32,767.
_MOST_CHARACTERS = 20_000
_IN_PROGRESS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
}


class Repository:
    def __init__(self, root: Path, scratch: Path) -> None:
        self.root = root
        asked = ("--git-dir", "--git-path", "objects", "--show-object-format")
        folder, objects, self._hashing = os.fsdecode(self.git("rev-parse", *asked)).splitlines()
        self.folder, self._objects = root / folder, root / objects
        self.index = self.folder / "index"
        self.objects = Objects(self.git, scratch)
        self.empty = self.name_of(b"")
        # Of the paths that `staged` was asked about.
        self.unmerged: set[str] = set()
        self.sparse: set[str] = set()
        self.keeps_crlf: set[str] = set()

    def start(self, *arguments: str, given: bytes = b"", index: Path | None = None) -> git.Started:
        env = git.environment(GIT_LITERAL_PATHSPECS="1")
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        return git.start(self.root, arguments, env, SECONDS, given)

    def git(self, *arguments: str, given: bytes = b"", index: Path | None = None) -> bytes:
        return self.start(*arguments, given=given, index=index)()

    def name_of(self, data: bytes) -> str:
        return hashlib.new(self._hashing, b"blob %d\0%s" % (len(data), data)).hexdigest()

    def written_at(self, name: str) -> int:
        """When git last stored this object, in ns. 0 once it is packed."""
        loose = self._objects / name[:2] / name[2:]
        return loose.stat().st_mtime_ns if name and loose.exists() else 0

    def in_progress(self) -> str:
        """With the fix. A commit now would become part of it."""
        if (self.folder / "BISECT_LOG").exists():
            return "A bisect is in progress. End it with: git bisect reset"
        for name, verb in _IN_PROGRESS.items():
            if (self.folder / name).exists():
                fix = f"Finish it with git {verb} --continue, or drop it with git {verb} --abort"
                return f"A git {verb} is in progress. {fix}"
        return ""

    def committed(self, commit: str, paths: Collection[str]) -> dict[str, Version]:
        found = _entries(self.git, commit, paths if commit else ())
        return {path: found.get(path, ABSENT) for path in paths}

    def held(self, store: Store, checkpoint: str, paths: Collection[str]) -> dict[str, Version]:
        """As `committed`, for a checkpoint. The versions are the store's."""
        point = store.point(checkpoint)
        found = _entries(partial(store.git, "--literal-pathspecs"), point.tree, paths)
        return {path: found.get(path, ABSENT) for path in paths if not point.lacks(path)}

    def staged(self, paths: Collection[str], index: Path | None = None) -> dict[str, Version]:
        found = {}
        for batch in _batches(paths):
            for row in paths_in(self.git("ls-files", "-zst", "--eol", "--", *batch, index=index)):
                facts, ends, path = row.split("\t", 2)
                tag, mode, name, stage = facts.split()
                found[path] = Version(mode, name)
                if stage != "0":
                    self.unmerged.add(path)
                if tag == "S":
                    self.sparse.add(path)
                rule = ends.partition("attr/")[2].strip()
                if ends.startswith(("i/crlf", "i/mixed")) and (not rule or "auto" in rule):
                    self.keeps_crlf.add(path)
        return {path: found.get(path, ABSENT) for path in paths}

    def changes(self, commit: str) -> tuple[str, str, dict[str, Step]]:
        """Its full name, its first parent, and each file's version in that parent and in it."""
        how = ("-r", "-z", "--root", "--always", "--no-renames", "--no-abbrev", "--format=%H %P")
        names, *fields = paths_in(self.git("diff-tree", *how, commit, "--"))
        name, parent, *_ = *names.split(), ""
        return name, parent, _steps(fields)

    def between(self, old: str, new: str) -> dict[str, Step]:
        return _steps(paths_in(self.git("diff-tree", "-r", "-z", "--no-renames", old, new, "--")))


def _steps(fields: list[str]) -> dict[str, Step]:
    found = {}
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = facts.strip("\n:").split()
        found[path] = version(old_mode, old), version(new_mode, new)
    return found


def _entries(run: Callable[..., bytes], tree: str, paths: Collection[str]) -> dict[str, Version]:
    listings = (run("ls-tree", "-rz", tree, "--", *batch) for batch in _batches(paths))
    return tree_entries(b"".join(listings))


def _batches(paths: Collection[str]) -> Iterator[list[str]]:
    batch, size = list[str](), 0
    for path in paths:
        batch.append(path)
        if (size := size + len(path) + 3) > _MOST_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
