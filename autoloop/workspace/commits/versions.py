"""The versions of one file, the steps between them, and three-way merges of those."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from autoloop.workspace.checkpoints import compare
from autoloop.workspace.checkpoints.compare import NO_FILE, count_lines
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.git import Version, contents_in

# The checkpoints before and after a stretch of the agent's work.
Span = tuple[str, str]
# The version of a file that is not there.
ABSENT = Version(NO_FILE, "")
# Like git, this looks so far into a file for a zero byte, which makes it binary.
_BINARY_TEST_BYTES = 8000


class Step(NamedTuple):
    """One change to a file."""

    old: Version
    new: Version


class ConflictError(Exception):
    """Two changes to a file can't be told apart."""


def version_of(mode: str, name: str) -> Version:
    """Makes a version from one side of a diff, where an absent file's name is all zeros."""
    return ABSENT if mode == NO_FILE else Version(mode, name)


def steps_of(store: Store, spans: Sequence[Span]) -> tuple[dict[str, list[Step]], set[str]]:
    """Returns what the spans did to each file, and the changed files that no checkpoint holds."""
    steps: dict[str, list[Step]] = {}
    unheld = set()
    for differences in compare.between_each(store, spans):
        for one in differences:
            if not one.is_held:
                unheld.add(one.path)
            elif one.old_kind:
                old = version_of(one.old_kind, one.old)
                new = version_of(one.new_kind, one.new)
                earlier = steps.setdefault(one.path, [])
                if earlier and earlier[-1].new == old:  # nobody touched it in between
                    old = earlier.pop().old
                if old != new:
                    earlier.append(Step(old, new))
    return {path: steps[path] for path in steps if steps[path] and path not in unheld}, unheld


def has_most_of(change: tuple[bytes, bytes], work: tuple[bytes, bytes]) -> bool:
    """Whether a change adds and removes most of the lines that the `work` does.

    Each of the two is a file's content before and after.
    """
    added, removed = _added_and_removed(*change)
    added_by_work, removed_by_work = _added_and_removed(*work)
    shared = (added & added_by_work) + (removed & removed_by_work)
    return 2 * shared.total() > (added_by_work + removed_by_work).total()


def _added_and_removed(before: bytes, after: bytes) -> tuple[Counter[bytes], Counter[bytes]]:
    old = count_lines(before)
    new = count_lines(after)
    return new - old, old - new


class Objects:
    """Reads, writes and merges the contents in one repository: the project's, or a store."""

    def __init__(
        self, run_git: Callable[..., bytes], scratch: Path, *, merges_neighbours: bool = False
    ) -> None:
        """`run_git` takes git's arguments, and its input as `given`.

        To git, changes that only touch are a conflict. With `merges_neighbours` they are none.
        """
        self._merges_neighbours = merges_neighbours
        self._git = run_git
        self._scratch = scratch
        self._known = {ABSENT.id: b""}

    def fetch(self, names: Collection[str]) -> None:
        """Reads many contents with one call of git, so that `read` has them at hand."""
        wanted = sorted(set(names) - self._known.keys())
        if wanted:
            printed = self._git("cat-file", "--batch", given="\n".join(wanted).encode())
            self._known.update(zip(wanted, contents_in(printed, wanted, "git"), strict=True))

    def read(self, version: Version) -> bytes:
        self.fetch([version.id])
        return self._known[version.id]

    def read_step(self, step: Step) -> tuple[bytes, bytes]:
        return self.read(step.old), self.read(step.new)

    def lines(self, version: Version) -> Counter[bytes]:
        return count_lines(self.read(version))

    def write(self, data: bytes) -> str:
        """Stores a content as it is, and returns its name."""
        printed = self._git("hash-object", "-w", "--no-filters", "--stdin", given=data)
        name = printed.decode().strip()
        self._known[name] = data
        return name

    def applied(self, onto: Version, steps: Iterable[Step]) -> Version:
        """Returns a version with each of the steps merged into it. Raises ConflictError."""
        for step in steps:
            onto = self.merged(step.old, onto, step.new)
        return onto

    def merged(self, base: Version, ours: Version, theirs: Version) -> Version:
        """Returns `ours` with the change from `base` to `theirs`. Raises ConflictError."""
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
        if ours.id == base.id:
            return Version(mode, theirs.id)
        return Version(mode, self.write(self._merged_text(base, ours, theirs)))

    def _merged_text(self, base: Version, ours: Version, theirs: Version) -> bytes:
        # They are in the order that `git merge-file` takes.
        sides = {"ours": ours, "base": base, "theirs": theirs}
        self.fetch([side.id for side in sides.values()])
        if any(b"\0" in self.read(side)[:_BINARY_TEST_BYTES] for side in sides.values()):
            raise ConflictError
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            for name, side in sides.items():
                Path(folder, name).write_bytes(self.read(side))
            files = [str(Path(folder, name)) for name in sides]
            try:
                return self._git("merge-file", "-p", "-q", *files)
            except TimeoutError:
                raise
            except OSError:  # its exit code is the number of conflicts
                if self._merges_neighbours:
                    return _merged_neighbours(self.read(base), self.read(ours), self.read(theirs))
                raise ConflictError from None


class _Hunk(NamedTuple):
    """The lines that take the place of those from `start` up to `end`."""

    start: int
    end: int
    lines: list[bytes]


def _merged_neighbours(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Merges changes that share no line, and whose order is clear. Raises ConflictError."""
    lines = base.splitlines(keepends=True)
    hunks = sorted(_hunks(lines, ours) + _hunks(lines, theirs))
    merged: list[bytes] = []
    last = _Hunk(-1, 0, [])
    for hunk in hunks:
        if hunk == last:
            continue
        if hunk.start < last.end or (hunk.start, hunk.end) == (last.start, last.end):
            raise ConflictError
        merged += lines[last.end : hunk.start] + hunk.lines
        last = hunk
    merged += lines[last.end :]
    if not all(line.endswith((b"\n", b"\r")) for line in merged[:-1]):  # two would become one
        raise ConflictError
    return b"".join(merged)


def _hunks(lines: list[bytes], edited: bytes) -> list[_Hunk]:
    from difflib import SequenceMatcher

    new = edited.splitlines(keepends=True)
    opcodes = SequenceMatcher(None, lines, new).get_opcodes()
    return [
        _Hunk(start, end, new[new_start:new_end])
        for kind, start, end, new_start, new_end in opcodes
        if kind != "equal"
    ]
