"""A claim, what has been done to its yardstick, and the verdict."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from autoloop.proof import outline, syntax
from autoloop.proof.outline import OutlinePart, Shape, Skip
from autoloop.workspace.checkpoints.held_files import File


class FileUse(Enum):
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
    # With the yardstick of the start, and all else in it as it is now.
    original: File | None
    current: File | None
    # The two as they are compared, which differs only for a manifest.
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
    """`bytes_of` gives every byte back."""
    return data.decode(errors="surrogateescape")


def bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


# These reach beyond the test that they are in.
_ENDS_THE_RUN = re.compile(
    r"\b(os ?\. ?(_exit|Exit)|(pytest|process|System) ?(\.|: ?:) ?exit|atexit|at_exit)\b|\bexit!"
    r"|sys\.modules(\[.*\] = |\.update|\.setdefault)|(?<![\w.])setattr\(|patch.*\.start\(\)"
    r"|\bpytest_plugins\b"
)
# Runners move these to the top of their file.
_HOISTED = re.compile(r"\b(vi|jest) \. (mock|hoisted|unstable_mockModule) \(|\bmock \. module \(")
_ENTRY = re.compile(rb"^(?=exports\[|# name: )", re.M)


def harms(path: str, old: Sequence[OutlinePart], new: Sequence[OutlinePart]) -> list[OutlinePart]:
    """The old parts that are gone or changed, and the new ones that could act on old tests."""
    lost, added = _match(old, new)
    still_used = {word for part in new if part.shape is not Shape.IMPORT for word in part.words}
    lost = [part for part in lost if part.shape is not Shape.IMPORT or part.name in still_used]
    if not old:
        return [*meddling(path, new)]
    known = {word for part in old for word in part.words} | {part.name for part in old}
    scopes = {(), *((*part.scope, part.name) for part in old if part.shape is Shape.GROUP)}
    labels = {part.label for part in old}
    meddlers = set(meddling(path, new))

    def acts(part: OutlinePart) -> bool:
        if part in meddlers or _HOISTED.search(part.code):
            return True
        if part.scope not in scopes:
            return False
        if part.shape in (Shape.TEST, Shape.GROUP):
            return part.label in labels
        return part.shape is Shape.STATEMENT or part.name in known

    return [*lost, *filter(acts, added)]


def is_same(old: Sequence[OutlinePart], new: Sequence[OutlinePart]) -> bool:
    """But for layout, comments and imports."""
    return [_key(p) for p in old if p.shape is not Shape.IMPORT] == [
        _key(p) for p in new if p.shape is not Shape.IMPORT
    ]


def meddling(path: str, parts: Sequence[OutlinePart]) -> Iterator[OutlinePart]:
    """Those that can act on the tests of other files."""
    imported = {part.name for part in parts if part.shape is Shape.IMPORT}
    names = "|".join(map(re.escape, sorted({*imported, "globalThis", "global"})))
    patches = re.compile(rf"(?<![\w.])(?<!\. )({names})( ?\. ?\w+)+ = ")
    is_go = syntax.language(path) == "go"
    for part in parts:
        is_go_hook = (
            is_go and part.shape is Shape.STATEMENT and part.name in ("TestMain", "init", "_")
        )
        is_only = any(mark.skip is Skip.ONLY for mark in part.marks)
        if is_go_hook or is_only or _ENDS_THE_RUN.search(part.code) or patches.search(part.code):
            yield part


def only_gains_fixtures(edit: FileEdit) -> bool:
    """In a conftest.py, where they act on no test that does not ask for them."""
    if not edit.path.endswith("conftest.py"):
        return False
    is_idle = edit.old_parts or all(part.shape is not Shape.STATEMENT for part in edit.new_parts)
    return bool(is_idle) and not harms(edit.path, edit.old_parts, edit.new_parts)


def only_gains_snapshots(old: bytes, new: bytes) -> bool:
    before, after = ([entry.strip() for entry in _ENTRY.split(data)] for data in (old, new))
    names = {entry.partition(b"] = ")[0].partition(b"\n")[0] for entry in after}
    return len(before) > 1 and set(before) <= set(after) and len(names) == len(after)


def _key(part: OutlinePart) -> tuple[object, ...]:
    return part.shape, part.scope, part.name, part.code


def _match(
    old: Sequence[OutlinePart], new: Sequence[OutlinePart]
) -> tuple[list[OutlinePart], list[OutlinePart]]:
    """What only the old has, and only the new. Order counts, except for imports."""
    places: dict[tuple[object, ...], list[int]] = {}
    for place, part in enumerate(new):
        places.setdefault(_key(part), []).append(place)
    lost = []
    matched = set()
    last = -1
    for part in old:
        is_import = part.shape is Shape.IMPORT
        found = next((p for p in places.get(_key(part), ()) if is_import or p > last), None)
        if found is None:
            lost.append(part)
        else:
            matched.add(found)
            last = last if is_import else found
    return lost, [part for place, part in enumerate(new) if place not in matched]
