"""Finds what has become of each test, and whether what it tested is still there."""

from __future__ import annotations

import builtins
import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from autoloop.proof import yardstick
from autoloop.proof.outline import Part, Shape
from autoloop.proof.replay.edits import Edits
from autoloop.proof.replay.model import Edit, bytes_of, text_of
from autoloop.proof.replay.start import CODE

# The share of a test's words that another must have to stand for it.
_ALIKE = 0.6
# Less will do for a new test that has taken its place in the file.
_ALIKE_IN_PLACE = 0.4
_MOST_CANDIDATES = 500
_OF_THE_LANGUAGE = {
    *dir(builtins),
    *keyword.kwlist,
    *("Error", "Err", "Ok", "Some", "err", "error", "nil", "null", "true", "false", "new", "throw"),
}
_IN_ANY_TEST = {
    *("def", "self", "func", "fn", "void", "public", "const", "let", "async", "await", "end"),
    *("t", "T", "it", "test", "Test", "testing", "assert", "expect", "assertEqual", "assert_eq"),
}
_REMOVAL = re.compile(r"(?i)\b(?:remov|delet|drop|revert|retir)\w*(.*)")
_NAME = re.compile(r"[A-Za-z_]\w+")
_COMMENT = re.compile(r"(?m)^\s*(#|//|/?\*).*")
_LOCAL = re.compile(r"(?m)(?:^\s*|\b(?:const|let|var|mut) )(\w+) = |(\w+) :=")


@dataclass(frozen=True, eq=False)
class Test:
    edit: Edit
    part: Part
    is_old: bool = False

    @property
    def text(self) -> bytes:
        return (self.edit.before if self.is_old else self.edit.after)[
            self.part.start : self.part.end
        ]

    @cached_property
    def body(self) -> str:
        return self.part.code.replace(self.part.name, "", 1)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w+", self.body)) - _IN_ANY_TEST

    @cached_property
    def reach(self) -> frozenset[str]:
        """Its words, and those of the helpers in its file that it leads to."""
        parts = self.edit.old_parts if self.is_old else self.edit.new_parts
        helpers = [part for part in parts if part.shape is Shape.DEFINITION]
        words = self.words
        for _ in range(2):
            words = words.union(*(part.words for part in helpers if part.name in words))
        return words

    def __hash__(self) -> int:
        return hash((self.edit.path, self.part.start, self.is_old))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Test) and self.edit is other.edit and self.part is other.part


def heirs(edits: Sequence[Edit]) -> dict[Test, Test | None]:
    """For each old test the new one that stands for it. Several may have been merged into one."""
    old = [Test(e, p, is_old=True) for e in edits for p in e.old_parts if p.shape is Shape.TEST]
    new = [Test(e, p) for e in edits for p in e.new_parts if p.shape is Shape.TEST]
    found: dict[Test, Test | None] = dict.fromkeys(old)
    keys: tuple[Callable[[Test], Hashable], ...] = (
        lambda test: (test.edit.path, test.part.label, test.body),
        lambda test: (test.edit.path, test.part.label),
        lambda test: test.body,
        lambda test: test.part.name,
    )
    for key in keys:
        taken = set(found.values())
        free = defaultdict(list)
        for now in (now for now in new if now not in taken):
            free[key(now)].append(now)
        for was in old:
            if not found[was] and free[key(was)]:
                found[was] = free[key(was)].pop(0)
    same = {now for was, now in found.items() if now and now.body == was.body}
    fresh = [now for now in new if now not in same][:_MOST_CANDIDATES]
    origins = {now: was for was, now in found.items() if now}
    places = _places(old, {was: was for was in origins.values()}) | _places(new, origins)
    copies = {now.body: now for now in new}
    for was in (was for was in old if not found[was]):
        found[was] = copies.get(was.body) or _most_alike(was, fresh, origins, places)
    return found


def _places(tests: Sequence[Test], paired: dict[Test, Test]) -> dict[Test, Test | Edit]:
    """For each test without a pair, the old test that it follows, or else its file."""
    places: dict[Test, Test | Edit] = {}
    last: dict[str, Test] = {}
    for test in tests:
        if test in paired:
            last[test.edit.path] = paired[test]
        else:
            places[test] = last.get(test.edit.path, test.edit)
    return places


def _most_alike(
    was: Test, fresh: Sequence[Test], origins: dict[Test, Test], places: dict[Test, Test | Edit]
) -> Test | None:
    def lead(now: Test) -> float:
        # A test that was there before stands for another only by what it has gained.
        wanted = was.words - origins[now].words if now in origins else was.words
        share = len(wanted & now.reach) / len(wanted) if wanted else 0
        return share - (_ALIKE_IN_PLACE if places.get(now) is places[was] else _ALIKE)

    best = max(fresh, key=lead, default=None)
    return best if best and lead(best) >= 0 else None


class Subjects:
    """What has left the source."""

    def __init__(self, edits: Edits, task: str) -> None:
        self._edits = edits
        self._task = task

    def is_gone(self, test: Test) -> bool:
        """Whether the test used, or was named after, a name that has."""
        if test.edit.is_lost:
            return True  # it went with the source file that it was in
        own = {a or b for a, b in _LOCAL.findall(test.part.code)}
        named = re.sub(r"(?i)^test_?", "", test.part.name)
        used = (test.reach | {named}) - own - _OF_THE_LANGUAGE
        before, after = self._counts
        rarer = {name for name in used if before[name] > after[name]}
        # Traces may stay of what the task says to remove, such as a note that it is gone.
        asked = (_names(bytes_of(line)) for line in _REMOVAL.findall(self._task))
        if rarer & {name for names in asked for name in names if re.search("._|[a-z][A-Z]", name)}:
            return True
        # What the file's other tests still use has not gone anywhere.
        old = {part.code for part in test.edit.old_parts}
        kept = (p.words for p in test.edit.new_parts if p.shape is Shape.TEST and p.code in old)
        return bool({name for name in rarer if after[name] <= 0}.difference(*kept))

    @cached_property
    def _counts(self) -> tuple[Counter[str], Counter[str]]:
        """How often each name is in the source files that have changed, before and after."""
        changed = [
            one
            for one in self._edits.changed
            if (one.old or one.new)
            and CODE.search(one.path)
            and not yardstick.is_yardstick(one.path)
        ]
        inner = {edit.path: edit for edit in self._edits.all}
        before: Counter[str] = Counter()
        after: Counter[str] = Counter()
        for path, (old, new) in self._edits.files(changed):
            before.update(_names(old.data) if old else ())
            after.update(_names(new.data) if new else ())
            edit = inner.get(path)
            if edit:  # the tests inside it are not its source
                before.subtract(_in_tests(edit.before, edit.old_parts))
                after.subtract(_in_tests(edit.after, edit.new_parts))
        return +before, +after


def _names(data: bytes) -> list[str]:
    return _NAME.findall(_COMMENT.sub("", text_of(data)))


def _in_tests(data: bytes, parts: Iterable[Part]) -> list[str]:
    return [n for p in parts if p.shape is Shape.TEST for n in _names(data[p.start : p.end])]
