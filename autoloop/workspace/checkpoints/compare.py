"""Finds what differs between two checkpoints."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.workspace.checkpoints.store import Point, Store

# The kinds of file, which git calls modes.
NO_FILE = "000000"
PLAIN = "100644"
EXECUTABLE = "100755"
LINK = "120000"
SUBMODULE = "160000"

# A line that names two trees. git repeats it ahead of their differences.
_PAIR_OF_TREES = lazy_regex(r"[0-9a-f]{40} [0-9a-f]{40}\n")


@dataclass(frozen=True)
class Difference:
    """One file that differs."""

    path: str
    # Its two kinds, and git's names for its two contents. All are empty where only the mode differs
    # in a way that git does not keep, and for a file that is too large to be held.
    old_kind: str = ""
    new_kind: str = ""
    old: str = ""
    new: str = ""
    # Numbers of lines. None for a binary file, and where they were not asked for.
    added: int | None = None
    removed: int | None = None
    is_held: bool = True

    @property
    def status(self) -> str:
        if self.new_kind == NO_FILE:
            return "deleted"
        return "added" if self.old_kind == NO_FILE else "changed"


def between(store: Store, old: str, new: str, *, with_lines: bool = False) -> list[Difference]:
    """Returns the files that differ between the checkpoints with these names, sorted by path."""
    return between_each(store, [(old, new)], with_lines=with_lines)[0]


def between_each(
    store: Store, pairs: Sequence[tuple[str, str]], *, with_lines: bool = False
) -> list[list[Difference]]:
    """Does `between` for each pair of checkpoints, with one call of git for all."""
    names = {name for pair in pairs for name in pair}
    points = {name: store.point(name) for name in names}
    lines = {
        (old, new): f"{points[old].tree} {points[new].tree}\n"
        for old, new in pairs
        if points[old].tree != points[new].tree
    }
    by_line = {}
    if lines:
        asked = "".join(dict.fromkeys(lines.values()))
        by_line = _read_diffs(_diff_trees(store, asked, with_lines=with_lines))
    found = []
    for old, new in pairs:
        in_trees = by_line.get(lines.get((old, new), ""), {})
        found.append(_with_what_trees_lack(store, points[old], points[new], in_trees))
    return found


def patch(
    store: Store, old: str, new: str, paths: Sequence[str] = (), without: Iterable[str] = ()
) -> bytes:
    """Returns the differences as a patch: for `paths` if there are any, and `without` some."""
    trees = (store.point(old).tree, store.point(new).tree)
    included = [f":(literal){path}" for path in paths]
    excluded = [f":(exclude,literal){path}" for path in without]
    return store.git("diff-tree", "-p", "-M", *trees, "--", *included, *excluded)


def count_lines(data: bytes) -> Counter[bytes]:
    """Counts how often a file has each line. Spacing and empty lines do not count."""
    lines = (b"".join(line.split()) for line in data.splitlines())
    return Counter(line for line in lines if line)


# Trees never change, and the end of a turn asks about the same two several times.
@lru_cache(maxsize=2)
def _diff_trees(store: Store, pairs_of_trees: str, *, with_lines: bool) -> str:
    arguments = ["diff-tree", "--stdin", "-r", "-z", "--no-renames", "--raw"]
    if with_lines:
        arguments.append("--numstat")
    return os.fsdecode(store.git(*arguments, given=pairs_of_trees.encode()))


def _read_diffs(printed: str) -> dict[str, dict[str, Difference]]:
    """Returns the differences by path, for each line that git was given.

    git repeats the line, then lists the files, and then their numbers of lines.
    """
    by_line: dict[str, dict[str, Difference]] = {}
    files: dict[str, Difference] = {}
    fields = iter(printed.split("\0"))
    for text in fields:
        line = _PAIR_OF_TREES.match(text)
        while line:
            files = by_line.setdefault(line[0], {})
            text = text[line.end() :]
            line = _PAIR_OF_TREES.match(text)
        is_count_of_binary = text.startswith("-")
        if text.startswith(":"):
            path = next(fields)
            old_kind, new_kind, old, new, _ = text[1:].split()
            files[path] = Difference(path, old_kind, new_kind, old, new)
        elif text and not is_count_of_binary:
            added, removed, path = text.split("\t", 2)
            files[path] = replace(files[path], added=int(added), removed=int(removed))
    return by_line


def _with_what_trees_lack(
    store: Store, old: Point, new: Point, in_trees: dict[str, Difference]
) -> list[Difference]:
    """Adds the changes of mode that git does not keep, and those of files that are not held."""
    files = dict(in_trees)
    if old.modes != new.modes:
        for path, _ in store.modes(old).items() ^ store.modes(new).items():
            if not path.endswith("/"):
                files.setdefault(path, Difference(path))
    if old.left_out or new.left_out:
        unheld = {path for path in files if old.lacks(path) or new.lacks(path)}
        for path in old.left_out.keys() | new.left_out.keys():
            if old.left_out.get(path) != new.left_out.get(path):
                unheld.add(path)
        for path in unheld:
            files[path] = Difference(path, is_held=False)
    return [files[path] for path in sorted(files)]
