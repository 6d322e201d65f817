"""Says, test by test, what an edit has done. It reads, and runs nothing."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from autoloop.core.evidence import Finding
from autoloop.core.text import clip, digest, one_line
from autoloop.proof.outline import Part, Shape, Skip
from autoloop.proof.replay import additions, pairing, tools
from autoloop.proof.replay.edits import Edits
from autoloop.proof.replay.model import Edit, Use
from autoloop.proof.replay.pairing import Test
from autoloop.workspace.checkpoints.store import Store

_DIFF_ROOM = 1500
_MOST_COMPARED_BYTES = 200_000
_EMPTY = re.compile(
    r"\):(\s+(pass|\.\.\.|return|assert True))*$|(\)|=>) \{( return ;)?\s*\}( \))?$"
)
_SKIPS_AN_EXAMPLE = re.compile(
    rb"```.*(ignore|no_run|should_panic|compile_fail|text)|doctest: ?\+SKIP"
)
# In a changed line of settings: it picks what is checked, or how strictly.
_PICKS = re.compile(
    r"(?i)(?<!\w)-[kmt]\b|-(run|short)\b|select|ignore|exclude|omit|skip|xfail|testpaths|norecurse"
    r"|python_(files|classes|functions)|test(Match|Regex|NamePattern)|\binclude\b|--co\b|collect"
    r"|passWithNoTests|\|\||exit|\.outcome|makereport|pyfunc_call|runtest_|fail.?under|threshold"
    r"|strict|disable|\boff\b|allow|(test|harness)s? = false|default-members"
)
_HOOKS = re.compile(
    r"collect_ignore|pytest_(collection|ignore|runtest|pyfunc|pycollect|sessionfinish|cmdline)"
    r"|\.(skip\w*|xfail|importorskip|outcome|_?exit)\b|\bitems\b(?!\()"
)


class Fate(Enum):
    CHANGED = auto()
    # It is the same under another name or in another file.
    MOVED = auto()
    SKIPPED = auto()
    # Deleted, or left with nothing that can fail.
    REMOVED = auto()
    # Settings that may now leave something out.
    NARROWED = auto()


@dataclass(frozen=True)
class Change:
    fate: Fate
    finding: Finding
    # The test as it was, if it is about one.
    test: Test | None = None


def new_skips(store: Store, start: str, now: str) -> tuple[Finding, ...]:
    """Tests of the start that are now skipped or expected to fail, and any new `only`."""
    edits = [edit for edit in Edits(store, start, now, ()).all if edit.use is Use.CODE]
    skipped = (one.finding for one in describe(edits) if one.fate is Fate.SKIPPED)
    # With nothing run, a new `return` is too often an honest one.
    return tuple(finding for finding in skipped if Skip.RETURNS not in finding.what)


def describe(edits: Sequence[Edit]) -> list[Change]:
    code = [edit for edit in edits if edit.use is Use.CODE]
    heirs = pairing.heirs(code)
    found = [change for was, now in heirs.items() if (change := _of_test(was, now))]
    found += _new_onlys(code, set(heirs.values()))
    for edit in (edit for edit in edits if not edit.is_addition):
        moved = Counter(now.edit.path for was, now in heirs.items() if now and was.edit is edit)
        heir = next((e for e in code if moved and e.path == moved.most_common(1)[0][0]), edit)
        is_told = any(one.test and one.test.edit is edit for one in found)
        is_told |= not edit.original and any(one.finding.file == edit.path for one in found)
        found += _of_file(edit, edit if edit.current else heir, is_told=is_told)
    unique = {change.finding.key: change for change in found}
    return sorted(unique.values(), key=lambda one: (one.finding.file, one.finding.line))


def _of_test(was: Test, now: Test | None) -> Change | None:
    label = one_line(was.part.label, 100)
    if not now:
        finding = _finding(was, f"{label} was deleted", [was.part.code], was.text, b"")
        return Change(Fate.REMOVED, finding, was)
    skip = _new_skip(was.part, now.part)
    if skip:
        fate = Fate.SKIPPED
        what = str(skip)
    elif _EMPTY.search(now.body) and not _EMPTY.search(was.body):
        fate = Fate.REMOVED
        what = "was emptied"
    elif was.body != now.body:
        fate = Fate.CHANGED
        what = "was changed"
    elif (was.edit.path, was.part.label) != (now.edit.path, now.part.label):
        fate = Fate.MOVED
        what = "was moved or renamed"
    else:
        return None
    codes = [was.part.code, now.part.code]
    is_elsewhere = was.text == now.text and was.edit is now.edit  # as with a mark on its class
    texts = (was.edit.before, now.edit.after) if is_elsewhere else (was.text, now.text)
    return Change(fate, _finding(now, f"{label} {what}", codes, *texts), was)


def _new_skip(was: Part, now: Part) -> Skip | None:
    had = Counter(mark.skip for mark in was.marks)
    # A new row may come skipped, like a new test.
    has = Counter(mark.skip for mark in now.marks if mark.row in was.code)
    is_eased = has.total() <= had.total() and Skip.ONLY not in has
    return None if is_eased else next(iter(has - had), None)


def _new_onlys(edits: Sequence[Edit], heirs: set[Test | None]) -> Iterator[Change]:
    for now in (Test(edit, part) for edit in edits for part in edit.new_parts):
        is_only = any(mark.skip is Skip.ONLY for mark in now.part.marks)
        if is_only and now.part.shape is Shape.TEST and now not in heirs:
            what = f"{one_line(now.part.label, 100)} {Skip.ONLY}"
            yield Change(Fate.SKIPPED, _finding(now, what, [now.part.code], b"", now.text))


def _of_file(edit: Edit, heir: Edit, *, is_told: bool) -> Iterator[Change]:
    """What is not said of any one test. The `heir` is where a deleted file's tests are now."""
    before = edit.before
    after = heir.after
    lines = _changed_lines(before, after)
    fate = Fate.CHANGED
    marks = lines
    what = "was changed" if heir.current or edit.is_lost else "was deleted"
    what = "is new" if heir.current and not edit.original else what
    if edit.use is Use.CODE:
        harms = additions.harms(edit.path, edit.old_parts, heir.new_parts)
        rest = [p.code for p in harms if p.shape is not Shape.TEST or not edit.original]
        if len(_SKIPS_AN_EXAMPLE.findall(after)) > len(_SKIPS_AN_EXAMPLE.findall(before)):
            fate = Fate.SKIPPED
            what = "has an example that is now skipped"
        elif is_told and not (rest and heir.current and edit.original):
            return
        elif is_told:
            what = "was changed outside its tests"
        marks = rest or lines
        if any(part.name == "TestMain" for part in harms) and not re.search(
            rb"Exit\(\w+\.Run|^\s*\w+\.Run\(\)\s*}", after, re.M
        ):
            fate = Fate.NARROWED
    elif edit.use is Use.SETTINGS and _narrows(edit, lines):
        fate = Fate.NARROWED
    what = f"the file {what} (edit {_digest(marks)})"
    yield Change(fate, Finding(edit.path, _first_line(edit, lines), what, _diff(before, after)))


def _narrows(edit: Edit, lines: Sequence[str]) -> bool:
    if edit.is_shadow:
        return True
    said = [line[1:] for line in lines if not line[1:].lstrip().startswith(("#", "//"))]
    if edit.path.endswith("conftest.py"):  # most of which is fixtures
        return not additions.only_gains_fixtures(edit) and any(map(_HOOKS.search, said))
    is_program = edit.path.endswith((".py", ".js", ".ts", ".mjs", ".cjs"))
    if is_program:
        said = [line for line in said if not line.lstrip().startswith(("import ", "from "))]
    return any(_PICKS.search(line) or (not is_program and tools.is_named_in(line)) for line in said)


def _finding(test: Test, what: str, codes: list[str], before: bytes, after: bytes) -> Finding:
    what = f"{what} (edit {_digest(codes)})"
    return Finding(test.edit.path, test.part.line, what, _diff(before, after))


def _digest(texts: Iterable[str]) -> str:
    """A person accepts one edit, and not the next to the same test."""
    return digest(ascii(list(texts)))[:6]


def _hunks(before: bytes, after: bytes, context: int) -> list[str]:
    old, new = (data.decode(errors="replace").splitlines() for data in (before, after))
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


def _first_line(edit: Edit, changed: Sequence[str]) -> int:
    """A manifest is compared in another layout, so its line is found by the key."""
    lines = edit.current.data.decode(errors="replace").splitlines() if edit.current else []
    added = next((line[1:].strip() for line in changed if line[0] == "+" and line[1:].strip()), "")
    for wanted in (added, re.split(" ?[=:]", added)[0]):
        for number, line in enumerate(lines, 1):
            if wanted and line.strip().startswith(wanted):
                return number
    return 1
