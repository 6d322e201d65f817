"""What follows the frontmatter: the task, the two progress lists and a person's notes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.loop import Loop
from autoloop.core.text import trim_blank_lines
from autoloop.statefile.lines import Lines

COMPLETED = "## Completed"
NEXT_STEPS = "## Next Steps"

# "## Completed", for which the group is set, or "## Next Steps".
_LIST_HEADING = lazy_regex(r" {0,3}##\s*(?:(completed)|next\s+steps)[\s:#]*", re.I)
_HEADING = lazy_regex(r" {0,3}#{1,6}\s")
# An item with a bullet, a number or only a box. The groups are what is in its box, and its text.
_ITEM = lazy_regex(
    r"\s*(?:(?:[-*+•]|\d+[.)])(?:\s+|$|(?=\[))|(?=\[[ xX]?\]))(?:\[([ xX]?)\](?!\())?(.*)"
)
_FENCE = lazy_regex(r"\s*(```|~~~)")


@dataclass
class _Item:
    text: str
    done: bool
    heading: str
    lines: range


class Body:
    """Reads the text below the frontmatter, and records edits to it in `lines`."""

    def __init__(self, lines: Lines, start: int, known_task: str) -> None:
        self._lines = lines
        self._start = start
        self._headings: dict[str, int] = {}
        self._items: list[_Item] = []
        self._notes: dict[int, str] = {}
        self._task_end = self._find_progress(known_task)
        self.task = trim_blank_lines("\n".join(lines.text[start : self._task_end]))
        self._read_progress()

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self._notes.values())

    def items(self, *, done: bool) -> tuple[str, ...]:
        return tuple(item.text for item in self._items if item.done == done)

    def set(self, loop: Loop) -> None:
        """Edits the task, the lists and the notes so that they are the loop's."""
        if loop.task != self.task:
            self._lines.delete(range(self._start, self._task_end))
            gap = [""] if self._headings else []
            self._lines.insert(self._start, ["", *loop.task.split("\n"), *gap])
        self._set_list(COMPLETED, loop.completed)
        self._set_list(NEXT_STEPS, loop.next_steps)
        had = set(self.notes)
        wanted = set(loop.notes)
        self._lines.delete(at for at, note in self._notes.items() if note not in wanted)
        added = [note for note in loop.notes if note not in had]
        if added:
            self._lines.insert(len(self._lines.text), ["", *added])

    def _find_progress(self, known_task: str) -> int:
        """Returns the line where the progress lists begin, and so where the task ends.

        That is at the last pair of list headings, since a task may have such headings too.
        """
        text = self._lines.text
        first = next((at for at in range(self._start, len(text)) if text[at].strip()), len(text))
        # Skipping a task that is unchanged keeps its own headings safe if one of ours is deleted.
        task = [line.rstrip() for line in known_task.split("\n")]
        is_all_ours = not any(map(_list_heading, task))
        if [line.rstrip() for line in text[first : first + len(task)]] == task:
            first = first + len(task)
            is_all_ours = True
        headings = ((at, _list_heading(text[at])) for at in range(first, len(text)))
        found = [(at, name) for at, name in headings if name]
        last_next = max((at for at, name in found if name == NEXT_STEPS), default=-1)
        paired = [at for at, name in found if name == COMPLETED and at < last_next]
        first_heading = found[0][0] if found else len(text)
        start = paired[-1] if paired else first_heading
        # A heading that is there twice heads progress both times, unless the task had it.
        earlier = [at for at, _ in found if at < start] if is_all_ours else []
        for at in reversed(earlier):
            lines = [line for line in text[at + 1 : start] if line.strip()]
            is_list = all(_ITEM.fullmatch(line) or line[0].isspace() for line in lines)
            is_ticked = _list_heading(text[at]) == COMPLETED and "[x]" in "".join(lines).lower()
            if not (is_list and (known_task or (is_ticked and at > first))):
                break
            start = at
        return start

    def _read_progress(self) -> None:
        """Sorts each line below the task into a list's items or the notes."""
        heading = ""
        in_fence = False
        in_comment = False
        for at in range(self._task_end, len(self._lines.text)):
            line = self._lines.text[at].rstrip()
            name = _list_heading(line)
            if name:
                heading = name
                in_fence = False
                in_comment = False
                self._headings.setdefault(name, at)
            elif in_comment or (not in_fence and self._opens_comment(at)):
                _, closed, rest = line.partition("-->")
                in_comment = not closed
                if rest.strip():
                    self._notes[at] = line
            elif line:
                if _FENCE.match(line):
                    in_fence = not in_fence
                if _HEADING.match(line) and not in_fence:
                    heading = ""
                if in_fence or not heading or not self._read_item(at, line, heading):
                    self._notes[at] = line

    def _opens_comment(self, at: int) -> bool:
        """Whether the line opens a comment that is closed. Another would swallow later items."""
        text = self._lines.text
        if not text[at].lstrip().startswith("<!--"):
            return False
        for index in range(at, len(text)):
            if "-->" in text[index] or (index > at and text[index].lstrip().startswith("<!--")):
                return "-->" in text[index]
        return False

    def _read_item(self, at: int, line: str, heading: str) -> bool:
        """Takes a line as an item, or as more of the last one. Returns False if it is neither."""
        match = _ITEM.fullmatch(line)
        if match:
            box = match[1]
            text = " ".join(match[2].split())
            done = heading == COMPLETED if box is None else bool(box.strip())
            if text:
                self._items.append(_Item(text, done, heading, range(at, at + 1)))
            return True
        last = self._items[-1] if self._items else None
        if last and last.lines.stop == at and line[0].isspace() and not _FENCE.match(line):
            last.text += " " + " ".join(line.split())
            last.lines = range(last.lines.start, at + 1)
            return True
        return False

    def _set_list(self, heading: str, wanted: Sequence[str]) -> None:
        """Edits one list so that it has the wanted items, and leaves the rest as typed."""
        done = heading == COMPLETED
        items = [item for item in self._items if item.done == done]
        # An item that only moves keeps the way it was written.
        written = {item.text: item.lines for item in items}
        at = self._list_start(heading)
        edits = _edits([item.text for item in items], list(wanted))
        for change, start, end, new_start, new_end in edits:
            for item in items[start:end]:
                if change != "equal":
                    self._lines.delete(item.lines)
                if item.heading == heading:
                    at = item.lines.stop
            if change == "equal":
                continue
            for text in wanted[new_start:new_end]:
                lines = [self._lines.text[line] for line in written.get(text, ())]
                self._lines.insert(at, lines or [f"- [{'x' if done else ' '}] {text}"])
        if heading not in self._headings and at < len(self._lines.text):
            self._lines.insert(at, [""])

    def _list_start(self, heading: str) -> int:
        """Returns the line where the list's first item goes. A missing heading is put back."""
        if heading in self._headings:
            starts = (item.lines.start for item in self._items if item.heading == heading)
            return next(starts, self._headings[heading] + 1)
        at = self._task_end if heading == COMPLETED else len(self._lines.text)
        is_before_a_heading = at < len(self._lines.text)
        self._lines.insert(at, [heading] if is_before_a_heading else ["", heading])
        return at


def _edits(old: list[str], new: list[str]) -> Sequence[tuple[str, int, int, int, int]]:
    """Returns the steps from one list to the other, as difflib's opcodes."""
    kept = len(old)
    if new[:kept] == old:  # as Completed grows
        return [("equal", 0, kept, 0, kept), ("insert", kept, kept, kept, len(new))]
    return SequenceMatcher(None, old, new, autojunk=False).get_opcodes()


def _list_heading(line: str) -> str:
    """Returns COMPLETED or NEXT_STEPS if the line is that heading, and else ""."""
    match = "##" in line and _LIST_HEADING.fullmatch(line)
    if not match:
        return ""
    return COMPLETED if match[1] else NEXT_STEPS
