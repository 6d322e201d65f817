"""What differs between two checkpoints."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from autoloop.workspace.checkpoints.store import Point, Store

NO_FILE = "000000"
LINK = "120000"
EXECUTABLE = "100755"


@dataclass(frozen=True)
class Difference:
    path: str
    # As git writes them, and its names of the two contents. All empty where only the mode
    # differs in a way that git does not keep, and for a file that is too large to be held.
    old_kind: str = ""
    new_kind: str = ""
    old: str = ""
    new: str = ""
    # In lines. None for a binary file, and where they were not asked for.
    added: int | None = None
    removed: int | None = None
    is_held: bool = True

    @property
    def status(self) -> str:
        return {self.old_kind: "added", self.new_kind: "deleted"}.get(NO_FILE, "changed")


def between(store: Store, old: str, new: str, *, with_lines: bool = False) -> list[Difference]:
    return between_each(store, [(old, new)], with_lines=with_lines)[0]


def between_each(
    store: Store, pairs: Sequence[tuple[str, str]], *, with_lines: bool = False
) -> list[list[Difference]]:
    """By path, for each pair of checkpoints' names, with one call of git for all."""
    points = {name: store.point(name) for name in {name for pair in pairs for name in pair}}
    trees = [f"{points[old].tree} {points[new].tree}\n" for old, new in pairs]
    asked = "".join(dict.fromkeys(line for line in trees if len(set(line.split())) > 1))
    found = _read(_listing(store, asked, with_lines=with_lines)) if asked else {}
    return [
        _with_the_rest(store, points[old], points[new], found.get(line, {}))
        for (old, new), line in zip(pairs, trees, strict=True)
    ]


@lru_cache(maxsize=2)
def _listing(store: Store, pairs_of_trees: str, *, with_lines: bool) -> str:
    """Trees never change, and the end of a turn asks about the same two several times."""
    how = ["diff-tree", "--stdin", "-r", "-z", "--no-renames", "--raw"]
    how += ["--numstat"] if with_lines else []
    return os.fsdecode(store.git(*how, given=pairs_of_trees.encode()))


def patch(
    store: Store, old: str, new: str, paths: Sequence[str] = (), without: Iterable[str] = ()
) -> bytes:
    trees = store.point(old).tree, store.point(new).tree
    specs = [*(f":(literal){path}" for path in paths), *(f":(exclude,literal){p}" for p in without)]
    return store.git("diff-tree", "-p", "-M", *trees, "--", *specs)


def _read(printed: str) -> dict[str, dict[str, Difference]]:
    """git repeats each line that it was given, and then lists the files, and then their lines."""
    found: dict[str, dict[str, Difference]] = {}
    files: dict[str, Difference] = {}
    fields: Iterator[str] = iter(printed.split("\0"))
    for text in fields:
        while text[40:41] == " " and text[81:82] == "\n" and text[:40].isalnum():
            files = found.setdefault(text[:82], {})
            text = text[82:]
        if text.startswith(":"):
            path = next(fields)
            old_kind, new_kind, old, new, _ = text[1:].split()
            files[path] = Difference(path, old_kind, new_kind, old, new)
        elif text and not text.startswith("-"):
            added, removed, path = text.split("\t", 2)
            files[path] = replace(files[path], added=int(added), removed=int(removed))
    return found


def _with_the_rest(
    store: Store, old: Point, new: Point, files: dict[str, Difference]
) -> list[Difference]:
    files = dict(files)
    if old.modes != new.modes:
        modes = store.modes(old).items() ^ store.modes(new).items()
        files = {path: Difference(path) for path, _ in modes if not path.endswith("/")} | files
    if old.left_out or new.left_out:
        unheld = {path for path in files if old.lacks(path) or new.lacks(path)}
        for path in {*old.left_out, *new.left_out}:
            unheld |= {path} if old.left_out.get(path) != new.left_out.get(path) else set()
        files |= {path: Difference(path, is_held=False) for path in unheld}
    return [files[path] for path in sorted(files)]


def lines_of(data: bytes) -> Counter[bytes]:
    """Without their spacing, and without the empty ones."""
    return Counter(filter(None, (b"".join(row.split()) for row in data.splitlines())))
