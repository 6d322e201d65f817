"""One loop's checkpoints on disk: a bare repository, and what git's trees can't hold."""

from __future__ import annotations

import json
import os
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import field
from pathlib import Path
from typing import Any

from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.core.text import digest
from autoloop.system.retry import while_refused
from autoloop.workspace import git
from autoloop.workspace.git import Version

_CONFIG = f"""\
[core]
repositoryformatversion = 0
bare = true
filemode = {os.name != "nt"}
symlinks = true
ignorecase = false
autocrlf = false
longpaths = true
protectNTFS = {os.name == "nt"}
protectHFS = false
hooksPath = {os.devnull}
looseCompression = 1
quotePath = false
"""
# These outrank the project's own, so that no filter runs and every byte stays.
_ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding !diff\n"
_BLOBS_AT_ONCE = 200
# A store names its objects with SHA-1, whatever the project's repository uses.
_ID_LENGTH = 40


@dataclass(frozen=True)
class Point:
    """A checkpoint: the project's files at one moment. Elsewhere it is known by its name."""

    tree: str = ""
    # git knows only whether a file is executable. This is the mode of most files that are not.
    usual_mode: int = 0o644
    # The name of a table with each file and `folder/` that has an unusual mode.
    modes: str = ""
    # What is not held. Each path has why, and a stamp that differs when the file does.
    left_out: dict[str, list[str]] = field(default_factory=dict)
    # The person's ignored files that are not where they were first seen: that path and the present
    # one, by their numbers in the ledger. The tree holds none of them.
    moved: dict[str, list[str]] = field(default_factory=dict)

    def usual(self, *, is_executable: bool) -> int:
        """Returns the mode of a file that is not in `modes`. A folder counts as executable."""
        if not is_executable:
            return self.usual_mode
        read_bits = self.usual_mode & 0o444
        execute_bits = read_bits >> 2
        return self.usual_mode | execute_bits

    def lacks(self, path: str) -> bool:
        """Whether the file was left out, by itself or with its folder."""
        return any(
            one == path or (one.endswith("/") and path.startswith(one)) for one in self.left_out
        )

    def place_of(self, number: str, origin: str) -> str:
        """Returns where the ignored file with this number and first path was."""
        if number not in self.moved:
            return origin
        _, place = self.moved[number]
        return place


@dataclass(frozen=True)
class Store:
    folder: Path
    # The project whose files it holds.
    root: Path
    # How long one git call, or the wait for another process, may take.
    seconds: float = 300

    @contextmanager
    def locked(self, name: str = "lock") -> Iterator[None]:
        """Keeps other processes out, and makes the store if it is not there yet."""
        if not (self.folder / "HEAD").exists():
            self._make()
        # SQLite's lock works on every system, and dies with its holder.
        with closing(sqlite3.connect(self.folder / name, timeout=self.seconds)) as lock:
            try:
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.Error as error:
                raise OSError(f"{self.folder}: {error}") from error
            yield

    def _make(self) -> None:
        for folder in (self.folder.parent, self.folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        for name in ("objects", "refs", "info", "points", "indexes"):
            (self.folder / name).mkdir(exist_ok=True)
        self.write("config", _CONFIG.encode())
        self.write("info/attributes", _ATTRIBUTES.encode())
        self.write("HEAD", b"ref: refs/heads/none\n")

    def write(self, name: str, data: bytes) -> None:
        """Writes one of the store's own files, whole or not at all."""
        draft = self.folder / f"draft-{secrets.token_hex(4)}"
        try:
            draft.write_bytes(data)
            while_refused(draft.replace, self.folder / name)
        except OSError:
            draft.unlink(missing_ok=True)
            raise

    def write_json(self, name: str, value: object) -> None:
        self.write(name, json.dumps(value).encode())

    def read(self, name: str, default: Any) -> Any:
        """Returns the value that `write_json` has stored, or else the default."""
        try:
            return json.loads((self.folder / name).read_bytes())
        except (FileNotFoundError, ValueError):  # a power cut may leave it empty
            return default

    def keep(self, value: object) -> str:
        """Stores a value, and returns a name that is the same for the same value."""
        text = json.dumps(value, sort_keys=True)
        # The letter keeps the name from being taken for an iteration's number.
        name = f"c{digest(text)[:11]}"
        if not (self.folder / "points" / name).exists():
            self.write(f"points/{name}", text.encode())
        return name

    def keep_point(self, point: Point) -> str:
        """Stores a checkpoint, and returns its name."""
        fields = dict(vars(point))
        if not point.moved:  # so that it has the name that a release without this field gave it
            del fields["moved"]
        return self.keep(fields)

    def point(self, name: str) -> Point:
        stored = self.read(f"points/{name}", None) if name.isalnum() else None
        if not stored:
            raise AutoloopError("That checkpoint has been pruned, or deleted.")
        return Point(**stored)

    def modes(self, point: Point) -> dict[str, int]:
        """Returns a checkpoint's table of unusual modes."""
        return dict(self.read(f"points/{point.modes}", {})) if point.modes else {}

    def start_git(self, *arguments: str, index: str = "", given: bytes = b"") -> git.Started:
        """Starts git in the store, with none of the person's settings.

        With the name of an `index`, git sees the project's files.
        """
        variables = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
        variables["GIT_CONFIG_NOSYSTEM"] = "1"
        variables["GIT_CONFIG_GLOBAL"] = os.devnull
        variables["GIT_DIR"] = str(self.folder)
        if index:
            variables["GIT_WORK_TREE"] = str(self.root)
            variables["GIT_INDEX_FILE"] = str(self.index(index))
        folder = self.root if index else self.folder
        return git.start(folder, arguments, variables, self.seconds, given)

    def git(self, *arguments: str, index: str = "", given: bytes = b"") -> bytes:
        finish = self.start_git(*arguments, index=index, given=given)
        return finish()

    def index(self, name: str) -> Path:
        return self.folder / "indexes" / name

    def files_in(self, tree: str) -> dict[str, Version]:
        """Returns every file of a tree. That is slow in a large project."""
        return git.tree_entries(self.git("ls-tree", "-rz", tree))

    def edited_tree(self, tree: str, entries: Mapping[str, Version]) -> str:
        """Returns a tree like this one but for the `entries`. The caller holds the lock."""
        index = secrets.token_hex(6)
        given = git.index_info(entries, _ID_LENGTH)
        try:
            self.git("read-tree", tree, index=index)
            self.git("update-index", "-z", "--index-info", index=index, given=given)
            return self.git("write-tree", index=index).decode().strip()
        finally:
            self.index(index).unlink(missing_ok=True)

    def blobs(self, names: Sequence[str]) -> Iterator[bytes]:
        """Yields the contents that have these names."""
        for first in range(0, len(names), _BLOBS_AT_ONCE):
            batch = names[first : first + _BLOBS_AT_ONCE]
            printed = self.git("cat-file", "--batch", given="\n".join(batch).encode())
            yield from git.contents_in(printed, batch, str(self.folder))

    def blob_sizes(self, names: Sequence[str]) -> dict[str, int]:
        """Returns the size in bytes of each of these contents that the store has."""
        asked = "\n".join(names).encode()
        sizes = self.git("cat-file", "--batch-check=%(objectsize)", given=asked).splitlines()
        return {name: int(size) for name, size in zip(names, sizes, strict=True) if size.isdigit()}
