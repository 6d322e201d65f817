"""Reads an item of a plan's outline as a task: whether it is done, and the edits that tick it.

A task is done when its own line, a Status line or its row in a table says so, when a heading over
it does, or when all of its boxes are ticked.
"""

from __future__ import annotations

import re

from autoloop.core.lazy import lazy_regex
from autoloop.core.text import one_line, unix_lines
from autoloop.modes.plan.reading import words
from autoloop.modes.plan.reading.markdown_lines import BULLET, MarkdownLine
from autoloop.modes.plan.reading.outline import Form, RunItem
from autoloop.modes.plan.reading.words import State
from autoloop.modes.plan.reading.written import TextEdit, WrittenTask, edited, plain

_DONE = rf"(?i:{words.DONE.pattern})"
_TICK = lazy_regex(r"[✅✔✓☑]\ufe0f?\s*")
# What says at the end of a title that the task is done: a tick with any note, or a word that
# brackets, a dash or a colon set apart. After a colon it is bold or has a capital. "Detect DONE",
# "Show ✅ icons", "(complete rewrite)" and "Set state: done" do not.
_NOTE = r"(?:[^a-zA-Z]{0,20}|(?:\s(?:by|in|on|via|[-–—])|[:,]|(?<![a-zA-Z]))\s[^)\]]{1,40})"
_COLON = r"[:：.]\s?\*\*|(?:(?<!\d)[:：]\s?|(?<=:\*\*)\s)(?![a-z])"
_DONE_AT_END = lazy_regex(
    rf"\s?(?:[-–—]\s)?[(\[]?(?:[✅✔✓☑](?:\W*{_DONE}|(?!\W*[a-z])).*|\[[xX]\])$"
    rf"|\s?(?:[(\[（【]\**{_DONE}{_NOTE}[)\]）】]|(?:[-–—]\s\**|{_COLON}){_DONE})[\W\d]{{0,20}}$"
)
# What may say the same, wherever it stands in a line.
_LIKE_DONE = lazy_regex(rf"[✅✔✓☑]|\[[xX]\]|[(\[（【]\**{_DONE}|[:：][*\s]{{0,5}}{_DONE}(?:[.*]|$)")
_PUT_OFF_AT_END = lazy_regex(r"[(\[:–—-]\W{0,4}(deferred|blocked|postponed|on hold)\W{0,4}$", re.I)
_SYMBOL = lazy_regex("[\u2600-\u27bf\U0001f300-\U0001faff]")
_STRUCK = lazy_regex(r"~~")
# A line such as `**Status:** in progress`. The group is the status.
_STATUS = lazy_regex(
    rf"(?:[-*>]\s)?\**(?!done)(?:{words.STATUS.pattern})(?:（\w+）)?\**\s?[:：][*\s]*(\S.*)", re.I
)
# The same as a row of a table with two columns, such as `| **Status** | done |`.
_STATUS_ROW = lazy_regex(
    rf"\|[*\s]*(?!done)(?:{words.STATUS.pattern})[*\s:]*\|[*`\s]*+([^|]*[^|\s])\s*\|$", re.I
)
# The part of a status that a tick replaces.
_STATUS_WORD = lazy_regex(r"\W{0,3}(?:(?:in|not|to|en|em|à|on)[ _-])?\w+\]?|\S+", re.I)
_MARKER = lazy_regex(rf"(?:{BULLET}\s+)?")


def section_tasks(text: str, items: list[RunItem], echoes: list[RunItem]) -> list[WrittenTask]:
    """Reads the items as tasks. `echoes` are the same tasks in the plan's lists of progress."""
    by_id: dict[str, list[RunItem]] = {}
    for echo in echoes:
        by_id.setdefault(echo.id, []).append(echo)
    statuses = (item.status.text for item in (*items, *echoes) if item.status)
    said = (words.DONE.match(words.split_sign(status)[1]) for status in statuses)
    done_word = next((found[0] for found in said if found), "done")
    # Where each heading has a picture of its own, a tick before one is only its picture.
    symbols = (_SYMBOL.search(item.head.name) for item in items if item.form is Form.HEADING)
    pictures = {found[0] for found in symbols if found}
    has_pictures = len(pictures) > max(3, len(items) / 2)
    return [_task(text, item, by_id.get(item.id, []), done_word, has_pictures) for item in items]


def _task(
    text: str, item: RunItem, echoes: list[RunItem], done_word: str, has_pictures: bool
) -> WrittenTask:
    head = item.head
    # `unmark` takes back each thing that says "done" in so many words.
    unmark = [] if item.form is Form.ROW else _done_marks(head, item.title, has_pictures)
    title = _without(item.title, unmark, end=head.words_at + len(head.words))
    unmark += (
        edit for echo in echoes if not echo.status for edit in _done_marks(echo.head, echo.title)
    )
    if item.form is not Form.HEADING or title.count("**") % 2:
        title = title.replace("**", "")
    boxes = [line.box for line in item.block if line.box and not line.box.is_optional]
    tick = [edit for box in boxes for edit in box.set(True)]
    status_lines = [line for line in item.block[1:] if status_in(line)]
    if status_lines and status_lines[0].headings[-1:] == (head,):
        del status_lines[1:]  # the others are those of its subsections
    found = (item.status, *map(status_in, status_lines), *(echo.status for echo in echoes))
    statuses = {status: words.state_of(status.text) for status in found if status}
    said_done = [status for status, state in statuses.items() if state is State.DONE]
    tick += (
        _restated(status, done=True, done_word=done_word)
        for status, state in statuses.items()
        if state is not State.DONE
    )
    if len(status_lines) < 2 or len(said_done) == len(statuses):
        unmark += (_restated(status, done=False, done_word=done_word) for status in said_done)
    if not tick:
        tick.append(_done_mark(item))
    is_all_ticked = bool(boxes) and all(box.done for box in boxes) and not item.status
    reopen = list(unmark)
    if is_all_ticked:
        reopen += boxes[-1].set(False)
    whole = unix_lines(text[head.start : item.block[-1].end])
    put_off = _PUT_OFF_AT_END.search(title)
    by_state = {state: one_line(status.text, 30) for status, state in statuses.items()}
    return WrittenTask(
        own_id=item.id,
        title=title.strip("*~ ") or f"{item.label.title()} {item.id}".strip(),
        text=f"{item.header.words}\n{whole}" if item.header else whole,
        done=bool(unmark) or is_all_ticked or _is_done_by_others(item),
        line=head.number,
        start=head.start,
        end=item.block[-1].end,
        tick=tick,
        untick=[*unmark, *(edit for box in boxes for edit in box.set(False))],
        reopen=reopen,
        words=frozenset(plain(line.words) for line in item.block[1:] if not status_in(line)),
        held=by_state.get(State.HELD, "") or (put_off[1] if put_off else ""),
        unknown_status=by_state.get(State.UNKNOWN, ""),
        has_open_parts=State.OPEN in by_state or not all(box.done for box in boxes),
    )


def seems_done(line: MarkdownLine) -> bool:
    """Whether a line has anything that may be meant as a tick."""
    return bool(_LIKE_DONE.search(line.words) or _DONE_AT_END.search(line.words))


def is_marked_done(item: RunItem) -> bool:
    """Whether an item's own line says in so many words that it is done."""
    if item.status:
        return words.state_of(item.status.text) is State.DONE
    return bool(_done_marks(item.head, item.title))


def says_all_is_done(heading: MarkdownLine) -> bool:
    """Whether a heading says that what stands under it is done."""
    sign, name = words.split_sign(heading.name)
    if re.fullmatch(rf"{_DONE}\W*(?:\(.*)?", name):
        return True
    if "✅" in sign and re.fullmatch(rf"\w+ {_DONE}|{_DONE} \w+", name):  # "Already done"
        return True
    if words.STAGE.match(name) and _done_marks(heading, heading.words):
        return True
    return heading.level > 1 and bool(_DONE_AT_END.search(name))


def is_status_done(line: MarkdownLine) -> bool:
    """Whether a line is a Status line with a word for done."""
    status = status_in(line)
    return bool(status and words.DONE.match(words.split_sign(status.text)[1]))


def status_in(line: MarkdownLine) -> TextEdit | None:
    """Returns the status that a line states, with its span, if the line is a Status line."""
    found = _STATUS_ROW.match(line.words)
    if found and words.state_of(found[1]) is State.UNKNOWN:
        return None  # the head of a table, such as `| Status | Meaning |`
    if not (found or line.continues or line.box):
        found = _STATUS.match(line.words)
    if not found:
        return None
    return TextEdit(line.words_at + found.start(1), line.words_at + found.end(1), found[1])


def _without(title: str, marks: list[TextEdit], *, end: int) -> str:
    """Returns a title without the marks that are in it. `end` is where it ends in the plan."""
    start = end - len(title)
    within = (mark for mark in marks if mark.end > start)
    return edited(
        title, (TextEdit(max(mark.start - start, 0), mark.end - start, "") for mark in within)
    )


def _done_marks(line: MarkdownLine, title: str, has_pictures: bool = False) -> list[TextEdit]:
    """Returns the edits that take the marks of being done out of a line that ends with `title`."""
    sign, _ = words.split_sign(title)
    title_at = len(line.words) - len(title)
    marks = [] if has_pictures else list(_TICK.finditer(line.words, 0, title_at + len(sign)))
    # With no title, as in "Phase 2 (done)", the mark follows the number.
    after = title_at + len(sign) if _TICK.search(sign) else max(title_at - 3, 0)
    marks += _DONE_AT_END.finditer(line.words, max(after, marks[-1].end() if marks else 0))
    if not marks and re.match(r"[\W\d]*~~|[^:]{0,20}:\W*~~", line.words):
        marks = list(_STRUCK.finditer(line.words))
    at = line.words_at
    return [TextEdit(at + mark.start(), at + mark.end(), "") for mark in marks]


def _is_done_by_others(item: RunItem) -> bool:
    """Whether a heading over it says that it is done, or each of its steps does."""
    if any(map(says_all_is_done, item.head.headings)):
        return True
    parts = [line for line in item.block if line.level and line.headings[-1:] == (item.head,)]
    if parts and all(
        re.match(r"\W*\d", part.words) and _done_marks(part, part.words) for part in parts
    ):
        return True
    steps = [line for line in item.block[1:] if line.is_item and not line.indent]
    return len(steps) > 1 and all(re.match(r"\d+\.\s*✅", line.words) for line in steps)


def _done_mark(item: RunItem) -> TextEdit:
    """Returns the tick of a task that has no box and no status."""
    head = item.head
    if item.form is Form.HEADING:
        end = head.words_at + len(head.words)
        return TextEdit(end, end, " (done)")
    # Its line may end in the middle of a sentence.
    marker = _MARKER.match(head.words)
    start = head.words_at + (marker.end() if marker else 0)
    return TextEdit(start, start, "✅ ")


def _restated(status: TextEdit, *, done: bool, done_word: str) -> TextEdit:
    """Returns the edit that changes a status, in the style that it has."""
    if re.match(r"\[.?\]", status.text):
        return TextEdit(
            status.start + 1, status.start + status.text.index("]"), "x" if done else " "
        )
    found = _STATUS_WORD.match(status.text)
    old = found[0] if found else ""
    sign, word = words.split_sign(old)
    new = done_word if done else "pending"
    if not sign.isascii():
        new = ("✅" if done else "⬜") + (f" {new}" if word else "")
    elif word:
        new = sign + new + "]" * word.endswith("]")
    return TextEdit(status.start, status.start + len(old), new)
