"""Chooses the tasks in markdown, which are either boxes or the items of a run in its outline.

`Task N` sections come first, and then boxes with a T number. Otherwise the boxes are the tasks,
unless they only say how to verify the work that the outline describes. Among phases with boxes or
task sections, one that has none is work too. Whatever the reading, it then loses what the plan
sets aside, and is held against the numbered sections that it left out, and against the marks that
say "done".
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from autoloop.core.lazy import lazy_regex
from autoloop.core.text import names, one_line
from autoloop.modes.plan.reading import outline, remarks, set_aside, words
from autoloop.modes.plan.reading.boxes import (
    Block,
    box_blocks,
    box_tasks,
    kind_of_checklist,
    leading_id,
    numbered_lines,
    set_stages,
)
from autoloop.modes.plan.reading.markdown_lines import (
    MarkdownLine,
    end_of_section,
    scan,
)
from autoloop.modes.plan.reading.outline import Form, Outline, Run, RunItem, is_beside_the_work
from autoloop.modes.plan.reading.sections import is_status_done, section_tasks, status_in
from autoloop.modes.plan.reading.surroundings import with_surroundings
from autoloop.modes.plan.reading.written import WrittenPlan, WrittenTask

_ELEMENT = lazy_regex(r"<(task|step|phase)[\s>]")
_WORDS_FOR_WORK = (words.TASK, words.STAGE, words.WORK)
_LONG_TEXT = 40


def read(text: str) -> WrittenPlan:
    lines = scan(text)
    set_aside.mark(lines)
    items = outline.items_of(lines)
    runs = outline.runs_of(lines, items)
    numbered = numbered_lines(lines)
    sections = _task_sections(items, with_stories=not numbered)
    if sections:
        sections = _with_bare_phases(sections, items, runs)
        written = _of_sections(text, lines, sections, "task sections", [])
        if not any(line.box for item in sections for line in item.block):
            _follow_status_of_the_whole(lines, written)
    elif numbered:
        written = _of_boxes(text, lines, box_blocks(lines, numbered))
        written.kind = "spec-kit"
        set_stages(written.entries)
    else:
        written = _by_outline(text, lines, outline.weigh(lines, items, runs))
    if written.entries:
        written.remarks += remarks.on_sections_left_out(lines, runs, written.entries)
    set_aside.apply(text, lines, written)
    if written.entries:
        written.doubt = written.doubt or _doubt_on_other_sections(runs, written.entries)
        remarks.note_marks_of_done(written, lines, items)
        written.remarks += written.remarks_on_doubtful_tasks
    element = next(
        (line for line in lines if not line.is_quoted and _ELEMENT.match(line.words)), None
    )
    if element and not (sections or numbered):
        shown = one_line(element.words, 40)
        written.doubt = (element.number, f"its tasks are markup that is not read, as in {shown}.")
    return written


def _by_outline(text: str, lines: list[MarkdownLine], found: Outline | None) -> WrittenPlan:
    """Decides between a plan's boxes and the heaviest run in its outline."""
    boxes = box_blocks(lines, set())
    proper = [block for block in boxes if not outline.is_criterion(block[0])]
    if not found or (found.is_slight and boxes):
        return _of_checklist(text, lines, proper, boxes)
    run = found.run
    inside = _work_within(run, proper)
    outside = [block for block in proper if not run.item_at(block[0].number)]
    with_boxes = Run([item for item in run.items if item.head.number in inside])
    if 2 * len(with_boxes.items) >= len(run.items) or 2 * with_boxes.size >= run.size:
        return _of_boxes_in(text, lines, found, inside, outside)

    unexplained = [block for block in outside if not _is_beside_the_work(block[0])]
    if run.is_named_as_work:
        tasks = unexplained if _are_the_tasks(unexplained, run) else []
    else:  # a person's "Issues" are work, if their boxes are what the plan is made of
        not_checks = [block for block in outside if not _is_under_checks(block[0])]
        tasks = proper if _are_the_tasks(not_checks, run) else []
    if tasks:
        written = _of_boxes(text, lines, tasks)
        written.remarks_on_doubtful_tasks += _remarks_on_checks(tasks)
        if run.is_named_as_work or run.first.form is Form.HEADING:
            written.remarks.append(f"Not read as tasks: {run}.")
    elif unexplained and not run.is_named_as_work:
        written = _of_boxes(text, lines, proper)
        doubt = f"the tasks could be {run}, or {_under(unexplained)}."
        written.doubt = (run.first.head.number, doubt)
    else:
        written = _of_outline(text, lines, found)
    return written


def _of_boxes_in(
    text: str,
    lines: list[MarkdownLine],
    found: Outline,
    inside: dict[int, list[Block]],
    outside: list[Block],
) -> WrittenPlan:
    """Reads a plan whose numbered sections have their work as boxes."""
    run = found.run
    within = [block for own in inside.values() for block in own]
    is_checklist = 2 * sum(map(len, within + outside)) > run.plan_size
    if any(leading_id(block[0].words) for block in within):  # any box with an id is one of the same
        within += (block for block in outside if leading_id(block[0].words))
        outside = [block for block in outside if not leading_id(block[0].words)]
    if run.is_named_as_work:
        outside = [block for block in outside if not _names_a_phase(block[0])]
        outside = [
            block
            for block in outside
            if not _is_beside_the_work(block[0])
            or (is_checklist and _is_only_a_checklist(block[0]))
        ]
    if not is_checklist and (run.is_named_as_work or len(inside) > 1):
        outside = _adjoining(lines, run, outside)
    bare = (item for item in run.items if item.head.number not in inside)
    phases = [item for item in bare if _is_work_for_now(item)]
    written = _of_boxes(text, lines, within + outside, section_tasks(text, phases, found.echoed))
    written.remarks += remarks.on_siblings(lines, run.items, are_phases=True)
    doubtful = outside + [block for block in within if _is_labelled_as_check(block[0])]
    if doubtful:
        written.remarks_on_doubtful_tasks.append(f"Also read as tasks: {_under(doubtful)}.")
    return written


def _is_work_for_now(section: RunItem) -> bool:
    """Whether a section is called something, as in "Phase 3" or "M3", and describes work."""
    is_described = section.form is Form.HEADING and len(section.block) > 1
    called = (section.head, *section.head.headings[1:])
    is_put_off = any(words.PUT_OFF.search(heading.name) for heading in called)
    return bool(is_described and section.label and not is_put_off)


def _is_beside_the_work(box: MarkdownLine) -> bool:
    """Whether a name over a box sets it aside. Under "Tasks", to write tests is one of them."""
    is_listed = any(words.TASK.search(heading.name) for heading in box.headings[1:-1])
    aside = (line for line in box.context if is_beside_the_work(line))
    return any(not (is_listed and words.TESTING.search(line.name)) for line in aside)


def _is_only_a_checklist(box: MarkdownLine) -> bool:
    """Whether all that sets a box aside is that it stands under "Launch checklist" or the like."""
    aside = [line.name for line in box.context if is_beside_the_work(line)]
    kinds = (words.ASIDE, words.TESTING, words.CHECKS, words.PUT_OFF)
    return not any(kind.search(name) for name in aside for kind in kinds)


def _names_a_phase(box: MarkdownLine) -> bool:
    _, name = words.split_sign(box.name)
    return bool(words.STAGE.match(name) and re.match(r"\D{1,12}\d", name))


def _is_under_checks(box: MarkdownLine) -> bool:
    over = " ".join(line.name for line in box.context if line.level != 1)
    return any(kind.search(over) for kind in (words.CHECKS, words.TESTING, words.CHECKLIST))


def _is_labelled_as_check(box: MarkdownLine) -> bool:
    return bool(remarks.is_open_box(box) and box.label and words.CHECKS.search(box.label.name))


def _work_within(run: Run, boxes: list[Block]) -> dict[int, list[Block]]:
    """Returns the boxes that are work, and do not only verify it, by the line of their item."""
    by_item: dict[int, tuple[RunItem, list[Block]]] = {}
    for block in boxes:
        box = block[0]
        item = run.item_at(box.number)
        if not item:
            continue
        own = [line.name for line in box.context if line.number > item.head.number]
        is_check = own and words.CHECKS.search(own[-1]) and len(own[-1].split()) <= 3
        if not is_check or leading_id(box.words) or re.match(r"\W*\d", own[-1]):
            by_item.setdefault(item.head.number, (item, []))[1].append(block)
    if all(_close_a_description(item, blocks) for item, blocks in by_item.values()):
        return {}
    return {number: blocks for number, (_, blocks) in by_item.items()}


def _close_a_description(item: RunItem, blocks: list[Block]) -> bool:
    """Whether a section says what to do in lists or code, and ends with boxes under a label."""
    label = blocks[0][0].context[-1] if blocks[0][0].context else item.head
    if label.number <= item.head.number or blocks[-1][0].context[-1:] != (label,):
        return False
    if leading_id(blocks[0][0].words):
        return False
    if any(kind.search(label.words) for kind in _WORDS_FOR_WORK):
        return False
    above = item.block[1 : label.number - item.head.number]
    return sum(line.is_item or line.continues or "|" in line.words for line in above) > len(blocks)


def _adjoining(lines: list[MarkdownLine], run: Run, boxes: list[Block]) -> list[Block]:
    """Returns the boxes that go on with a plan's phases, with no section of prose between."""
    level = run.first.head.level or 6
    first = run.first.head.number
    last = run.items[-1].block[-1].number
    start = 0
    end = len(lines)
    for at, line in enumerate(lines):
        if not 1 < line.level <= level or first <= line.number <= last:
            continue
        if any(inner.box for inner in lines[at : end_of_section(lines, at)]):
            continue
        if line.number > last:
            end = line.number
            break
        start = line.number
    return [block for block in boxes if start < block[0].number <= end or _is_under_tasks(block[0])]


def _is_under_tasks(box: MarkdownLine) -> bool:
    over = " ".join(line.name for line in box.context if line.level != 1 and not line.is_item)
    return bool(words.TASK.search(over)) and not _is_under_checks(box)


def _are_the_tasks(boxes: list[Block], run: Run) -> bool:
    """Whether boxes outside a run are the plan's own list of its work."""
    size = sum(map(len, boxes))
    listed = [
        block
        for block in boxes
        if leading_id(block[0].words) or _names_a_phase(block[0]) or _is_under_tasks(block[0])
    ]
    is_lighter = run.size < 3 * size or (run.first.form is Form.LIST and not run.is_called_work)
    return bool(boxes) and (is_lighter or len(listed) >= len(run.items))


def _under(boxes: list[Block]) -> str:
    """Names boxes by their headings."""
    over = (block[0].context[-1].name for block in boxes if block[0].context)
    headings = [f'"{one_line(heading, 40)}"' for heading in dict.fromkeys(over)]
    place = f"under {names(headings)}" if headings else f"from line {boxes[0][0].number}"
    return f"the boxes {place}"


def _of_checklist(
    text: str, lines: list[MarkdownLine], proper: list[Block], boxes: list[Block]
) -> WrittenPlan:
    """Reads a plan whose outline says nothing. With only criteria for boxes it is one ticket."""
    written = _of_boxes(text, lines, proper or boxes)
    length = sum(not (line.is_blank or line.is_quoted) for line in lines)
    is_mostly_prose = length > _LONG_TEXT and 5 * sum(map(len, proper)) < length
    if boxes and not proper:
        doubt = (
            f"this is one task, and {_under(boxes)} only say when it is done. "
            "To run it as one, give it with --file."
        )
        written.doubt = (boxes[0][0].number, doubt)
    elif proper and is_mostly_prose and not _are_called_work(proper, written):
        doubt = f"this is mostly prose, and {_under(proper)} may not be its tasks."
        written.doubt = (proper[0][0].number, doubt)
    written.remarks_on_doubtful_tasks += _remarks_on_checks(proper)
    return written


def _are_called_work(boxes: list[Block], written: WrittenPlan) -> bool:
    """Whether a plan's title or a heading over its boxes says that they are its tasks."""
    if words.TASK.match(written.title):
        return True
    # With no box open, "Finished tasks" may be the record beside work that is told in prose.
    if all(entry.done for entry in written.entries):
        return False
    return any(_is_under_tasks(box) or outline.is_under_work(box) for box, *_ in boxes)


def _of_boxes(
    text: str, lines: list[MarkdownLine], blocks: list[Block], phases: Sequence[WrittenTask] = ()
) -> WrittenPlan:
    """`phases` are tasks beside the boxes. They go by their position, as boxes with no id do."""
    entries = box_tasks(text, blocks)
    for phase in phases:
        phase.own_id = ""
    tasks = sorted([*entries, *phases], key=lambda entry: entry.line)
    written = with_surroundings(text, lines, tasks)
    written.kind = kind_of_checklist(entries)
    return written


def _of_outline(text: str, lines: list[MarkdownLine], found: Outline) -> WrittenPlan:
    run = found.run
    tasks = found.tasks
    seen: Counter[str] = Counter()
    for item in tasks:  # a number that comes twice is a slip, and nothing refers to it
        seen[item.id] += 1
        if item.id and seen[item.id] > 1:
            item.id += f"-{seen[item.id]}"
    is_table = tasks[0].form is Form.ROW
    written = _of_sections(text, lines, tasks, "table" if is_table else "outline", found.echoed)
    entries = written.entries
    ids = {entry.own_id for entry in entries}
    for entry, item in zip(entries, tasks, strict=True):
        stated = [*entry.needs, *re.findall(r"\w(?:[\w.-]*\w)?", item.needs)]
        entry.needs = [need for need in stated if need in ids and need != entry.own_id]
    is_loose = words.TASK.search(tasks[0].label) or (is_table and not run.is_named_as_work)
    if not (is_loose or any(item.needs for item in tasks)):
        for earlier, entry in pairwise(entries):
            entry.needs = [earlier.own_id] if earlier.own_id else []
    doubt = found.doubt or _doubt_on_what_it_is(lines, run)
    if doubt:
        written.doubt = (run.first.head.number, doubt)
    if found.rival and 8 * found.rival.weight > run.weight:
        written.remarks.append(f"Not read as tasks: {found.rival}.")
    if not (run.is_called_work or is_table):
        written.remarks.append(f"The tasks are {run}, though nothing there calls them work.")
    elif not (run.is_named_as_work or run.is_under_its_name) and 5 * run.size < run.plan_size:
        written.remarks.append(f"Of this long text, only {run} are read as tasks.")
    places = (item.place for item in run.items if len(item.place) == 1)
    skipped = [one[0] + 1 for one, other in pairwise(places) if other[0] - one[0] == 2]
    if skipped and not is_table:
        written.remarks.append(f"No task was found with the number {names(skipped)}.")
    _follow_status_of_the_whole(lines, written)
    return written


def _doubt_on_what_it_is(lines: list[MarkdownLine], run: Run) -> str:
    """Says why a run may be no work at all, but a flow, a scale or a set of instructions."""
    lead = _heading_over(lines, run)
    is_aside = lead and is_beside_the_work(lead) and not words.WORK.search(lead.name)
    if lead and is_aside and run.is_named_as_work:
        return f'{run} stand under "{one_line(lead.name, 40)}", and so may be no work to do.'
    below = lines[run.first.head.number :]
    is_before_symptom = any(words.SYMPTOM.search(line.name) for line in below if line.level)
    if is_before_symptom and not (run.is_under_work or run.is_named_as_work):
        return f"this is a bug report, and {run} may only show the bug."
    if run.is_called_work or run.first.form in (Form.HEADING, Form.ROW):
        return ""
    headings = [line for line in lines if line.level]
    is_whole_text = len(headings) < 2 and (run.first.form is Form.LIST or run.first.label)
    return "" if is_whole_text else f"nothing says that {run} are work to do."


def _doubt_on_other_sections(runs: list[Run], entries: list[WrittenTask]) -> tuple[int, str] | None:
    """Says so if all tasks are in one numbered section, and those beside it may be work too."""
    line = entries[0].line
    tasks = next((run for run in runs if run.first.head.number == line), None)
    for run in runs if tasks else ():
        holder = run.item_at(line)
        has_all = run is not tasks and holder is run.item_at(entries[-1].line)
        if not (holder and has_all) or words.TASK.search(holder.title):
            continue
        is_numbered_by = entries[0].own_id.startswith(f"{holder.id}.")
        is_the_work = any(kind.search(holder.head.name) for kind in _WORDS_FOR_WORK)
        if run.weight and not is_the_work and (is_numbered_by or run.is_called_work):
            return line, f"the tasks could be {tasks}, or {run}."
        for later in (item.head for item in run.items if item.head.number > line):
            if outline.names_work(later) and not is_beside_the_work(later):
                return line, f'the work could be {tasks}, or go on in "{one_line(later.name, 40)}".'
    return None


def _heading_over(lines: list[MarkdownLine], run: Run) -> MarkdownLine | None:
    """Returns the heading that names a run. One with no prose of its own does, at any level."""
    head = run.first.head
    above = reversed(lines[: head.number - 1])
    prose = (line for line in above if not (line.is_blank or line.is_rule or line.is_quoted))
    last = next(prose, None)
    if last and last.level:
        return last
    return head.headings[-1] if head.headings else None


def _follow_status_of_the_whole(lines: list[MarkdownLine], written: WrittenPlan) -> None:
    """Has every task done if none has a mark, and the plan says at its top that it is finished."""
    top = (line for line in lines[: written.entries[0].line - 1] if len(line.headings) < 2)
    line = next((line for line in top if status_in(line)), None)
    if line and is_status_done(line) and not any(entry.done for entry in written.entries):
        for entry in written.entries:
            entry.done = True
        written.remarks.append(f"Every task is taken as done, by the status on line {line.number}.")


def _task_sections(items: list[RunItem], *, with_stories: bool) -> list[RunItem]:
    """Returns the sections that are called tasks, or else stories, or else those with a box."""
    headings = [item for item in items if item.head.level > 1 and not item.id.isalpha()]
    # "Task 1-3" may be a range, and is left to the outline.
    found = [item for item in headings if item.label == "task" and not re.search("[–-]", item.id)]
    if not found and with_stories:
        found = [item for item in headings if re.match(r"(?:US-|TASK-)\d|T\d[^–-]*$", item.id)]
        if len(found) == 1:  # a heading that speaks of one, or one ticket
            return []
    if not found and with_stories:
        found = [item for item in items if item.status and item.form is Form.HEADING]
        if len(found) < 2 or any(line.box for item in found for line in item.block):
            return []
    outermost: list[RunItem] = []
    for item in found:
        if not outermost or item.head.number > outermost[-1].block[-1].number:
            outermost.append(item)
    return outermost


def _with_bare_phases(tasks: list[RunItem], items: list[RunItem], runs: list[Run]) -> list[RunItem]:
    """Adds the phases that have no task section, where the others do, or else their steps."""
    starts = [task.head.number for task in tasks]
    phases = (run for run in runs if run.is_named_as_work and run.first.label != tasks[0].label)
    run = next((run for run in phases if any(item.has_any(starts) for item in run.items)), None)
    if not run or words.PART.fullmatch(run.first.label):
        return tasks
    bare = [item for item in run.items if _is_work_for_now(item) and not item.has_any(starts)]
    added = outline.finest(Run(bare), items) if bare else []
    for item in added:
        if "." not in item.id:  # a task may have the same number
            item.id = ""
    return sorted(tasks + added, key=lambda item: item.head.number)


def _of_sections(
    text: str, lines: list[MarkdownLine], items: list[RunItem], kind: str, echoes: list[RunItem]
) -> WrittenPlan:
    entries = section_tasks(text, items, echoes)
    written = with_surroundings(text, lines, entries)
    written.remarks += remarks.on_siblings(lines, items, are_phases=False)
    written.kind = kind
    return written


def _remarks_on_checks(tasks: list[Block]) -> list[str]:
    """Returns a remark on the open tasks that may only check the others, or be meant for later."""
    named = {line for block in tasks for line in block[0].context[-1:] if line.level != 1}
    later = {line for line in named if words.PUT_OFF.match(words.split_sign(line.name)[1])}
    kept = (block for block in tasks if not block[0].set_aside_by)
    checks = [block for block in kept if _is_under_checks(block[0]) or later & {*block[0].context}]
    left = [block for block in checks if remarks.is_open_box(block[0])]
    if not left or len(checks) == len(tasks):
        return []
    return [f"Also read as tasks: {_under(left)}."]
