"""The project's own repository: where its parts are, and what its trees and index hold."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from autoloop.workspace import git
from autoloop.workspace.checkpoints.compare import EXECUTABLE, LINK
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits.versions import (
    ABSENT,
    PLAIN,
    Objects,
    Step,
    Version,
    tree_entries,
    version,
)
from autoloop.workspace.git import paths_in

# A clean filter may have a large file to read.
SECONDS = 300
# Windows allows a command line of 32,767.
_MOST_CHARACTERS = 20_000


class Repository:
    def __init__(self, root: Path, scratch: Path) -> None:
        self.root = root
        asked = ("--git-dir", "--git-path", "hooks", "--show-object-format")
        folder, hooks, self._hashing = os.fsdecode(self.git("rev-parse", *asked)).splitlines()
        self.folder = root / folder
        self._hooks = root / hooks
        self.index = self.folder / "index"
        self.objects = Objects(self.git, scratch)
        self.empty = self.name_of(b"")
        # Of the paths that `staged` was asked about.
        self.unmerged: set[str] = set()
        self.sparse: set[str] = set()
        self.assumed_unchanged: set[str] = set()
        self.keeps_crlf: set[str] = set()

    def start_git(
        self, *arguments: str, given: bytes = b"", index: Path | None = None
    ) -> git.Started:
        env = git.environment(GIT_LITERAL_PATHSPECS="1")
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        return git.start(self.root, arguments, env, SECONDS, given)

    def git(self, *arguments: str, given: bytes = b"", index: Path | None = None) -> bytes:
        return self.start_git(*arguments, given=given, index=index)()

    def name_of(self, data: bytes) -> str:
        return hashlib.new(self._hashing, b"blob %d\0%s" % (len(data), data)).hexdigest()

    def has_hook(self, name: str) -> bool:
        return os.access(self._hooks / name, os.X_OK)

    def on_disk(self, paths: Collection[str]) -> dict[str, Version]:
        """Each file as `git add` would store it, apart from its mode."""
        found = dict.fromkeys(paths, ABSENT)
        files = []
        for path in paths:
            place = self.root / path
            if place.is_symlink():
                found[path] = Version(LINK, self.objects.write(bytes(place.readlink())))
            elif place.is_file():
                files.append(path)
        for batch in _batches(files):
            names = self.git("hash-object", "-w", "--", *batch).decode().split()
            found |= {path: Version(PLAIN, name) for path, name in zip(batch, names, strict=True)}
        return found

    def as_checked_out(self, path: str, version: Version) -> bytes:
        """With the line ends and filters that a checkout would apply."""
        if not version.is_file:
            return self.objects.read(version)
        return self.git("cat-file", "--filters", f"--path={path}", version.id)

    def uncommitted(self) -> set[str]:
        """The files that differ from HEAD or are untracked. A nested repository is one entry."""
        how = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
        return {row[3:].rstrip("/") for row in paths_in(self.git("status", *how))}

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Those of them that git ignores and does not track."""
        how = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--")
        return {path for batch in _batches(paths) for path in paths_in(self.git(*how, *batch))}

    def words_among(self, commit: str, words: Collection[bytes]) -> set[bytes]:
        """Those of them that a text file in the commit has."""
        if not (commit and words):
            return set()
        how = ("grep", "-hoIwF", "--no-color", "--no-line-number", "--no-column", "-f", "-")
        with suppress(OSError):  # as it says that there is none
            return set(self.git(*how, commit, "--", given=b"\n".join(words)).split())
        return set()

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
            for row in paths_in(self.git("ls-files", "-zsv", "--eol", "--", *batch, index=index)):
                facts, ends, path = row.split("\t", 2)
                tag, mode, name, stage = facts.split()
                found[path] = Version(mode, name)
                if stage != "0":
                    self.unmerged.add(path)
                if tag.upper() == "S":
                    self.sparse.add(path)
                if tag.islower():
                    self.assumed_unchanged.add(path)
                rule = ends.partition("attr/")[2].strip()
                if ends.startswith(("i/crlf", "i/mixed")) and (not rule or "auto" in rule):
                    self.keeps_crlf.add(path)
        return {path: found.get(path, ABSENT) for path in paths}

    def changes(self, commit: str) -> tuple[str, dict[str, Step]]:
        """Its full name, and each file's version in its first parent and in it."""
        how = ("-r", "-z", "--root", "--always", "--no-renames", "--no-abbrev", "--format=%H")
        name, *fields = paths_in(self.git("diff-tree", *how, commit, "--"))
        return name.strip(), _steps(fields)

    def between(self, old: str, new: str) -> dict[str, Step]:
        """An empty name stands for no commit at all."""
        nothing = hashlib.new(self._hashing, b"tree 0\0").hexdigest()
        trees = (old or nothing, new or nothing)
        return steps_in(self.git("diff-tree", "-r", "-z", "--no-renames", *trees, "--"))


def steps_in(printed: bytes) -> dict[str, Step]:
    """From the raw form of one of git's diffs."""
    return _steps(paths_in(printed))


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
    batch = list[str]()
    size = 0
    for path in paths:
        batch.append(path)
        size = size + len(path) + 3
        if size > _MOST_CHARACTERS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


Held = tuple[str, Version]
_AT_ONCE = 8


def cleaned(
    store: Store, repository: Repository, wanted: Collection[Held], head: Mapping[str, Version]
) -> dict[Held, Version]:
    """Each version of a path in the store, as a version in the project's repository."""
    names = {(path, one): one.id for path, one in wanted if one.id == head[path].id or not one.id}
    rest = sorted(set(wanted) - names.keys())
    data = dict(zip(rest, store.blobs([one.id for _, one in rest]), strict=True))
    names |= _from_disk(repository, data)
    rest = [held for held in rest if held not in names]
    for first in range(0, len(rest), _AT_ONCE):
        started = {}
        for path, one in rest[first : first + _AT_ONCE]:
            how = f"--path={path}" if one.is_file else "--no-filters"
            given = data[path, one]
            started[path, one] = repository.start_git(
                "hash-object", "-w", "--stdin", how, given=given
            )
        names |= {held: finish().decode().strip() for held, finish in started.items()}
    # `git add` leaves the line ends of a file that is staged with CRLF, and `hash-object` does not.
    for held, raw in data.items():
        if held[0] in repository.keeps_crlf and b"\r\n" in raw:
            is_converted = names[held] == repository.name_of(raw.replace(b"\r\n", b"\n"))
            names[held] = repository.objects.write(raw) if is_converted else names[held]
    modes = {one.mode: one.mode for _, one in wanted}
    if EXECUTABLE in modes and not _trusts_modes(repository):
        modes[EXECUTABLE] = PLAIN
    return {
        (path, one): Version(modes[one.mode], name) if name else ABSENT
        for (path, one), name in names.items()
    }


def _from_disk(repository: Repository, data: Mapping[Held, bytes]) -> dict[Held, str]:
    """One call does for all that are still on disk as they were."""

    def is_there(held: Held) -> bool:
        with suppress(OSError):
            path = repository.root / held[0]
            return path.is_file() and path.read_bytes() == data[held]
        return False

    plain = (held for held in data if held[1].is_file and not {*held[0]} & {*'\r\n"'})
    there = list(filter(is_there, plain))
    if not there:
        return {}
    given = os.fsencode("".join(f"{path}\n" for path, _ in there))
    names = repository.git("hash-object", "-w", "--stdin-paths", given=given).decode().split()
    # The person may have saved one meanwhile.
    return {held: name for held, name in zip(there, names, strict=True) if is_there(held)}


def _trusts_modes(repository: Repository) -> bool:
    asked = ("config", "--type=bool", "--default=true", "core.filemode")
    return repository.git(*asked).strip() == b"true"
