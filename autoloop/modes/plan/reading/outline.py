"""Finds the runs in a markdown plan's outline, and the one that lists its tasks.

A *run* is a row of sibling headings, bold lines or list items that are numbered in order, or the
rows of a table with a status column. A plan has many: its chapters, its risks, its steps. Each is
weighed by how much of the text it holds and by what it is called, and the heaviest is the tasks if
nothing else comes near it.
"""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from enum import Enum
from functools import cached_property

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import one_line
from autoloop.modes.plan.reading import words
from autoloop.modes.plan.reading.markdown_lines import MarkdownLine, end_of_item, end_of_section
from autoloop.modes.plan.reading.words import TICKS, State
from autoloop.modes.plan.reading.written import TextEdit

# The start of a numbered line, as in "Phase 2:", "Étape B", "第二阶段", "2단계" or "2.". A box or
# symbols may come first.
_NUMBERED = lazy_regex(
    rf"(?:\[(?P<box>[ ~{TICKS}-])\]\s*)?[^\w\[]{{0,8}}\[?"
    r"(?:(?P<label>[^\W\d_]{1,20}?(?: [^\W\d_]{1,20}?)??)(?P<gap>[ #-]{0,2}))??"
    r"(?P<number>(?:(?<=\w )[A-Z]{1,4}-?)?\d{1,9}(?:[.–-][A-Z]?\d{1,9}){0,5}[a-zA-Z]?"
    r"|(?<= )(?:[IVX]{1,5}|[A-Z])|[IVX]{1,5}(?=\. )|[一二三四五六七八九十]{1,3}|[①-⑳])"
    r"(?P<unit> ?(?:阶段|階段|段階|步|周|단계|주차))?(?![0-9A-Za-z]|[-–.]\d|/\D|(?<=\d)\w)"
    r"[\ufe0f\u20e3*\]\s]*[:：.、)）–—·-]?[*\s]*"
)
# A box in a heading, before its title or before its number.
_BOX_IN_HEADING = lazy_regex(rf"(?:[^\[]{{0,30}}\d[.:)]?\s)?(\[[ ~{TICKS}-]\])\s+")
_BULLET = lazy_regex(r"[-*+]\s+")
_CELL = lazy_regex(r"(?:\\.|`[^`]{0,200}`(?!\w)|[^|\\])+")
_DIVIDER = lazy_regex(r"(?=.*\|)(?=.*-)[|:\s-]+")
_ID_CELL = lazy_regex(r"[*`#]*((?:\w{1,12}[ -])?\w{0,4}\d[\w.-]{0,8}|[A-Z])[*`]*")
# So many kinds of numbered line may stand within a bold line's block. It keeps reading linear.
_MOST_INNER_LABELS = 3
# A run that the plan sets aside is chosen only if there is no other, so that a refusal can name it.
_LEAST_WEIGHT = 0.01
_ROMAN = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")


class Form(Enum):
    HEADING = "headings"
    BOLD = "bold lines"
    LIST = "list items"
    ROW = "table rows"


@dataclass
class RunItem:
    """One member of a run."""

    form: Form
    # Its lines, of which the first has its number.
    block: list[MarkdownLine]
    # The word that goes with its number, in lower case, such as "phase". It may be empty.
    label: str
    id: str
    title: str
    # The span of the box in a heading, or of a row's status, and the text there.
    status: TextEdit | None = None
    # A row has its table's header, and what it says in a column of dependencies.
    header: MarkdownLine | None = None
    needs: str = ""

    @property
    def head(self) -> MarkdownLine:
        return self.block[0]

    @property
    def has_own_boxes(self) -> bool:
        """Whether it has boxes that stand under no other name than its own."""
        return any(line.box and line.context[-1:] == (self.head,) for line in self.block)

    def has_any(self, starts: list[int]) -> bool:
        """Whether it has one of these lines, which are in order."""
        at = bisect_left(starts, self.head.number)
        return at < len(starts) and starts[at] <= self.block[-1].number

    @cached_property
    def place(self) -> tuple[int, ...]:
        """Its number, by which it is put in order."""
        digits = re.findall(r"\d{1,9}", self.id)
        if digits or not self.id:
            return tuple(map(int, digits))
        return (_ROMAN.index(self.id) + 1 if self.id in _ROMAN else ord(self.id[0]) - ord("@"),)


@dataclass
class Run:
    items: list[RunItem]
    # How many lines the whole plan has, as `size` counts them.
    plan_size: int = 0

    @property
    def first(self) -> RunItem:
        return self.items[0]

    @cached_property
    def size(self) -> int:
        """How many lines it has. A tick adds none, so a plan is read the same after it."""
        return sum(not line.is_blank for item in self.items for line in item.block)

    @property
    def is_named_as_work(self) -> bool:
        return bool(words.STAGE.search(self.first.label) or words.TASK.search(self.first.label))

    @property
    def make(self) -> tuple[object, ...]:
        """What two runs have in common if they are written alike."""
        first = self.first
        label = first.label if self.is_named_as_work else bool(first.label)
        return (first.form, first.head.level, label, self.is_called_work)

    def __str__(self) -> str:
        start = one_line(self.first.head.words.replace("**", ""), 50)
        return (
            f"the {len(self.items)} {self.first.form.value} "
            f'from "{start}" on line {self.first.head.number}'
        )

    def item_at(self, number: int) -> RunItem | None:
        """Returns the item that has this line."""
        at = bisect_left(self.items, number, key=lambda item: item.block[-1].number)
        is_inside = at < len(self.items) and self.items[at].head.number <= number
        return self.items[at] if is_inside else None

    @cached_property
    def weight(self) -> float:
        """How much speaks for its being the tasks."""
        first = self.first
        if all(item.head.set_aside_by for item in self.items):
            return _LEAST_WEIGHT
        # The plan's title says nothing about its sections.
        is_heading = first.form is Form.HEADING
        over = [line.name for line in first.head.context if line.level != 1]
        if not (over or is_heading):
            over = [line.name for line in first.head.context]
        is_table = first.form is Form.ROW
        weight = self.size * (4.0 if is_table else 1.0)
        # A heading far above says little, unless it sets all below it aside.
        aside = any(map(is_beside_the_work, first.head.context))
        if self.is_named_as_work:
            if aside and not words.WORK.search(over[-1]):
                return weight * 2
            if words.PART.fullmatch(first.label):
                return weight * 8
            if self.is_under_work:
                weight *= 2
            if all(item.has_own_boxes for item in self.items):
                weight *= 4
            return weight * (32 if is_heading else 16)
        is_choice = first.id == "A" and not is_table  # as with "Approach A"
        is_other = words.ASIDE.search(first.label) or words.TESTING.search(first.label)
        if ((aside or is_other) and not self._is_the_subject) or is_choice or self._is_chapters:
            return 0
        if is_table and not all(item.id for item in self.items if item.status):
            weight /= 4
        elif first.label or is_table or self._has_like_sections:
            weight *= 2
        if self.is_under_its_name:
            return weight * 8
        return weight * (4 if any(map(words.WORK.search, over[-2:])) else 1)

    @property
    def is_under_its_name(self) -> bool:
        """Whether it stands under "Steps", "Tasks" or the like. "Next steps" are what follows."""
        over = [line.name for line in self.first.head.context if line.level != 1]
        return any(
            (words.STAGE.search(name) or words.TASK.search(name)) and not words.LATER.search(name)
            for name in over[-2:]
        )

    @property
    def is_under_work(self) -> bool:
        return is_under_work(self.first.head)

    @property
    def is_called_work(self) -> bool:
        return self.is_named_as_work or self.is_under_its_name or self.is_under_work

    @property
    def _is_the_subject(self) -> bool:
        """Whether its sections are faults to mend or a design to build, and most of the plan."""
        below_title = self.first.head.headings[1:]
        over = [heading.name for heading in below_title[-1:]]
        may_be = any(map(words.SUBJECT.search, (self.first.label, *over)))
        return may_be and self.first.form is Form.HEADING and 2 * self.size > self.plan_size

    @property
    def _is_chapters(self) -> bool:
        """Whether it numbers the parts of a document: its goal, its design, its risks."""
        first = self.first
        if first.form is not Form.HEADING or first.label or self._has_like_sections:
            return False
        if "." in first.id:
            return not any(words.STAGE.search(line.name) for line in first.head.context)
        short = [item.title for item in self.items if len(item.title.split()) <= 3]
        has_aside = any(map(words.ASIDE.search, short))
        if any(heading.level > 1 for heading in first.head.headings):
            # So far down, it takes one such as "Purpose" and another such as "Steps".
            return has_aside and any(map(words.STAGE.search, short))
        lines = (line for item in self.items for line in item.block[1:])
        if any(line.level and re.match(r"\d+\.\d", line.words) for line in lines):
            return True
        return has_aside

    @cached_property
    def _has_like_sections(self) -> bool:
        """Whether most items have a field of one name, such as "Files:". Chapters don't."""
        fields: Counter[str] = Counter()
        for item in self.items:
            named = (line for line in item.block[1:] if line.level or "**" in line.words[:4])
            fields.update({re.split("[:：]", line.words)[0] for line in named})
        return max(fields.values(), default=0) >= max(2, 0.75 * len(self.items))


@dataclass
class Outline:
    """The heaviest run, and what stands against it."""

    run: Run
    # The items of other runs that number the same tasks, such as a table of their progress.
    echoed: list[RunItem]
    # The heaviest run that might be other tasks, if any.
    rival: Run | None
    # The run is a small part of the text, and nothing calls it work.
    is_slight: bool
    # The run's items, each split into its own numbered parts if the plan has such throughout.
    tasks: list[RunItem]
    # Phases that just one of the run's "parts" holds, so that the others may be chapters.
    inner: Run | None = None

    @property
    def doubt(self) -> str:
        # A smaller run of the same make may be the rest of the work, as for a second component.
        margin = 8 if self.rival and self.rival.make == self.run.make else 2
        if self.rival and self.run.is_under_work and not self.rival.is_called_work:
            margin = 1
        if self.rival and margin * self.rival.weight > self.run.weight:
            return f"the tasks could be {self.run}, or {self.rival}."
        labels = {item.label for item in self.run.items}
        if len(labels) > 1 and len({item.place for item in self.run.items}) < len(self.run.items):
            return f"two counts are mixed in {self.run}."
        if self.inner:
            return f"the tasks could be {self.run}, or {self.inner}."
        ragged = next((item for item in self.tasks if item.header and not item.status), None)
        if ragged:
            return f"the row on line {ragged.head.number} has other columns than its table."
        if self.is_slight:
            return f"nothing here is plainly a list of tasks. The nearest is {self.run}."
        return ""


def is_beside_the_work(line: MarkdownLine) -> bool:
    """Whether a heading or a label is over risks, criteria, ideas for later or the like."""
    name = line.name
    if line.level == 1 or words.STAGE.search(name) or words.TASK.search(name):
        is_put_off = words.PUT_OFF.match(re.sub(r"^[\W\d]*", "", name))
        return line.level != 1 and bool(is_put_off or words.CRITERIA.search(name))
    kinds = (words.ASIDE, words.TESTING, words.CHECKLIST, words.CHECKS, words.CRITERIA)
    return any(kind.search(name) for kind in kinds)


def is_under_work(line: MarkdownLine) -> bool:
    """Whether a line stands right under a heading such as "Implementation" or "Build order"."""
    over = [heading for heading in line.headings if heading.level != 1]
    return any(map(names_work, over[-1:]))


def names_work(heading: MarkdownLine) -> bool:
    return bool(words.WORK.search(heading.name)) and not words.LATER.search(heading.name)


def is_criterion(line: MarkdownLine) -> bool:
    """Whether a line stands under a name such as "Success criteria"."""
    return any(words.CRITERIA.match(re.sub(r"^[\W\d]*", "", over.name)) for over in line.context)


def items_of(lines: list[MarkdownLine]) -> list[RunItem]:
    """Returns every numbered heading, bold line and list item, and every row with a status."""
    items = list(_rows(lines))
    for at, line in enumerate(lines):
        if line.is_quoted or line.box or (line.indent > 1 and not line.level):
            continue
        item = _item(lines, at)
        if item:
            items.append(item)
    items.sort(key=lambda item: item.head.number)
    return items


def runs_of(lines: list[MarkdownLine], items: list[RunItem]) -> list[Run]:
    length = sum(not line.is_blank for line in lines)
    return [Run(members, length) for members in _runs(items)]


def weigh(lines: list[MarkdownLine], items: list[RunItem], runs: list[Run]) -> Outline | None:
    """Returns the run that is most likely the tasks, or None if no run may be."""
    runs = [run for run in runs if run.weight]
    if not runs:
        return None
    # Numbered sections of which just one has the phases are chapters.
    phases = [run for run in runs if run.is_named_as_work and run.first.form is Form.HEADING]
    if len(phases) == 1 and len(phases[0].items) > 2:
        runs = [run for run in runs if run.first.label or not _is_in_one_item(phases[0], run)]
    best = max(runs, key=lambda run: run.weight)
    # The steps of one phase are no more than that phase, however many they are.
    heaviest = best
    best = next((run for run in runs if _has_as_steps(run, heaviest)), heaviest)
    others = [run for run in runs if run is not best and not _lies_within(run, best)]
    others = [run for run in others if not _lies_within(best, run)]
    titles = {item.id: _gist(item.title) for item in best.items}
    echoes = [run for run in others if _repeats(run, titles)]
    echoed = {id(run) for run in echoes}
    echoes = [run for run in echoes if not is_criterion(run.first.head)]
    has_boxes = any(line.box for item in best.items for line in item.block)
    for echo in () if has_boxes else echoes:
        # A table of ten phases outranks the notes on those that are done.
        if len(echo.items) > len(best.items) and echo.first.form is Form.ROW:
            return Outline(echo, [], None, is_slight=False, tasks=echo.items)
    rivals = (run for run in others if id(run) not in echoed)
    inner = [run for run in phases if _is_in_one_item(run, best)]
    may_be_chapters = len(inner) == 1 and (
        words.PART.fullmatch(best.first.label) or len(inner[0].items) > 2 * len(best.items)
    )
    is_announced = best.is_under_its_name and len(best.items) > 3
    if best.is_under_work and not any(line.box for line in lines):
        is_announced = len(best.items) > 2
    return Outline(
        run=best,
        inner=inner[0] if may_be_chapters else None,
        echoed=[item for echo in echoes for item in echo.items],
        rival=max(rivals, key=lambda run: run.weight, default=None),
        is_slight=2 * best.weight < best.plan_size and not is_announced,
        tasks=finest(best, items) if best.first.label or best is not heaviest else best.items,
    )


def _item(lines: list[MarkdownLine], at: int) -> RunItem | None:
    """Returns the item that a line begins, if it is numbered or is a heading with a box."""
    line = lines[at]
    item = _numbered_item(lines, at)
    box = _BOX_IN_HEADING.match(line.words) if line.level else None
    if not box or (item and item.status):
        return item
    item = item or RunItem(Form.HEADING, lines[at : end_of_section(lines, at)], "", "", "")
    item.title = line.words[box.end() :]
    item.status = TextEdit(line.words_at + box.start(1), line.words_at + box.end(1), box[1])
    return item


def _numbered_item(lines: list[MarkdownLine], at: int) -> RunItem | None:
    line = lines[at]
    bullet = None if line.level else _BULLET.match(line.words)
    found = _NUMBERED.match(line.words, bullet.end() if bullet else 0)
    if not found:
        return None
    is_chapter = line.level and "." in found["number"] and not _label(found)
    after_chapter = _NUMBERED.match(line.words, found.end()) if is_chapter else None
    if after_chapter and words.STAGE.fullmatch(_label(after_chapter)):
        found = after_chapter  # as in "3.1 Phase 1"
    label = _label(found)
    own_id = _arabic(found["number"])
    is_code = bool(found["label"]) and found["label"].isupper() and " " not in found["gap"]
    if is_code:  # such as US-003 or M2
        own_id = found["label"] + found["gap"] + own_id
    is_set_apart = bool(found[0].rstrip("* ")[-1] in ":：.、)）–—·-" or found[0].endswith("** "))
    if line.level:
        form = Form.HEADING
        end = end_of_section(lines, at)
    elif line.is_item and is_set_apart and (label or not bullet):
        form = Form.LIST
        end = end_of_item(lines, at)
    elif not line.is_item and ("**" in line.words[:5] or (label and is_set_apart)):
        form = Form.BOLD
        end = at + 1
    else:
        return None
    item = RunItem(form, lines[at:end], label, own_id, line.words[found.end() :])
    if found["box"]:
        start = line.words_at + found.start("box")
        item.status = TextEdit(start - 1, start + 2, f"[{found['box']}]")
    if form is Form.BOLD:
        item.block = _up_to_the_next(lines, at, label)
    return item


def _label(numbered: re.Match[str]) -> str:
    return (numbered["unit"] or numbered["label"] or "").strip().casefold()


def _up_to_the_next(lines: list[MarkdownLine], at: int, label: str) -> list[MarkdownLine]:
    """Returns a bold line's block, which ends at a heading or at the next numbered bold line."""
    end = at + 1
    inner_labels = set()
    for later in range(at + 1, len(lines)):
        line = lines[later]
        is_plain = not (line.is_item or line.is_quoted or line.indent > 1)
        found = _NUMBERED.match(line.words) if is_plain else None
        if found and (_label(found) or "**" in line.words[:5]):
            inner_labels.add(_label(found))
        if line.level or label in inner_labels or len(inner_labels) > _MOST_INNER_LABELS:
            break
        if not (line.is_blank or line.is_rule):
            end = later + 1
    return lines[at:end]


def _arabic(number: str) -> str:
    """Returns a number such as 十二 or ③ in digits, and any other as it is."""
    if number.isascii() or number.isdecimal() or "." in number:
        return number
    total = 0
    for sign in number:
        value = int(unicodedata.numeric(sign, 0))
        total = max(total, 1) * 10 if value == 10 else total + value
    return str(total)


def _rows(lines: list[MarkdownLine]) -> Iterator[RunItem]:
    """Yields the rows of each table that has a status column."""
    for at, line in enumerate(lines):
        if not at or line.is_quoted or not _DIVIDER.fullmatch(line.words):
            continue
        end = at + 1
        while end < len(lines) and "|" in lines[end].words:
            if _DIVIDER.fullmatch(lines[end].words):
                break
            end += 1
        header = lines[at - 1]
        names = [cell.text.strip("*_ ") for cell in _cells(header)]
        rows = [(row, _cells(row)) for row in lines[at + 1 : end]]
        ragged = [row for row, cells in rows if len(cells) != len(names)]
        rows = [(row, cells) for row, cells in rows if len(cells) == len(names)]
        column = _status_column(names, [cells for _, cells in rows])
        is_legend = any(words.LEGEND.search(over.name) for over in header.context[-1:])
        if column is not None and not is_legend:
            yield from _table(header, names, rows, column)
            yield from (RunItem(Form.ROW, [row], "", "", row.words, None, header) for row in ragged)


def tables_without_status(lines: list[MarkdownLine]) -> Iterator[MarkdownLine]:
    """Yields the header of each table in these lines that has a column of tasks, but no status."""
    for header, divider, row in zip(lines, lines[1:], lines[2:], strict=False):
        if _DIVIDER.fullmatch(divider.words) and row.number == divider.number + 1:
            names = [cell.text.strip("*_ ") for cell in _cells(header)]
            has_status = any(map(words.STATUS.fullmatch, names))
            if any(map(words.TASK.fullmatch, names)) and not has_status:
                yield header


def _cells(line: MarkdownLine) -> list[TextEdit]:
    cells = []
    for found in _CELL.finditer(line.words):
        text = found[0].strip()
        start = line.words_at + found.start() + (found[0].index(text) if text else 1)
        cells.append(TextEdit(start, start + len(text), text))
    return cells


def _status_column(names: list[str], rows: list[list[TextEdit]]) -> int | None:
    """Returns the column that is called a status or "Completed", or else is full of statuses."""
    named = [at for at, name in enumerate(names) if words.STATUS.fullmatch(name)]
    completed = [
        at
        for at, name in enumerate(names)
        if words.DONE.fullmatch(name)
        and not any(re.search(r"\d", cells[at].text) for cells in rows)
    ]
    full = [
        at
        for at in range(len(names))
        if all(
            0 < len(cells[at].text) < 20
            and re.search(r"[^\x00-\x7f—–]|\[.\]|[a-z]{4}", cells[at].text)
            and words.state_of(cells[at].text) is not State.UNKNOWN
            for cells in rows
        )
    ]
    found = named or completed or full
    return found[0] if len(found) == 1 and len(names) > 1 else None


def _table(
    header: MarkdownLine,
    names: list[str],
    rows: list[tuple[MarkdownLine, list[TextEdit]]],
    status: int,
) -> Iterator[RunItem]:
    first, *others = (at for at in range(len(names)) if at != status)
    # A column in which a value comes twice, such as a priority, has no titles.
    titled = [at for at in others if len({cells[at].text for _, cells in rows}) == len(rows)]
    needs = next((at for at in others if words.NEEDS.search(names[at])), None)
    is_work = words.STAGE.search(names[first]) or words.TASK.search(names[first])
    for row, cells in rows:
        label = names[first].casefold() if is_work else ""
        own_id = ""
        title = cells[first].text
        numbered = _NUMBERED.match(title)
        only_id = _ID_CELL.fullmatch(title)
        if numbered and (only_id or not numbered["label"] or words.STAGE.search(title)):
            is_word = " " in (numbered["gap"] or "") or numbered["unit"]
            label = _label(numbered) if is_word else label
            own_id = only_id[1] if only_id and not is_word else _arabic(numbered["number"])
            title = title[numbered.end() :]
        elif only_id:
            own_id = only_id[1]
        if others and (only_id or not title):
            title = cells[(titled or others)[0]].text
        if re.search(r"\w", title) and not words.is_only_a_status(title):
            stated = cells[needs].text if needs is not None else ""
            yield RunItem(Form.ROW, [row], label, own_id, title, cells[status], header, stated)


def _runs(items: list[RunItem]) -> Iterator[list[RunItem]]:
    """Yields the items of each run of two or more."""
    runs: list[list[RunItem]] = []
    latest: dict[object, list[RunItem]] = {}
    for item in items:
        if not (item.id or item.header):
            continue
        family = item.header.words.replace(" ", "") if item.header else item.label
        # Days may turn into weeks, and an "Optional step 5" goes on from "Step 4".
        stages = latest.get((item.form, item.head.level, "stage"))
        goes_on = stages and words.STAGE.search(item.label) and _is_next(item, stages[-1])
        if not item.header and (words.STAGE.fullmatch(item.label) or goes_on):
            family = "stage"
        kind = (item.form, item.head.level, family)
        run = latest.get(kind)
        if not (run and _follows(item, run)):
            run = latest[kind] = []
            runs.append(run)
        run.append(item)
    for run in runs:
        starts_low = bool(run[0].place) and run[0].place[-1] <= 1
        is_in_order = len({item.id for item in run}) > 1 and (
            starts_low or Run(run).is_named_as_work
        )
        if is_in_order or (len(run) > 1 and run[0].form is Form.ROW):
            yield run


def _follows(item: RunItem, run: list[RunItem]) -> bool:
    """Whether an item goes on with a run, and does not begin another."""
    last = run[-1]
    if item.form is Form.ROW:
        return True
    if item.place <= run[0].place and not re.search(r"\d[b-hB-H]", item.id):
        return False
    if item.head.headings == last.head.headings:
        return True
    if item.label and item.label == last.label:
        return item.place >= last.place
    is_later = item.form is Form.HEADING and len(item.place) == 1 and item.place > last.place
    return is_later or _is_next(item, last)


def _is_next(item: RunItem, last: RunItem) -> bool:
    return item.place == (*last.place[:-1], last.place[-1] + 1)


def _lies_within(inner: Run, outer: Run) -> bool:
    return inner is not outer and bool(outer.item_at(inner.first.head.number))


def _is_in_one_item(inner: Run, outer: Run) -> bool:
    item = outer.item_at(inner.first.head.number)
    return _lies_within(inner, outer) and item is outer.item_at(inner.items[-1].head.number)


def _has_as_steps(outer: Run, inner: Run) -> bool:
    """Whether a run is the steps of phases, or of sections whose numbers it goes by, as in 2.1."""
    if not _lies_within(inner, outer):
        return False
    is_numbered_by = inner.first.place[:-1] == outer.first.place
    return outer.is_named_as_work or (is_numbered_by and not _is_in_one_item(inner, outer))


def _gist(title: str) -> set[str]:
    """Returns the pairs of letters in a title, by which titles are compared in any script."""
    letters = re.sub(r"[\W\d_]", "", re.split(r"\s\(", title)[0].casefold())
    return {letters[at : at + 2] for at in range(len(letters) - 1)}


def _repeats(run: Run, titles: dict[str, set[str]]) -> bool:
    """Whether most of the numbers that a run shares with the tasks have much the same title."""
    shared = [item for item in run.items if item.id in titles]
    if run.is_named_as_work and 2 * sum(_is_status(item.title) for item in shared) > len(shared):
        return True
    pairs = [(_gist(item.title), titles[item.id]) for item in shared]
    alike = sum(2 * len(one & other) >= max(2, min(len(one), len(other))) for one, other in pairs)
    return len(pairs) > 1 and 2 * alike > len(pairs)


def _is_status(title: str) -> bool:
    """Whether a title is only a status, as in "Phase 1: Complete ✅ (the parser)"."""
    name = re.split(r"\s[(–—-]", title)[0]
    return len(name.split()) <= 3 and words.state_of(name) is not State.UNKNOWN


def finest(run: Run, items: list[RunItem]) -> list[RunItem]:
    """Returns the steps or rows of a run's sections if each has such, or else the sections."""
    parts: dict[int, list[RunItem]] = {}
    # Steps may also count on from one phase to the next.
    counted_on = {
        item.head
        for inner in _runs(items)
        if run.item_at(inner[0].head.number) is run.first
        and run.item_at(inner[-1].head.number) is run.items[-1]
        and inner[-1].place > run.items[-1].place
        for item in inner
    }
    for item in items:
        parent = run.item_at(item.head.number)
        if not parent or parent is item or parent.form is not Form.HEADING:
            continue
        is_numbered_by = item.place[: len(parent.place)] == parent.place != item.place
        is_step = is_numbered_by or Run([item]).is_named_as_work
        is_child = item.form is Form.HEADING and item.head.headings[-1] is parent.head
        if (is_child and (is_step or item.head in counted_on)) or (
            item.form is Form.ROW and item.id
        ):
            parts.setdefault(parent.head.number, []).append(item)
    for parent in run.items:
        own = parts.get(parent.head.number, [])
        if len({item.form for item in own}) != 1:
            return run.items
        if own[0].form is Form.HEADING and 2 * Run(own).size < Run([parent]).size:
            return run.items
    steps = [(parent, item) for parent in run.items for item in parts[parent.head.number]]
    if len({item.id for _, item in steps}) < len(steps):  # each phase counts from 1
        for parent, item in steps:
            item.id = f"{parent.id}.{item.id}"
    return finest(Run([item for _, item in steps]), items)
