"""Three-way merges of one file's versions, in the project's repository or in a store."""

from __future__ import annotations

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from autoloop.workspace.checkpoints import compare
from autoloop.workspace.checkpoints.compare import NO_FILE, lines_of
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.git import paths_in

# The checkpoints before and after a stretch of the agent's work.
Span = tuple[str, str]
PLAIN = "100644"
SUBMODULE = "160000"


class Version(NamedTuple):
    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


ABSENT = Version(NO_FILE, "")
Step = tuple[Version, Version]


class ConflictError(Exception):
    """Two changes to a file that can't be told apart."""


def version(mode: str, name: str) -> Version:
    return ABSENT if mode == NO_FILE else Version(mode, name)


def steps_of(store: Store, spans: Sequence[Span]) -> tuple[dict[str, list[Step]], set[str]]:
    """What the spans did to each file, and the changed files that no checkpoint holds."""
    steps: dict[str, list[Step]] = {}
    unheld = set()
    for differences in compare.between_each(store, spans):
        for one in differences:
            if not one.is_held:
                unheld.add(one.path)
            elif one.old_kind:
                old = version(one.old_kind, one.old)
                new = version(one.new_kind, one.new)
                earlier = steps.setdefault(one.path, [])
                if earlier and earlier[-1][1] == old:  # nobody touched it in between
                    old = earlier.pop()[0]
                if old != new:
                    earlier.append((old, new))
    return {path: each for path, each in steps.items() if each and path not in unheld}, unheld


def tree_entries(printed: bytes) -> dict[str, Version]:
    """From `ls-tree -rz`."""
    rows = (row.split("\t", 1) for row in paths_in(printed))
    return {path: Version(facts.split()[0], facts.split()[2]) for facts, path in rows}


def index_info(entries: Mapping[str, Version], digits: int) -> bytes:
    """For `update-index -z --index-info`. Deletions come first, to make room."""
    ordered = sorted(entries.items(), key=lambda item: item[1] != ABSENT)
    return os.fsencode("".join(f"{v.mode} {v.id or '0' * digits}\t{p}\0" for p, v in ordered))


def has_most_of(change: Sequence[bytes], work: Sequence[bytes]) -> bool:
    """Whether one change to a file adds and removes most of the lines that the other does."""
    (before, after) = map(lines_of, change)
    (old, new) = map(lines_of, work)
    added = new - old
    removed = old - new
    shared = (added & (after - before)) + (removed & (before - after))
    return 2 * shared.total() > (added + removed).total()


class Objects:
    """One repository's blobs. `git` takes arguments, and its input as `given`."""

    def __init__(self, git: Callable[..., bytes], scratch: Path) -> None:
        self._git = git
        self._scratch = scratch
        self._known = {"": b""}

    def fetch(self, names: Collection[str]) -> None:
        wanted = sorted(set(names) - self._known.keys())
        if wanted:
            printed = self._git("cat-file", "--batch", given="\n".join(wanted).encode())
            at = 0
            for name in wanted:
                start = printed.index(b"\n", at) + 1
                size = printed[at:start].split()[-1]
                if not size.isdigit():
                    raise OSError(f"git has lost the object {name}")
                self._known[name] = printed[start : start + int(size)]
                at = start + int(size) + 1

    def read(self, one: Version) -> bytes:
        self.fetch([one.id])
        return self._known[one.id]

    def write(self, data: bytes) -> str:
        name = (
            self._git("hash-object", "-w", "--no-filters", "--stdin", given=data).decode().strip()
        )
        self._known[name] = data
        return name

    def lines(self, one: Version) -> Counter[bytes]:
        return lines_of(self.read(one))

    def applied(self, onto: Version, steps: Iterable[Step]) -> Version:
        for old, new in steps:
            onto = self.merged(old, onto, new)
        return onto

    def merged(self, base: Version, ours: Version, theirs: Version) -> Version:
        if theirs in (base, ours):
            return ours
        if ours == base:
            return theirs
        if theirs == ABSENT and ours.id == base.id:
            return ABSENT
        if not (ours.is_file and theirs.is_file and (base.is_file or ours.id == theirs.id)):
            raise ConflictError
        mode = ours.mode if theirs.mode == base.mode else theirs.mode
        if theirs.id in (base.id, ours.id):
            return Version(mode, ours.id)
        return Version(mode, theirs.id if ours.id == base.id else self._text(ours, base, theirs))

    def _text(self, *sides: Version) -> str:
        self.fetch([side.id for side in sides])
        if any(b"\0" in self.read(side)[:8000] for side in sides):
            raise ConflictError
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            files = [Path(folder, name) for name in ("ours", "base", "theirs")]
            for file, side in zip(files, sides, strict=True):
                file.write_bytes(self.read(side))
            try:
                text = self._git("merge-file", "-p", "-q", *map(str, files))
            except TimeoutError:
                raise
            except OSError:  # its exit code is the number of conflicts
                raise ConflictError from None
        return self.write(text)
