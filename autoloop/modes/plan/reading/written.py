"""A plan as it is written, and how its tasks are named and put in the order in which they run.

The reader of each format returns a WrittenPlan, with the places in the text that an edit needs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import field
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from autoloop.core.errors import StateFileError
from autoloop.core.lazy import dataclass
from autoloop.core.text import digest, one_line, printable


class TextEdit(NamedTuple):
    start: int
    end: int
    text: str


@dataclass
class WrittenTask:
    """A task as it is written. Its id and key are filled in once all are known."""

    own_id: str
    title: str
    text: str
    done: bool
    line: int
    start: int
    end: int
    # The edits that make it read as done, as untouched, and as open with the least change.
    tick: list[TextEdit]
    untick: list[TextEdit]
    reopen: list[TextEdit]
    # What it asks for, in pieces, without its ticks.
    words: frozenset[str]
    phase: str = ""
    priority: float = 0
    # The tasks that it depends on.
    needs: list[str] = field(default_factory=list)
    # Its subtasks' ids, by which others may name it.
    parts: list[str] = field(default_factory=list)
    stage: int = 0
    blocks: bool = False
    # Its status, if that keeps it from being run, and if it is not understood.
    held: str = ""
    unknown_status: str = ""
    has_open_parts: bool = False
    id: str = ""
    key: str = ""


@dataclass
class WrittenPlan:
    kind: str
    title: str
    prose: str
    # The tasks, in the order of the file.
    entries: list[WrittenTask]
    remarks: list[str] = field(default_factory=list)
    # The remarks on boxes that were read as tasks in spite of a doubt. They are shown last.
    remarks_on_doubtful_tasks: list[str] = field(default_factory=list)
    # Its tasks are entries in JSON or YAML.
    is_data: bool = False
    # The tag under which Task Master has them, if it is not the usual one.
    tag: str = ""
    # Why this reading is not to be relied on, after the line that shows it.
    doubt: tuple[int, str] | None = None


def edited(text: str, edits: Iterable[TextEdit]) -> str:
    """Returns the text with these edits made. Insertions at one place keep their order."""
    pieces = []
    at = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        pieces += [text[at : edit.start], edit.text]
        at = edit.end
    return "".join([*pieces, text[at:]])


def plain(text: str) -> str:
    """Returns text in the form in which it is compared: lower case, with single spaces."""
    return " ".join(text.casefold().split())


def name_tasks(entries: list[WrittenTask]) -> None:
    """Gives each task its id and key, and turns what it needs into ids."""
    lines: dict[str, int] = {}
    for entry in entries:
        if not entry.own_id:
            continue
        if entry.own_id in lines:
            problem = f"the id {entry.own_id} is also on line {lines[entry.own_id]}."
            raise StateFileError(entry.line, f"{problem} Give one of the two another id.")
        lines[entry.own_id] = entry.line
    titles = Counter(plain(entry.title) for entry in entries)
    seen: Counter[str] = Counter()
    for position, entry in enumerate(entries, 1):
        entry.id = entry.own_id or str(position)
        while not entry.own_id and entry.id in lines:
            entry.id += "a"
        words = plain(entry.title)
        if titles[words] > 1:  # as with a "Run the tests" in each phase
            words += f"\n{entry.phase}"
        seen[words] += 1
        entry.key = entry.own_id or f"w{digest(printable(f'{words} {seen[words]}'))[:12]}"
    _resolve_needs(entries)


def _resolve_needs(entries: list[WrittenTask]) -> None:
    known = {entry.title: entry.id for entry in entries}
    known |= {part: entry.id for entry in entries for part in entry.parts}
    known |= {entry.id: entry.id for entry in entries}
    for entry in entries:
        unknown = next((need for need in entry.needs if need not in known), None)
        if unknown:
            problem = f"task {entry.id} depends on {one_line(unknown, 60)}, which is no task here."
            raise StateFileError(entry.line, f"{problem} Correct that id, or remove it.")
        own = set(entry.parts)
        entry.needs = list(dict.fromkeys(known[need] for need in entry.needs if need not in own))


def in_order(entries: list[WrittenTask]) -> list[WrittenTask]:
    """Returns the tasks in the order in which they would run. Raises StateFileError on a cycle.

    Of the tasks that nothing holds up, the next is the first by phase, priority and place.
    """
    needs = _dependency_graph(entries)
    phases = {phase: at for at, phase in enumerate(_phases(entries))}
    ranks = [(phases.get(entry.phase, 0), entry.priority) for entry in entries]
    # The end of a blocking phase is passed as soon as it is reached.
    ranks += [(-1, 0.0)] * (len(needs) - len(entries))
    order = _topological_order(needs, ranks)
    _refuse_cycle(entries, needs, order)
    return [entries[at] for at in order if at < len(entries)]


def _phases(entries: list[WrittenTask]) -> list[str]:
    """Returns the phases, which outrank priorities. Without priorities the file's order is all."""
    if len({entry.priority for entry in entries}) < 2:
        return []
    return list(dict.fromkeys(entry.phase for entry in entries))


def _dependency_graph(entries: list[WrittenTask]) -> list[list[int]]:
    """Returns the nodes that each node needs.

    The tasks are the first nodes. The end of each blocking phase is one more, which keeps the
    graph's size linear.
    """
    places = {entry.id: at for at, entry in enumerate(entries)}
    needs = [[places[need] for need in entry.needs] for entry in entries]
    needs += ([] for _ in range(max(entry.stage for entry in entries) + 1))
    for at, entry in enumerate(entries):
        if entry.stage:
            needs[at].append(len(entries) + entry.stage - 1)
        if entry.blocks:
            needs[len(entries) + entry.stage].append(at)
    for gate in range(len(entries) + 1, len(needs)):
        needs[gate].append(gate - 1)
    return needs


def _topological_order(needs: list[list[int]], ranks: list[tuple[int, float]]) -> list[int]:
    """Returns the nodes so that each follows those that it needs. Any in a cycle are left out."""
    followers: list[list[int]] = [[] for _ in needs]
    for node, needed in enumerate(needs):
        for need in needed:
            followers[need].append(node)
    missing = [len(needed) for needed in needs]
    free = [(ranks[node], node) for node, count in enumerate(missing) if not count]
    heapify(free)
    order = []
    while free:
        _, node = heappop(free)
        order.append(node)
        for follower in followers[node]:
            missing[follower] -= 1
            if not missing[follower]:
                heappush(free, (ranks[follower], follower))
    return order


def _refuse_cycle(entries: list[WrittenTask], needs: list[list[int]], order: list[int]) -> None:
    stuck = set(range(len(needs))) - set(order)
    if not stuck:
        return
    at = min(stuck)
    # Needs are followed until a node comes again. Each is kept with its place on the way.
    way: dict[int, int] = {}
    while at not in way:
        way[at] = len(way)
        at = next(need for need in needs[at] if need in stuck)
    cycle = list(way)[way[at] :]
    tasks = [entries[node] for node in cycle if node < len(entries)]
    chain = one_line(" → ".join(entry.id for entry in (*tasks, tasks[0])), 200)
    fix = "Remove one of these dependencies"
    if len(tasks) < len(cycle):
        fix += ", or move the task out of its blocking phase"
    raise StateFileError(tasks[0].line, f"these tasks wait for each other: {chain}. {fix}.")
