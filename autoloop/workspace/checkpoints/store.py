"""One loop's checkpoints on disk: a bare repository, and what git's trees can't hold."""

from __future__ import annotations

import json
import os
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autoloop.core.errors import AutoloopError
from autoloop.core.text import digest
from autoloop.system.retry import while_refused
from autoloop.workspace import git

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


@dataclass(frozen=True)
class Point:
    """The files at one moment."""

    tree: str = ""
    # git knows only whether a file is executable. This is the mode of most that are not, and
    # the name of a table with each file and `folder/` that has an unusual one.
    usual_mode: int = 0o644
    modes: str = ""
    # What is not held, each path with why, and with a stamp that differs when the file does.
    left_out: dict[str, list[str]] = field(default_factory=dict)
    # The person's ignored files that are not where they were first seen: that path and the present
    # one, by their numbers in the ledger. The tree holds none of them.
    moved: dict[str, list[str]] = field(default_factory=dict)

    def usual(self, *, is_executable: bool) -> int:
        """A folder counts as executable."""
        return (
            self.usual_mode | (self.usual_mode & 0o444) >> 2 if is_executable else self.usual_mode
        )

    def lacks(self, path: str) -> bool:
        return any(
            one == path or (one[-1] == "/" and path.startswith(one)) for one in self.left_out
        )


@dataclass(frozen=True)
class Store:
    folder: Path
    # The project's.
    root: Path
    # How long one git call, or the wait for another process, may take.
    seconds: float = 300

    @contextmanager
    def locked(self, name: str = "lock") -> Iterator[None]:
        """Makes the store if need be. SQLite's lock works everywhere, and dies with its holder."""
        if not (self.folder / "HEAD").exists():
            self._make()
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

    def start_git(self, *arguments: str, index: str = "", given: bytes = b"") -> git.Started:
        """With an `index`, git sees the project's files. It never sees the person's settings."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
        env["GIT_DIR"] = str(self.folder)
        if index:
            env |= {"GIT_WORK_TREE": str(self.root), "GIT_INDEX_FILE": str(self.index(index))}
        return git.start(self.root if index else self.folder, arguments, env, self.seconds, given)

    def git(self, *arguments: str, index: str = "", given: bytes = b"") -> bytes:
        return self.start_git(*arguments, index=index, given=given)()

    def index(self, name: str) -> Path:
        return self.folder / "indexes" / name

    def write(self, name: str, data: bytes) -> None:
        """Whole or not at all."""
        draft = self.folder / f"draft-{secrets.token_hex(4)}"
        try:
            draft.write_bytes(data)
            while_refused(draft.replace, self.folder / name)
        except OSError:
            draft.unlink(missing_ok=True)
            raise

    def read(self, name: str, default: Any) -> Any:
        try:
            return json.loads((self.folder / name).read_bytes())
        except (FileNotFoundError, ValueError):  # a power cut may leave it empty
            return default

    def keep(self, value: object) -> str:
        """Under a name that follows from it, and that can't be taken for an iteration's number."""
        name = f"c{digest(text := json.dumps(value, sort_keys=True))[:11]}"
        if not (self.folder / "points" / name).exists():
            self.write(f"points/{name}", text.encode())
        return name

    def keep_point(self, point: Point) -> str:
        """The same files have the same name, also in a store of a release that knew no moves."""
        fields = {name: value for name, value in vars(point).items() if value or name != "moved"}
        return self.keep(fields)

    def point(self, name: str) -> Point:
        if not (name.isalnum() and (stored := self.read(f"points/{name}", None))):
            raise AutoloopError("That checkpoint has been pruned, or deleted.")
        return Point(**stored)

    def modes(self, point: Point) -> dict[str, int]:
        return dict(self.read(f"points/{point.modes}", {})) if point.modes else {}

    def blob_sizes(self, names: Sequence[str]) -> dict[str, int]:
        """Returns the size in bytes of each of these contents that the store has."""
        asked = "\n".join(names).encode()
        sizes = self.git("cat-file", "--batch-check=%(objectsize)", given=asked).splitlines()
        return {name: int(size) for name, size in zip(names, sizes, strict=True) if size.isdigit()}

    def blobs(self, names: Sequence[str]) -> Iterator[bytes]:
        for first in range(0, len(names), _BLOBS_AT_ONCE):
            batch = names[first : first + _BLOBS_AT_ONCE]
            printed = self.git("cat-file", "--batch", given="\n".join(batch).encode())
            at = 0
            for name in batch:
                start = printed.index(b"\n", at) + 1
                size = printed[at:start].split()[-1]
                if not size.isdigit():
                    raise OSError(f"{self.folder} has lost the object {name}")
                yield printed[start : start + int(size)]
                at = start + int(size) + 1
