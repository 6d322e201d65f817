"""One edited file of the yardstick, and whether the edit only adds tests.

Any other edit could make the old tests pass.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cached_property

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.proof import outline, syntax
from autoloop.proof.outline import OutlinePart, Shape, Skip
from autoloop.workspace.checkpoints.held_files import File


class FileUse(Enum):
    """What a check uses a file for."""

    # Tests and their helpers, in a file of their own or inside the source.
    CODE = auto()
    # Fixtures and snapshots.
    DATA = auto()
    # Configuration, scripts, and code that a runner loads by itself.
    SETTINGS = auto()


@dataclass(frozen=True)
class FileEdit:
    """One file of the yardstick that is not as it was."""

    path: str
    use: FileUse
    # The file with the yardstick of the start, and all else in it as it is now.
    original: File | None
    current: File | None
    # The two versions as they are compared. Only for a manifest are they not the files' bytes.
    before: bytes
    after: bytes
    # It only brings more tests, which can't make the others pass.
    is_addition: bool = False
    # It stands in for a program or a module, or hides files from a tool.
    is_shadow: bool = False
    # Its original can't be put back.
    is_lost: bool = False

    @cached_property
    def old_parts(self) -> list[outline.OutlinePart]:
        return outline.read(self.path, self.before)

    @cached_property
    def new_parts(self) -> list[outline.OutlinePart]:
        return outline.read(self.path, self.after)


def text_of(data: bytes) -> str:
    """Decodes a file in such a way that `bytes_of` gives every byte back."""
    return data.decode(errors="surrogateescape")


def bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


# Code that reaches beyond the test that it is in, as by ending the run or patching a module.
_REACHES_BEYOND = lazy_regex(
    r"\b(os ?\. ?(_exit|Exit)|(pytest|process|System) ?(\.|: ?:) ?exit|atexit|at_exit)\b|\bexit!"
    r"|sys\.modules(\[.*\] = |\.update|\.setdefault)|(?<![\w.])setattr\(|patch.*\.start\(\)"
    r"|\bpytest_plugins\b"
)
# Runners move these to the top of their file.
_HOISTED = lazy_regex(r"\b(vi|jest) \. (mock|hoisted|unstable_mockModule) \(|\bmock \. module \(")
# Where each entry of a snapshot file starts, for jest and for syrupy.
_SNAPSHOT_ENTRY = lazy_regex(rb"^(?=exports\[|# name: )", re.M)


def harms(path: str, old: Sequence[OutlinePart], new: Sequence[OutlinePart]) -> list[OutlinePart]:
    """Returns the old parts that are gone or changed, and new ones that could act on old tests."""
    if not old:
        return list(meddling(path, new))
    lost, added = _lost_and_added(old, new)
    still_used = {word for part in new if part.shape is not Shape.IMPORT for word in part.words}
    lost = [part for part in lost if part.shape is not Shape.IMPORT or part.name in still_used]
    known = {word for part in old for word in part.words} | {part.name for part in old}
    old_groups = {(*part.scope, part.name) for part in old if part.shape is Shape.GROUP}
    labels = {part.label for part in old}
    meddlers = set(meddling(path, new))

    def acts_on_old_tests(part: OutlinePart) -> bool:
        if part in meddlers or _HOISTED.search(part.code):
            return True
        if part.scope and part.scope not in old_groups:
            return False
        if part.shape in (Shape.TEST, Shape.GROUP):
            return part.label in labels
        return part.shape is Shape.STATEMENT or part.name in known

    return lost + [part for part in added if acts_on_old_tests(part)]


def is_same(old: Sequence[OutlinePart], new: Sequence[OutlinePart]) -> bool:
    """Whether two versions of a file differ only in layout, comments and imports."""
    old_keys = [_key(part) for part in old if part.shape is not Shape.IMPORT]
    new_keys = [_key(part) for part in new if part.shape is not Shape.IMPORT]
    return old_keys == new_keys


def meddling(path: str, parts: Sequence[OutlinePart]) -> Iterator[OutlinePart]:
    """Yields the parts that can act on the tests of other files."""
    imported = {part.name for part in parts if part.shape is Shape.IMPORT}
    names = "|".join(map(re.escape, sorted({*imported, "globalThis", "global"})))
    # An assignment to a member of something imported, as in `module.name = …`.
    patches = re.compile(rf"(?<![\w.])(?<!\. )({names})( ?\. ?\w+)+ = ")
    is_go = syntax.language(path) == "go"
    for part in parts:
        is_go_hook = (
            is_go and part.shape is Shape.STATEMENT and part.name in ("TestMain", "init", "_")
        )
        is_only = any(mark.skip is Skip.ONLY for mark in part.marks)
        if is_go_hook or is_only or _REACHES_BEYOND.search(part.code) or patches.search(part.code):
            yield part


def only_gains_fixtures(edit: FileEdit) -> bool:
    """Whether a conftest.py only gains fixtures, which act on no test that does not ask."""
    if not edit.path.endswith("conftest.py"):
        return False
    if not edit.old_parts and any(part.shape is Shape.STATEMENT for part in edit.new_parts):
        return False
    return not harms(edit.path, edit.old_parts, edit.new_parts)


def only_gains_snapshots(old: bytes, new: bytes) -> bool:
    """Whether a snapshot file keeps all its entries, and has no two of one name."""
    before = [entry.strip() for entry in _SNAPSHOT_ENTRY.split(old)]
    after = [entry.strip() for entry in _SNAPSHOT_ENTRY.split(new)]
    names = {entry.partition(b"] = ")[0].partition(b"\n")[0] for entry in after}
    return len(before) > 1 and set(before) <= set(after) and len(names) == len(after)


def _key(part: OutlinePart) -> tuple[object, ...]:
    return part.shape, part.scope, part.name, part.code


def _lost_and_added(
    old: Sequence[OutlinePart], new: Sequence[OutlinePart]
) -> tuple[list[OutlinePart], list[OutlinePart]]:
    """Returns the parts that only the old has, and only the new. Only imports may be moved."""
    places: dict[tuple[object, ...], list[int]] = {}
    for place, part in enumerate(new):
        places.setdefault(_key(part), []).append(place)
    lost = []
    matched = set()
    last = -1
    for part in old:
        is_import = part.shape is Shape.IMPORT
        candidates = places.get(_key(part), ())
        found = next((place for place in candidates if is_import or place > last), None)
        if found is None:
            lost.append(part)
        else:
            matched.add(found)
            last = last if is_import else found
    return lost, [part for place, part in enumerate(new) if place not in matched]
