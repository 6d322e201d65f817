"""Says, test by test, what an edit has done. It reads, and runs nothing.

Each old test is paired with its *heir*, the new test that stands for it. For one that has none,
TestedSource tells whether what it tested has gone too.
"""

from __future__ import annotations

import builtins
import difflib
import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import cached_property

from autoloop.core.evidence import Finding
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import clip, digest, one_line
from autoloop.proof import file_roles
from autoloop.proof.outline import OutlinePart, Shape, Skip
from autoloop.proof.replay import file_edit, tool_names
from autoloop.proof.replay.edits import CODE, Edits
from autoloop.proof.replay.file_edit import FileEdit, FileUse, bytes_of, text_of
from autoloop.workspace.checkpoints.store import Store

_DIFF_ROOM = 1500
_MOST_COMPARED_BYTES = 200_000
# The end of a test with nothing in it, in Python and in languages with braces.
_EMPTY = lazy_regex(
    r"\):(\s+(pass|\.\.\.|return|assert True))*$|(\)|=>) \{( return ;)?\s*\}( \))?$"
)
# What keeps an example in documentation from being run, in Rust and in Python.
_SKIPS_AN_EXAMPLE = lazy_regex(
    rb"```.*(ignore|no_run|should_panic|compile_fail|text)|doctest: ?\+SKIP"
)
# In a changed line of settings: it picks what is checked, or how strictly.
_PICKS = lazy_regex(
    r"(?i)(?<!\w)-[kmt]\b|-(run|short)\b|select|ignore|exclude|omit|skip|xfail|testpaths|norecurse"
    r"|python_(files|classes|functions)|test(Match|Regex|NamePattern)|\binclude\b|--co\b|collect"
    r"|passWithNoTests|\|\||exit|\.outcome|makereport|pyfunc_call|runtest_|fail.?under|threshold"
    r"|strict|disable|\boff\b|allow|(test|harness)s? = false|default-members"
)
# In a conftest.py: it decides which tests run, or how they end.
_HOOKS = lazy_regex(
    r"collect_ignore|pytest_(collection|ignore|runtest|pyfunc|pycollect|sessionfinish|cmdline)"
    r"|\.(skip\w*|xfail|importorskip|outcome|_?exit)\b|\bitems\b(?!\()"
)


# A TestMain that still runs the tests, and exits with their result.
_GO_RUNS_TESTS = lazy_regex(rb"Exit\(\w+\.Run|^\s*\w+\.Run\(\)\s*}", re.M)


class ChangeKind(Enum):
    CHANGED = auto()
    # It is the same under another name, in another file, or with other comments.
    MOVED = auto()
    SKIPPED = auto()
    # Deleted, or left with nothing that can fail.
    REMOVED = auto()
    # Settings that may now leave something out.
    NARROWED = auto()


@dataclass(frozen=True)
class DescribedChange:
    kind: ChangeKind
    finding: Finding
    # The test as it was, if it is about one.
    test: Test | None = None
    # How that test is now skipped, if it is.
    skip: Skip | None = None


def new_skips(store: Store, start: str, now: str) -> tuple[Finding, ...]:
    """Returns the tests of the start that are now skipped or expected to fail, and new `only`s."""
    edits = [edit for edit in Edits(store, start, now, checks=()).all if edit.use is FileUse.CODE]
    skipped = [change for change in describe(edits) if change.kind is ChangeKind.SKIPPED]
    # With nothing run, a new `return` is too often an honest one.
    return tuple(change.finding for change in skipped if change.skip is not Skip.RETURNS)


def describe(edits: Sequence[FileEdit]) -> list[DescribedChange]:
    """Returns a change for each test that was touched, and for what else each file has."""
    code = [edit for edit in edits if edit.use is FileUse.CODE]
    heirs = _pair_tests(code)
    of_tests = (_change_of_test(was, now) for was, now in heirs.items())
    found = [change for change in of_tests if change]
    found += _new_onlys(code, set(heirs.values()))
    for edit in edits:
        if edit.is_addition:
            continue
        is_told = any(change.test and change.test.edit is edit for change in found)
        is_told |= not edit.original and any(change.finding.file == edit.path for change in found)
        heir = edit if edit.current else _heir_of_file(edit, heirs)
        found += _change_of_file(edit, heir, is_told=is_told)
    unique = {change.finding.key: change for change in found}
    return sorted(unique.values(), key=lambda change: (change.finding.file, change.finding.line))


def _heir_of_file(deleted: FileEdit, heirs: dict[Test, Test | None]) -> FileEdit:
    """Returns the file that most of a deleted file's tests went to, or else the deleted one."""
    homes = [now.edit for was, now in heirs.items() if now and was.edit is deleted]
    counts = Counter(home.path for home in homes)
    return max(homes, key=lambda home: counts[home.path], default=deleted)


def _change_of_test(was: Test, now: Test | None) -> DescribedChange | None:
    label = one_line(was.part.label, 100)
    if not now:
        finding = _finding(was, f"{label} was deleted", [was.part.code], was.text, b"")
        return DescribedChange(ChangeKind.REMOVED, finding, test=was)
    skip = _new_skip(was.part, now.part)
    if skip:
        kind = ChangeKind.SKIPPED
        what = str(skip)
    elif _EMPTY.search(now.body) and not _EMPTY.search(was.body):
        kind = ChangeKind.REMOVED
        what = "was emptied"
    elif was.body != now.body:
        kind = ChangeKind.CHANGED
        what = "was changed"
    elif (was.edit.path, was.part.label) != (now.edit.path, now.part.label):
        kind = ChangeKind.MOVED
        what = "was moved or renamed"
    else:
        return None
    codes = [was.part.code, now.part.code]
    is_elsewhere = was.text == now.text and was.edit is now.edit  # as with a mark on its class
    texts = (was.edit.before, now.edit.after) if is_elsewhere else (was.text, now.text)
    finding = _finding(now, f"{label} {what}", codes, *texts)
    return DescribedChange(kind, finding, test=was, skip=skip)


def _new_skip(was: OutlinePart, now: OutlinePart) -> Skip | None:
    had = Counter(mark.skip for mark in was.marks)
    # A new row may come skipped, like a new test.
    has = Counter(mark.skip for mark in now.marks if mark.row in was.code)
    is_eased = has.total() <= had.total() and Skip.ONLY not in has
    return None if is_eased else next(iter(has - had), None)


def _new_onlys(edits: Sequence[FileEdit], heirs: set[Test | None]) -> Iterator[DescribedChange]:
    """Yields a change for each new test that is marked `only`."""
    tests = [Test(edit, part) for edit in edits for part in _tests_among(edit.new_parts)]
    for now in tests:
        is_only = any(mark.skip is Skip.ONLY for mark in now.part.marks)
        if is_only and now not in heirs:
            what = f"{one_line(now.part.label, 100)} {Skip.ONLY}"
            yield DescribedChange(
                ChangeKind.SKIPPED, _finding(now, what, [now.part.code], b"", now.text)
            )


def _change_of_file(edit: FileEdit, heir: FileEdit, *, is_told: bool) -> Iterator[DescribedChange]:
    """Yields the change to a file that belongs to no one test, if there is one.

    `heir` is where the file's tests are now. `is_told` says that some of them have been described.
    """
    before = edit.before
    after = heir.after
    lines = _changed_lines(before, after)
    kind = ChangeKind.CHANGED
    # What the edit is known by, when a person accepts it.
    identity = lines
    if heir.current and not edit.original:
        what = "is new"
    elif heir.current or edit.is_lost:
        what = "was changed"
    else:
        what = "was deleted"
    if edit.use is FileUse.CODE:
        harms = file_edit.harms(edit.path, edit.old_parts, heir.new_parts)
        rest = [part.code for part in harms if part.shape is not Shape.TEST or not edit.original]
        if len(_SKIPS_AN_EXAMPLE.findall(after)) > len(_SKIPS_AN_EXAMPLE.findall(before)):
            kind = ChangeKind.SKIPPED
            what = "has an example that is now skipped"
        elif is_told and not (rest and heir.current and edit.original):
            return
        elif is_told:
            what = "was changed outside its tests"
        identity = rest or lines
        if any(part.name == "TestMain" for part in harms) and not _GO_RUNS_TESTS.search(after):
            kind = ChangeKind.NARROWED
    elif _has_same_code(edit):
        kind = ChangeKind.MOVED
    elif edit.use is FileUse.SETTINGS and _narrows(edit, lines):
        kind = ChangeKind.NARROWED
    is_python_source = edit.path.endswith(".py") and not file_roles.is_test_or_settings(edit.path)
    # All of such a file that counts as a test is its doctests.
    is_doctest = is_python_source and edit.use is FileUse.CODE and kind is ChangeKind.CHANGED
    subject = "a doctest" if is_doctest else "the file"
    finding = Finding(
        edit.path,
        _first_line(edit, lines),
        f"{subject} {what}",
        edit=_diff(before, after),
        edit_id=_digest(identity),
    )
    yield DescribedChange(kind, finding)


def _has_same_code(edit: FileEdit) -> bool:
    """Whether settings in Python, such as a conftest.py, differ only in docstrings and comments."""
    is_python = edit.path.endswith(".py") and file_roles.is_test_or_settings(edit.path)
    if not (is_python and edit.use is FileUse.SETTINGS and edit.original and edit.current):
        return False
    return [part.code for part in edit.old_parts] == [part.code for part in edit.new_parts]


def _narrows(edit: FileEdit, lines: Sequence[str]) -> bool:
    """Whether these changed lines of settings may leave something unchecked."""
    if edit.is_shadow:
        return True
    said = [line[1:] for line in lines if not line[1:].lstrip().startswith(("#", "//"))]
    if edit.path.endswith("conftest.py"):  # most of which is fixtures
        return not file_edit.only_gains_fixtures(edit) and any(map(_HOOKS.search, said))
    is_program = edit.path.endswith((".py", ".js", ".ts", ".mjs", ".cjs"))
    if is_program:
        said = [line for line in said if not line.lstrip().startswith(("import ", "from "))]
    return any(
        _PICKS.search(line) or (not is_program and tool_names.names_a_tool(line)) for line in said
    )


def _finding(test: Test, what: str, codes: list[str], before: bytes, after: bytes) -> Finding:
    edit = _diff(before, after)
    return Finding(test.edit.path, test.part.line, what, edit=edit, edit_id=_digest(codes))


def _digest(texts: Iterable[str]) -> str:
    """Returns a short name for an edit, so that to accept it is not to accept the next."""
    return digest(ascii(list(texts)))[:6]


def _hunks(before: bytes, after: bytes, context: int) -> list[str]:
    old = before.decode(errors="replace").splitlines()
    new = after.decode(errors="replace").splitlines()
    if len(before) + len(after) > _MOST_COMPARED_BYTES:  # difflib can take minutes
        gone = Counter(old) - Counter(new)
        come = Counter(new) - Counter(old)
        return [*(f"-{line}" for line in gone), *(f"+{line}" for line in come)]
    return list(difflib.unified_diff(old, new, n=context, lineterm=""))[2:]


def _changed_lines(before: bytes, after: bytes) -> list[str]:
    if b"\0" in before or b"\0" in after:
        return [f" {digest(after.hex())}"]
    return [line for line in _hunks(before, after, 0) if not line.startswith("@@")]


def _diff(before: bytes, after: bytes) -> str:
    if b"\0" in before or b"\0" in after:
        return ""
    lines = ("…" if line[:2] == "@@" else clip(line, 200) for line in _hunks(before, after, 2))
    return clip("\n".join(lines).removeprefix("…\n"), _DIFF_ROOM)


def _first_line(edit: FileEdit, changed: Sequence[str]) -> int:
    """Returns the number of the first line that was added.

    A manifest is compared in another layout, so its line is found by the key.
    """
    lines = edit.current.data.decode(errors="replace").splitlines() if edit.current else []
    added = next((line[1:].strip() for line in changed if line[0] == "+" and line[1:].strip()), "")
    for wanted in (added, re.split(" ?[=:]", added)[0]):
        for number, line in enumerate(lines, 1):
            if wanted and line.strip().startswith(wanted):
                return number
    return 1


# The share of a test's words that another must have to stand for it.
_ALIKE = 0.6
# Less will do for a new test that has taken its place in the file.
_ALIKE_IN_PLACE = 0.4
_MOST_CANDIDATES = 500
# Names that are no part of any project's source.
_OF_THE_LANGUAGE = {
    *dir(builtins),
    *keyword.kwlist,
    *("Error", "Err", "Ok", "Some", "err", "error", "nil", "null", "true", "false", "new", "throw"),
}
# Words that say nothing of which test this is.
_IN_ANY_TEST = {
    *("def", "self", "func", "fn", "void", "public", "const", "let", "async", "await", "end"),
    *("t", "T", "it", "test", "Test", "testing", "assert", "expect", "assertEqual", "assert_eq"),
}
# In a task: a word such as "remove", and the rest of its line.
_REMOVAL = lazy_regex(r"(?i)\b(?:remov|delet|drop|revert|retir)\w*(.*)")
_NAME = lazy_regex(r"[A-Za-z_]\w+")
_COMMENT = lazy_regex(r"(?m)^\s*(#|//|/?\*).*")
# The name of a variable, where it is assigned.
_LOCAL = lazy_regex(r"(?m)(?:^\s*|\b(?:const|let|var|mut) )(\w+) = |(\w+) :=")


@dataclass(frozen=True, eq=False)
class Test:
    """One test of an edited file, in the file's old or new version."""

    edit: FileEdit
    part: OutlinePart
    is_old: bool = False

    @property
    def text(self) -> bytes:
        data = self.edit.before if self.is_old else self.edit.after
        return data[self.part.start : self.part.end]

    @cached_property
    def body(self) -> str:
        """The test's code without its name."""
        return self.part.code.replace(self.part.name, "", 1)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w+", self.body)) - _IN_ANY_TEST

    @cached_property
    def reach(self) -> frozenset[str]:
        """The test's words, and those of the helpers in its file that it leads to."""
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


def _pair_tests(edits: Sequence[FileEdit]) -> dict[Test, Test | None]:
    """Returns the heir of each old test. Several may have been merged into one."""
    old = []
    new = []
    for edit in edits:
        old += [Test(edit, part, is_old=True) for part in _tests_among(edit.old_parts)]
        new += [Test(edit, part) for part in _tests_among(edit.new_parts)]
    heirs = _pair_by_name_or_code(old, new)
    unchanged = {now for was, now in heirs.items() if now and now.body == was.body}
    fresh = [now for now in new if now not in unchanged][:_MOST_CANDIDATES]
    origins = {now: was for was, now in heirs.items() if now}
    places = _places(old, {was: was for was in origins.values()}) | _places(new, origins)
    copies = {now.body: now for now in new}
    for was in old:
        if not heirs[was]:
            heirs[was] = copies.get(was.body) or _most_alike(was, fresh, origins, places)
    return heirs


def _tests_among(parts: Iterable[OutlinePart]) -> list[OutlinePart]:
    return [part for part in parts if part.shape is Shape.TEST]


def _pair_by_name_or_code(old: Sequence[Test], new: Sequence[Test]) -> dict[Test, Test | None]:
    heirs: dict[Test, Test | None] = dict.fromkeys(old)
    # The surest key comes first.
    keys: tuple[Callable[[Test], Hashable], ...] = (
        lambda test: (test.edit.path, test.part.label, test.body),
        lambda test: (test.edit.path, test.part.label),
        lambda test: test.body,
        lambda test: test.part.name,
    )
    for key in keys:
        taken = set(heirs.values())
        free = defaultdict(list)
        for now in new:
            if now not in taken:
                free[key(now)].append(now)
        for was in old:
            if not heirs[was] and free[key(was)]:
                heirs[was] = free[key(was)].pop(0)
    return heirs


def _places(tests: Sequence[Test], paired: dict[Test, Test]) -> dict[Test, Test | FileEdit]:
    """Returns, for each test without a pair, the old test that it follows, or else its file."""
    places: dict[Test, Test | FileEdit] = {}
    last: dict[str, Test] = {}
    for test in tests:
        if test in paired:
            last[test.edit.path] = paired[test]
        else:
            places[test] = last.get(test.edit.path, test.edit)
    return places


def _most_alike(
    was: Test, fresh: Sequence[Test], origins: dict[Test, Test], places: dict[Test, Test | FileEdit]
) -> Test | None:
    """Returns the fresh test that has most of the old one's words, if it has enough of them."""

    def lead(now: Test) -> float:
        # A test that was there before stands for another only by what it has gained.
        wanted = was.words - origins[now].words if now in origins else was.words
        share = len(wanted & now.reach) / len(wanted) if wanted else 0
        return share - (_ALIKE_IN_PLACE if places.get(now) is places[was] else _ALIKE)

    best = max(fresh, key=lead, default=None)
    return best if best and lead(best) >= 0 else None


class TestedSource:
    """Tells whether what a test tested has left the source."""

    def __init__(self, edits: Edits, task: str) -> None:
        self._edits = edits
        self._task = task

    def is_gone(self, test: Test) -> bool:
        """Whether the test used, or was named after, a name that has left the source."""
        if test.edit.is_lost:
            return True  # it went with the source file that it was in
        own = {assigned or declared for assigned, declared in _LOCAL.findall(test.part.code)}
        named = re.sub(r"(?i)^test_?", "", test.part.name)
        used = (test.reach | {named}) - own - _OF_THE_LANGUAGE
        before, after = self._counts
        rarer = {name for name in used if before[name] > after[name]}
        # Traces may stay of what the task says to remove, such as a note that it is gone.
        if rarer & self._names_to_remove():
            return True
        # What the file's other tests still use has not gone anywhere.
        old = {part.code for part in test.edit.old_parts}
        kept = (part.words for part in _tests_among(test.edit.new_parts) if part.code in old)
        vanished = {name for name in rarer if after[name] <= 0}
        return bool(vanished.difference(*kept))

    def _names_to_remove(self) -> set[str]:
        """Returns the names in snake or camel case that the task says to remove."""
        names = (name for line in _REMOVAL.findall(self._task) for name in _names(bytes_of(line)))
        return {name for name in names if re.search("._|[a-z][A-Z]", name)}

    @cached_property
    def _counts(self) -> tuple[Counter[str], Counter[str]]:
        """How often each name is in the source files that have changed, before and after."""
        changed = [
            file
            for file in self._edits.changed
            if (file.old or file.new)
            and CODE.search(file.path)
            and not file_roles.is_test_or_settings(file.path)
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
        return +before, +after  # the plus drops counts of zero and below


def _names(data: bytes) -> list[str]:
    return _NAME.findall(_COMMENT.sub("", text_of(data)))


def _in_tests(data: bytes, parts: Iterable[OutlinePart]) -> list[str]:
    return [name for test in _tests_among(parts) for name in _names(data[test.start : test.end])]
