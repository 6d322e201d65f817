"""The project's own repository: where its parts are, and what its trees and its index hold."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from autoloop.workspace import git
from autoloop.workspace.checkpoints.compare import EXECUTABLE, LINK, PLAIN
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits.versions import ABSENT, Objects, Step, version_of
from autoloop.workspace.git import Version, paths_in

# A clean filter may have a large file to read.
_SECONDS = 300
# Windows allows a command line of 32,767.
_MOST_CHARACTERS = 20_000
_MOST_PROCESSES = 8

# A path, and one of its versions in a store of checkpoints.
Held = tuple[str, Version]


class CommitChanges(NamedTuple):
    # The commit's full name.
    id: str
    # The step that each file takes from the first parent to the commit.
    steps: dict[str, Step]


class Repository:
    def __init__(self, root: Path, scratch: Path) -> None:
        """Merges put their temporary files in the folder `scratch`."""
        self.root = root
        printed = self.git("rev-parse", "--git-dir", "--git-path", "hooks", "--show-object-format")
        folder, hooks, hashing = os.fsdecode(printed).splitlines()
        self.folder = root / folder
        self.index = self.folder / "index"
        self.objects = Objects(self.git, scratch)
        self._hooks = root / hooks
        self._hashing = hashing
        self.empty_content = self.content_name(b"")
        # What the index says of the paths that `staged` has been asked about.
        self.unmerged: set[str] = set()
        self.sparse: set[str] = set()
        self.assumed_unchanged: set[str] = set()
        self._keeps_crlf: set[str] = set()

    def start_git(
        self, *arguments: str, given: bytes = b"", index: Path | None = None
    ) -> git.Started:
        """Starts git, which takes paths letter for letter, and uses the `index` if there is one."""
        variables = git.environment(GIT_LITERAL_PATHSPECS="1")
        if index:
            variables["GIT_INDEX_FILE"] = str(index)
        return git.start(self.root, arguments, variables, _SECONDS, given)

    def git(self, *arguments: str, given: bytes = b"", index: Path | None = None) -> bytes:
        finish = self.start_git(*arguments, given=given, index=index)
        return finish()

    def content_name(self, data: bytes) -> str:
        return hashlib.new(self._hashing, b"blob %d\0%s" % (len(data), data)).hexdigest()

    def has_hook(self, name: str) -> bool:
        return os.access(self._hooks / name, os.X_OK)

    def committed(self, commit: str, paths: Collection[str]) -> dict[str, Version]:
        """Returns each file's version in a commit. An empty name stands for no commit at all."""
        found: dict[str, Version] = {}
        if commit:
            for batch in _batches(paths):
                found |= git.tree_entries(self.git("ls-tree", "-rz", commit, "--", *batch))
        return {path: found.get(path, ABSENT) for path in paths}

    def staged(self, paths: Collection[str], index: Path | None = None) -> dict[str, Version]:
        """Returns each file's version in the index, and notes the flags that it has there."""
        found = {}
        for batch in _batches(paths):
            for row in paths_in(self.git("ls-files", "-zsv", "--eol", "--", *batch, index=index)):
                facts, line_ends, path = row.split("\t", 2)
                tag, mode, name, stage = facts.split()
                found[path] = Version(mode, name)
                if stage != "0":
                    self.unmerged.add(path)
                if tag.upper() == "S":
                    self.sparse.add(path)
                if tag.islower():
                    self.assumed_unchanged.add(path)
                rule = line_ends.partition("attr/")[2].strip()
                if line_ends.startswith(("i/crlf", "i/mixed")) and (not rule or "auto" in rule):
                    self._keeps_crlf.add(path)
        return {path: found.get(path, ABSENT) for path in paths}

    def on_disk(self, paths: Collection[str]) -> dict[str, Version]:
        """Returns each file's version as `git add` would store it, apart from its mode."""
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
        """Returns a version's content with the line ends and filters that a checkout applies."""
        if not version.is_file:
            return self.objects.read(version)
        return self.git("cat-file", "--filters", f"--path={path}", version.id)

    def uncommitted(self) -> set[str]:
        """Returns what differs from HEAD or is untracked. A nested repository is one entry."""
        flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
        return {row[3:].rstrip("/") for row in paths_in(self.git("status", *flags))}

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Returns those of the files that git ignores and does not track."""
        asked = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--")
        return {path for batch in _batches(paths) for path in paths_in(self.git(*asked, *batch))}

    def words_among(self, commit: str, words: Collection[bytes]) -> set[bytes]:
        """Returns those of the words that a text file in the commit has."""
        if not (commit and words):
            return set()
        asked = ("grep", "-hoIwF", "--no-color", "--no-line-number", "--no-column", "-f", "-")
        with suppress(OSError):  # git fails if it finds none
            return set(self.git(*asked, commit, "--", given=b"\n".join(words)).split())
        return set()

    def changes(self, commit: str) -> CommitChanges:
        flags = ("-r", "-z", "--root", "--always", "--no-renames", "--no-abbrev", "--format=%H")
        name, _, diff = self.git("diff-tree", *flags, commit, "--").partition(b"\0")
        return CommitChanges(name.decode().strip(), steps_in(diff))

    def between(self, old: str, new: str) -> dict[str, Step]:
        """Returns what differs between two commits. An empty name stands for no commit at all."""
        empty_tree = hashlib.new(self._hashing, b"tree 0\0").hexdigest()
        trees = (old or empty_tree, new or empty_tree)
        return steps_in(self.git("diff-tree", "-r", "-z", "--no-renames", *trees, "--"))

    def as_added(
        self, store: Store, wanted: Collection[Held], head: Mapping[str, Version]
    ) -> dict[Held, Version]:
        """Turns versions that a store holds into what `git add` would have made of them here.

        `head` has each path's committed version, which needs no such work.
        """
        names = {(path, one): one.id for path, one in wanted if one.id in ("", head[path].id)}
        rest = sorted(set(wanted) - names.keys())
        contents = dict(zip(rest, store.blobs([one.id for _, one in rest]), strict=True))
        names |= self._add_from_disk(contents)
        names |= self._add_each({held: contents[held] for held in rest if held not in names})
        # `git add` leaves the line ends of a file that is staged with CRLF. `hash-object` does not.
        for (path, version), data in contents.items():
            has_crlf = path in self._keeps_crlf and b"\r\n" in data
            if has_crlf and names[path, version] == self.content_name(data.replace(b"\r\n", b"\n")):
                names[path, version] = self.objects.write(data)
        has_executable = any(version.mode == EXECUTABLE for _, version in wanted)
        drops_executable = has_executable and not self._trusts_modes()
        added = {}
        for (path, version), name in names.items():
            mode = PLAIN if drops_executable and version.mode == EXECUTABLE else version.mode
            added[path, version] = Version(mode, name) if name else ABSENT
        return added

    def _add_from_disk(self, contents: Mapping[Held, bytes]) -> dict[Held, str]:
        """Stores the versions that are still on disk, all with one call of git."""

        def is_on_disk(held: Held) -> bool:
            path, version = held
            # git would misread a path with one of these characters in its input.
            if not version.is_file or any(character in path for character in '\r\n"'):
                return False
            with suppress(OSError):
                place = self.root / path
                return place.is_file() and place.read_bytes() == contents[held]
            return False

        on_disk = [held for held in contents if is_on_disk(held)]
        if not on_disk:
            return {}
        given = os.fsencode("".join(f"{path}\n" for path, _ in on_disk))
        names = self.git("hash-object", "-w", "--stdin-paths", given=given).decode().split()
        # The person may have saved one meanwhile.
        return {held: name for held, name in zip(on_disk, names, strict=True) if is_on_disk(held)}

    def _add_each(self, contents: Mapping[Held, bytes]) -> dict[Held, str]:
        """Stores each version with a call of its own, several at a time."""
        names = {}
        waiting = list(contents)
        for first in range(0, len(waiting), _MOST_PROCESSES):
            started = {}
            for path, version in waiting[first : first + _MOST_PROCESSES]:
                filters = f"--path={path}" if version.is_file else "--no-filters"
                started[path, version] = self.start_git(
                    "hash-object", "-w", "--stdin", filters, given=contents[path, version]
                )
            for held, finish in started.items():
                names[held] = finish().decode().strip()
        return names

    def _trusts_modes(self) -> bool:
        printed = self.git("config", "--type=bool", "--default=true", "core.filemode")
        return printed.strip() == b"true"


def held_versions(store: Store, checkpoint: str, paths: Collection[str]) -> dict[str, Version]:
    """Returns each file's version in a checkpoint, but for the files that it leaves out."""
    point = store.point(checkpoint)
    found: dict[str, Version] = {}
    for batch in _batches(paths):
        printed = store.git("--literal-pathspecs", "ls-tree", "-rz", point.tree, "--", *batch)
        found |= git.tree_entries(printed)
    return {path: found.get(path, ABSENT) for path in paths if not point.lacks(path)}


def steps_in(printed: bytes) -> dict[str, Step]:
    """Reads the raw form of one of git's diffs."""
    fields = paths_in(printed)
    steps = {}
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = facts.strip("\n:").split()
        steps[path] = Step(version_of(old_mode, old), version_of(new_mode, new))
    return steps


def _batches(paths: Collection[str]) -> Iterator[list[str]]:
    """Splits paths into lists that each fit on a command line."""
    batch: list[str] = []
    characters = 0
    for path in paths:
        batch.append(path)
        characters += len(path) + 3  # with a space and two quotes
        if characters > _MOST_CHARACTERS:
            yield batch
            batch = []
            characters = 0
    if batch:
        yield batch
